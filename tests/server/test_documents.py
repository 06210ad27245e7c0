import pytest
from starlette.exceptions import HTTPException

from vald_agent.server.documents import DEEPEST, parse, write


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_a_document_may_be_nested_as_deep_as_the_refusal_says_and_no_deeper(opening, closing):
    deepest = opening * DEEPEST + b"1" + closing * DEEPEST
    assert write(parse(deepest)) == deepest
    with pytest.raises(HTTPException, match=f"more than {DEEPEST} levels"):
        parse(opening + deepest + closing)
