import json
import logging
import socket
import threading

import pytest
import uvicorn

from tests.support.fakes import guard_parts
from vald_agent import Vald
from vald_agent.server.app import create_app

HTTP = {"server_header": False, "date_header": False}


@pytest.fixture
def start(upstream):
    """Starts the real server in front of `upstream`, and gives its address."""
    running = []

    def start(**settings):
        app = create_app(Vald(**guard_parts(**upstream.settings() | settings)))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, **HTTP))
        listener = socket.create_server(("127.0.0.1", 0))
        thread = threading.Thread(target=server.run, args=[[listener]])
        running.append((server, thread))
        thread.start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield start
    for server, _ in running:
        server.should_exit = True
    for _, thread in running:
        thread.join()


@pytest.fixture
def gateway(start, upstream):
    return lambda **settings: start(**{"upstream": upstream.address} | settings)


@pytest.fixture
def logged(caplog):
    """Gives the lines that the server has logged of pictures."""
    name = "vald_agent.server.pictures"
    caplog.set_level(logging.INFO, name)
    return lambda: [json.loads(r.getMessage()) for r in caplog.records if r.name == name]
