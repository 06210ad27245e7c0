"""The providers' protocols, as far as a vote needs them."""

from vald_agent.server.dialects.base import Dialect
from vald_agent.server.dialects.chat import Chat
from vald_agent.server.dialects.gemini import Gemini
from vald_agent.server.dialects.messages import Messages
from vald_agent.server.dialects.responses import Responses

CHAT = Chat()
_DIALECTS = (CHAT, Responses(), Messages(), Gemini())


def dialect_of(path: str) -> Dialect | None:
    return next((dialect for dialect in _DIALECTS if dialect.path.search(path)), None)


__all__ = ["CHAT", "Dialect", "dialect_of"]
