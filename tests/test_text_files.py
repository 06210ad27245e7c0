from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from vald_agent.text_files import read_text

WRITTEN = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(WRITTEN)
@example("粗果滴钒粗果")
def test_unicode_text_is_never_mistaken_for_a_code_page(encoding, caption):
    text = f'{{"image": "a.jpg", "caption": "{caption}"}}\n'
    Path("file").write_bytes(text.encode(encoding))
    assert read_text(Path("file")) == text


@pytest.mark.parametrize("text", ["été.jpg", "Málaga", "“Größe” – 5 €", "image\nà.png\n"])
def test_short_windows_text_is_read(text):
    Path("file").write_bytes(text.encode("cp1252"))
    assert read_text(Path("file")) == text
