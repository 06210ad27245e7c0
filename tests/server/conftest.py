import socket
import threading

import pytest
import uvicorn

from tests.support.fakes import guard_parts
from vald_agent import ChatVald
from vald_agent.server.app import create_app


@pytest.fixture
def start(upstream):
    """Starts the real server in front of `upstream`, and gives its address."""
    running = []

    def start(**settings):
        app = create_app(ChatVald(**guard_parts(**upstream.settings() | settings)))
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
        listener = socket.create_server(("127.0.0.1", 0))
        thread = threading.Thread(target=server.run, args=[[listener]])
        running.append((server, thread))
        thread.start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield start
    for server, thread in running:
        server.should_exit = True
        thread.join()
