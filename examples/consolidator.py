"""Swap the consolidator by config alone: python examples/consolidator.py PHOTO

VALD_CONSOLIDATOR=ollama_chat/gemma3:27b, or the same key in vald.toml, picks the LLM.
"""

import sys

from vald_agent import Vald

result = Vald(preset="strict").ask(sys.argv[1])  # `strict` consolidates clean pictures too.
print(result.verdict, result.answer)
print(result.models["consolidator"], result.consolidated_by, result.explanation)
