"""The nodes that check each picture and decide what is done with it."""

import json
import logging
import secrets
from typing import get_args

from vald_agent.config import OnFlagged
from vald_agent.errors import ConfigError
from vald_agent.graph.given import Given
from vald_agent.graph.plan import Run
from vald_agent.graph.request import Flagged, Pin
from vald_agent.graph.state import State, Update
from vald_agent.result import Action, PictureCheck, Usage
from vald_agent.waiting import stop_if_caller_left

check_log = logging.getLogger("vald_agent.checks")

_CALLBACK_ACTIONS = (*get_args(OnFlagged), "drop")


def early_detection(state: State, run: Run) -> Update:
    """Checks each picture once, however often it appears and unless it was checked before."""
    # 53 bits survive a JSON reader that holds numbers as doubles.
    seed = next(s for s in (state.seed, run.config.seed, secrets.randbits(53)) if s is not None)
    distinct = {given.sha256: given for given in run.request.pictures}
    pins = {sha256: _pin(given, seed, run) for sha256, given in distinct.items()}
    # Every key is written, because a thread still holds its previous run.
    return Update(
        question=run.request.prompt,
        run_seed=seed,
        pins=[pins[given.sha256] for given in run.request.pictures],
        views=[],
        views_left=min(run.config.max_views, run.config.max_calls or run.config.max_views),
        ruling=None,
        late_score=None,
        usage=Usage(),
        timings={},
        result=None,
    )


def triage(state: State, run: Run) -> Update:
    # A picture that is sent again is new, and its last appearance says so.
    latest = {
        pin.check.sha256: (given, pin)
        for given, pin in zip(run.request.pictures, state.pins, strict=True)
    }
    decided = {}
    for sha256, (given, pin) in latest.items():
        decided[sha256] = carry_out(_action(given, pin, run), given, pin, run)
        if given.new:
            report(given, decided[sha256], decided[sha256].check.action, run)
    return Update(pins=[decided[pin.check.sha256] for pin in state.pins])


def carry_out(action: Action, given: Given, pin: Pin, run: Run) -> Pin:
    """Only a new picture is voted on, or can have its turn refused."""
    if not given.new and (action == "block" or (action == "repair" and pin.disputed)):
        action = "drop"
    voted_on = given.new and run.request.may_vote
    view = (pin.view or 0) if action == "repair" and not voted_on else None
    return pin.with_check(action=action).replace(view=view)


def report(given: Given, pin: Pin, action: str, run: Run) -> None:
    check = pin.check
    if run.request.on_check:
        run.request.on_check(given.views(pin.seed or 0).picture, check)
    if check.scores:
        record = {
            "sha256": check.sha256,
            "flagged": check.flagged,
            "scores": {score.name: score.value for score in check.scores},
            "thresholds": {score.name: score.threshold for score in check.scores},
            "calibration": pin.detector,
            "action": action,
        }
        check_log.info("%s", json.dumps(record), extra={"vald": record})


def _pin(given: Given, seed: int, run: Run) -> Pin:
    memory, detector = run.request.memory, run.parts.detector
    known = memory.recall(given.sha256) if memory else None
    # Views that supported no answer would only do so again.
    if known and known.seed is not None and not (known.disputed and given.new):
        return known
    stop_if_caller_left()
    pin = Pin(
        check=known.check if known else _check(given, seed, run),
        detector=detector.name if detector else "",
        seed=seed,
    )
    if memory:  # Now, so that a failed call does not earn a flagged picture another draw.
        memory.remember(pin)
    return pin


def _check(given: Given, seed: int, run: Run) -> PictureCheck:
    scores = run.parts.detector.scores(given.views(seed)) if run.parts.detector else []
    check = PictureCheck(
        sha256=given.sha256, page=given.page.number if given.page else None, verdict="unchecked"
    )
    if not scores:
        return check
    flagged = any(score.flagged for score in scores)
    return check.replace(verdict="suspect" if flagged else "clean", scores=scores)


def _action(given: Given, pin: Pin, run: Run) -> Action:
    if not pin.check.flagged:
        return "repair" if run.parts.always_use_views and not run.plan.watching else "pass"
    if pin.check.action != "pass":  # A person has reviewed it.
        return pin.check.action
    request = run.request
    action = run.plan.policy(Flagged(given.name, pin.check, request.prompt, request.host_context))
    if action not in _CALLBACK_ACTIONS:
        raise ConfigError(f"on_flagged returned {action!r}; choose {', '.join(_CALLBACK_ACTIONS)}.")
    return action
