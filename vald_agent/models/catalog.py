"""From a model's name to its adapter. torch and LiteLLM load only when a name needs them."""

from pathlib import Path
from typing import TYPE_CHECKING

from vald_agent.config import LOCAL, Config
from vald_agent.errors import ConfigError
from vald_agent.models.loading import shared
from vald_agent.models.protocols import Embedder, Model

if TYPE_CHECKING:
    from vald_agent.hardware import Hardware
    from vald_agent.models.entailment import EntailmentModel
    from vald_agent.models.local_vlm import LocalVlm
    from vald_agent.models.preprocessing import Preprocessor


def is_local(name: str) -> bool:
    return name.startswith(LOCAL)


def load_vlm(config: Config) -> Model:
    if is_local(config.vlm):
        return load_local_vlm(config)
    from vald_agent.models.hosted import HostedModel

    return HostedModel(config.vlm, config.vlm_api_base, config.vlm_api_key, config)


def load_local_vlm(config: Config) -> "LocalVlm":
    from vald_agent.models.local_vlm import LocalVlm

    return shared(LocalVlm, local_source(config.vlm), hardware(config), config.tiling)


def load_consolidator(config: Config) -> Model:
    if is_local(config.consolidator):
        from vald_agent.models.local_llm import LocalLlm

        return shared(LocalLlm, local_source(config.consolidator), hardware(config))
    from vald_agent.models.hosted import HostedModel

    return HostedModel(
        config.consolidator, config.consolidator_api_base, config.consolidator_api_key, config
    )


def load_embedder(name: str) -> Embedder:
    from vald_agent.models.embedder import SentenceEmbedder

    return shared(SentenceEmbedder, name)


def load_entailment(name: str) -> "EntailmentModel":
    from vald_agent.models.entailment import EntailmentModel

    return shared(EntailmentModel, name)


def load_preprocessor(config: Config) -> "Preprocessor":
    from vald_agent.models.preprocessing import Preprocessor

    return shared(Preprocessor, local_source(config.vlm), config.tiling)


def hardware(config: Config) -> "Hardware":
    from vald_agent.hardware import choose_hardware

    return choose_hardware(config.device, config.dtype)


def local_source(name: str) -> str:
    if not is_local(name):
        raise ConfigError(f"This needs a {LOCAL} model, whose encoder is in reach, not {name}.")
    source = name.removeprefix(LOCAL)
    return str(Path(source).expanduser()) if source.startswith("~") else source
