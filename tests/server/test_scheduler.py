import asyncio
import threading
from functools import partial

import pytest

from vald_agent import ModelError
from vald_agent.deadline import Deadline
from vald_agent.images.load import load_picture
from vald_agent.models.protocols import Reply, user_turn
from vald_agent.server.scheduler import Scheduler
from vald_agent.testing import clean_picture
from vald_agent.waiting import in_thread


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
    vlm.scheduler = scheduler
    for texts in requests:
        turns = [user_turn([load_picture(clean_picture())], text) for text in texts]
        tasks.append(asyncio.create_task(in_thread(partial(scheduler.generate, turns))))
        while len(scheduler._jobs) < sum(map(len, requests[: len(tasks)])):
            await asyncio.sleep(0.01)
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
    while not vlm.scheduler._jobs[-1].reply.cancelled():
        await asyncio.sleep(0.01)
    vlm.release.set()
    assert (await good)[0].text == "good"
    with pytest.raises(ModelError):
        await bad
    assert vlm.batches == [(["good"], 2)]


def test_a_request_past_its_deadline_is_not_begun(vlm):
    with Deadline(0).in_force(), pytest.raises(ModelError, match="deadline"):
        Scheduler(vlm).generate([user_turn([], "late")])
    assert vlm.batches == []


async def test_a_request_does_not_wait_past_its_deadline_for_anothers_step(vlm):
    [first] = await submit(vlm, ["first"])
    with Deadline(0.05).in_force(), pytest.raises(ModelError, match="deadline"):
        vlm.scheduler.generate([user_turn([], "late")])
    assert vlm.encoded == []
    vlm.release.set()
    await first
    assert vlm.batches == [(["first"], 1)]
