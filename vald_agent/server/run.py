"""Starting the server."""

import gc
import logging
import sys

import uvicorn
from PIL import Image

from vald_agent.config import Config
from vald_agent.errors import ConfigError
from vald_agent.models.catalog import is_local, load_local_vlm
from vald_agent.models.protocols import user_turn
from vald_agent.server.access import is_loopback
from vald_agent.server.app import create_app
from vald_agent.server.audit import picture_log
from vald_agent.server.memory import share_heaps, share_kernels
from vald_agent.server.scheduler import Scheduler
from vald_agent.vald import Vald


def serve(config: Config, host: str, port: int) -> None:
    """The port opens only once the models are warm. SIGTERM finishes what is in flight."""
    if not is_loopback(host) and not config.server_api_key:
        raise ConfigError(f"Listening on {host} needs an API key: set VALD_SERVER_API_KEY.")
    share_heaps()
    share_kernels()
    if config.upstream:  # Pictures are checked as for any hosted model, and no VLM is loaded.
        config = config.replace(vlm="upstream")
    local = Scheduler(load_local_vlm(config)) if is_local(config.vlm) else None
    vald = Vald(config, vlm=local) if local else Vald(config)
    app = create_app(vald)
    _warm(vald, local)
    picture_log.addHandler(logging.StreamHandler(sys.stdout))
    picture_log.setLevel(logging.INFO)
    picture_log.propagate = False
    gc.freeze()  # Or each full collection would walk every model's objects, and stall requests.
    uvicorn.run(
        app,
        host=host,
        port=port,
        http="httptools",
        ws="none",
        access_log=False,
        server_header=False,
        date_header=not config.upstream,
    )


def _warm(vald: Vald, local: Scheduler | None) -> None:
    config, parts = vald.config, vald.parts
    parts.warm(answers=not config.upstream)
    if config.upstream and config.on_flagged == "repair" and config.preset != "off":
        _ = parts.consolidator, parts.embedder, parts.entailment
    blank = vald.restore(Image.new("RGB", (64, 64))).picture
    if local:
        local.generate([user_turn([blank], "Hello")], max_tokens=2)
