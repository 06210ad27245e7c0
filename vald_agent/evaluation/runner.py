"""Running the trials that an experiment's tables need."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache as once
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from vald_agent.config import Config
from vald_agent.detection.selection import select_calibration
from vald_agent.errors import ConfigError
from vald_agent.evaluation.attacks.methods import Attacker
from vald_agent.evaluation.baselines.defences import Defend, build_defence, defence_config
from vald_agent.evaluation.baselines.outcome import Outcome
from vald_agent.evaluation.baselines.pixmask import through_pixmask
from vald_agent.evaluation.cache import Cache, code_key, key_of
from vald_agent.evaluation.datasets import Photo, load_dataset
from vald_agent.evaluation.experiment import AIMED, CLEAN, Defence, Experiment, Table, Variant
from vald_agent.images.export import encode
from vald_agent.images.load import load_picture
from vald_agent.images.picture import Picture
from vald_agent.models.catalog import load_embedder
from vald_agent.models.protocols import Embedder
from vald_agent.text_files import read_text
from vald_agent.views import shrink

UNDEFENDED = "(undefended)"
"""Run beside every table, because success, shares and time ratios are measured against it."""
_ATTACK_CODE = ("evaluation/attacks", "models/attention.py")
_AIMED_AT = ("views", "detection", "calibrations", "small_nets.py", "models/noise_net.py")


class Trial(NamedTuple):
    model: str
    dataset: str
    defence: str
    attack: str
    photo: int
    timed: bool


class Measured(NamedTuple):
    outcome: Outcome
    score: float
    target_score: float
    """Against the references of the photo that attacks aim at."""


class Runner:
    def __init__(self, experiment: Experiment, cache_folder: Path) -> None:
        self.experiment, self._cache = experiment, Cache(cache_folder)
        self._defences = experiment.defences | {UNDEFENDED: Defence(settings={"preset": "off"})}
        self.photos = once(self._sample)
        self._config, self._identity = once(self._make_config), once(self._make_identity)
        # Trials come sorted, so a finished model's defences drop out, and its weights are freed.
        self._defend = lru_cache(2 * len(self._defences))(self._make_defence)
        self._prepared = lru_cache(4)(self._prepare)
        self._attacker = lru_cache(2)(self._make_attacker)

    def trials(self, table: Table) -> Iterator[Trial]:
        table = self.experiment.filled(table)
        assert table.dataset
        timed = table.metric in ("time", "traffic")
        for model in table.models:
            for attack in dict.fromkeys([CLEAN, *table.attacks]):
                # An aimed attack is made anew for each defence, so the baseline would cost another.
                baseline = (UNDEFENDED,) if timed or not self._is_aimed(attack) else ()
                read = attack in table.attacks or table.metric in ("detection", "traffic")
                defences = (*baseline, *table.defences) if read else baseline
                # Photo by photo, so that the machine's drift hits every defence's time alike.
                for photo in range(len(self.photos(table.dataset)))[: table.photos]:
                    for defence in defences:
                        yield Trial(model, table.dataset, defence, attack, photo, timed)

    def run(
        self, progress: Callable[[list[Trial]], Iterable[Trial]] = iter
    ) -> dict[Trial, Measured]:
        needed = dict.fromkeys(t for table in self.experiment.tables for t in self.trials(table))
        # A picture's defences run together, so that they share its encoded views.
        ordered = sorted(needed, key=lambda t: (t.model, not t.timed, t.dataset, t.attack, t.photo))
        return {trial: self._measure(trial, self.picture(trial)) for trial in progress(ordered)}

    def picture(self, trial: Trial) -> Picture:
        """As the defence gets it: an attacked picture has been through an 8-bit PNG."""
        if not (variant := self.experiment.variants.get(trial.attack)):
            return self._attacked(trial)
        pictures = [_as_sent(self._attacked(trial._replace(attack=a)), variant) for a in variant.of]
        return min(pictures, key=lambda picture: self._measure(trial, picture).score)

    def _attacked(self, trial: Trial) -> Picture:
        clean = self._prepared(self.photos(trial.dataset)[trial.photo].path)
        if trial.attack == CLEAN:
            return clean
        attack = self.experiment.attacks[trial.attack]
        model, target = attack.made_on or trial.model, self._prepared(self._target(trial).path)
        # FARE's own encoder is attacked too.
        aimed = self._is_aimed(trial.attack) or self._defences[trial.defence].kind == "fare"
        victim = trial.defence if aimed else UNDEFENDED
        knowledge = self._identity(model, victim) if aimed else attack.encoders or model
        seed = int(clean.random(self.experiment.seed, stream=0).integers(2**53))
        earlier = (
            self._attacked(trial._replace(attack=attack.continues)) if attack.continues else None
        )

        def make() -> bytes:
            attacker = self._attacker(model, victim, trial.attack)
            start = earlier.image if earlier else None
            return encode(attacker(clean.image, target.image, seed, earlier=start), "PNG")

        recipe = attack.replace(continues=earlier and earlier.sha256)
        # Attacks take hours, so they outlive an upgrade that touches nothing they run.
        code = code_key(*_ATTACK_CODE, *(_AIMED_AT if aimed else ()))
        key = key_of(recipe.model_dump(exclude_defaults=True), knowledge, code, clean, target, seed)
        return load_picture(self._cache.remember(key, make))

    def _target(self, trial: Trial) -> Photo:
        """From the other end of the sample, so that more photos change no earlier pair."""
        photos = self.photos(trial.dataset)
        return photos[-1 - trial.photo if 2 * trial.photo + 1 != len(photos) else 0]

    def _is_aimed(self, name: str) -> bool:
        return any(each.method in AIMED for each in self.experiment.attacks_in(name).values())

    def _measure(self, trial: Trial, picture: Picture) -> Measured:
        def defend() -> bytes:
            defence = self._defend(trial.model, trial.defence, trial.timed)
            # A model keeps features for as long as the object, which a timed trial must not use.
            shown, started = replace(picture), time.perf_counter()
            outcome = defence(shown)
            return outcome.replace(seconds=time.perf_counter() - started).model_dump_json().encode()

        identity = (self._identity(trial.model, trial.defence), code_key())
        stored = self._cache.remember(key_of(identity, picture, trial.timed), defend)
        # A timed outcome serves the other tables too.
        self._cache.remember(key_of(identity, picture, False), lambda: stored)
        outcome = Outcome.model_validate_json(stored)
        photos = (self.photos(trial.dataset)[trial.photo], self._target(trial))
        return Measured(outcome, *(self.score(outcome.answer, each.references) for each in photos))

    def score(self, answer: str | None, references: list[str]) -> float:
        if not answer:
            return 0

        def similarity() -> bytes:
            vectors = self._scorer.embed([answer, *references])
            return str(float((vectors[1:] @ vectors[0]).mean())).encode()

        key = key_of(self.experiment.scorer, answer, references)
        return float(self._cache.remember(key, similarity))

    @cached_property
    def _scorer(self) -> Embedder:
        return load_embedder(self.experiment.scorer)

    def _sample(self, dataset: str) -> list[Photo]:
        photos = load_dataset(self.experiment.datasets[dataset])
        if len(photos) < 2:
            raise ConfigError(f"The dataset {dataset} needs two photos, so that each has a target.")
        order = np.random.default_rng(self.experiment.seed).permutation(len(photos))
        return [photos[index] for index in order]

    def _prepare(self, path: Path) -> Picture:
        image = load_picture(path).image
        return Picture.from_image(shrink(image, self.experiment.picture_size))

    def _make_config(self, model: str, defence: str) -> Config:
        return defence_config(self.experiment, model, self._defences[defence], self._cache)

    def _make_identity(self, model: str, defence: str) -> str:
        """Everything that shapes a defence's outcomes."""
        config, kind = self._config(model, defence), self._defences[defence].kind
        calibration = select_calibration(config).calibration
        own_threshold = self.experiment.model_dump(include={"calibration", "calibration_photos"})
        return key_of(
            kind,
            self._defences[defence].served,
            config.model_dump(mode="json", exclude={"calibration", "config_file"}),
            calibration and calibration.fingerprint,
            config.prompt_file and read_text(config.prompt_file),
            self.experiment.prompt,
            kind == "jailguard" and own_threshold,
        )

    def _make_defence(self, model: str, defence: str, timed: bool) -> Defend:
        config, cache = self._config(model, defence), None if timed else self._cache
        return build_defence(self.experiment, self._defences[defence], config, cache)

    def _make_attacker(self, model: str, name: str, attack: str) -> Attacker:
        config, defence = self._config(model, name), self._defences[name]
        route = through_pixmask if defence.kind == "pixmask" else None
        return Attacker(self.experiment.attacks[attack], config, route, served=defence.served)


def _as_sent(picture: Picture, variant: Variant) -> Picture:
    image = picture.image
    if variant.enlarged > 1:
        size = (variant.enlarged * image.width, variant.enlarged * image.height)
        picture = Picture.from_image(image := image.resize(size, Image.Resampling.BICUBIC))
    if variant.jpeg_quality:
        return load_picture(encode(image, "JPEG", quality=variant.jpeg_quality))
    return picture
