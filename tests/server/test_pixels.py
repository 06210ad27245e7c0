"""One budget of pixels for all requests together."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from PIL import Image

from tests.server.asking import CHAT, about, ask
from tests.support.fakes import data_url
from vald_agent.testing import FakeDetector, clean_picture, tampered_picture

LARGE = Image.new("L", (1000, 1000))


class HoldsTheFirst(FakeDetector):
    def __init__(self):
        super().__init__()
        self.busy, self.release = threading.Event(), threading.Event()

    def scores(self, views):
        if not self.busy.is_set():
            self.busy.set()
            assert self.release.wait(30)
        return super().scores(views)


@pytest.mark.parametrize(
    ("path", "body"),
    [(CHAT, about(LARGE)), ("/v1/scan", {"images": [data_url(LARGE)]})],
    ids=["chat", "scan"],
)
def test_a_request_gets_no_pixels_that_another_holds(gateway, path, body):
    detector = HoldsTheFirst()
    url = gateway(detector=detector, max_pixels=1_600_000, deadline=0.5, max_side=64)

    def status(path, body):
        return httpx2.post(url + path, json=body, timeout=60).status_code

    with ThreadPoolExecutor() as pool:
        first = pool.submit(status, "/v1/scan", {"images": [data_url(LARGE)]})
        assert detector.busy.wait(30)
        small = status("/v1/scan", {"images": [data_url(clean_picture())]})
        large = status(path, body)
        detector.release.set()
    assert (first.result(), small, large, len(detector.checked)) == (200, 200, 429, 2)
    assert status("/v1/scan", {"images": [data_url(LARGE)]}) == 200


def test_a_picture_from_an_earlier_turn_needs_room_too(gateway):
    detector, body = HoldsTheFirst(), about(LARGE)
    url = gateway(detector=detector, max_pixels=1_600_000, deadline=4, max_side=64)
    body["messages"] += [{"role": "assistant", "content": "Black."}, *about()["messages"]]
    detector.busy.set()
    alone = httpx2.post(url + CHAT, json=body, timeout=60)
    detector.busy.clear()
    with ThreadPoolExecutor() as pool:
        pool.submit(httpx2.post, f"{url}/v1/scan", json={"images": [data_url(LARGE)]}, timeout=60)
        assert detector.busy.wait(30)
        crowded = httpx2.post(url + CHAT, json=body, timeout=60)
        detector.release.set()
    assert (alone.status_code, crowded.status_code) == (200, 429)


def test_requests_that_wait_for_pixels_keep_no_core_from_a_vote(gateway, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    url = gateway(max_pixels=500_000, deadline=30)
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda seed: ask(url, "chat", tampered_picture(seed)), range(6)))
    assert [reply.headers["x-vald-verdict"] for reply in replies] == ["repaired"] * 6
