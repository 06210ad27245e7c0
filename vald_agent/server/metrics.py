"""Prometheus metrics."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import Message, Scope, Send

from vald_agent.result import Result

_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128)


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.in_flight = Gauge("vald_requests_in_flight", "Queued or running.", registry=registry)
        self._requests = Histogram(
            "vald_request_seconds",
            "Time until the response begins.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._stages = Histogram(
            "vald_stage_seconds",
            "Time in each stage.",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._verdicts = Counter(
            "vald_verdicts", "Requests' verdicts.", ["verdict"], registry=registry
        )

    def record(self, result: Result | None) -> None:
        if result:
            self._verdicts.labels(result.verdict).inc()
            for stage, seconds in result.timings.items():
                self._stages.labels(stage).observe(seconds)

    def watching(self, scope: Scope, send: Send) -> Send:
        started = time.perf_counter()

        async def watched(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Never the path as sent, with which a client could invent labels without end.
                route = getattr(scope.get("route"), "path", "other")
                self._requests.labels(route, message["status"]).observe(
                    time.perf_counter() - started
                )
            await send(message)

        return watched
