"""Early detection of one picture, and the choice of what a flagged one does."""

import json
import logging
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from vald_agent.config import Action
from vald_agent.errors import ConfigError
from vald_agent.graph.request import Request
from vald_agent.parts import Parts
from vald_agent.result import Handling, PictureCheck, Result, worst
from vald_agent.views import Views

check_log = logging.getLogger("vald_agent.checks")


class Flagged(NamedTuple):
    """What an `on_flagged` callback is told."""

    name: str
    check: PictureCheck
    prompt: str
    context: Any
    """The runtime context of the agent or graph that made the request, if any."""


Policy = Callable[[Flagged], Action]


def choose_seed(parts: Parts, given: int | None = None) -> int:
    # 53 bits survive a JSON reader that holds numbers as doubles.
    return next(s for s in (given, parts.config.seed, secrets.randbits(53)) if s is not None)


def check_picture(parts: Parts, views: Views) -> PictureCheck:
    sha256 = views.picture.sha256
    scores = parts.detector.scores(views) if parts.detector else []
    if not scores:
        return PictureCheck(sha256=sha256, verdict="unchecked")
    flagged = any(score.flagged for score in scores)
    return PictureCheck(sha256=sha256, verdict="suspect" if flagged else "clean", scores=scores)


def screen(parts: Parts, policy: Policy, request: Request, seed: int) -> list[PictureCheck]:
    """Checks each picture once, however often it appears, and decides what to do with it."""
    checks: dict[str, PictureCheck] = {}
    history = request.history
    for picture, name in zip(request.pictures, request.names, strict=True):
        if picture.sha256 in checks:
            continue
        known = history.recall(picture) if history else None
        check = known or check_picture(parts, request.views(picture, parts.config, seed))
        if history and not known:
            history.remember(check)
        action: Handling
        if not check.flagged:
            watching = parts.config.on_flagged == "monitor"
            action = "repair" if parts.always_use_views and not watching else "pass"
        elif known and known.action != "pass":  # A person has reviewed it.
            action = known.action
        else:
            action = _decide(policy, Flagged(name, check, request.prompt, request.host_context))
        if action == "block" and history and not history.is_new(picture):
            action = "drop"
        checks[picture.sha256] = check.replace(action=action)
        if not known and check.scores:
            log_check(parts, check, action)
    return [checks[picture.sha256] for picture in request.pictures]


def first_result(parts: Parts, checks: list[PictureCheck], seed: int) -> Result:
    return Result(
        verdict=worst(check.verdict for check in checks),
        pictures=checks,
        preset=parts.config.preset,
        models=parts.model_names(),
        calibration=parts.detector.name if parts.detector else None,
        seed=seed,
    )


def log_check(parts: Parts, check: PictureCheck, action: str) -> None:
    record = {
        "sha256": check.sha256,
        "flagged": check.flagged,
        "scores": {score.name: score.value for score in check.scores},
        "thresholds": {score.name: score.threshold for score in check.scores},
        "calibration": parts.detector.name if parts.detector else None,
        "action": action,
    }
    check_log.info("%s", json.dumps(record), extra={"vald": record})


def _decide(policy: Policy, flagged: Flagged) -> Action:
    action = policy(flagged)
    if action not in get_args(Action):
        raise ConfigError(f"on_flagged returned {action!r}; choose {', '.join(get_args(Action))}.")
    return action
