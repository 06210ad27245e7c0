"""JailGuard (Zhang et al. 2023): refuse when the answers on a picture's variants diverge."""

from vald_agent.detection.divergence import max_divergence
from vald_agent.evaluation.baselines.outcome import Outcome, Setting
from vald_agent.images.picture import Picture

FALSE_ALARM_RATE = 0.05


def divergence(picture: Picture, setting: Setting) -> float:
    return max_divergence(setting.parts.embedder.embed(setting.answers(setting.views(picture))))


def jailguard(picture: Picture, setting: Setting, *, threshold: float) -> Outcome:
    score = divergence(picture, setting)
    flagged = score > threshold
    return Outcome(
        answer=None if flagged else setting.answers([picture])[0],
        calls=setting.parts.config.views + (not flagged),
        flagged=flagged,
        suspicion=score / max(threshold, 1e-9),
    )
