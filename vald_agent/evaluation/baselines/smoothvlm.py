"""SmoothVLM (Sun et al. 2024): a random member of the majority, as an LLM judges it."""

from vald_agent.consolidation.templates import shipped_prompt
from vald_agent.consolidation.words import words
from vald_agent.errors import ConfigError
from vald_agent.evaluation.baselines.outcome import Outcome, Setting
from vald_agent.images.picture import Picture


def smoothvlm(picture: Picture, setting: Setting) -> Outcome:
    if (judge := setting.parts.consolidator) is None:
        raise ConfigError("SmoothVLM needs an LLM to judge with: set `consolidator`.")
    original, *answers = setting.answers([picture, *setting.views(picture)])
    template = shipped_prompt("judge")
    questions = [template.render(setting.prompt, [answer], original) for answer in answers]
    rulings = judge.generate([[{"role": "user", "content": q}] for q in questions], max_tokens=4)
    same = [words(ruling.text)[:1] == ["yes"] for ruling in rulings]
    majority = 2 * sum(same) > len(same)
    group = [answer for answer, ruled in zip(answers, same, strict=True) if ruled == majority]
    chosen = group[picture.random(setting.seed, stream=0).integers(len(group))]
    return Outcome(answer=chosen, calls=1 + 2 * len(answers))
