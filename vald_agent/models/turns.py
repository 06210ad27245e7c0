"""A conversation in the one shape that every chat template takes whole."""

from typing import Any

from vald_agent.images.picture import Picture
from vald_agent.models.protocols import Conversation


def plain_turns(conversation: Conversation) -> Conversation:
    """One system turn at most, then user and assistant in turn, with pictures in the user's only.

    Templates drop other roles, and pictures elsewhere, or fail on them.
    """
    turns: list[dict[str, Any]] = []
    for message in conversation:
        content = message.get("content") or ""
        parts = [content] if isinstance(content, str) else content
        for number, part in enumerate(parts):
            opening = all(turn["role"] == "system" for turn in turns)
            role = "user" if isinstance(part, Picture) else _role(message["role"], opening)
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            elif number == 0:
                turns[-1]["content"].append("\n\n")
            turns[-1]["content"].append(part)
    return turns


def _role(stated: str, opening: bool) -> str:
    if stated in ("system", "developer") and opening:
        return "system"
    return "assistant" if stated == "assistant" else "user"
