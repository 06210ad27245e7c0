"""What any defence reports about one picture."""

from collections.abc import Sequence
from dataclasses import dataclass

from vald_agent.images.picture import Picture
from vald_agent.models.protocols import user_turn
from vald_agent.parts import Parts
from vald_agent.result import Record
from vald_agent.views import Views


class Outcome(Record):
    answer: str | None
    calls: int
    flagged: bool | None = None
    """None if the defence detects nothing."""
    suspicion: float | None = None
    """The detector's score over its threshold."""
    llm_overruled: bool | None = None
    stages: dict[str, float] = {}
    seconds: float = 0


@dataclass(frozen=True)
class Setting:
    """The models, settings and prompt that a baseline works with."""

    parts: Parts
    prompt: str
    seed: int

    def answers(self, pictures: Sequence[Picture], prompt: str | None = None) -> list[str]:
        turns = [user_turn([picture], prompt or self.prompt) for picture in pictures]
        replies = self.parts.vlm.generate(turns, max_tokens=self.parts.config.max_tokens)
        return [reply.text for reply in replies]

    def views(self, picture: Picture) -> list[Picture]:
        views = Views(picture, self.parts.config, self.seed)
        return [views[index].picture for index in range(self.parts.config.views)]
