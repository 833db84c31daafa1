"""Fixtures for every interop test. All traffic stays on loopback."""

import os
import ssl
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme

from peers import Server
from support import Gate


@dataclass
class Certificates:
    """What a mock needs to serve TLS as localhost. The daemon trusts `ca`; clients do not."""

    ca: Path
    key_and_chain: Path


@pytest.fixture(scope="session")
def certificates(tmp_path_factory: pytest.TempPathFactory) -> Certificates:
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    files = Certificates(folder / "ca.pem", folder / "localhost.pem")
    authority.cert_pem.write_to_path(files.ca)
    authority.issue_cert("localhost", "127.0.0.1").private_key_and_cert_chain_pem.write_to_path(files.key_and_chain)
    return files


@pytest.fixture
def start_gate(certificates: Certificates) -> Iterator[Callable[..., Gate]]:
    """Starts a daemon, with extra TOML if given."""
    with ExitStack() as cleanup:

        def start(extra: str = "", uid: int | None = None) -> Gate:
            # pytest's own folders are too long for a socket's path.
            gate = Gate(Path(cleanup.enter_context(tempfile.TemporaryDirectory())), certificates.ca, extra, uid)
            cleanup.callback(gate.stop)
            return gate

        yield start


@pytest.fixture
def gate(start_gate: Callable[..., Gate]) -> Gate:
    return start_gate()


@pytest.fixture
def behind_gate(gate: Gate, monkeypatch: pytest.MonkeyPatch) -> Gate:
    """Gives the test's own process an agent's environment, for clients that the test then makes."""
    for name in [name for name in os.environ if not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    for name, value in gate.env().items():
        monkeypatch.setenv(name, value)
    return gate


@pytest.fixture
def serve(certificates: Certificates) -> Iterator[Callable[..., str]]:
    """Serves a handler class in a thread, and returns its base URL."""
    with ExitStack() as cleanup:

        def start(handler: type[BaseHTTPRequestHandler], tls: bool = True) -> str:
            server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            if tls:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(certificates.key_and_chain)
                server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            cleanup.callback(server.shutdown)
            return f"{'https' if tls else 'http'}://localhost:{server.server_port}"

        yield start


@pytest.fixture(scope="session")
def running_servers() -> Iterator[dict[str, Server]]:
    servers: dict[str, Server] = {}
    yield servers
    for server in servers.values():
        server.stop()


@pytest.fixture
def real_server(
    running_servers: dict[str, Server], certificates: Certificates, tmp_path_factory: pytest.TempPathFactory
) -> Callable[[str], Server]:
    """One of `peers.SERVERS`. Each is slow to start, so tests share it."""

    def get(name: str) -> Server:
        if name not in running_servers:
            running_servers[name] = Server(name, tmp_path_factory.mktemp("server"), certificates.key_and_chain)
        running_servers[name].seen_file.write_text("")
        return running_servers[name]

    return get
