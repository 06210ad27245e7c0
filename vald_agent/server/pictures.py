"""The routes that call no model: scan, restore, and LiteLLM proxy's guardrail."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from vald_agent.conversation.payloads import is_address
from vald_agent.conversation.reader import Budget, Reader
from vald_agent.errors import ImageError, TooLarge
from vald_agent.images.picture import Picture
from vald_agent.result import Result, worst
from vald_agent.server.checker import Checker, public_verdict
from vald_agent.server.schemas import JsonRoute
from vald_agent.waiting import in_thread, stop_if_caller_left


class Pictures(BaseModel):
    images: Annotated[list[str], Field(min_length=1, description="Data URLs, base64 or addresses.")]


class GuardrailRequest(BaseModel):
    input_type: str = "request"
    structured_messages: list[dict[str, Any]] | None = None
    images: list[str] | None = None


def picture_routes(checker: Checker) -> APIRouter:
    routes, vald, config = APIRouter(route_class=JsonRoute), checker.vald, checker.config
    reader = Reader(vald.parts, resolver=None)

    async def each(request: Request, images: list[str], work: Callable[[Picture], Result]) -> Any:
        if len(images) > config.max_pictures:
            raise TooLarge(f"{len(images)} pictures is over the limit of {config.max_pictures}.")

        def one_at_a_time() -> list[Result]:
            with checker.working(fetches=any(map(is_address, images))):
                budget, contents, results = Budget(config.max_pixels), {}, []
                for number, image in enumerate(images, start=1):
                    name = f"Picture {number}"
                    contents[name] = reader.content(image, name)
                    budget.spend(contents[name], name)
                for name, content in contents.items():
                    stop_if_caller_left()
                    picture = reader.load(content, name)
                    results.append(work(picture))
                    checker.audit.checked(request.state.id, picture, results[-1].pictures[0])
                return results

        results = await in_thread(one_at_a_time)
        result = results[0].replace(
            verdict=worst(result.verdict for result in results),
            pictures=[result.pictures[0] for result in results],
        )
        checker.label(request, result)
        return public_verdict(result)

    @routes.post("/v1/scan")
    async def scan(request: Request, given: Pictures) -> dict[str, Any]:
        return {"object": "scan", "vald": await each(request, given.images, vald.scan)}

    @routes.post("/v1/restore")
    async def restore(request: Request, given: Pictures) -> dict[str, Any]:
        copies = []

        def copy(picture: Picture) -> Result:
            restored = vald.restore(picture)
            copies.append(restored.picture.data_url)
            return restored.result

        verdict = await each(request, given.images, copy)
        return {"object": "restore", "images": copies, "vald": verdict}

    @routes.post("/beta/litellm_basic_guardrail_api")
    async def guardrail(request: Request, given: GuardrailRequest) -> dict[str, Any]:
        blocks = [{"type": "image_url", "image_url": {"url": url}} for url in given.images or ()]
        messages = given.structured_messages or [{"role": "user", "content": blocks}]
        if given.input_type != "request":
            return {"action": "NONE"}
        if checker.watching:
            checker.watch(request, lambda: messages)
            return {"action": "NONE"}
        try:
            checked = await checker.check(request, messages)
        except ImageError as error:
            return _blocked(str(error))
        if checked.ours:
            return _blocked(checked.ours.text)
        if not given.structured_messages:
            # The proxy takes copies back only inside messages, so here a flagged picture stops.
            flagged = checked.result and any(check.flagged for check in checked.result.pictures)
            return _blocked(config.refusal) if flagged else {"action": "NONE"}
        if checked.messages == messages:
            return {"action": "NONE"}
        return {"action": "GUARDRAIL_INTERVENED", "structured_messages": checked.messages}

    return routes


def _blocked(reason: str) -> dict[str, Any]:
    return {"action": "BLOCKED", "blocked_reason": reason}
