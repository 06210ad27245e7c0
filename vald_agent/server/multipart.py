"""Forms with files in them, taken apart and put together again."""

import mimetypes
import re
from dataclasses import dataclass

from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import MultipartParser, MultipartState, parse_options_header
from starlette.exceptions import HTTPException

_MOST_PARTS = 1000
_EXTENSION = re.compile(rb'(filename="[^"]*)\.\w+"')


@dataclass(frozen=True)
class Part:
    headers: list[tuple[bytes, bytes]]
    content: bytes

    @property
    def name(self) -> str:
        return self._disposition.get(b"name", b"").decode("latin-1")

    @property
    def is_file(self) -> bool:
        return b"filename" in self._disposition or b"name" not in self._disposition

    @property
    def mime(self) -> str:
        return self.header(b"content-type").decode("latin-1")

    def header(self, name: bytes) -> bytes:
        return next((value for key, value in self.headers if key.lower() == name), b"")

    def holding(self, content: bytes, mime: str | None = None) -> "Part":
        stale = {b"content-length", *([b"content-type"] if mime else [])}
        headers = [(key, value) for key, value in self.headers if key.lower() not in stale]
        if mime and mime != self.mime:  # Some providers go by the file's extension.
            renamed = rb"\1" + (mimetypes.guess_extension(mime) or "").encode() + b'"'
            headers = [(key, _EXTENSION.sub(renamed, value)) for key, value in headers]
        return Part(headers + ([(b"Content-Type", mime.encode())] if mime else []), content)

    @property
    def _disposition(self) -> dict[bytes, bytes]:
        return parse_options_header(self.header(b"content-disposition"))[1]


def split_parts(content: bytes, kind: str) -> list[Part]:
    parts: list[Part] = []
    headers: list[tuple[bytes, bytes]] = []
    key, value, data = bytearray(), bytearray(), bytearray()

    def end_header() -> None:
        headers.append((bytes(key), bytes(value)))
        del key[:], value[:]

    def end_part() -> None:
        parts.append(Part(list(headers), bytes(data)))
        del headers[:], data[:]
        if len(parts) > _MOST_PARTS:
            raise HTTPException(413, f"The form has more than {_MOST_PARTS} parts.")
        if parts[-1].header(b"content-transfer-encoding").lower() not in (b"", b"binary", b"8bit"):
            raise HTTPException(400, "Send a form's parts without Content-Transfer-Encoding.")

    parser = MultipartParser(
        _boundary(kind),
        {
            "on_header_field": lambda read, start, end: key.extend(read[start:end]),
            "on_header_value": lambda read, start, end: value.extend(read[start:end]),
            "on_header_end": end_header,
            "on_part_data": lambda read, start, end: data.extend(read[start:end]),
            "on_part_end": end_part,
        },
    )
    try:
        parser.write(content)
    except MultipartParseError as error:
        raise HTTPException(400, f"The form is malformed: {error}") from None
    # A server that ignores the stated type could read a body from around the parts.
    whole = content.strip()
    ends = b"--" + _boundary(kind), b"--" + _boundary(kind) + b"--"
    if parser.state != MultipartState.END or not (
        whole.startswith(ends[0]) and whole.endswith(ends[1]) and whole.count(ends[1]) == 1
    ):
        raise HTTPException(400, "The form is cut short, or has content outside its parts.")
    return parts


def join_parts(parts: list[Part], kind: str) -> bytes:
    line, lines = b"--" + _boundary(kind), []
    for part in parts:
        lines += [line, *(b": ".join(header) for header in part.headers), b"", part.content]
    return b"\r\n".join([*lines, line + b"--", b""])


def _boundary(kind: str) -> bytes:
    boundary = parse_options_header(kind)[1].get(b"boundary", b"")
    if not 0 < len(boundary) <= 200:
        raise HTTPException(400, "The form's Content-Type names no usable boundary.")
    return boundary
