"""The Python API."""

import time
from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import Callbacks
from langchain_core.runnables import RunnableConfig

from vald_agent.config import Config
from vald_agent.errors import ConfigError
from vald_agent.graph.intake import build_request
from vald_agent.graph.request import Request
from vald_agent.graph.screening import Policy, check_picture, choose_seed, first_result, log_check
from vald_agent.graph.state import Input
from vald_agent.graph.wiring import Graph, wire
from vald_agent.images.load import Source
from vald_agent.parts import Parts
from vald_agent.result import Result
from vald_agent.steps import Steps, adrive, call, drive
from vald_agent.views import Views

Pictures = Source | Sequence[Source]


class Vald:
    """A defended vision-language model. Keywords are Config's fields.

    `vlm`, `consolidator`, `embedder` and `detector` also take objects, and `on_flagged` a callback.
    """

    def __init__(self, config: Config | None = None, **fields: Any) -> None:
        callback = fields.pop("on_flagged") if callable(fields.get("on_flagged")) else None
        self.parts = Parts.from_fields(config, fields)
        self.config = self.parts.config
        if callback:  # It overrules a fixed choice made in the environment or a file.
            self.config = self.parts.config = self.config.replace(on_flagged="repair")
        fixed = self.config.on_flagged
        self.policy: Policy = callback or (lambda flagged: fixed)
        builder = wire(self.parts, self.policy, open_paths=True)
        self.graph: Graph = builder.compile(name="vald")
        # Inside a host's graph, only a review needs the host to checkpoint our steps.
        may_review = callback or fixed == "review"
        self._runner = self.graph if may_review else builder.compile(False, name="vald")

    def ask(
        self, pictures: Pictures, prompt: str | None = None, *, seed: int | None = None
    ) -> Result:
        """Answers `prompt` about one picture or several. With no prompt, describes them."""
        return drive(self._ask(pictures, prompt, seed))

    async def aask(
        self, pictures: Pictures, prompt: str | None = None, *, seed: int | None = None
    ) -> Result:
        return await adrive(self._ask(pictures, prompt, seed))

    def scan(self, pictures: Pictures, *, seed: int | None = None) -> Result:
        """Early detection alone: `clean` or `suspect`, with no answer."""
        request, seed = self._request(pictures, None), choose_seed(self.parts, seed)
        started = time.perf_counter()
        checks = [check_picture(self.parts, Views(p, self.config, seed)) for p in request.pictures]
        timings = {"early_detection": time.perf_counter() - started}
        for check in checks:
            log_check(self.parts, check, "scan")
        return first_result(self.parts, checks, seed).replace(timings=timings)

    def warm(self) -> None:
        """Loads every model now, so that no request waits for one."""
        self.parts.warm()

    def run(
        self, request: Request, seed: int | None = None, callbacks: Callbacks = None
    ) -> Steps[Result]:
        """Takes a request through the graph. Only hashes go in, so no trace holds a picture."""
        hashes = [picture.sha256 for picture in request.pictures]
        given = Input(images=hashes, prompt=request.prompt, seed=seed)
        settings = RunnableConfig(recursion_limit=2 * self.config.max_views + 8)
        if callbacks:
            settings["callbacks"] = callbacks
        invoke: Any = self._runner.invoke
        output = yield from call(invoke, self._runner.ainvoke, given, settings, context=request)
        if not isinstance(result := output.get("result"), Result):
            raise ConfigError("on_flagged='review' needs an agent or a graph with a checkpointer.")
        return result

    def _ask(self, pictures: Pictures, prompt: str | None, seed: int | None) -> Steps[Result]:
        return (yield from self.run(self._request(pictures, prompt), seed))

    def _request(self, pictures: Any, prompt: str | None) -> Request:
        return build_request(self.parts, Input(images=pictures, prompt=prompt), open_paths=True)


def build_graph(config: Config | None = None, *, open_paths: bool = True, **fields: Any) -> Graph:
    """The compiled graph: `images` and `prompt` in, `result` out.

    Turn `open_paths` off wherever strangers write the input.
    """
    checkpointer = fields.pop("checkpointer", None)
    vald = Vald(config, **fields)
    return wire(vald.parts, vald.policy, open_paths=open_paths).compile(checkpointer, name="vald")
