"""A fake model says the same of every view, so only the pixels tell two runs' draws apart."""

from vald_agent.models.protocols import pictures_in


def hashes_shown(vald):
    turns = vald.parts.vlm.conversations
    return {picture.sha256 for turn in turns for picture in pictures_in(turn)}
