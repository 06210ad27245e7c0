"""Setting both thresholds from clean pictures."""

import secrets
from collections.abc import Iterable

from vald_agent.config import DEFAULT_PROMPT, Config
from vald_agent.consolidation.templates import prompt_kind
from vald_agent.detection.calibration import Calibration, LateCalibration, Limits
from vald_agent.detection.consistency import VIEW_DISTANCE, view_distance
from vald_agent.detection.divergence import max_divergence
from vald_agent.detection.selection import early_subject, late_subject, probe_encoder
from vald_agent.detection.signals import read_probe
from vald_agent.detection.thresholds import supported_rate, threshold
from vald_agent.errors import ConfigError
from vald_agent.images.picture import Picture
from vald_agent.models.catalog import load_embedder, load_local_vlm, load_vlm
from vald_agent.models.protocols import user_turn
from vald_agent.parts import Parts
from vald_agent.views import Views

DEFAULT_RATES = {"views": 0.05, "probe": 0.015}
# The paper's late stage clears about one in five false alarms. Clean responses vary so much that
# a threshold which cleared most of them would also clear many attacks.
LATE_PASS_RATE = 0.2
FEWEST_PICTURES = 2


def calibrate(
    pictures: Iterable[Picture],
    config: Config,
    *,
    false_alarm_rate: float | None = None,
    late_pictures: int,
    prompt: str | None = None,
) -> Calibration:
    """The first `late_pictures` are also answered, with their views, for the late threshold."""
    if config.early_detector == "none":
        raise ConfigError(f"The {config.preset} preset has no detector to calibrate.")
    subject = early_subject(config)
    rate = DEFAULT_RATES[subject["detector"]] if false_alarm_rate is None else false_alarm_rate
    if not 0 < rate < 1:
        raise ConfigError(f"The false-alarm rate is a share, such as 0.05 for 5%, not {rate:g}.")
    seed = secrets.randbits(53) if config.seed is None else config.seed
    late = (
        _LateSample(config, prompt) if late_pictures and config.late_detection != "never" else None
    )
    probe = probe_encoder(subject, config) if subject["detector"] == "probe" else None
    encoder = None if probe else load_local_vlm(config)
    fit = Parts(config).fit

    signals, seen = [], set()
    for picture in pictures:
        if picture.sha256 in seen:  # Copies would overstate what the sample supports.
            continue
        seen.add(picture.sha256)
        views = Views(picture, config, seed, fit)
        if probe:
            signals.append(read_probe(probe, views))
        elif encoder:
            signals.append({VIEW_DISTANCE: view_distance(encoder, views, config.views)})
        if late and len(seen) <= late_pictures:
            late.add(views)
    if len(seen) < FEWEST_PICTURES:
        raise ConfigError(f"Calibration needs several clean pictures, and got {len(seen)}.")

    columns = {name: [row[name] for row in signals] for name in signals[0]}
    return Calibration(
        subject=subject,
        pictures=len(seen),
        false_alarm_rate=rate,
        supported_rate=supported_rate(len(seen), rate, len(columns)),
        limits={
            name: Limits(threshold=threshold(scores, rate / len(columns)), far_out=max(scores))
            for name, scores in columns.items()
        },
        late=late.calibration() if late else None,
    )


class _LateSample:
    def __init__(self, config: Config, prompt: str | None) -> None:
        self._config, self._prompt = config, prompt or DEFAULT_PROMPT
        self._vlm, self._embedder = load_vlm(config), load_embedder(config.embedder)
        self._scores: list[float] = []

    def add(self, views: Views) -> None:
        pictures = [views.picture, *(views[index].picture for index in range(self._config.views))]
        turns = [user_turn([picture], self._prompt) for picture in pictures]
        replies = self._vlm.generate(turns, max_tokens=self._config.max_tokens)
        self._scores.append(max_divergence(self._embedder.embed([r.text for r in replies])))

    def calibration(self) -> LateCalibration:
        return LateCalibration(
            subject=late_subject(self._config),
            prompt_kind=prompt_kind(self._prompt),
            prompt=self._prompt,
            pictures=len(self._scores),
            threshold=threshold(self._scores, 1 - LATE_PASS_RATE),
        )
