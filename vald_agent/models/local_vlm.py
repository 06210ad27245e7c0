"""SmolVLM, LLaVA-1.5, Qwen3-VL and Gemma-3 in process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

import torch
from transformers import AutoModelForImageTextToText, BatchFeature

from vald_agent.hardware import Hardware
from vald_agent.images.picture import Picture
from vald_agent.models.attention import AttentionByHead
from vald_agent.models.eight_bit import EightBit
from vald_agent.models.generation import LocalModel
from vald_agent.models.loading import shared
from vald_agent.models.preprocessing import Preprocessor
from vald_agent.models.protocols import Conversation, Floats, pictures_in
from vald_agent.models.weights import load_weights

_PIXEL_INPUTS = ("pixel_values", "pixel_attention_mask")
_BATCH = 16  # Bounds memory, and holds a picture with the paper's ten views.


class LocalVlm(LocalModel):
    def __init__(self, source: str, hardware: Hardware, tiling: bool) -> None:
        self.preprocessor = shared(Preprocessor, source, tiling)
        self._processor = self.preprocessor.processor
        model = load_weights(AutoModelForImageTextToText, source, hardware)
        super().__init__(source, model, self._processor.tokenizer)
        # The encoder is most of an answer's cost, so its output lives as long as the picture.
        self._features: WeakKeyDictionary[Picture, Any] = WeakKeyDictionary()
        self._batch_size = 1 if tiling else _BATCH  # A picture's tiles are a batch already.

    def encode(self, *pictures: Picture) -> list[Floats]:
        outputs = self._features_of(pictures)
        return [output.pooler_output[0].float().cpu().numpy() for output in outputs]

    def has_encoded(self, picture: Picture) -> bool:
        return picture in self._features

    def run_encoder(self, batch: BatchFeature) -> Any:
        """On the image processor's output. Gradients flow, for attacks."""
        batch = batch.to(self.model.device, self.model.dtype)
        wanted = batch.keys() & {*_PIXEL_INPUTS, "image_grid_thw"}
        return self.model.get_image_features(**{name: batch[name] for name in wanted})

    def _features_of(self, pictures: Sequence[Picture]) -> list[Any]:
        with self._running():
            new = [picture for picture in dict.fromkeys(pictures) if picture not in self._features]
            for batch in self._batches(new):
                images = [[self.preprocessor.model_input(picture)] for picture in batch]
                pixels = self._processor.image_processor(images, return_tensors="pt")
                with self._rounding() if batch[0].firm else nullcontext():
                    output = self.run_encoder(pixels)
                self._features |= {picture: _part(output, at) for at, picture in enumerate(batch)}
            return [self._features[picture] for picture in pictures]

    def _batches(self, pictures: Sequence[Picture]) -> Iterator[Sequence[Picture]]:
        """A firm restoration takes other arithmetic, so it shares no batch with the rest."""
        for _, group in groupby(pictures, lambda picture: picture.firm):
            alike = list(group)
            for start in range(0, len(alike), self._batch_size):
                yield alike[start : start + self._batch_size]

    @contextmanager
    def _rounding(self) -> Iterator[None]:
        """Quicker arithmetic, for a copy whose own noise moves its features far more."""
        with self._eight_bit.in_place(), AttentionByHead():
            yield

    @cached_property
    def _eight_bit(self) -> EightBit:
        return EightBit(self.model.get_encoder("image"))

    def _inputs(self, conversations: Sequence[Conversation]) -> BatchFeature:
        inputs = self.tokenise(conversations)
        if pictures := [picture for each in conversations for picture in pictures_in(each)]:
            # One at a time, so that no answer depends on which others shared its batch.
            features = [self._features_of([picture])[0] for picture in pictures]
            inputs["mm_encoder_outputs"] = {"image": _join(features)}
        return inputs

    def tokenise(
        self, conversations: Sequence[Conversation], *, prompting: bool = True
    ) -> BatchFeature:
        """The model's inputs, less the pictures' features."""
        chats = [
            [{"role": turn["role"], "content": self._parts(turn)} for turn in conversation]
            for conversation in conversations
        ]
        texts = self._processor.apply_chat_template(chats, add_generation_prompt=prompting)
        pictures = [pictures_in(conversation) for conversation in conversations]
        images = [[self.preprocessor.model_input(p) for p in group] for group in pictures]
        start = self.tokenizer.bos_token
        inputs: BatchFeature = self._processor(
            text=texts,
            images=images if any(images) else None,
            add_special_tokens=not (start and texts[0].startswith(start)),
            padding=True,
            return_tensors="pt",
        )
        for name in _PIXEL_INPUTS:
            inputs.pop(name, None)
        return inputs.to(self.model.device)


def _part(output: Any, at: int) -> Any:
    """One picture's share of a batch's encoder output, less what `generate` does not read."""

    def own(features: Any) -> Any:
        copy = features[at].clone()  # A slice would keep the whole batch in memory.
        return copy[None] if isinstance(features, torch.Tensor) else [copy]

    part = {"pooler_output": own(output.pooler_output)}
    if "deepstack_features" in output:
        part["deepstack_features"] = list(map(own, output.deepstack_features))
    return type(output)(**part)


def _join(outputs: Sequence[Any]) -> Any:
    """Several pictures' encoder outputs as one."""

    def chain(groups: Sequence[Any]) -> Any:
        if isinstance(groups[0], torch.Tensor):
            return torch.cat(list(groups))
        return [features for group in groups for features in group]

    joined = {"pooler_output": chain([output.pooler_output for output in outputs])}
    if "deepstack_features" in outputs[0]:
        layers = zip(*(output.deepstack_features for output in outputs), strict=True)
        joined["deepstack_features"] = [chain(layer) for layer in layers]
    return type(outputs[0])(**joined)
