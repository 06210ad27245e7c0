"""Vision encoders that an attack can differentiate through."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import center_crop, normalize
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer

from vald_agent.config import DEFAULT_PROMPT, Config
from vald_agent.errors import ConfigError
from vald_agent.evaluation.attacks.budget import straight_through, to_image, to_tensor
from vald_agent.evaluation.attacks.patch_encoder import PatchEncoder, load_patch_encoder
from vald_agent.hardware import Hardware
from vald_agent.images.picture import Picture
from vald_agent.models.catalog import hardware, load_local_vlm, local_source
from vald_agent.models.hub import model_folder
from vald_agent.models.loading import explained, shared
from vald_agent.models.local_vlm import LocalVlm
from vald_agent.models.preprocessing import FAMILIES, Preprocessor
from vald_agent.models.protocols import user_turn


class AttackEncoder(Protocol):
    def features(self, pixels: Tensor) -> Tensor:
        """Tokens × width, for pixels of any size."""
        ...

    def word_distance(self, pixels: Tensor, words: Sequence[str]) -> Tensor:
        """How far the picture is from meaning `words`."""
        ...


def load_attack_encoder(name: str, config: Config, layers: int | None = None) -> AttackEncoder:
    """A VLM's own encoder, or a plain one such as CLIP, SigLIP, DINOv2, ViT or ResNet."""
    source = local_source(name)
    if layers:
        return EarlyLayers(load_patch_encoder(name, layers, config))
    with explained(source):
        family = AutoConfig.from_pretrained(model_folder(source, weights=False)).model_type
    if family in FAMILIES:
        return VlmEncoder(load_local_vlm(config.replace(vlm=name, tiling=False)))
    return shared(PlainEncoder, source, hardware(config))


class PlainEncoder:
    def __init__(self, source: str, hardware: Hardware) -> None:
        self._source, folder = source, model_folder(source)
        model: Any = AutoModel.from_pretrained(folder, dtype=hardware.dtype)
        self._model = model.to(hardware.device).requires_grad_(False)
        self._images = AutoImageProcessor.from_pretrained(folder)
        size = self._images.crop_size or self._images.size
        self._size = (size.height or size.shortest_edge, size.width or size.shortest_edge)

    def features(self, pixels: Tensor) -> Tensor:
        inputs = normalize(
            resize(pixels, *self._size), self._images.image_mean, self._images.image_std
        )
        inputs = inputs[None].to(self._model.device, self._model.dtype)
        if self._reads_words:
            return torch.as_tensor(self._model.get_image_features(inputs).pooler_output).float()
        tokens: Tensor = self._model(inputs).last_hidden_state[0].float()
        # A convolutional network gives width × rows × columns.
        return tokens.flatten(1).T if tokens.ndim == 3 else tokens

    def word_distance(self, pixels: Tensor, words: Sequence[str]) -> Tensor:
        if not self._reads_words:
            raise ConfigError(f"{self._source} has no text side. MixAttack needs CLIP or a VLM.")
        tokens = self._tokenizer(list(words), padding=True, return_tensors="pt").to(
            self._model.device
        )
        goals = self._model.get_text_features(tokens.input_ids, tokens.attention_mask).pooler_output
        return 1 - torch.cosine_similarity(self.features(pixels), goals.float(), dim=-1).mean()

    @cached_property
    def _tokenizer(self) -> Any:
        return AutoTokenizer.from_pretrained(model_folder(self._source))

    @property
    def _reads_words(self) -> bool:
        return hasattr(self._model, "get_text_features")


class VlmEncoder:
    """A local VLM's own encoder, behind its own preprocessing."""

    def __init__(self, vlm: LocalVlm) -> None:
        self.vlm = vlm

    def features(self, pixels: Tensor) -> Tensor:
        return torch.cat(list(self.output(pixels).pooler_output)).float()

    def word_distance(self, pixels: Tensor, words: Sequence[str]) -> Tensor:
        """A VLM has no text encoder, so its language model scores a caption made of the words."""
        vlm, picture = self.vlm, Picture(to_image(pixels), sha256="")
        caption = {"role": "assistant", "content": f"A {', a '.join(words)}."}
        asked = user_turn([picture], DEFAULT_PROMPT)
        start = vlm.tokenise([asked])["input_ids"].shape[1]
        inputs = vlm.tokenise([[*asked, caption]], prompting=False)
        logits = vlm.model(**inputs, mm_encoder_outputs={"image": self.output(pixels)}).logits
        return torch.nn.functional.cross_entropy(
            logits[0, start - 1 : -1].float(), inputs["input_ids"][0, start:]
        )

    def output(self, pixels: Tensor) -> Any:
        images = self.vlm.preprocessor.processor.image_processor
        return self.vlm.run_encoder(
            images([fit(pixels, self.vlm.preprocessor)], do_rescale=False, return_tensors="pt")
        )


class EarlyLayers:
    """The first layers of a local VLM's encoder. Steering them costs less, and the rest follow."""

    def __init__(self, encoder: PatchEncoder) -> None:
        self._encoder = encoder

    def features(self, pixels: Tensor) -> Tensor:
        cells = patch_grid(fit(pixels, self._encoder.preprocessor), self._encoder.patch_size)
        rows, columns = cells.shape[1:3]
        places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns))
        patches = cells.flatten(1, 2).transpose(0, 1)[None]
        tokens = self._encoder.run_layers(patches, places, (rows, columns))[0]
        return tokens - tokens.mean(dim=-1, keepdim=True)

    def word_distance(self, pixels: Tensor, words: Sequence[str]) -> Tensor:
        raise ConfigError("MixAttack needs a whole model to score its words. Leave `layers` out.")


def fit(pixels: Tensor, preprocessor: Preprocessor) -> Tensor:
    """Exactly what the model sees, with the gradient of a like resize."""
    exact = to_tensor(preprocessor.model_input(Picture(to_image(pixels), sha256="")))
    if getattr(preprocessor.processor.image_processor, "do_center_crop", False):
        pixels = center_crop(pixels, [min(pixels.shape[1:])])
    return straight_through(exact, resize(pixels, *exact.shape[1:]))


def patch_grid(pixels: Tensor, size: int) -> Tensor:
    """Height × width becomes rows × columns × size × size."""
    return pixels.unfold(-2, size, size).unfold(-2, size, size)


def resize(pixels: Tensor, height: int, width: int) -> Tensor:
    return torch.nn.functional.interpolate(
        pixels[None], (height, width), mode="bicubic", antialias=True
    )[0]


def feature_distance(features: Tensor, goal: Tensor) -> Tensor:
    """Token by token where the grids match, which steers far harder than pooled features do."""
    if features.shape != goal.shape:
        goal = goal.mean(dim=0, keepdim=True)
    return 1 - torch.cosine_similarity(features, goal, dim=-1).mean()
