"""A text-only transformers model in process."""

from collections.abc import Sequence

from transformers import AutoModelForCausalLM, AutoTokenizer, BatchEncoding

from vald_agent.errors import ConfigError
from vald_agent.hardware import Hardware
from vald_agent.models.generation import LocalModel
from vald_agent.models.hub import model_folder
from vald_agent.models.protocols import Conversation
from vald_agent.models.weights import load_weights


class LocalLlm(LocalModel):
    def __init__(self, source: str, hardware: Hardware) -> None:
        model = load_weights(AutoModelForCausalLM, source, hardware)
        super().__init__(source, model, AutoTokenizer.from_pretrained(model_folder(source)))
        if not self.tokenizer.chat_template:
            raise ConfigError(f"{source} has no chat template. Use an instruction-tuned model.")

    def _inputs(self, conversations: Sequence[Conversation]) -> BatchEncoding:
        chats = [
            [
                {"role": turn["role"], "content": "".join(p["text"] for p in self._parts(turn))}
                for turn in conversation
            ]
            for conversation in conversations
        ]
        inputs: BatchEncoding = self.tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
        )
        return inputs.to(self.model.device)
