"""Building each kind of defence that an experiment can name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from vald_agent.calibrate import calibrate
from vald_agent.config import CONSENSUS, LOCAL, Config
from vald_agent.detection.selection import early_subject, has_own_calibration, late_subject
from vald_agent.detection.thresholds import threshold
from vald_agent.errors import ConfigError
from vald_agent.evaluation.baselines import jailguard
from vald_agent.evaluation.baselines.dps import dps
from vald_agent.evaluation.baselines.outcome import Outcome, Setting
from vald_agent.evaluation.baselines.pixmask import pixmask
from vald_agent.evaluation.baselines.smoothvlm import smoothvlm
from vald_agent.evaluation.cache import Cache, CachedModel, code_key, key_of
from vald_agent.evaluation.experiment import Defence, Experiment
from vald_agent.images.folders import find_pictures
from vald_agent.images.load import load_picture
from vald_agent.images.picture import Picture
from vald_agent.models import catalog
from vald_agent.models.loading import explained
from vald_agent.models.protocols import Conversation, Model, OnText, Reply
from vald_agent.vald import Vald

Defend = Callable[[Picture], Outcome]

_VIEWS_ONLY = {"preset": "paper", "early_detector": "none"}
_SETTINGS: dict[str, dict[str, Any]] = {
    "vald": {},
    "always-on": _VIEWS_ONLY | {"always_use_views": True},
    "one-jpeg": _VIEWS_ONLY | {"view_kinds": ["jpeg"], "views": 1, "always_use_views": True},
    "pixmask": {"preset": "off"},
    "smoothvlm": _VIEWS_ONLY | {"view_kinds": ["mask"], "mask_share": 0.2},
    "smoothvlm-views": _VIEWS_ONLY,
    "jailguard": _VIEWS_ONLY | {"views": 8},
    "dps": _VIEWS_ONLY | {"view_kinds": ["crop"], "views": 3, "crop_share": 0.6},
    "fare": {"preset": "off"},
}


def defence_config(experiment: Experiment, model: str, defence: Defence, cache: Cache) -> Config:
    """Makes, once, whatever the defence lacks for this model: a calibration or FARE's weights."""
    if defence.kind == "fare":
        model = _fare_model(model, defence.weights, cache)
    config = experiment.config(model, **_SETTINGS[defence.kind] | defence.settings)
    if config.early_detector == "none" or has_own_calibration(config) or not experiment.calibration:
        return config
    photos = [picture.sha256 for picture in _calibration_photos(experiment)]
    subjects = (early_subject(config), late_subject(config), experiment.prompt, experiment.seed)
    file = cache.folder / f"calibration-{key_of(subjects, photos, code_key('detection'))[:16]}.json"
    if not file.exists():
        pictures, prompt = _calibration_photos(experiment), experiment.prompt
        calibrate(pictures, config, late_pictures=len(photos), prompt=prompt).save(file)
    return config.replace(calibration=file)


def build_defence(
    experiment: Experiment, defence: Defence, config: Config, cache: Cache | None
) -> Defend:
    """Without a cache, every model call is really made, as timing needs."""
    kind, models = defence.kind, dict[str, Model](cached_models(config, cache) if cache else {})
    if defence.served:
        models["vlm"] = _Served(models.get("vlm") or catalog.load_vlm(config))
    vald = Vald(config, **models)
    if not cache:
        vald.warm()
    setting = Setting(vald.parts, experiment.prompt, experiment.seed)
    if kind == "one-jpeg":
        return lambda picture: Outcome(answer=setting.answers(setting.views(picture))[0], calls=1)
    if kind == "pixmask":
        return partial(pixmask, setting=setting)
    if kind in ("smoothvlm", "smoothvlm-views"):
        if not cache:  # No timed trial should pay for loading the judge.
            _ = vald.parts.entailment
        return partial(smoothvlm, setting=setting)
    if kind == "dps":
        return partial(dps, setting=setting)
    if kind == "jailguard":
        scores = [jailguard.divergence(each, setting) for each in _calibration_photos(experiment)]
        limit = threshold(scores, jailguard.FALSE_ALARM_RATE)
        return partial(jailguard.jailguard, setting=setting, threshold=limit)
    return partial(_through_the_graph, vald, experiment.prompt)


@dataclass(frozen=True)
class _Served:
    """A local model under a name that hides it, so that it is defended as a hosted one is."""

    model: Model
    name: str = "served"

    def generate(
        self, conversations: Sequence[Conversation], on_text: OnText | None = None, **options: Any
    ) -> list[Reply]:
        return self.model.generate(conversations, on_text, **options)


def _through_the_graph(vald: Vald, prompt: str, picture: Picture) -> Outcome:
    result = vald.ask(picture, prompt)
    [check] = result.pictures
    ratios = [score.value / score.threshold for score in check.scores if score.threshold]
    return Outcome(
        answer=result.answer,
        calls=result.usage.calls,
        flagged=check.flagged if check.scores else None,
        suspicion=max(ratios, default=None),
        llm_overruled=result.consolidated_by != "llm" if result.prompt_version else None,
        stages=result.timings,
    )


def cached_models(config: Config, cache: Cache) -> dict[str, CachedModel]:
    identity = (config.model_dump(include={"dtype", "tiling"}), code_key("models"))
    models = {"vlm": CachedModel(config.vlm, lambda: catalog.load_vlm(config), cache, identity)}
    if config.consolidator != CONSENSUS:
        load = partial(catalog.load_consolidator, config)
        models["consolidator"] = CachedModel(config.consolidator, load, cache, identity)
    return models


def _calibration_photos(experiment: Experiment) -> Iterator[Picture]:
    paths = list(find_pictures(filter(None, [experiment.calibration])))
    if not paths:
        raise ConfigError("This experiment needs `calibration`: a folder of other clean photos.")
    return map(load_picture, paths[: experiment.calibration_photos])


def _fare_model(model: str, weights: str, cache: Cache) -> str:
    from vald_agent.evaluation.baselines.fare import swap_encoder

    folder = cache.folder.absolute() / f"fare-{key_of(model, weights)[:16]}"
    if not folder.exists():
        with explained(weights):
            swap_encoder(catalog.local_source(model), weights, folder)
    return f"{LOCAL}{folder}"
