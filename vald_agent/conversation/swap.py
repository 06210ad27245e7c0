"""A conversation with other payloads in it, and all else as it came."""

import base64
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from vald_agent.conversation.find import Attachment
from vald_agent.conversation.payloads import is_address, is_data_url
from vald_agent.conversation.places import MIME_KEYS, Key, Place
from vald_agent.images.picture import Picture

REMOVED = "[A picture or attachment was left out here, because it could not be read reliably.]"

Piece = Picture | str
Path = tuple[Key, ...]

# Where a provider has one key for an address and another for the file itself.
_INLINE_KEYS = {"file_url": "file_data", "file_uri": "data", "fileUri": "data"}
_INLINE_WRAPPERS = {"fileData": "inlineData", "file_data": "inline_data"}


class _Edits(NamedTuple):
    values: dict[Path, Any]
    names: dict[Path, str]
    blocks: dict[Path, list[Any]]
    """The blocks that take one block's place."""


def swapped(
    messages: Sequence[Any],
    changes: Sequence[tuple[Attachment, Sequence[Piece]]],
    *,
    in_process: bool,
) -> list[Any]:
    """Puts its pieces in each attachment's place. A model `in_process` gets `Picture` objects."""
    edits = _Edits({}, {}, defaultdict(list))
    for attachment, pieces in changes:
        _plan(edits, attachment, pieces, in_process)
    paths = [*edits.values, *edits.names, *edits.blocks]
    touched = {path[:end] for path in paths for end in range(len(path) + 1)}
    return list(_rebuilt(list(messages), (), edits, touched))


def _plan(edits: _Edits, attachment: Attachment, pieces: Sequence[Piece], in_process: bool) -> None:
    place, first = attachment.place, pieces[0]
    path = (attachment.message, *place.path)
    same_kind = attachment.kind in ("picture", "address") and isinstance(first, Picture)
    if place.is_content_block and (in_process or not same_kind):
        edits.blocks[path[: place.block_depth + 1]] += [
            _block(piece, place, in_process) for piece in pieces
        ]
    elif in_process and place.path == ("content",):
        edits.values[path] = [_block(piece, place, in_process) for piece in pieces]
    elif same_kind and isinstance(first, Picture):
        _put(edits, path, place, first)
    elif attachment.kind != "picture" or place.key in ("", "text", "content", "output"):
        edits.values[path] = REMOVED
    else:  # Only a picture may stand here.
        _put(edits, path, place, _note_picture())


def _put(edits: _Edits, path: Path, place: Place, picture: Picture) -> None:
    mime, content = picture.encoded
    value, holder = place.value, place.holders[-1] if place.holders else None
    if isinstance(value, bytes | bytearray | memoryview):
        edits.values[path] = content
    elif not isinstance(value, str):
        edits.values[path] = picture.image.convert("RGB")
    elif is_data_url(value) or is_address(value):
        edits.values[path] = picture.data_url
    else:
        edits.values[path] = base64.b64encode(content).decode()
    if is_address(value) and isinstance(holder, Mapping):
        _inline(edits, path, place, picture)
    for depth in reversed(range(place.block_depth, len(place.holders))):
        layer = place.holders[depth]
        stated = [
            k for k in MIME_KEYS if isinstance(layer, Mapping) and isinstance(layer.get(k), str)
        ]
        for key in stated:
            whole = "/" in layer[key] or not key.endswith("format")
            edits.values.setdefault((*path[: depth + 1], key), mime if whole else mime[6:])
        if stated:
            break


def _inline(edits: _Edits, path: Path, place: Place, picture: Picture) -> None:
    """An address gives way to the file that we fetched, in the same provider's form."""
    mime, content = picture.encoded
    holder, packed = place.holders[-1], base64.b64encode(content).decode()
    if place.path[-2:] == ("source", "url") and holder.get("type") == "url":
        rest = {key: value for key, value in holder.items() if key != "url"}
        edits.values[path[:-1]] = rest | {"type": "base64", "media_type": mime, "data": packed}
    elif place.key in _INLINE_KEYS:
        edits.names[path] = _INLINE_KEYS[place.key]
        if edits.names[path] == "data":
            edits.values[path] = packed
        if wrapper := _INLINE_WRAPPERS.get(str(path[-2])):
            edits.names[path[:-1]] = wrapper


def _block(piece: Piece, like: Place, in_process: bool) -> Any:
    """A text or picture block in the same provider's form as the one that held `like`."""
    model = like.layers[0]
    kind = str(model.get("type", "")) if like.block_depth else "text"
    kept = {key: model[key] for key in ("cache_control",) if key in model}
    if isinstance(piece, str):
        typed = {"type": "input_text" if kind.startswith("input_") else "text"} if kind else {}
        return typed | {"text": piece} | kept
    if in_process:
        return piece
    mime, content = piece.encoded
    packed = base64.b64encode(content).decode()
    if kind.startswith("input_"):
        return {"type": "input_image", "image_url": piece.data_url, "detail": "auto"}
    if kind and "source" in model:
        source = {"type": "base64", "media_type": mime, "data": packed}
        return {"type": "image", "source": source} | kept
    if kind:
        return {"type": "image_url", "image_url": {"url": piece.data_url}} | kept
    if "source" in like.path:
        file = content if isinstance(like.value, bytes) else packed
        return {"image": {"format": mime[6:], "source": {"bytes": file}}}
    return {"inlineData": {"mimeType": mime, "data": packed}}


def _note_picture() -> Picture:
    image = Image.new("RGB", (448, 48), "white")
    ImageDraw.Draw(image).text((8, 18), REMOVED, "black")
    return Picture.from_image(image)


def _rebuilt(value: Any, path: Path, edits: _Edits, touched: set[Path]) -> Any:
    if path not in touched:
        return value
    if path in edits.values:
        return edits.values[path]
    if isinstance(value, Mapping):
        return {
            edits.names.get((*path, key), key): _rebuilt(item, (*path, key), edits, touched)
            for key, item in value.items()
        }
    items = []
    for index, item in enumerate(value):
        at = (*path, index)
        items += edits.blocks[at] if at in edits.blocks else [_rebuilt(item, at, edits, touched)]
    return type(value)(items)
