"""Keeping the LangSmith key from an OTLP collector."""

import os
from urllib.parse import urlsplit

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_HEADERS = "OTEL_EXPORTER_OTLP_HEADERS"


def keep_langsmith_key_home() -> None:
    """LangSmith's client sends its key to any collector for which no header is set."""
    collector = urlsplit(next(filter(None, map(os.getenv, _ENDPOINTS)), "")).netloc
    own = urlsplit(os.getenv("LANGSMITH_ENDPOINT", "")).netloc
    is_langsmith = collector == own or collector.endswith(".smith.langchain.com")
    if collector and not is_langsmith and not os.getenv(_HEADERS):
        os.environ[_HEADERS] = "x-sender=vald-agent"
