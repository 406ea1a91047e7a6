"""The ports that the servers of `backline up` listen on, and their URLs."""

import ipaddress
import os
import socket
from contextlib import suppress
from dataclasses import dataclass

from pipelines.deploys.records import Service
from resources.errors import Refused
from resources.home import Home

LOOPBACK = "127.0.0.1"
_CONSOLE_PORT = 3001


@dataclass(frozen=True)
class Ports:
    """The ports that the user asked for. Port 0 means any free port."""

    dagster: int
    console: int | None = None
    console_host: str = LOOPBACK


def free_port(port: int = 0) -> int:
    with _listen(LOOPBACK, port, "--port") as probe:
        return int(probe.getsockname()[1])


def console_listener(home: Home, ports: Ports) -> socket.socket:
    if home.settings.candidate:  # It has the flags of the live release, which holds their port.
        return _listen(LOOPBACK, 0, "--console-port")
    host, flags = ports.console_host, "--console-port or --console-host"
    if not (_is_loopback(host) or home.settings.console_token):
        raise Refused(
            f"Other machines could reach the console at {host!r}, so it needs a token. "
            "Set BACKLINE_CONSOLE_TOKEN, for example to the output of `openssl rand -hex 24`."
        )
    if ports.console and ports.console == ports.dagster:
        raise Refused("--port and --console-port must differ.")
    if ports.console is None and ports.dagster not in (0, _CONSOLE_PORT):
        with suppress(Refused):
            return _listen(host, _CONSOLE_PORT, flags)
    return _listen(host, ports.console or 0, flags)


def url_of(listener: socket.socket, *, for_links: bool = False) -> str:
    host, port = listener.getsockname()[:2]
    if for_links and ipaddress.ip_address(host).is_unspecified:
        host = "::1" if ":" in host else LOOPBACK
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def dagster_url(home: Home, port: int) -> str:
    """Return the URL of Dagster's UI. Under the supervisor it has the stable public port."""
    if os.environ.get("DEPLOY_ROLE") == "live":
        with home.store.read() as tx:
            if service := Service.load(tx):
                port = service.policy.port or port
    return f"http://{LOOPBACK}:{port}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _listen(host: str, port: int, flags: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        said = str(getattr(error, "strerror", "")).partition(" (while")[0]
        cause = said.lower().rstrip(".") if number > 0 else "there is no such address"
        raise Refused(
            f"Port {port} of {host} cannot be used: {cause}. Choose another with {flags}."
        ) from None
