import subprocess
import sys

import pytest

from tests.support.real import ROOT

pytest.importorskip("atheris", reason="it is built for Linux on x86 only")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["replies", "messages"])
def test_a_short_seeded_run_finds_no_crash(target):
    # A child starts with its parent's peak memory on record, so only single allocations are bound.
    limits = ["-runs=4000", "-rss_limit_mb=0", "-malloc_limit_mb=2048"]
    command = [sys.executable, ROOT / "tests/fuzz.py", target, "-seed=1", *limits]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, "Done 4000 runs" in ended.stderr) == (0, True), ended.stderr[-2000:]
