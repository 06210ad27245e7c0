"""Starting the server."""

import uvicorn
from PIL import Image

from vald_agent.config import Config
from vald_agent.errors import ConfigError
from vald_agent.integrations.chat_model import ChatVald
from vald_agent.models.catalog import is_local, load_local_vlm
from vald_agent.models.protocols import user_turn
from vald_agent.server.app import create_app
from vald_agent.server.gate import is_loopback
from vald_agent.server.scheduler import Scheduler
from vald_agent.views import Views


def serve(config: Config, host: str, port: int) -> None:
    """The port opens only once the models are warm. SIGTERM finishes what is in flight."""
    if not is_loopback(host) and not config.server_api_key:
        raise ConfigError(f"Listening on {host} needs an API key: set VALD_SERVER_API_KEY.")
    local = Scheduler(load_local_vlm(config)) if is_local(config.vlm) else None
    chat = ChatVald(config=config, vlm=local)
    app = create_app(chat)
    chat.vald.warm()
    blank = chat.vald.parts.load(Image.new("RGB", (64, 64)))
    if detector := chat.vald.parts.detector:
        detector.scores(Views(blank, config, seed=0))
    if local:
        local.generate([user_turn([blank], "Hello")], max_tokens=2)
    uvicorn.run(app, host=host, port=port, access_log=False)
