"""A request that is over leaves nothing behind, without waiting for Python's own collector."""

import gc
import tracemalloc
import weakref

import httpx2
import pytest

from tests.server.asking import CHAT, about, eventually
from tests.support.upstream import FAULTS
from vald_agent.testing import FakeDetector, clean_picture, tampered_picture

PADDING = 1_000_000


class Watching(FakeDetector):
    def __init__(self):
        super().__init__()
        self.pictures = weakref.WeakSet()

    def scores(self, views):
        self.pictures.add(views.picture)
        return super().scores(views)


@pytest.fixture
def only_our_collections(monkeypatch):
    monkeypatch.setattr("vald_agent.server.memory._SECONDS", 0.5)
    gc.freeze()
    gc.disable()
    yield
    gc.enable()
    gc.unfreeze()
    tracemalloc.stop()


@pytest.mark.usefixtures("only_our_collections")
@pytest.mark.parametrize("mode", ["gateway", "model"])
def test_requests_in_a_row_hold_no_memory(start, upstream, mode):
    detector, settings = Watching(), {"upstream": upstream.address} if mode == "gateway" else {}
    url = start(detector=detector, retries=0, **settings)
    tracemalloc.start()
    for number in range(16):
        upstream.fault = FAULTS["429"] if number & 4 else None
        body = about((tampered_picture if number & 1 else clean_picture)(number))
        body["messages"].insert(0, {"role": "system", "content": "a " * (PADDING // 2)})
        with httpx2.Client() as client:
            status = client.post(url + CHAT, json=body | {"stream": bool(number & 2)}).status_code
        assert status == (429 if number & 4 else 200)

    def nothing_is_held():
        for record in (upstream.requests, upstream.bodies, upstream.log):
            record.clear()
        large = [trace for trace in tracemalloc.take_snapshot().traces if trace.size >= PADDING]
        assert (len(detector.pictures), len(large) < 5) == (0, True)

    eventually(nothing_is_held)
