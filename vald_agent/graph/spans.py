"""Trace spans for model calls. They hold counts, never pictures or responses."""

from datetime import UTC, datetime

from langsmith import get_current_run_tree
from langsmith.utils import tracing_is_enabled

from vald_agent.models.protocols import Reply
from vald_agent.steps import Steps


def traced(calls: Steps[list[Reply]], model: str, **metadata: str) -> Steps[list[Reply]]:
    """Written straight to the tracer: LangChain's callbacks would also feed the host's streams."""
    parent, started = get_current_run_tree(), datetime.now(UTC)
    replies = yield from calls
    if parent is None or not tracing_is_enabled():
        return replies
    for reply in replies:
        tokens = reply.usage.model_dump(include={"input_tokens", "output_tokens"})
        span = parent.create_child(model, "llm", start_time=started)
        span.end(
            outputs={"usage_metadata": tokens | {"total_tokens": sum(tokens.values())}},
            metadata={"ls_model_name": model, "cost": reply.usage.cost, **metadata},
        )
        span.post()
    return replies
