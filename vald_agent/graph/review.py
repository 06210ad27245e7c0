"""Asking a person about flagged pictures."""

from typing import Any

from langgraph.types import interrupt

from vald_agent.graph.request import Request
from vald_agent.result import PictureCheck

CHOICES = ("allow", "repair", "drop")


def review(request: Request, checks: list[PictureCheck]) -> list[PictureCheck]:
    """Interrupts once for each picture that awaits review."""
    decided: dict[str, PictureCheck] = {}
    for name, check in zip(request.names, checks, strict=True):
        if check.action == "review" and check.sha256 not in decided:
            decided[check.sha256] = check.replace(action=_ask(name, check))
    if request.history:
        for check in decided.values():
            request.history.remember(check)
    return [decided.get(check.sha256, check) for check in checks]


def _ask(name: str, check: PictureCheck) -> str:
    question: dict[str, Any] = {
        "picture": name,
        "sha256": check.sha256,
        "scores": [score.model_dump() for score in check.scores],
        "choices": list(CHOICES),
    }
    # An error would strand the thread, because the bad answer is replayed on every resume.
    while (choice := str(interrupt(question)).strip().lower()) not in CHOICES:
        question = question | {"error": f"Resume with one of: {', '.join(CHOICES)}."}
    return choice
