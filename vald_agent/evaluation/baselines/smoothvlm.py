"""SmoothVLM (Sun et al. 2024): a random member of the majority, as a model judges it."""

from collections.abc import Sequence

from vald_agent.consolidation.ballot import Judges
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.voting import is_majority
from vald_agent.evaluation.baselines.outcome import Outcome, Setting
from vald_agent.images.picture import Picture

_CONTRADICTS_FROM = 0.5


def smoothvlm(picture: Picture, setting: Setting) -> Outcome:
    original, *answers = setting.answers([picture, *setting.views(picture)])
    same = say_the_same(original, answers, setting.parts)
    # The original's answer is the one under attack, so a tie goes against it.
    majority = is_majority(same)
    group = [answer for answer, ruled in zip(answers, same, strict=True) if ruled == majority]
    chosen = group[picture.random(setting.seed, stream=0).integers(len(group))]
    return Outcome(answer=chosen, calls=1 + len(answers))


def say_the_same(original: str, answers: Sequence[str], judges: Judges) -> list[bool]:
    """Two right captions mention different details, so neither need entail the other."""
    chances = Meaning(judges).inference([(original, answer) for answer in answers])
    return [bool(contradiction < _CONTRADICTS_FROM) for _, _, contradiction in chances]
