import json

import httpx2
import pytest

from tests.server.asking import about
from tests.support.upstream import as_json, pictures_in_bytes
from vald_agent import load_image
from vald_agent.config import REFUSAL
from vald_agent.images.export import encode
from vald_agent.testing import clean_picture, is_tampered, tampered_picture

TAMPERED = encode(tampered_picture(), "PNG")
PDF = b"%PDF-1.4\n1 0 obj\n<<>>\nendobj\n"


def upload(url, content, mime="image/png", name="a.png", **others):
    files = {"file": (name, content, mime)} | others
    return httpx2.post(url + "/v1/files", data={"purpose": "vision"}, files=files)


def ask_about(url, file_id):
    turn = {"role": "user", "content": [{"type": "input_image", "file_id": file_id}]}
    return httpx2.post(url + "/v1/responses", json={"input": [turn]})


def is_firm_copy(content):
    copy = load_image(content)
    return copy.size == tampered_picture().size and not is_tampered(copy)


@pytest.mark.parametrize("mime", ["image/png", "application/octet-stream", "text/plain"])
def test_an_upload_is_restored_and_only_its_id_may_pass(gateway, upstream, mime):
    url = gateway()
    file_id = upload(url, TAMPERED, mime).json()["id"]

    [request] = upstream.requests
    assert (dict(request.form), request.files["file"].filename) == ({"purpose": "vision"}, "a.png")
    assert is_firm_copy(request.files["file"].read())
    assert REFUSAL in ask_about(url, "file-of-unknown-pixels").text
    assert len(upstream.requests) == 1
    assert "dog" in ask_about(url, file_id).text


def test_a_renamed_copy_says_what_it_is(gateway, upstream):
    upload(gateway(), encode(tampered_picture(), "BMP"), "image/bmp", "a.bmp")
    file = upstream.requests[0].files["file"]
    assert (file.filename, file.mimetype, file.read(4)) == ("a.png", "image/png", b"\x89PNG")


def test_a_raw_upload_is_restored_and_googles_name_for_it_may_pass(gateway, upstream):
    url, uri = gateway(), "https://generativelanguage.googleapis.com/v1beta/files/abc"
    upstream.fault = lambda body: None if body else as_json({"file": {"uri": uri}})
    httpx2.post(
        url + "/upload/v1beta/files", content=TAMPERED, headers={"Content-Type": "image/png"}
    )
    parts = [{"fileData": {"fileUri": uri, "mimeType": "image/png"}}]

    reply = httpx2.post(url + "/m:generateContent", json={"contents": [{"parts": parts}]})

    assert is_firm_copy(upstream.requests[0].data)
    assert "grass" in reply.text


def test_an_upload_that_cannot_be_checked_follows_attachments(gateway, upstream):
    refused = upload(gateway(), PDF, "application/pdf")
    assert (refused.status_code, "attachments" in refused.text, upstream.bodies) == (400, True, [])
    passed = upload(gateway(attachments="unchecked"), PDF, "application/pdf")
    assert upstream.requests[0].files["file"].read() == PDF
    assert passed.json()["vald"]["verdict"] == "unchecked"


def test_a_picture_beside_a_file_does_not_vouch_for_it(gateway):
    url, decoy = gateway(), ("b.png", encode(clean_picture(), "PNG"), "image/png")
    file_id = upload(url, b"Some notes.", "text/plain", decoy=decoy).json()["id"]
    assert REFUSAL in ask_about(url, file_id).text


@pytest.mark.parametrize(
    ("content", "mime"),
    [(b"Some notes.\n" * 999, "text/plain"), (b"RIFF\0\1\0\0WAVEfmt " + bytes(999), "audio/wav")],
    ids=["text", "audio"],
)
def test_a_file_without_pixels_is_forwarded_byte_for_byte(gateway, upstream, content, mime):
    reply = upload(gateway(), content, mime)
    assert upstream.requests[0].data == reply.request.read()


def test_the_pictures_in_a_batch_file_are_restored(gateway, upstream):
    lines = [{"custom_id": str(n), "body": about(tampered_picture(n))} for n in range(2)]
    upload(gateway(), "\n".join(map(json.dumps, lines)), "application/octet-stream", "a.jsonl")
    sent = upstream.requests[0].files["file"].read()
    assert [json.loads(line)["custom_id"] for line in sent.splitlines()] == ["0", "1"]
    assert [is_tampered(picture) for picture in pictures_in_bytes(sent)] == [False, False]
