"""Trace a repair, with no model to download: python examples/tracing.py

Set LANGSMITH_TRACING=true and LANGSMITH_API_KEY, or the OTLP variables in docs/tracing.md.
"""

import logging

from langchain_core.tracers.langchain import wait_for_all_tracers

from vald_agent import Vald
from vald_agent.testing import fake_parts, tampered_picture

logging.basicConfig()
logging.getLogger("vald_agent.checks").setLevel(logging.INFO)

result = Vald(**fake_parts()).ask(tampered_picture())
print(result.verdict, result.answer)
wait_for_all_tracers()
