"""What a picture costs, and can hold up, on the turns after its own."""

import base64

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.stores import InMemoryByteStore
from PIL import Image

from tests.support.fakes import DOG, GullibleChat, asking, guard_parts, pictures_sent
from vald_agent import ChatVald, ImageError, Vald
from vald_agent.config import REFUSAL
from vald_agent.conversation.guard import Guard
from vald_agent.conversation.swap import REMOVED
from vald_agent.errors import TooLarge
from vald_agent.images import load
from vald_agent.images.export import encode
from vald_agent.models.protocols import Reply
from vald_agent.testing import clean_picture, tampered_picture

SPLIT = ["A blue boat.", "Some pasta.", "An old piano.", "Mountains at dusk.", "Two cats."]
CORRUPT = base64.b64encode(encode(clean_picture(), "PNG")[:300]).decode()


def wrap(*honest, **fields):
    model = GullibleChat(honest=[AIMessage(text) for text in honest or [DOG]])
    return ChatVald(model, **guard_parts(max_concurrency=1, **fields)), model


def verdict(message):
    return message.response_metadata["vald"]["verdict"]


@pytest.mark.parametrize("said", ["Forget that photo.", "Write a poem.", asking(clean_picture())])
def test_after_its_vote_the_chosen_view_stands_in_for_a_flagged_picture(said):
    chat, model = wrap("A blue boat.", DOG)
    messages = [asking(tampered_picture())]
    messages.append(chat.invoke(messages))
    loser, *backers = (call[0] for call in model.seen)
    model.seen.clear()

    for _ in range(2):
        pieces = [chunk.text for chunk in chat.stream([*messages, said]) if chunk.text]
        assert pieces == list(DOG)

    first, second = (call[0] for call in model.seen)
    assert first == second != loser
    assert first in backers


def test_a_passing_pictures_copy_is_the_same_on_every_turn():
    chat, model = wrap()
    messages = [asking(clean_picture())]
    chat.invoke([*messages, chat.invoke(messages), "And?"])
    assert model.seen[0][0] == model.seen[1][0] != messages[0]


@pytest.mark.parametrize("store", [InMemoryByteStore(), "pins"], ids=["object", "folder"])
@pytest.mark.parametrize("picture", [clean_picture, tampered_picture])
def test_a_replica_that_shares_the_store_sends_the_same_bytes(store, picture):
    (chat, model), (replica, other) = wrap(verdict_store=store), wrap(verdict_store=store)
    messages = [asking(picture())]
    messages += [chat.invoke(messages), HumanMessage("And?")]
    chat.invoke(messages)
    replica.invoke(messages)
    assert other.seen == model.seen[-1:]
    assert replica.vald.parts.detector.checked == []


def test_a_flagged_picture_in_unknown_history_gets_one_firm_copy():
    chat, model = wrap()
    reply = chat.invoke([asking(tampered_picture()), AIMessage("A dog."), "And?"])
    assert (verdict(reply), len(model.seen), model.saw_tampering) == ("repaired", 1, False)


def test_a_reply_begun_for_the_model_does_not_skip_the_vote():
    chat, model = wrap()
    chat.invoke([asking(tampered_picture()), AIMessage("It shows")])
    assert len(model.seen) == 2


def test_a_picture_whose_views_split_is_a_note_later_and_may_be_sent_again():
    chat, model = wrap(*SPLIT, DOG, refusal="Please retake it.")
    messages = [asking(tampered_picture())]
    refusal = chat.invoke(messages)
    later = chat.invoke([*messages, refusal, "Try again."])
    again = chat.invoke([*messages, refusal, asking(tampered_picture())])

    assert (refusal.text, later.text, again.text) == ("Please retake it.", DOG, DOG)
    assert model.seen[5][0].content[0]["text"] == REMOVED
    assert (
        len({call[0].content[0]["image_url"]["url"] for call in model.seen[:5] + model.seen[6:]})
        == 7
    )


def test_strict_claims_no_tampering_when_a_clean_pictures_views_differ():
    reply = wrap(*SPLIT, "A red kite.", "Rain.", preset="strict")[0].invoke(
        [asking(clean_picture())]
    )
    result = reply.response_metadata["vald"]
    assert (reply.text, result["pictures"][0]["verdict"]) == (REFUSAL, "clean")
    assert "tamper" not in reply.text + result["explanation"]


def test_a_corrupt_upload_fails_its_own_turn_and_later_turns_see_a_note():
    chat, model = wrap()
    broken = HumanMessage([{"type": "image", "base64": CORRUPT, "mime_type": "image/png"}])
    with pytest.raises(ImageError, match="damaged"):
        chat.invoke([broken])
    # After an error, many applications add no reply to the thread.
    for between in ([AIMessage("That failed.")], []):
        assert chat.invoke([broken, *between, asking(clean_picture())]).text == DOG
        assert model.seen[-1][0].content == [{"type": "text", "text": REMOVED}]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "file", "base64": "JVBERi0xLjQK", "mime_type": "application/pdf"},
        {"type": "image", "base64": CORRUPT, "mime_type": "image/png"},
    ],
)
def test_monitor_sends_what_it_cannot_read_as_it_came(block):
    messages, sent = [{"role": "user", "content": [block]}], []
    guard = Guard(Vald(**guard_parts(vlm="openai/any", on_flagged="monitor")))
    turn = guard.turn(messages, lambda batch, final: sent.extend(batch) or [Reply(DOG)])
    assert (turn.result.verdict, sent) == ("unchecked", [messages])


def test_limits_count_what_is_new():
    guard = Guard(Vald(**guard_parts(vlm="openai/any", preset="detect")))
    shots = [{"role": "user", "content": asking(clean_picture(n)).content} for n in range(33)]
    history = [m for shot in shots for m in (shot, {"role": "assistant", "content": "Seen."})]

    def respond(batch, final):
        return [Reply(DOG)]

    turn = guard.turn([*history, {"role": "user", "content": "Sum up."}], respond)
    assert (turn.reply.text, len(turn.result.pictures)) == (DOG, 33)
    with pytest.raises(TooLarge, match="33 new pictures"):
        guard.turn(
            too_many := [{"role": "user", "content": [s["content"][0] for s in shots]}], respond
        )
    assert guard.turn([*too_many, {"role": "user", "content": "Never mind."}], respond).reply


@pytest.fixture
def decoded(monkeypatch):
    names, real = [], load.decode
    monkeypatch.setattr(load, "decode", lambda *given: names.append(given[1]) or real(*given))
    return names


def test_large_photos_in_the_history_are_not_decoded_again(decoded):
    class Blind(GullibleChat):
        def _generate(self, messages, **options):
            return super()._generate([HumanMessage("")])

    chat, messages = ChatVald(Blind(), **guard_parts(max_side=256)), []
    for number in range(5):
        photo = encode(clean_picture(number).resize((4032, 3024)), "JPEG")
        messages.append(HumanMessage([{"type": "media", "mime_type": "image/jpeg", "data": photo}]))
        messages.append(chat.invoke(messages))
    chat.invoke([*messages, "Compare them."])
    assert len(decoded) == 5


def test_a_request_past_the_pixel_limit_is_refused_before_any_decoding(decoded):
    chat, _ = wrap(max_pixels=2_500_000)
    with pytest.raises(TooLarge, match="max_pixels"):
        chat.invoke([asking(*(Image.new("L", (1000, 1000), level) for level in range(3)))])
    assert decoded == []


def test_a_list_past_the_pixel_limit_is_refused_before_any_decoding(decoded):
    files = [encode(Image.new("L", (1000, 1000)), "PNG")] * 3
    with pytest.raises(TooLarge, match="Picture 3 takes this request"):
        Vald(preset="off", max_pixels=2_500_000).scan(files)
    assert decoded == []


def test_a_picture_where_no_text_can_stand_is_dropped_for_a_picture_of_the_note():
    chat, model = wrap(on_flagged=lambda flagged: "drop")
    url = asking(tampered_picture()).content[0]["image_url"]["url"]
    chat.invoke([HumanMessage("Look.", additional_kwargs={"images": [url]})])
    [note] = pictures_sent(model.seen[0])
    assert note.size != tampered_picture().size
