import pytest
from hypothesis import given
from hypothesis import strategies as st

from vald_agent.consolidation.parsing import parse_reply


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: A dog.\nExplanation: Most agree.",
        "Answer: A dog. Explanation: Most agree.",
        'Sure!\n\n**Final caption:** "A dog."\n\n**Explanation:**\nMost agree.',
        "## Answer\nA dog.\n## Explanation\nMost agree.",
        "Explanation: Most agree.\r\nAnswer: A dog.",
        "<think>Answer: A cat.</think>\n1. Answer: A dog.\n2. Explanation: Most agree.",
        '```json\n{"final_caption": "A dog.", "explanation": "Most agree."}\n```',
        'Answer: The merged description is: "A dog." Explanation: Most agree.',
        "A dog.\n\nMost agree.",
        "A dog.\nExplanation: Most agree.",
    ],
)
def test_the_answer_is_kept_apart_from_its_explanation(reply):
    assert parse_reply(reply) == ("A dog.", "Most agree.")


@pytest.mark.parametrize("reply", ["", "<think>The dog", "Explanation: Most agree.", "{}"])
def test_a_reply_without_an_answer_gives_none(reply):
    assert parse_reply(reply).answer == ""


def test_only_an_answer_that_was_itself_cut_off_is_lost():
    assert parse_reply("Answer: A dog and a", cut_off=True).answer == ""
    assert parse_reply("Answer: A dog.\nExplanation: Mo", cut_off=True).answer == "A dog."


@pytest.mark.parametrize("reply", [r'Answer: "A \"stop\" sign."', r"Answer: A \"stop\" sign."])
def test_escapes_copied_from_the_prompt_are_undone(reply):
    assert parse_reply(reply).answer == 'A "stop" sign.'


PIECES = st.sampled_from(["Answer:", "Explanation:", "\n", "```", "{", "}", '"', "**", "<think>"])


@given(st.lists(PIECES | st.text(max_size=8)).map("".join), st.booleans())
def test_any_reply_parses_to_trimmed_text(reply, cut_off):
    answer, explanation = parse_reply(reply, cut_off=cut_off)
    assert answer == answer.strip()
    assert explanation != ""
