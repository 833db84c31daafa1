"""Serves an ASGI app with TLS on a free loopback port, and notes what reaches it."""

import os
import socket
from collections.abc import Callable
from typing import Any

import uvicorn


def note(text: str) -> None:
    with open(os.environ["SEEN_FILE"], "a") as seen:
        print(text, file=seen)


def host(make_app: Callable[[str], Any]) -> None:
    """The first line of output is the base URL."""
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"https://localhost:{listener.getsockname()[1]}"
    config = uvicorn.Config(make_app(url), ssl_certfile=os.environ["KEY_AND_CHAIN"], log_level="warning")
    print(url, flush=True)
    uvicorn.Server(config).run([listener])
