"""Timing presets beside `off`, interleaved so that the machine's drift hits all alike."""

import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vald_agent.evaluation.intervals import Estimate, ratio
from vald_agent.images.load import Source
from vald_agent.result import Record, Result
from vald_agent.vald import Vald

BASELINE = "off"


class Timing(NamedTuple):
    seconds: float
    result: Result


class PresetTime(Record):
    pictures: str
    preset: str
    n: int
    flagged: int
    seconds: float
    ratio: Estimate
    stages: dict[str, float]


def time_presets(
    valds: Mapping[str, Vald], sources: Iterable[Source], prompt: str | None
) -> list[dict[str, Timing]]:
    """Each time includes reading the picture. Nothing is cached from one answer to the next."""
    rounds, names = [], list(valds)
    for number, source in enumerate(sources):
        timings, first = {}, number % len(names)
        for name in names[first:] + names[:first]:
            started = time.perf_counter()
            result = valds[name].ask(source, prompt)
            timings[name] = Timing(time.perf_counter() - started, result)
        rounds.append(timings)
    return rounds


def summarise(pictures: str, rounds: Sequence[Mapping[str, Timing]], preset: str) -> PresetTime:
    own = [timings[preset] for timings in rounds]
    seconds = [timing.seconds for timing in own]
    stages = dict.fromkeys(stage for timing in own for stage in timing.result.timings)
    return PresetTime(
        pictures=pictures,
        preset=preset,
        n=len(own),
        flagged=sum(was_flagged(timing.result) for timing in own),
        seconds=float(np.mean(seconds)),
        ratio=ratio(seconds, [timings[BASELINE].seconds for timings in rounds]),
        stages={s: float(np.mean([t.result.timings.get(s, 0) for t in own])) for s in stages},
    )


def was_flagged(result: Result) -> bool:
    return any(score.flagged for check in result.pictures for score in check.scores)


def mixed_ratio(clean: PresetTime, attacked: PresetTime, clean_share: float = 0.95) -> float:
    return clean_share * clean.ratio.value + (1 - clean_share) * attacked.ratio.value


def peak_memory_bytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
