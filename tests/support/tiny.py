"""Tiny random-weight models of each supported family, built from their real classes."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

FAMILIES = ("llava", "qwen3_vl", "qwen3_vl_moe", "gemma3")

_TEXT = {
    "vocab_size": 280,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.3,
}
_VISION = {"hidden_size": 32, "intermediate_size": 64, "patch_size": 8, "initializer_range": 0.3}
_VIT = _VISION | {"num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 64}


def save_tiny(family, folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        makers = {"llava": _llava, "qwen3_vl": _qwen, "qwen3_vl_moe": _qwen_moe, "gemma3": _gemma}
        config, processor = makers[family]()
        model = hf.AutoModelForImageTextToText.from_config(config)
        if family == "gemma3":  # It starts at zero, which would blind the model.
            torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return f"local/{folder}"


def _tokenizer(**markers):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    ends = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, extra_special_tokens=markers, **ends)


def _template(picture):
    return (
        "{% for m in messages %}{{ m.role }}: {% for p in m.content %}"
        f"{{% if p.type == 'image' %}}{picture}{{% else %}}{{{{ p.text }}}}{{% endif %}}"
        "{% endfor %}\n{% endfor %}assistant:"
    )


def _llava():
    tokenizer = _tokenizer(image_token="<image>")
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size=64),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image>"),
    )
    vision, text = hf.CLIPVisionConfig(**_VIT), hf.LlamaConfig(**_TEXT)
    image = tokenizer.image_token_id
    return hf.LlavaConfig(
        vision_config=vision, text_config=text, image_token_index=image
    ), processor


def _qwen_moe():
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    return _qwen(hf.Qwen3VLMoeConfig, **experts)


def _qwen(kind=hf.Qwen3VLConfig, **more_text):
    markers = {
        "image_token": "<|image_pad|>",
        "video_token": "<|video_pad|>",
        "vision_start_token": "<|vision_start|>",
        "vision_end_token": "<|vision_end|>",
    }
    tokenizer = _tokenizer(**markers)
    processor = hf.Qwen3VLProcessor(
        hf.Qwen2VLImageProcessor(patch_size=8, size={"shortest_edge": 4096, "longest_edge": 16384}),
        tokenizer,
        hf.Qwen3VLVideoProcessor(),
        chat_template=_template("<|vision_start|><|image_pad|><|vision_end|>"),
    )
    vision = _VISION | {"depth": 3, "num_heads": 2, "out_hidden_size": 32}
    vision |= {"num_position_embeddings": 64, "deepstack_visual_indexes": [0, 1]}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(text) for name, text in markers.items()}
    text = _TEXT | {"rope_parameters": rope} | more_text
    return kind(vision_config=vision, text_config=text, **ids), processor


def _gemma():
    markers = {
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
    }
    tokenizer = _tokenizer(**markers)
    processor = hf.Gemma3Processor(
        hf.Gemma3ImageProcessor(size={"height": 64, "width": 64}),
        tokenizer,
        chat_template="{{ bos_token }}" + _template("<start_of_image>"),
        image_seq_length=16,
    )
    ids = {f"{name}_index": tokenizer.convert_tokens_to_ids(text) for name, text in markers.items()}
    vision = _VIT | {"vision_use_head": False}
    ids |= {"mm_tokens_per_image": 16, "tie_word_embeddings": False}
    config = hf.Gemma3Config(vision_config=vision, text_config=_TEXT, **ids)
    return config, processor
