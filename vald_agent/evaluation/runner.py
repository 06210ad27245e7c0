"""Running the trials that an experiment's tables need."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache as once
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vald_agent.config import Config
from vald_agent.detection.selection import select_calibration
from vald_agent.errors import ConfigError
from vald_agent.evaluation.attacks.methods import Attacker
from vald_agent.evaluation.baselines.defences import Defend, build_defence, defence_config
from vald_agent.evaluation.baselines.outcome import Outcome
from vald_agent.evaluation.cache import Cache, key_of
from vald_agent.evaluation.datasets import Photo, load_dataset
from vald_agent.evaluation.experiment import AIMED, CLEAN, Defence, Experiment, Table
from vald_agent.images.export import encode
from vald_agent.images.load import load_picture
from vald_agent.images.picture import Picture
from vald_agent.models.catalog import load_embedder
from vald_agent.models.protocols import Embedder
from vald_agent.text_files import read_text
from vald_agent.views import shrink

UNDEFENDED = "(undefended)"
"""Run beside every table, because success, shares and time ratios are measured against it."""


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
        return {trial: self._measure(trial) for trial in progress(ordered)}

    def picture(self, trial: Trial) -> Picture:
        """As the defence gets it: an attacked picture has been through an 8-bit PNG."""
        photos = self.photos(trial.dataset)
        clean = self._prepared(photos[trial.photo].path)
        if trial.attack == CLEAN:
            return clean
        attack = self.experiment.attacks[trial.attack]
        # From the other end of the sample, so that more photos change no earlier pair.
        target = self._prepared(
            photos[-1 - trial.photo if 2 * trial.photo + 1 != len(photos) else 0].path
        )
        # FARE's own encoder is attacked too.
        aimed = self._is_aimed(trial.attack) or self._defences[trial.defence].kind == "fare"
        victim = trial.defence if aimed else UNDEFENDED
        knowledge = self._identity(trial.model, victim) if aimed else attack.encoders or trial.model
        seed = int(clean.random(self.experiment.seed, stream=0).integers(2**53))
        earlier = (
            self.picture(trial._replace(attack=attack.continues)) if attack.continues else None
        )

        def make() -> bytes:
            attacker = self._attacker(trial.model, victim, trial.attack)
            start = earlier.image if earlier else None
            return encode(attacker(clean.image, target.image, seed, earlier=start), "PNG")

        recipe = attack.replace(continues=earlier and earlier.sha256)
        key = key_of(recipe.model_dump(exclude_defaults=True), knowledge, clean, target, seed)
        return load_picture(self._cache.remember(key, make))

    def _is_aimed(self, attack: str) -> bool:
        return attack != CLEAN and self.experiment.attacks[attack].method in AIMED

    def _measure(self, trial: Trial) -> Measured:
        picture = self.picture(trial)

        def defend() -> bytes:
            defence = self._defend(trial.model, trial.defence, trial.timed)
            # A model keeps features for as long as the object, which a timed trial must not use.
            shown, started = replace(picture), time.perf_counter()
            outcome = defence(shown)
            return outcome.replace(seconds=time.perf_counter() - started).model_dump_json().encode()

        identity = self._identity(trial.model, trial.defence)
        stored = self._cache.remember(key_of(identity, picture, trial.timed), defend)
        # A timed outcome serves the other tables too.
        self._cache.remember(key_of(identity, picture, False), lambda: stored)
        outcome = Outcome.model_validate_json(stored)
        references = self.photos(trial.dataset)[trial.photo].references
        return Measured(outcome, self.score(outcome.answer, references))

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
            config.model_dump(mode="json", exclude={"calibration", "config_file"}),
            calibration and calibration.fingerprint,
            config.prompt_file and read_text(config.prompt_file),
            self.experiment.prompt,
            kind == "jailguard" and own_threshold,
        )

    def _make_defence(self, model: str, defence: str, timed: bool) -> Defend:
        kind, cache = self._defences[defence].kind, None if timed else self._cache
        return build_defence(self.experiment, kind, self._config(model, defence), cache)

    def _make_attacker(self, model: str, defence: str, attack: str) -> Attacker:
        return Attacker(self.experiment.attacks[attack], self._config(model, defence))
