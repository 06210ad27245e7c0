import asyncio
import threading

import pytest

from vald_agent import ModelError
from vald_agent.images.load import load_picture
from vald_agent.models.protocols import Reply, user_turn
from vald_agent.server.scheduler import Scheduler
from vald_agent.testing import clean_picture


class HeldVlm:
    """Records its steps, and holds the first until it is released."""

    name = "held"

    def __init__(self):
        self.encoded, self.batches = [], []
        self.busy, self.release = threading.Event(), threading.Event()

    def has_encoded(self, picture):
        return picture in self.encoded

    def encode(self, picture):
        self.busy.set()
        self.release.wait(30)
        self.encoded.append(picture)

    def generate(self, conversations, on_text, **options):
        texts = [turn[0]["content"][-1]["text"] for turn in conversations]
        if "bad" in texts:
            raise ModelError("bad")
        self.batches.append((texts, len(self.encoded)))
        return [Reply(text) for text in texts]


@pytest.fixture
def vlm():
    return HeldVlm()


async def submit(vlm, *requests):
    scheduler, tasks = Scheduler(vlm), []
    for texts in requests:
        turns = [user_turn([load_picture(clean_picture())], text) for text in texts]
        tasks.append(asyncio.create_task(scheduler.agenerate(turns)))
        await asyncio.to_thread(vlm.busy.wait, 30)
    return tasks


async def test_a_clean_request_waits_for_one_view_not_for_a_whole_repair(vlm):
    tasks = await submit(vlm, ["view"] * 5, ["clean"])
    vlm.release.set()
    await asyncio.gather(*tasks)
    assert vlm.batches == [(["clean"], 2), (["view"] * 5, 6)]


async def test_waiting_requests_share_a_batch_and_each_gets_its_own_reply(vlm):
    tasks = await submit(vlm, ["a"], ["b"], ["c"])
    vlm.release.set()
    assert [reply.text for [reply] in await asyncio.gather(*tasks)] == ["a", "b", "c"]
    assert len(vlm.batches) == 1


async def test_a_bad_or_abandoned_request_costs_the_others_nothing(vlm):
    good, bad, abandoned = await submit(vlm, ["good"], ["bad"], ["abandoned"])
    abandoned.cancel()
    await asyncio.wait([abandoned])
    vlm.release.set()
    assert (await good)[0].text == "good"
    with pytest.raises(ModelError):
        await bad
    assert vlm.batches == [(["good"], 2)]
