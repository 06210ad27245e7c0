"""Running an attack by name."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from PIL import Image

from vald_agent.config import Config
from vald_agent.errors import ConfigError
from vald_agent.evaluation.attacks.adaptive import Route, Routes, adaptive
from vald_agent.evaluation.attacks.budget import Search
from vald_agent.evaluation.attacks.encoders import load_attack_encoder
from vald_agent.evaluation.attacks.evasive import evasive, probe_penalty
from vald_agent.evaluation.attacks.m_attack import m_attack
from vald_agent.evaluation.attacks.mf_ii import mf_ii
from vald_agent.evaluation.attacks.mix_attack import mix_attack
from vald_agent.evaluation.attacks.noise import noise
from vald_agent.evaluation.experiment import Attack
from vald_agent.parts import Parts


class Attacker:
    """One attack on the model and defence that `config` names. Its models load once.

    `route` is for a defence that the settings do not describe.
    """

    def __init__(
        self, attack: Attack, config: Config, route: Route | None = None, *, served: bool = False
    ) -> None:
        self._attack, self._defence, self._route = attack, Parts(config), route
        self._served = served
        self._search = Search(**attack.model_dump(include={"budget", "steps", "grey", "area"}))
        names = () if attack.method == "noise" else attack.encoders or (config.vlm,)
        self._encoders = [load_attack_encoder(name, config, attack.layers) for name in names]

    def __call__(
        self,
        image: Image.Image,
        target: Image.Image | None,
        seed: int,
        progress: Callable[[range], Iterable[int]] = iter,
        earlier: Image.Image | None = None,
    ) -> Image.Image:
        method, encoders = self._attack.method, self._encoders
        search = replace(self._search, seed=seed, earlier=earlier, progress=progress)
        if method == "noise":
            return noise(image, search=search)
        if method == "mix-attack":
            return mix_attack(image, words=self._attack.words, encoders=encoders, search=search)
        if target is None:
            raise ConfigError(f"{method} needs a target: the photo that the model should see.")
        if method == "adaptive":
            return self._adaptive(image, target, search)
        if method == "evasive":
            penalty = probe_penalty(self._defence)
            return evasive(image, target=target, encoders=encoders, penalty=penalty, search=search)
        matching = mf_ii if method == "mf-ii" else m_attack
        return matching(image, target=target, encoders=encoders, search=search)

    def _adaptive(self, image: Image.Image, target: Image.Image, search: Search) -> Image.Image:
        defence = self._defence
        evading = self._attack.evades and not defence.always_use_views
        own = Routes(defence, None if self._served else defence.fit)
        probe = probe_penalty(defence) if evading else None
        grain = own.grain_penalty if self._attack.smooth else None
        return adaptive(
            image,
            target=target,
            encoders=self._encoders,
            routes=[self._route] if self._route else own.taken(evading=evading),
            penalties=[penalty for penalty in (probe, grain) if penalty],
            search=search,
        )
