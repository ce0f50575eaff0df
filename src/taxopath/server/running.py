"""The server's process: its socket, its threads and its end."""

import errno
import logging
import os
import socket
from threading import Thread, Timer
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from taxopath import TaxopathError
from taxopath.server.guard import is_loopback
from taxopath.server.models import Serving

_GRACE_SECONDS = 1.2


def listen(host: str, port: int, *, has_token: bool) -> socket.socket:
    if not has_token and not is_loopback(host):
        raise TaxopathError(
            f"--host {host} would let other machines in, so it needs an access token. "
            "Put one in the environment variable TAXOPATH_TOKEN, or give --token-file FILE."
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # a name that cannot be encoded is a `TypeError`
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise TaxopathError(
                f"Port {port} is in use. Stop what is using it, or choose another with --port."
            ) from None
        if isinstance(error, PermissionError):
            raise TaxopathError(f"You may not use port {port}. Choose one above 1023 with --port.") from None
        raise TaxopathError(f"--host {host}: this machine has no such address. Give one of its own.") from None


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}"


def run(app: ASGIApp, serving: Serving, listener: socket.socket) -> None:
    """Serve until Ctrl-C or SIGTERM."""
    logging.getLogger("uvicorn").addHandler(logging.NullHandler())  # its lines hold addresses, and so searches
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", server_header=False, workers=1
    )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # without uvloop, each reply would wait 40 ms
    Thread(target=serving.watch, daemon=True).start()
    _Server(config).run([listener])


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Let requests finish, but not for long: a thread cannot be interrupted, and decisions are already stored."""
        self.should_exit = True
        deadline = Timer(_GRACE_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()
