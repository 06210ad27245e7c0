"""`ValdMiddleware`: the defence around an agent's model calls."""

import operator
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command, TracePolicy

from vald_agent.config import Config
from vald_agent.conversation.guard import Host
from vald_agent.conversation.reader import Resolver
from vald_agent.conversation.tools import provider_runs_any
from vald_agent.integrations.foreign import Foreign
from vald_agent.integrations.messages import (
    Messages,
    Send,
    as_reply,
    build_guard,
    guarded_turn,
    our_message,
    with_verdict,
)
from vald_agent.integrations.redaction import hide_pictures
from vald_agent.models.protocols import Reply
from vald_agent.waiting import in_thread

Request = ModelRequest[Any]
Response = ModelResponse[Any]

_AGENT_MODEL = "langchain/agent"


class ValdState(AgentState[Any]):
    vald_verdicts: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, operator.or_]]


class ValdMiddleware(AgentMiddleware[ValdState, Any, Any]):
    """Guards the agent's model and any that later middleware calls. Keywords are `Vald`'s."""

    state_schema = ValdState
    trace_policy = TracePolicy(process_inputs=hide_pictures)

    def __init__(
        self,
        config: Config | None = None,
        *,
        name: str = "ValdMiddleware",
        resolve_attachment: Resolver | None = None,
        **fields: Any,
    ) -> None:
        # Naming `vlm` only picks whose encoder and calibration the probe uses.
        self._guard = build_guard(config, resolve_attachment, {"vlm": _AGENT_MODEL} | fields)
        self.vald, self._name = self._guard.vald, name

    @property
    def name(self) -> str:
        """An agent takes no two middleware of one name."""
        return self._name

    def wrap_model_call(
        self, request: Request, handler: Callable[[Request], Response]
    ) -> ExtendedModelResponse[Any]:
        foreign = Foreign(self.vald.config.max_concurrency, host_sees_final=True)

        def invoke(messages: Messages) -> Reply:
            return _as_reply(handler(_holding(request, messages)))

        return self._guarded(request, lambda batch, final: foreign.send(invoke, batch, final))

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> ExtendedModelResponse[Any]:
        foreign = Foreign(self.vald.config.max_concurrency, host_sees_final=True)

        async def invoke(messages: Messages) -> Reply:
            return _as_reply(await handler(_holding(request, messages)))

        def send(batch: Sequence[Messages], final: bool) -> list[Reply]:
            return foreign.send_on_loop(invoke, batch, final)

        return await in_thread(lambda: self._guarded(request, send))

    def _guarded(self, request: Request, send: Send) -> ExtendedModelResponse[Any]:
        host = Host(
            may_vote=not provider_runs_any(request.tools),
            schemas=lambda: [
                tool if isinstance(tool, dict) else convert_to_openai_tool(tool)
                for tool in request.tools
            ],
            pins=cast(ValdState, request.state).get("vald_verdicts", {}),
            on_progress=lambda event: request.runtime.stream_writer({"vald": event}),
        )
        # The system message can hold pictures too.
        system = [request.system_message] if request.system_message else []
        turn = guarded_turn(self._guard, [*system, *request.messages], send, host)

        if turn.reply:
            own: Response = turn.reply.native
            spoken = _ai_message(own)
            messages = [with_verdict(spoken, turn) if m is spoken else m for m in own.result]
            response = Response(messages, own.structured_response)
        else:
            response = Response([our_message(turn, self.vald.config.vlm)])
        update: dict[str, Any] = {"vald_verdicts": turn.pins} if turn.pins else {}
        if turn.refused:
            update["jump_to"] = "end"  # An agent that wants structured output would ask for ever.
        return ExtendedModelResponse(response, Command(update=update) if update else None)


def _holding(request: Request, messages: Messages) -> Request:
    system = cast(SystemMessage, messages[0]) if request.system_message else None
    rest: Any = list(messages[bool(system) :])
    return request.override(system_message=system, messages=rest)


def _ai_message(response: Response) -> AIMessage:
    return next(message for message in response.result if isinstance(message, AIMessage))


def _as_reply(response: Response) -> Reply:
    return as_reply(_ai_message(response), response)
