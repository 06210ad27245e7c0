"""Who may use the server."""

import hmac
import ipaddress

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from vald_agent.config import Config

KEY_HEADER = "x-vald-key"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def admit(headers: Headers, config: Config, *, forwarded: bool) -> None:
    """On a request that is `forwarded`, the usual headers carry the client's key, not ours."""
    if config.server_api_key:
        names = [KEY_HEADER] if forwarded else [KEY_HEADER, "authorization", "x-api-key"]
        if not any(is_our_key(headers.get(name, ""), config) for name in names):
            other = "" if forwarded else ", or as `Authorization: Bearer <key>`"
            raise HTTPException(401, f"Send the server's API key as `X-Vald-Key: <key>`{other}.")
    elif not is_loopback(_host(headers)):
        # A web page can point its own domain at loopback.
        why = "Without VALD_SERVER_API_KEY, the server answers only to a loopback name."
        raise HTTPException(401, why)
    # A page may send some requests without asking first, so CORS alone would not stop them.
    origin = headers.get("origin")
    if origin and not {origin, "*"} & set(config.allowed_origins):
        raise HTTPException(403, "A web page may call the server only from allowed_origins.")


def is_our_key(value: str, config: Config) -> bool:
    if not config.server_api_key:
        return False
    given = value[7:] if value[:7].lower() == "bearer " else value
    key = config.server_api_key.get_secret_value()
    return hmac.compare_digest(given.strip().encode(), key.encode())


def _host(headers: Headers) -> str:
    host = headers.get("host", "").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
