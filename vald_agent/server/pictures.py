"""The routes that call no model: scan, restore, and LiteLLM proxy's guardrail."""

import base64
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from vald_agent.conversation.payloads import holding, is_address
from vald_agent.conversation.reader import Reader
from vald_agent.errors import ImageError, TooLarge
from vald_agent.images.budget import Budget
from vald_agent.images.pdf import Pdf
from vald_agent.images.picture import Picture
from vald_agent.result import Result, worst
from vald_agent.server.checker import Checker, public_verdict
from vald_agent.server.schemas import JsonRoute
from vald_agent.vald import Vald
from vald_agent.waiting import in_thread, stop_if_caller_left

Work = Callable[[Picture | Pdf], Result]


class Pictures(BaseModel):
    images: Annotated[list[str], Field(min_length=1, description="Data URLs, base64 or addresses.")]


class GuardrailRequest(BaseModel):
    input_type: str = "request"
    structured_messages: list[dict[str, Any]] | None = None
    images: list[str] | None = None


def picture_routes(checker: Checker) -> APIRouter:
    routes, vald, config = APIRouter(route_class=JsonRoute), checker.vald, checker.config
    reader = Reader(vald.parts, resolver=None)

    async def each(request: Request, images: list[str], work: Work) -> dict[str, Any]:
        if len(images) > config.max_pictures:
            raise TooLarge(f"{len(images)} pictures is over the limit of {config.max_pictures}.")

        def one_at_a_time() -> list[Result]:
            budget = Budget(config.max_pixels, config.max_bytes)
            with checker.working(fetches=any(map(is_address, images))) as make_room:
                files = _within_budget(images, reader, vald, budget)
                make_room(budget.largest)
                return [work_on(content, name) for name, content in files]

        def work_on(content: bytes, name: str) -> Result:
            stop_if_caller_left()
            result = work(found := vald.parts.read(content, name))
            for number, check in enumerate(result.pictures):
                picture = found.pages[number].render() if isinstance(found, Pdf) else found
                checker.audit.checked(request.state.id, picture, check)
            return result

        results = await in_thread(one_at_a_time)
        result = results[0].replace(
            verdict=worst(result.verdict for result in results),
            pictures=[check for result in results for check in result.pictures],
        )
        checker.label(request, result)
        return public_verdict(result)

    @routes.post("/v1/scan")
    async def scan(request: Request, given: Pictures) -> dict[str, Any]:
        verdict = await each(request, given.images, lambda found: vald.scan([found]))
        return {"object": "scan", "vald": verdict}

    @routes.post("/v1/restore")
    async def restore(request: Request, given: Pictures) -> dict[str, Any]:
        copies = []

        def copy(found: Picture | Pdf) -> Result:
            restored = vald.restore(found)
            mime, content = restored.encoded
            copies.append(f"data:{mime};base64,{base64.b64encode(content).decode()}")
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
            # The proxy takes copies back only inside messages, so here what needs one stops.
            checks = checked.result.pictures if checked.result else []
            unsafe = any(check.flagged or check.page for check in checks)
            return _blocked(config.refusal) if unsafe else {"action": "NONE"}
        if checked.messages == messages:
            return {"action": "NONE"}
        return {"action": "GUARDRAIL_INTERVENED", "structured_messages": checked.messages}

    return routes


def _within_budget(
    images: list[str], reader: Reader, vald: Vald, budget: Budget
) -> list[tuple[str, bytes]]:
    """Every header is held against the limit before any picture is decoded."""
    named = []
    for number, image in enumerate(images, start=1):
        name = f"Picture {number}"
        content = reader.content(image, name)
        budget.spend(
            vald.parts.read_pdf(content, name) if holding(content) == "pdf" else content, name
        )
        named.append((name, content))
    return named


def _blocked(reason: str) -> dict[str, Any]:
    return {"action": "BLOCKED", "blocked_reason": reason}
