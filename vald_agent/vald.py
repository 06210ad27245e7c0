"""The Python API."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig

from vald_agent.config import Config
from vald_agent.errors import ConfigError
from vald_agent.graph.binding import timed
from vald_agent.graph.given import Given, Reading
from vald_agent.graph.intake import load_pictures, prompt_request
from vald_agent.graph.plan import Plan, Run
from vald_agent.graph.public import public_graph
from vald_agent.graph.request import Request
from vald_agent.graph.screening import early_detection, report
from vald_agent.graph.state import Input, State
from vald_agent.graph.verdicts import findings, restoration
from vald_agent.graph.wiring import Graph, wire
from vald_agent.images.load import Source
from vald_agent.images.pdf import Pdf
from vald_agent.located import Located
from vald_agent.models.protocols import Reply
from vald_agent.otlp import keep_langsmith_key_home
from vald_agent.parts import Parts
from vald_agent.restored import Restored
from vald_agent.result import Result
from vald_agent.waiting import in_thread

Pictures = Source | Pdf | Sequence[Source | Pdf]


class Vald:
    """A defended vision-language model. Keywords are Config's fields.

    `vlm`, `consolidator`, `embedder`, `entailment` and `detector` also take objects, and
    `on_flagged` a callback.
    """

    def __init__(self, config: Config | None = None, **fields: Any) -> None:
        keep_langsmith_key_home()
        callback = fields.get("on_flagged") if callable(fields.get("on_flagged")) else None
        if callback:  # It overrules a fixed choice made in the environment or a file.
            fields["on_flagged"] = "repair"
        self.parts = Parts.from_fields(config, fields)
        self.config, self.plan = self.parts.config, Plan.of(self.parts, callback)
        # Inside a host's graph, only a review needs the host to checkpoint our steps.
        may_review = callback or self.config.on_flagged == "review"
        self._graph = wire(self.plan).compile(None if may_review else False, name="vald")

    def ask(
        self, pictures: Pictures, prompt: str | None = None, *, seed: int | None = None
    ) -> Result:
        """Answers `prompt` about one picture or several. With no prompt, describes them."""
        loaded = load_pictures(self.parts, pictures)
        return self.run(prompt_request(self.parts, loaded, prompt), seed)[0]

    async def aask(
        self, pictures: Pictures, prompt: str | None = None, *, seed: int | None = None
    ) -> Result:
        return await in_thread(lambda: self.ask(pictures, prompt, seed=seed))

    def scan(self, pictures: Pictures, *, seed: int | None = None) -> Result:
        """Early detection alone: `clean` or `suspect`, with no answer."""
        loaded = load_pictures(self.parts, pictures, Reading(self.config))
        return findings(self._detect(loaded, seed, "scan"), self.parts)

    def locate(self, picture: Source, *, seed: int | None = None) -> Located:
        """As `scan`, with a map of the regions that flagged the picture."""
        from vald_agent.detection.regions import flagged_regions

        loaded = self.parts.load(picture)
        result = self.scan(loaded, seed=seed)
        mask = flagged_regions(loaded.image, result.pictures[0].scores)
        return Located(loaded.image, mask, result)

    def restore(self, picture: Source | Pdf, *, seed: int | None = None) -> Restored:
        """A copy to use in the picture's place: light if it passes, and firm if it is flagged."""
        restoring = Reading(self.config.model_copy(update={"view_style": "restored"}))
        loaded = load_pictures(self.parts, [picture], Reading(self.config))
        state = self._detect(loaded, seed, "restore")
        firm = [pin.check.flagged or self.parts.always_use_views for pin in state.pins]
        copies = [
            # Pages are kept as files, which take far less room.
            Given(
                given.sha256,
                given.name,
                given.source,
                replace(restoring, in_process=not given.page),
            ).copy(state.run_seed, 0 if is_firm else "light")
            for given, is_firm in zip(loaded, firm, strict=True)
        ]
        result = restoration(state, self.parts, copies, firm)
        return Restored([copy.picture for copy in copies], result)

    def warm(self) -> None:
        """Loads every model now, so that no request waits for one."""
        self.parts.warm()

    def run(self, request: Request, seed: int | None = None) -> tuple[Result, Reply | None]:
        """Takes a request through the graph. Only hashes go in, so no trace holds a picture."""
        hashes = [given.sha256 for given in request.pictures]
        settings = RunnableConfig(recursion_limit=2 * self.config.max_views + 8)
        output = self._graph.invoke(
            Input(images=hashes, prompt=request.prompt, seed=seed),
            settings,
            context=request,
            output_keys=["result", "reply"],
        )
        if not (result := output.get("result")):
            raise ConfigError("on_flagged='review' needs an agent or a graph with a checkpointer.")
        reply = output.get("reply")
        return Result.model_validate(result), reply.open() if reply else None

    def _detect(self, pictures: Sequence[Given], seed: int | None, purpose: str) -> State:
        run = Run(self.plan, prompt_request(self.parts, pictures, None))
        state = State.model_validate(timed(early_detection, State(seed=seed), run))
        for given, pin in zip(pictures, state.pins, strict=True):
            report(given, pin, purpose, run)
        return state


def build_graph(
    config: Config | None = None, *, public: bool = False, open_paths: bool = True, **fields: Any
) -> Graph:
    """The compiled graph: `images` and `prompt` in, `result` out.

    Make it `public` wherever strangers write the input or read the output.
    """
    checkpointer = fields.pop("checkpointer", None)
    vald = Vald(config, **fields)
    if public:
        return public_graph(vald.parts, vald.run).compile(checkpointer, name="vald")
    return wire(vald.plan, open_paths=open_paths).compile(checkpointer, name="vald")
