"""Batched generation in process, common to local VLMs and local consolidators."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from jinja2 import TemplateError
from transformers import BatchEncoding, BatchFeature, TextStreamer

from vald_agent.config import LOCAL
from vald_agent.deadline import current_deadline
from vald_agent.errors import ContextOverflow, ModelError, one_line
from vald_agent.images.picture import Picture
from vald_agent.models.few_rows import speed_up_decoding
from vald_agent.models.loading import is_out_of_memory
from vald_agent.models.protocols import Conversation, OnText, Reply
from vald_agent.models.turns import plain_turns
from vald_agent.result import Usage
from vald_agent.waiting import caller_left, stop_if_caller_left

DEFAULT_MAX_TOKENS = 256
_LONGEST_TOKENS = 16  # Characters in a token, averaged over a whole prompt. Prose has about four.


class LocalModel(ABC):
    def __init__(self, source: str, model: Any, tokenizer: Any) -> None:
        self.name = LOCAL + source
        self.model, self.tokenizer = model.requires_grad_(False), tokenizer
        speed_up_decoding(model)
        tokenizer.padding_side = "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        # Some models keep state between the steps of `generate`, and tokenizers between calls.
        self._lock = threading.RLock()
        markers = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special]
        self._markers = re.compile("|".join(map(re.escape, markers)))
        self._context: int = model.config.get_text_config().max_position_embeddings
        ends = model.generation_config.eos_token_id or tokenizer.eos_token_id
        self._ends = set(ends) if isinstance(ends, list) else {ends}

    @abstractmethod
    def _inputs(self, conversations: Sequence[Conversation]) -> BatchEncoding | BatchFeature: ...

    def generate(
        self, conversations: Sequence[Conversation], on_text: OnText | None = None, **options: Any
    ) -> list[Reply]:
        if options.get("tools") or options.get("response_format"):
            raise ModelError(
                f"{self.name} runs in process, without tools or structured output. "
                "Serve it and name it as a LiteLLM model.",
                400,
            )
        conversations = list(map(plain_turns, conversations))
        self._refuse_what_cannot_fit(conversations)
        stops = options.get("stop") or []
        # Streamed text could not be taken back when it turned out to begin a stop string.
        streamer = _Streamer(self.tokenizer, on_text) if on_text and not stops else None
        with self._running():
            try:
                inputs = self._inputs(conversations)
                settings = self._decoding(options, stops, inputs["input_ids"].shape[1])
                output = self.model.generate(**inputs, **settings, streamer=streamer)
            except TemplateError as error:
                raise ModelError(f"{self.name} refused: {one_line(error)}", 400) from None
            current_deadline.get().check(self.name)  # Half an answer must not pass for one.
            answers = output[:, inputs["input_ids"].shape[1] :].tolist()
            lengths = inputs["attention_mask"].sum(dim=1).tolist()
            replies = [self._reply(*pair, stops) for pair in zip(answers, lengths, strict=True)]
        if on_text and stops:
            on_text(replies[0].text)
        return replies

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Holds the model, unless the request is over before its turn comes."""
        deadline = current_deadline.get()
        while not self._lock.acquire(timeout=deadline.left()):
            deadline.check(self.name)
        try:
            stop_if_caller_left()
            deadline.check(self.name)
            with torch.inference_mode():
                yield
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise ModelError(
                f"{self.name} ran out of memory. Send fewer pictures or less text, "
                "or use a smaller model."
            ) from None
        finally:
            self._lock.release()

    def _refuse_what_cannot_fit(self, conversations: Sequence[Conversation]) -> None:
        """Before the tokenizer, which would hold the model's lock and gigabytes for it."""
        for conversation in conversations:
            parts = (part for turn in conversation for part in turn["content"])
            texts = (p.get("text", "") if isinstance(p, Mapping) else p for p in parts)
            length = sum(len(text) for text in texts if isinstance(text, str))
            if length > _LONGEST_TOKENS * self._context:
                raise self._overflow(f"{length} characters")

    def _overflow(self, size: str) -> ContextOverflow:
        message = f"The input has {size}; {self.name} takes {self._context} tokens."
        return ContextOverflow(message, 400, code="context_length_exceeded")

    def _decoding(self, options: Mapping[str, Any], stops: list[str], used: int) -> dict[str, Any]:
        if used >= self._context:
            raise self._overflow(f"{used} tokens")
        abandoned, deadline = options.get("abandoned") or caller_left, current_deadline.get()
        settings = {
            "max_new_tokens": min(
                options.get("max_tokens") or DEFAULT_MAX_TOKENS, self._context - used
            ),
            "stopping_criteria": [lambda *_, **__: abandoned() or not deadline.left()],
            "do_sample": (options.get("temperature") or 0) > 1e-3,
            "pad_token_id": self.tokenizer.pad_token_id,
        }
        if settings["do_sample"]:
            settings |= {
                name: options[name] for name in ("temperature", "top_p") if name in options
            }
        return settings | ({"stop_strings": stops, "tokenizer": self.tokenizer} if stops else {})

    def _reply(self, tokens: list[int], input_tokens: int, stops: list[str]) -> Reply:
        end = next((at + 1 for at, token in enumerate(tokens) if token in self._ends), None)
        whole = text = self.tokenizer.decode(tokens[:end], skip_special_tokens=True)
        for stop in stops:
            text = text.partition(stop)[0]
        usage = Usage(calls=1, input_tokens=input_tokens, output_tokens=end or len(tokens))
        finished = end is not None or text != whole
        return Reply(text.strip(), usage=usage, finish_reason="stop" if finished else "length")

    def _parts(self, message: Mapping[str, Any]) -> list[dict[str, str]]:
        """A message's content as chat templates take it, with text that stays text."""
        content = message.get("content") or ""
        parts = []
        for part in [content] if isinstance(content, str) else content:
            if isinstance(part, Picture):
                parts.append({"type": "image"})
            elif isinstance(part, str) or part.get("type") == "text":
                text = part if isinstance(part, str) else part["text"]
                text = text.encode(errors="replace").decode()  # Tokenizers refuse lone surrogates.
                # Left whole, "<image>" or "<|im_end|>" would be read as the model's own marker.
                text = self._markers.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)
                parts.append({"type": "text", "text": text})
            else:
                raise ModelError(
                    f"{self.name} takes text and pictures, not {part.get('type')}.", 400
                )
        return parts or [{"type": "text", "text": ""}]


class _Streamer(TextStreamer):
    """Emits pieces that add up to the stripped reply."""

    def __init__(self, tokenizer: Any, on_text: OnText) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self._on_text, self._text, self._sent = on_text, "", 0

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        self._text += text
        if piece := self._text.strip()[self._sent :]:
            self._sent += len(piece)
            self._on_text(piece)
