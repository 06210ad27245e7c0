"""DPS (Zhou et al. 2024): the VLM corrects itself, given its answers on crops."""

from vald_agent.consolidation.templates import shipped_prompt
from vald_agent.evaluation.baselines.outcome import Outcome, Setting
from vald_agent.images.picture import Picture


def dps(picture: Picture, setting: Setting) -> Outcome:
    partial = setting.answers(setting.views(picture))
    [answer] = setting.answers(
        [picture], shipped_prompt("dps").render(setting.prompt, partial, None)
    )
    return Outcome(answer=answer, calls=len(partial) + 1)
