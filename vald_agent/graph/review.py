"""The node that asks a person about flagged pictures."""

from typing import Any

from langgraph.types import interrupt

from vald_agent.graph.plan import Run
from vald_agent.graph.request import Pin
from vald_agent.graph.screening import carry_out
from vald_agent.graph.state import State, Update
from vald_agent.result import Action, PictureCheck

CHOICES: dict[str, Action] = {"allow": "allow", "repair": "repair", "drop": "drop"}


def review(state: State, run: Run) -> Update:
    """Interrupts once for each picture that awaits review."""
    pairs = zip(run.request.pictures, state.pins, strict=True)
    waiting = {given.sha256: (given, pin) for given, pin in pairs if pin.check.action == "review"}
    decided: dict[str, Pin] = {
        sha256: carry_out(_ask(given.name, pin.check), given, pin, run)
        for sha256, (given, pin) in waiting.items()
    }
    if run.request.memory:
        for pin in decided.values():
            run.request.memory.remember(pin)
    return Update(pins=[decided.get(pin.check.sha256, pin) for pin in state.pins])


def _ask(name: str, check: PictureCheck) -> Action:
    question: dict[str, Any] = {
        "picture": name,
        "sha256": check.sha256,
        "scores": [score.model_dump() for score in check.scores],
        "choices": list(CHOICES),
    }
    # An error would strand the thread, because the bad answer is replayed on every resume.
    while (choice := str(interrupt(question)).strip().lower()) not in CHOICES:
        question = question | {"error": f"Resume with one of: {', '.join(CHOICES)}."}
    return CHOICES[choice]
