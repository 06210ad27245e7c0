"""Python ends a leftover thread as it exits, and one that is inside torch aborts the process."""

import subprocess
import sys

import pytest

PRELUDE = """
import asyncio, threading, torch
busy = threading.Event()
def work():
    busy.set()
    return torch.ones(200, 200) @ torch.ones(200, 200)
"""
NETWORK = """
from vald_agent import network
def tick():
    work()
    asyncio.get_running_loop().call_soon(tick)
async def begin():
    tick()
network.wait_for(begin())
"""
SCHEDULER = """
from vald_agent.server.scheduler import Scheduler
from vald_agent.waiting import in_thread
class Vlm:
    name = encode = None
    def generate(self, conversations, on_text, **options):
        return [all(work().any() for _ in range(2000))]
async def leave():
    asking = asyncio.create_task(in_thread(lambda: Scheduler(Vlm()).generate([[]])))
    await asyncio.to_thread(busy.wait)
asyncio.run(leave())
"""


@pytest.mark.slow
@pytest.mark.parametrize("program", [NETWORK, SCHEDULER], ids=["network", "scheduler"])
def test_a_program_exits_cleanly_while_one_of_our_threads_is_in_torch(program):
    ended = subprocess.run([sys.executable, "-c", PRELUDE + program], check=False, timeout=120)
    assert ended.returncode == 0
