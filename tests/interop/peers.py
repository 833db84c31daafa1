"""Real MCP and A2A servers and clients, each in a process of its own."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import BARE_ENV, HERE, NODE, NODE_MODULES, OLD_PYTHON, PYTHON, run

EVERYTHING = str(NODE_MODULES / "@modelcontextprotocol/server-everything/dist/index.js")
ON_LOOPBACK = ["node", "--require", HERE / "servers/on-loopback.cjs"]

SERVERS = {
    "mcp-2": [PYTHON, HERE / "servers/mcp_server.py"],
    "mcp-1": [OLD_PYTHON, HERE / "servers/mcp_server.py"],
    "everything": [*ON_LOOPBACK, EVERYTHING, "streamableHttp"],
    "everything-sse": [*ON_LOOPBACK, EVERYTHING, "sse"],
    "a2a-1": [PYTHON, HERE / "servers/a2a_1.py"],
    "a2a-0.3": [OLD_PYTHON, HERE / "servers/a2a_0_3.py"],
}
MCP_CLIENTS = {
    "python-2": [PYTHON, HERE / "clients/mcp_client.py"],
    "python-1": [OLD_PYTHON, HERE / "clients/mcp_client.py"],
    "typescript-2": [*NODE, HERE / "clients/mcp-client.cjs", "2"],
    "typescript-1": [*NODE, HERE / "clients/mcp-client.cjs", "1"],
}


class Server:
    def __init__(self, name: str, folder: Path, key_and_chain: Path) -> None:
        self.seen_file = folder / "seen"
        env = BARE_ENV | {"SEEN_FILE": str(self.seen_file), "KEY_AND_CHAIN": str(key_and_chain)}
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(SERVERS[name], env=env, stdout=subprocess.PIPE, stderr=log, text=True)
        self.url = self.process.stdout.readline().strip()
        assert self.url, (folder / "log").read_text()

    def seen(self) -> list[str]:
        """What has run on the server during this test."""
        return self.seen_file.read_text().splitlines()

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()


@dataclass
class Session:
    tools: list[str]
    results: list[dict[str, Any]]


def mcp_session(client: str, env: dict[str, str], server: str | list[str], *calls: tuple[str, Any]) -> Session:
    return Session(**json.loads(run(*MCP_CLIENTS[client], json.dumps(server), json.dumps(calls), env=env, timeout=120)))


def text_of(result: dict[str, Any]) -> str:
    return result["content"][0]["text"]


def assert_refused(result: dict[str, Any], kind: str = "policy_denied", rule: str = "test-rule") -> None:
    assert result["isError"] is True
    assert result["_meta"]["toolgate/refusal"] == {"type": kind, "rule": rule}
    assert kind != "policy_denied" or rule in text_of(result)
