"""One picture in, one row out. A picture that fails gets a row too."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

from vald_agent.errors import ImageError, ModelError
from vald_agent.images.load import Source
from vald_agent.images.picture import Picture
from vald_agent.vald import Vald

Task = Literal["ask", "scan"]
Row = dict[str, Any]

_READ_AHEAD = 2  # Enough to hide decoding, and few enough for 200-megapixel photos.


@dataclass(frozen=True)
class Worker:
    vald: Vald
    task: Task
    prompt: str | None = None

    def rows(self, named: Iterable[tuple[str, Source]]) -> Iterator[Row]:
        """In order. The next pictures are decoded while the model works on this one."""
        pool, ahead = ThreadPoolExecutor(1), deque[tuple[str, Future[Picture]]]()
        try:
            for name, source in named:
                ahead.append((name, pool.submit(self.vald.parts.load, source, name)))
                if len(ahead) > _READ_AHEAD:
                    yield self._row(*ahead.popleft())
            while ahead:
                yield self._row(*ahead.popleft())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _row(self, name: str, loading: Future[Picture]) -> Row:
        try:
            picture = loading.result()
            scanning = self.task == "scan"
            result = self.vald.scan(picture) if scanning else self.vald.ask(picture, self.prompt)
        except (ImageError, ModelError) as error:
            return {"image": name, "error": str(error)}
        return {"image": name, **result.model_dump(mode="json")}
