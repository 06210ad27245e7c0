"""Finding a run's request: handed in by our own callers, or built from the graph's input."""

import os
import threading

from cachetools import TTLCache
from langgraph.runtime import get_runtime

from vald_agent.config import DEFAULT_PROMPT
from vald_agent.errors import ImageError
from vald_agent.graph.request import Request, prompt_responder
from vald_agent.graph.state import Input, State
from vald_agent.images.load import Source
from vald_agent.images.sources import is_inline
from vald_agent.parts import Parts


def build_request(parts: Parts, given: Input, *, open_paths: bool) -> Request:
    images = given.get("images")
    sources = list(images) if isinstance(images, list | tuple) else [images]
    if images is None or not sources:
        raise ImageError("No picture was given.")
    names = [_name(source, number) for number, source in enumerate(sources, start=1)]
    pictures = [
        parts.load(source, name, open_paths=open_paths)
        for source, name in zip(sources, names, strict=True)
    ]
    prompt = given.get("prompt") or DEFAULT_PROMPT
    return Request(pictures, names, prompt, prompt_responder(parts, prompt))


class Intake:
    def __init__(self, parts: Parts, *, open_paths: bool) -> None:
        self._parts, self._open_paths = parts, open_paths
        # Bounded, because a run that fails or is never resumed does not come back to leave.
        self._running: TTLCache[str, Request] = TTLCache(maxsize=32, ttl=600)
        self._lock = threading.Lock()

    def start(self, state: State, run: str) -> Request:
        context: object = get_runtime().context
        if isinstance(context, Request):
            return context
        with self._lock:
            request = self._running.get(run)
        if request is None:
            request = build_request(self._parts, state, open_paths=self._open_paths)
            request.host_context = context
            with self._lock:
                self._running[run] = request
        return request

    def resume(self, state: State) -> Request:
        """After a restart this loads the pictures again, so they must be the ones checked."""
        request = self.start(state, state["run"])
        checked = [check["sha256"] for check in state["draft"]["pictures"]]
        if checked != [picture.sha256 for picture in request.pictures]:
            raise ImageError("A picture has changed since it was checked. Start the run again.")
        return request

    def finish(self, run: str) -> None:
        with self._lock:
            self._running.pop(run, None)


def _name(source: Source, number: int) -> str:
    named = isinstance(source, os.PathLike) or (isinstance(source, str) and not is_inline(source))
    return str(source)[:200] if named else f"Picture {number}"
