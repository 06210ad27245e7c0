"""Finding everything in a message that can carry pixels, in any provider's block form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

_PICTURE_TYPES = {"image", "image_url", "input_image", "output_image", "computer_screenshot"}
_VIDEO_TYPES = {"video", "video_url", "input_video"}
_FILE_TYPES = {"file", "input_file", "document", "media", "container_upload", "resource"}
_HARMLESS_TYPES = {"audio", "input_audio", "audio_url", "tool_use", "tool_call", "server_tool_call"}
# Google's and Bedrock's blocks have no type, only one of these keys.
_KINDS_BY_KEY = {
    **dict.fromkeys(("image", "image_url"), "image"),
    **dict.fromkeys(("video", "video_url"), "video"),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData", "document"), "file"),
}
_WRAPPERS = (*_KINDS_BY_KEY, "source", "file", "resource")
_PAYLOADS = (
    *("url", "base64", "data", "bytes", "blob", "image_url", "image", "path"),
    *("file_data", "file_url", "file_uri", "fileUri"),
)
_MIME_KEYS = ("mime_type", "media_type", "mimeType")
# Where a block holds further blocks: tool results, documents and LangChain's `non_standard`.
_CONTAINERS = ("content", "value", "output", "parts", "source", "toolResult", "function_response")

Block = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Media:
    block: Block
    kind: str
    """`image`, `video` or `file`, as the block claims."""
    payload: Any
    """The content or its address. None if only the provider can get at it."""
    mime: str

    def holding(self, url: str) -> Block:
        """The block with another picture in it, and no other way to pixels left."""
        block, inner = self.block, self.block.get("image_url")
        kept = {key: block[key] for key in ("cache_control",) if key in block}
        detail = (inner if isinstance(inner, dict) else block).get("detail")
        hint = {"detail": detail} if isinstance(detail, str) else {}
        if block.get("type") in ("input_image", "computer_screenshot"):
            return {"type": block["type"], "image_url": url, **hint}
        return {"type": "image_url", "image_url": {"url": url, **hint}, **kept}


def map_media(content: Any, change: Callable[[Media], list[Block]]) -> Any:
    """`content` with each media block replaced by the blocks that `change` gives for it."""
    if isinstance(content, list | tuple):
        return [new for item in content for new in _map_block(item, change)]
    if isinstance(content, dict):
        blocks = _map_block(content, change)
        return blocks[0] if len(blocks) == 1 else blocks
    return content


def find_media(content: Any) -> list[Media]:
    found = []

    def note(media: Media) -> list[Block]:
        found.append(media)
        return [media.block]

    map_media(content, note)
    return found


def _map_block(block: Any, change: Callable[[Media], list[Block]]) -> list[Any]:
    if not isinstance(block, dict):
        return [map_media(block, change)]
    kind = _text(block.get("type"))
    if kind in _HARMLESS_TYPES:
        return [block]
    if kind == "non_standard" and isinstance(block.get("value"), dict):
        inner = _map_block(block["value"], change)
        return [block] if inner == [block["value"]] else inner
    if media := _as_media(block, kind):
        return change(media)
    return [block | {key: map_media(block[key], change) for key in _CONTAINERS if key in block}]


def _as_media(block: Block, stated: str) -> Media | None:
    layers = _layers(block)
    mime = next((_text(m[key]) for m in layers for key in _MIME_KEYS if m.get(key)), "")
    payloads = (m[key] for m in layers for key in _PAYLOADS if m.get(key) is not None)
    payload = next((found for found in payloads if not isinstance(found, Mapping)), None)
    keyed = next((kind for key, kind in _KINDS_BY_KEY.items() if block.get(key)), None)
    if stated in _PICTURE_TYPES:
        kind = "image"
    elif stated in _VIDEO_TYPES:
        kind = "video"
    elif keyed:
        kind = keyed
    elif stated in _FILE_TYPES or (mime and payload is not None and stated != "text-plain"):
        kind = "file"
    else:
        return None
    plain = any(m.get("type", m.get("source_type")) in ("text", "content") for m in layers[1:])
    if kind == "file" and (plain or block.get("source_type") == "text"):
        return None
    return Media(block, kind, payload, mime)


def _layers(block: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    inner = (block[key] for key in _WRAPPERS if isinstance(block.get(key), Mapping))
    return [block, *(layer for wrapped in inner for layer in _layers(wrapped))]


def _text(value: Any) -> str:
    return value.lower() if isinstance(value, str) else ""
