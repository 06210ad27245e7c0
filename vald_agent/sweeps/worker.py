"""One picture in, one row out. A picture that fails gets a row too."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from vald_agent.errors import ConfigError, ImageError, ModelError
from vald_agent.images.load import Source
from vald_agent.images.picture import Picture
from vald_agent.sweeps.copies import Copies
from vald_agent.vald import Vald

Task = Literal["ask", "scan", "restore"]
Row = dict[str, Any]

_READ_AHEAD = 2  # Enough to hide decoding, and few enough for 200-megapixel photos.


@dataclass(frozen=True)
class Worker:
    vald: Vald
    task: Task
    prompt: str | None = None
    copies: Copies | None = None
    """Where the task `restore` writes."""

    def __post_init__(self) -> None:
        if self.task == "restore" and not self.copies:
            raise ConfigError("The task restore needs `copies`, which says where to write.")

    def rows(self, named: Iterable[tuple[str, Source]]) -> Iterator[Row]:
        """In order. The next pictures are decoded while the model works on this one."""
        pool, ahead = ThreadPoolExecutor(1), deque[tuple[str, Source, Future[Picture]]]()
        try:
            for name, source in named:
                ahead.append((name, source, pool.submit(self.vald.parts.load, source, name)))
                if len(ahead) > _READ_AHEAD:
                    yield self._row(*ahead.popleft())
            while ahead:
                yield self._row(*ahead.popleft())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _row(self, name: str, source: Source, loading: Future[Picture]) -> Row:
        try:
            path = Path(source if isinstance(source, str | Path) else name)
            return {"image": name, **self._work(path, loading.result())}
        except (ImageError, ModelError) as error:
            return {"image": name, "error": str(error)}
        except MemoryError:
            return {"image": name, "error": f"{name} does not fit in memory. Lower max_pixels."}

    def _work(self, path: Path, picture: Picture) -> Row:
        if self.task == "scan":
            return self.vald.scan(picture).model_dump(mode="json")
        if self.task == "ask":
            return self.vald.ask(picture, self.prompt).model_dump(mode="json")
        assert self.copies
        restored = self.vald.restore(picture)
        output = self.copies.write(path, restored.picture)
        return {"output": str(output), **restored.result.model_dump(mode="json")}
