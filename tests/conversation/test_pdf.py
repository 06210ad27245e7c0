"""PDFs through the Python API and conversations."""

import base64
import io
from pathlib import Path

import pypdf
import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from pypdf.actions import JavaScript

from tests.support.fakes import DOG, GullibleChat, fake_vald, guard_parts, pictures_sent
from vald_agent import ChatVald, ImageError, Vald
from vald_agent.conversation.guard import Guard
from vald_agent.images.pdf import Page
from vald_agent.images.picture import Picture
from vald_agent.models.protocols import Reply
from vald_agent.result import Score

PDF = "application/pdf"


def document(*colours, edit=lambda writer: None):
    buffer = io.BytesIO()
    with PdfPages(buffer, metadata={"Title": "SECRET"}) as pages:
        for number, colour in enumerate(colours, start=1):
            figure = Figure((2, 1), facecolor=colour)
            figure.text(0.3, 0.5, f"Total {number}.50")
            pages.savefig(figure)
    writer, edited = pypdf.PdfWriter(clone_from=buffer), io.BytesIO()
    edit(writer)
    writer.write(edited)
    return edited.getvalue()


TWO_PAGES = document(
    "white", "red", edit=lambda writer: writer.add_open_action(JavaScript("app.alert('SECRET')"))
)
B64 = base64.b64encode(TWO_PAGES).decode()
URL = f"data:{PDF};base64,{B64}"


class FlagsRed:
    name = "red"

    def scores(self, views):
        red = views.picture.image.getpixel((0, 0)) == (255, 0, 0)
        return [Score(name="red", value=float(red), threshold=0.5)]


def test_each_page_is_checked_and_the_model_gets_its_copy_and_text():
    vald = fake_vald(detector=FlagsRed())
    Path("claim").write_bytes(TWO_PAGES)

    result = vald.ask("claim", "What is due?")

    assert [(c.page, c.verdict) for c in result.pictures] == [(1, "clean"), (2, "repaired")]
    assert [c.sent_as for c in result.pictures] == ["light restoration", "firm restoration"]
    content = vald.parts.vlm.conversations[0][0]["content"]
    assert [p.image.size if isinstance(p, Picture) else p["text"] for p in content] == [
        *((300, 150), 'The text of page 1: "Total 1.50"'),
        *((300, 150), 'The text of page 2: "Total 2.50"'),
        "What is due?",
    ]


def test_a_restored_pdf_holds_only_the_restored_pages():
    restored = fake_vald(detector=FlagsRed()).restore(TWO_PAGES)
    mime, content = restored.encoded
    pages = pypdf.PdfReader(io.BytesIO(content)).pages
    assert (mime, restored.result.verdict, b"SECRET" in content) == (PDF, "repaired", False)
    assert [page.images[0].image.size for page in pages] == [i.size for i in restored.images]
    with pytest.raises(ImageError, match="2 pages"):
        _ = restored.image


@pytest.mark.parametrize(
    ("block", "picture", "text"),
    [
        ({"type": "file", "file": {"file_data": URL}}, "image_url", "text"),
        ({"type": "file", "source_type": "text", "file": {"file_data": URL}}, "image_url", "text"),
        ({"type": "file", "base64": B64, "mime_type": "text/plain"}, "image_url", "text"),
        ({"type": "input_file", "file_data": URL}, "input_image", "input_text"),
        ({"type": "document", "source": {"type": "base64", "data": B64}}, "image", "text"),
        ({"inlineData": {"mimeType": PDF, "data": B64}}, "inlineData", "text"),
        ({"document": {"format": "pdf", "source": {"bytes": TWO_PAGES}}}, "image", "text"),
    ],
    ids=range(7),
)
def test_its_pages_take_its_place_in_the_same_providers_form(block, picture, text):
    guard, sent = Guard(Vald(**guard_parts(vlm="openai/any", detector=FlagsRed()))), []

    def respond(batch, final):
        sent.extend(batch)
        return [Reply(DOG) for _ in batch]

    turn = guard.turn([{"role": "user", "content": [block]}], respond)

    kinds = [each.get("type") or next(iter(each)) for each in sent[0][0]["content"]]
    assert (turn.result.verdict, kinds) == ("repaired", [picture, text] * 2)
    assert not any(trace in repr(sent) for trace in ("SECRET", B64[:40], "%PDF"))


def test_later_turns_draw_no_page_again(monkeypatch):
    model = GullibleChat()
    chat = ChatVald(model, **guard_parts(detector=FlagsRed()))
    messages = [HumanMessage([{"type": "file", "base64": B64, "mime_type": PDF}])]
    messages += [chat.invoke(messages), "And?"]
    monkeypatch.setattr(Page, "render", None)
    assert chat.invoke(messages).text == DOG
    assert len(pictures_sent(model.seen[-1])) == 2


def test_a_pdf_where_no_pages_can_stand_is_blocked():
    reply = ChatVald(GullibleChat(), **guard_parts()).invoke([ToolMessage(URL, tool_call_id="1")])
    assert reply.response_metadata["finish_reason"] == "content_filter"


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        (document("white", edit=lambda writer: writer.encrypt("key")), {}, "encrypted"),
        (TWO_PAGES[:200], {}, "damaged"),
        (TWO_PAGES, {"max_pages": 1}, "2 pages; the limit is 1"),
    ],
    ids=["encrypted", "damaged", "long"],
)
def test_a_pdf_that_cannot_be_read_names_the_cause(content, settings, cause):
    with pytest.raises(ImageError, match=cause):
        fake_vald(**settings).ask(content)


def test_a_huge_picture_inside_a_page_is_refused_before_it_is_drawn():
    scanned = fake_vald().restore(TWO_PAGES).encoded[1]
    with pytest.raises(ImageError, match=r"page 1 holds 0\.045 megapixels"):
        fake_vald(max_pixels=40_000).ask(scanned)
