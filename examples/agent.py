"""Guard an agent with one line: python examples/agent.py PHOTO"""

import base64
import sys
from pathlib import Path

from langchain.agents import create_agent

from vald_agent import ChatVald, ValdMiddleware

model = ChatVald(preset="off")  # Stands for the chat model that you already have.
agent = create_agent(model, middleware=[ValdMiddleware()])

photo = base64.b64encode(Path(sys.argv[1]).read_bytes()).decode()
content = [
    {"type": "image", "base64": photo, "mime_type": "image/jpeg"},
    {"type": "text", "text": "Is there a cat in this picture?"},
]
reply = agent.invoke({"messages": [{"role": "user", "content": content}]})["messages"][-1]
print(reply.response_metadata["vald"]["verdict"], reply.text)
