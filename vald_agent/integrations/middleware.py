"""`ValdMiddleware`: the defence around an agent's model calls."""

import operator
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.stores import ByteStore
from langgraph.types import Command, TracePolicy

from vald_agent.config import Config
from vald_agent.integrations.guard import Guard, Host
from vald_agent.integrations.reader import Resolver
from vald_agent.integrations.redaction import hide_pictures
from vald_agent.integrations.replies import to_message
from vald_agent.integrations.targets import ForeignModel, Messages, as_reply
from vald_agent.models.protocols import Reply
from vald_agent.steps import Steps, adrive, drive
from vald_agent.vald import Vald

Request = ModelRequest[Any]
Response = ModelResponse[Any]

_AGENT_MODEL = "langchain/agent"


class ValdState(AgentState[Any]):
    vald_verdicts: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, operator.or_]]


class ValdMiddleware(AgentMiddleware[ValdState, Any, Any]):
    """Guards whichever model the agent has. Keywords are those of `Vald`, less `vlm`."""

    state_schema = ValdState
    trace_policy = TracePolicy(process_inputs=hide_pictures)

    def __init__(
        self,
        config: Config | None = None,
        *,
        verdict_store: ByteStore | None = None,
        resolve_attachment: Resolver | None = None,
        **fields: Any,
    ) -> None:
        # Naming `vlm` only picks whose encoder and calibration the probe uses.
        self.vald = Vald(config, **{"vlm": _AGENT_MODEL} | fields)
        self._guard = Guard(self.vald, verdict_store, resolve_attachment)

    def wrap_model_call(
        self, request: Request, handler: Callable[[Request], Response]
    ) -> ExtendedModelResponse[Any]:
        return drive(self._guarded(request, handler))

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> ExtendedModelResponse[Any]:
        return await adrive(self._guarded(request, handler))

    def _guarded(
        self, request: Request, handler: Callable[[Request], Any]
    ) -> Steps[ExtendedModelResponse[Any]]:
        # The system message can hold pictures too.
        system = [request.system_message] if request.system_message else []

        def holding(messages: Messages) -> Request:
            opening = cast(SystemMessage, messages[0]) if system else None
            rest: Any = list(messages[len(system) :])
            return request.override(system_message=opening, messages=rest)

        async def ainvoke(messages: Messages, final: bool) -> Reply:
            return _as_reply(await handler(holding(messages)))

        target = ForeignModel(
            lambda messages, final: _as_reply(handler(holding(messages))),
            ainvoke,
            self.vald.config.max_concurrency,
            host_sees_final=True,
        )
        host = Host(
            on_progress=lambda event: request.runtime.stream_writer({"vald": event}),
            verdicts=cast(ValdState, request.state).get("vald_verdicts", {}),
        )
        turn = yield from self._guard.turn([*system, *request.messages], target, host)

        reply = turn.reply or turn.agreed
        if reply:
            original = _ai_message(reply.native)
            message = to_message(turn, original, self.vald.config.vlm)
            messages = [message if each is original else each for each in reply.native.result]
            response = Response(messages, reply.native.structured_response)
        else:
            response = Response([to_message(turn, None, self.vald.config.vlm)])
        update: dict[str, Any] = {"vald_verdicts": turn.verdicts} if turn.verdicts else {}
        if turn.result and turn.result.answer is None and not reply:
            update["jump_to"] = "end"  # An agent that wants structured output would ask for ever.
        return ExtendedModelResponse(response, Command(update=update) if update else None)


def _ai_message(response: Response) -> AIMessage:
    return next(message for message in response.result if isinstance(message, AIMessage))


def _as_reply(response: Response) -> Reply:
    return as_reply(_ai_message(response), response)
