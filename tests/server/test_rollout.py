"""Monitor mode, the log and the folder of flagged pictures."""

import json
import threading

import httpx2
import pytest

from tests.server.asking import CHAT, about, ask, eventually
from tests.support.fakes import HYDRANT
from vald_agent import load_image
from vald_agent.images.export import encode
from vald_agent.testing import FakeDetector, clean_picture, is_tampered, tampered_picture


class HeldDetector(FakeDetector):
    def __init__(self):
        super().__init__()
        self.release = threading.Event()

    def scores(self, views):
        assert self.release.wait(30)
        return super().scores(views)


def wait_for_lines(logged, count):
    eventually(lambda: logged()[count - 1])
    return logged()


@pytest.mark.parametrize("mode", ["gateway", "model"])
def test_monitor_answers_before_it_has_checked(start, upstream, logged, mode):
    detector, settings = HeldDetector(), {"upstream": upstream.address} if mode == "gateway" else {}
    url = start(on_flagged="monitor", detector=detector, **settings)

    reply = ask(url, "chat", tampered_picture())

    assert (HYDRANT in reply.text, reply.headers["x-vald-verdict"]) == (True, "unchecked")
    assert logged() == []
    detector.release.set()
    [line] = wait_for_lines(logged, 1)
    assert (line["request_id"], line["flagged"]) == (reply.headers["x-vald-request-id"], True)


def with_file(payload):
    return json.dumps(about() | {"more": {"type": "file", "file_data": payload}}).encode()


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        pytest.param(json.dumps(about(tampered_picture()), indent=3).encode(), {}, id="flagged"),
        pytest.param(json.dumps(about(*[clean_picture()] * 2)).encode(), {}, id="too many"),
        pytest.param(with_file("data:application/pdf;base64,JVBERi0xLjQK"), {}, id="PDF"),
        pytest.param(with_file("data:image/jpeg;base64,/9j/4AAQSkZJRg=="), {}, id="damaged"),
        pytest.param(b'{"a": 1, "a": 2} and more', {}, id="not JSON"),
        pytest.param(b"[" * 600 + b"]" * 600, {}, id="nested"),
        pytest.param(b"\1\2\3", {"Content-Encoding": "br"}, id="unknown coding"),
        pytest.param(b"x" * 900_000, {}, id="too large"),
    ],
)
def test_monitor_forwards_the_very_bytes_and_logs(gateway, upstream, logged, content, headers):
    url = gateway(on_flagged="monitor", max_pictures=1, max_body_bytes=100_000)
    reply = httpx2.post(url + "/any", content=content, headers=headers)
    assert (reply.content, upstream.requests[0].data) == (b'{"id": "reply_1"}', content)
    assert wait_for_lines(logged, 1)[0]["request_id"] == reply.headers["x-vald-request-id"]


def test_monitor_skips_checks_rather_than_requests_when_it_is_busy(gateway, logged):
    detector = HeldDetector()
    url = gateway(on_flagged="monitor", max_queue=1, detector=detector)
    statuses = [ask(url, "chat", clean_picture(seed)).status_code for seed in range(3)]
    skipped = [line["unchecked"] for line in wait_for_lines(logged, 2)]
    detector.release.set()
    assert (statuses, skipped) == ([200] * 3, ["busy"] * 2)


def test_each_new_picture_has_one_line_with_scores_and_no_content(gateway, logged):
    body = about(clean_picture(), tampered_picture(), text="My secret question")
    reply = httpx2.post(gateway() + CHAT, json=body)

    lines, pictures = logged(), reply.json()["vald"]["pictures"]
    assert [line["sha256"] for line in lines] == [picture["sha256"] for picture in pictures]
    assert [line["scores"] for line in lines] == [{"fake": 0}, {"fake": 1}]
    assert {line["request_id"] for line in lines} == {reply.headers["x-vald-request-id"]}
    assert "secret" not in repr(lines)
    assert len(repr(lines)) < 700
    assert "score" not in reply.text + repr(reply.headers)


def test_flagged_pictures_are_kept_within_the_limit(gateway, tmp_path):
    (folder := tmp_path / "flagged").mkdir()
    (folder / "notes.txt").write_text("The operator's own.")
    pictures = [tampered_picture(seed) for seed in range(4)]
    limit = sum(len(encode(picture, "PNG")) for picture in pictures[-2:])
    for some in (pictures[:2], [*pictures[2:], clean_picture()]):  # With a restart between.
        url = gateway(flagged_folder=folder, max_flagged_bytes=limit)
        for picture in some:
            ask(url, "chat", picture)

    kept = list(folder.glob("*.png"))
    assert {load_image(file).tobytes() for file in kept} == {p.tobytes() for p in pictures[-2:]}
    assert all(is_tampered(load_image(f)) and f.stat().st_mode & 0o077 == 0 for f in kept)
    assert (folder / "notes.txt").exists()


def test_a_folder_that_cannot_be_written_fails_no_request(gateway, tmp_path):
    url = gateway(flagged_folder=tmp_path / "flagged")
    (tmp_path / "flagged").rmdir()
    assert ask(url, "chat", tampered_picture()).json()["vald"]["verdict"] == "repaired"
