"""Setting both thresholds from clean pictures."""

import secrets
from collections.abc import Iterable

from PIL import Image

from vald_agent.config import DEFAULT_PROMPT, Config
from vald_agent.consolidation.templates import prompt_kind
from vald_agent.detection import recall
from vald_agent.detection.calibration import PROBE, Calibration, LateCalibration, Limits
from vald_agent.detection.consistency import VIEW_DISTANCE, view_distance
from vald_agent.detection.divergence import max_divergence
from vald_agent.detection.early import Probe
from vald_agent.detection.outliers import Fence, outliers
from vald_agent.detection.selection import early_subject, late_subject
from vald_agent.detection.signals import CALIBRATED, read_probe
from vald_agent.detection.thresholds import supported_rate, threshold
from vald_agent.errors import ConfigError
from vald_agent.images.picture import Picture
from vald_agent.models.catalog import load_embedder, load_local_vlm, load_vlm
from vald_agent.models.protocols import user_turn
from vald_agent.parts import Parts
from vald_agent.views import Views, shrink

DEFAULT_RATES = {"views": 0.05, "probe": 0.01}
# The paper's late stage clears about one in five false alarms. Clean responses vary so much that
# a threshold which cleared most of them would also clear many attacks.
LATE_PASS_RATE = 0.2
FEWEST_PICTURES = 2
TRIAL_PICTURES, LEAST_RECALL = 20, 0.8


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
    encoder = None if subject == PROBE else load_local_vlm(config)
    fit = Parts(config).fit if late else None

    sample, trial_images = dict[str, dict[str, float]](), dict[str, Image.Image]()
    for picture in pictures:
        if picture.sha256 in sample:  # Copies would overstate what the sample supports.
            continue
        views = Views(picture, config, seed, fit)
        if encoder:
            sample[picture.sha256] = {VIEW_DISTANCE: view_distance(encoder, views, config.views)}
        else:
            sample[picture.sha256] = {s.name: s.value for s in read_probe(views, {}, CALIBRATED)}
        if not encoder and len(sample) <= TRIAL_PICTURES:
            trial_images[picture.sha256] = shrink(picture.image, recall.SIDE)
        if late and len(sample) <= late_pictures:
            late.add(views)
    if len(sample) < FEWEST_PICTURES:
        raise ConfigError(f"Calibration needs several clean pictures, and got {len(sample)}.")

    fences = {name: signal.fence for name, signal in CALIBRATED.items()}
    set_aside = outliers(sample, {VIEW_DISTANCE: Fence()} if encoder else fences)
    clean = [scores for sha256, scores in sample.items() if sha256 not in set_aside]
    columns = {name: [scores[name] for scores in clean] for name in clean[0]}
    calibration = Calibration(
        subject=subject,
        pictures=len(clean),
        false_alarm_rate=rate,
        supported_rate=supported_rate(len(clean), rate, len(columns)),
        limits={
            name: Limits(threshold=threshold(scores, rate / len(columns)), far_out=max(scores))
            for name, scores in columns.items()
        },
        late=late.calibration(set_aside) if late else None,
        set_aside=set_aside,
    )
    if encoder:  # Eq. 1 answers only to an attack on its own encoder, which takes minutes to make.
        return calibration
    images = [image for sha256, image in trial_images.items() if sha256 not in set_aside]
    return _tried_on_attacks(calibration, images or list(trial_images.values()), config, seed)


def _tried_on_attacks(
    calibration: Calibration, images: list[Image.Image], config: Config, seed: int
) -> Calibration:
    probe = Probe("", calibration)
    attacked = (
        Views(Picture.from_image(each), config, seed) for each in recall.with_attacks(images)
    )
    flagged = [any(score.flagged for score in probe.scores(views)) for views in attacked]
    if (share := sum(flagged) / len(flagged)) < LEAST_RECALL:
        raise ConfigError(
            f"These thresholds would flag only {sum(flagged)} of {len(flagged)} trial attacks, so "
            "they were not written. Too many of the pictures look attacked. Run `vald scan` on "
            "them and take out those that were, or ask for a higher --false-alarm-rate."
        )
    return calibration.replace(recall=share)


class _LateSample:
    def __init__(self, config: Config, prompt: str | None) -> None:
        self._config, self._prompt = config, prompt or DEFAULT_PROMPT
        self._vlm, self._embedder = load_vlm(config), load_embedder(config.embedder)
        self._scores: dict[str, float] = {}

    def add(self, views: Views) -> None:
        pictures = [views.picture, *(views[index].picture for index in range(self._config.views))]
        turns = [user_turn([picture], self._prompt) for picture in pictures]
        replies = self._vlm.generate(turns, max_tokens=self._config.max_tokens)
        vectors = self._embedder.embed([reply.text for reply in replies])
        self._scores[views.picture.sha256] = max_divergence(vectors)

    def calibration(self, set_aside: list[str]) -> LateCalibration | None:
        scores = [score for sha256, score in self._scores.items() if sha256 not in set_aside]
        if not scores:
            return None
        return LateCalibration(
            subject=late_subject(self._config),
            prompt_kind=prompt_kind(self._prompt),
            prompt=self._prompt,
            pictures=len(scores),
            threshold=threshold(scores, 1 - LATE_PASS_RATE),
        )
