"""Guard a hosted model, with OPENAI_API_KEY set: python examples/hosted.py PHOTO"""

import sys

from vald_agent import Vald

result = Vald(vlm="openai/gpt-4o", max_calls=4).ask(sys.argv[1], "Which animal is this?")
print(result.verdict, result.answer)
print(result.usage)
