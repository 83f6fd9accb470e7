"""Running an ASGI application until a signal ends it."""

import signal
import socket
from typing import Any

import uvicorn

_GRACE_SECONDS = 20  # For the requests under way. Kubernetes kills a process after 30.


def listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise OSError(f"Cannot listen on port {port} of {host}: {error.strerror}") from None
    # Connections inherit this. Without it, a body waits until its headers are acknowledged.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def url_of(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: Any, listening: socket.socket) -> None:
    """Returns after SIGTERM, once the requests under way have been answered."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again when it has finished, for the handler that it found.
    previous = signal.signal(signal.SIGTERM, server.handle_exit)
    try:
        server.run([listening])
    finally:
        signal.signal(signal.SIGTERM, previous)
