"""A real daemon in a temporary folder, and ways to run clients behind it."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

HERE = Path(__file__).parent
BIN = Path(os.environ["TOOLGATE_BIN"]).resolve()
INSTALLED = Path(os.environ["INTEROP_DIR"]).resolve()
CTL = str(BIN / "toolgatectl")
PYTHON = sys.executable
OLD_PYTHON = str(INSTALLED / "venv-old/bin/python")
NODE_MODULES = INSTALLED / "node/node_modules"
NODE = ["node", "--no-warnings", "--require", str(HERE / "clients/use-proxy.cjs")]
# Nothing else is inherited: no proxy, key or registry of the machine that runs the tests.
BARE_ENV = {"PATH": os.environ["PATH"], "NODE_PATH": str(NODE_MODULES), "LANG": "C.UTF-8"}

CONFIG = """
state_dir = "{home}/state"
proxy.listen = "127.0.0.1:0"
console.listen = "127.0.0.1:0"
metrics.listen = "127.0.0.1:0"
control.socket = "{home}/control.sock"
egress.allow_reserved = ["127.0.0.0/8", "::1/128"]
egress.extra_ca_files = ["{upstream_ca}"]
dial_out.allow_reserved = ["127.0.0.0/8", "::1/128"]
dial_out.hosts = ["localhost", "127.0.0.1"]
"""


def wait_for(condition: Callable[[], T], what: str, seconds: float = 90) -> T:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def run(*command: Any, env: dict[str, str], **options: Any) -> str:
    """The standard output of a command that must succeed."""
    done = subprocess.run(
        [str(word) for word in command], env=env, capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done.stdout


class Gate:
    """`extra` is TOML that is added to the config."""

    def __init__(self, home: Path, upstream_ca: Path, extra: str = "", uid: int | None = None) -> None:
        self.home = home
        self.admin_env = BARE_ENV | {"HOME": str(home), "TOOLGATE_SOCKET": str(home / "control.sock")}
        (home / "config.toml").write_text(CONFIG.format(home=home, upstream_ca=upstream_ca) + extra)
        command = [BIN / "toolgated", "--config", home / "config.toml"]
        if uid:
            # The build and pytest's folders may be closed to that user.
            command[0] = shutil.copy(command[0], home)
            text = command[2].read_text()
            command[2].write_text(text.replace(str(upstream_ca), shutil.copy(upstream_ca, home)))
            os.chown(home, uid, uid)
            command = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *command]
        self.command = command
        self._start()

    def _start(self) -> None:
        with (self.home / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, env=self.admin_env, stdout=log, stderr=log)
        wait_for(self._answers, "the daemon")
        self.status = self.ctl("status")

    def restart(self) -> None:
        self.process.terminate()
        self.process.wait()
        self._start()

    def _answers(self) -> bool:
        assert self.process.poll() is None, (self.home / "log").read_text()
        return subprocess.run([CTL, "status"], env=self.admin_env, capture_output=True, check=False).returncode == 0

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def ctl(self, *arguments: Any, **options: Any) -> Any:
        """What `toolgatectl --json` prints, parsed."""
        return json.loads(self.ctl_text("--json", *arguments, **options) or "null")

    def ctl_text(self, *arguments: Any, **options: Any) -> str:
        return run(CTL, *arguments, env=self.admin_env, **options)

    def deny(self, pattern: str, name: str = "test-rule") -> None:
        self.ctl("policy", "add", name, "--deny", pattern)

    def env(self, agent: str | None = None) -> dict[str, str]:
        """An agent's whole environment: what a shell has after `eval "$(toolgatectl env)"`."""
        exports = self.ctl_text("env", *(["--agent", agent] if agent else []))
        listing = run("sh", "-c", f"{exports}\nenv -0", env=BARE_ENV | {"HOME": str(self.home)})
        return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)

    def api(self, path: str, body: Any = None) -> tuple[int, Any]:
        """Asks the agent API directly, with no credentials."""
        data = None if body is None else json.dumps(body).encode()
        status, answer = _ask(f"http://{self.status['proxy']}{path}", data)
        return status, json.loads(answer or "null")

    def invoke(self, server: str, tool: str, **params: Any) -> tuple[int, Any]:
        return self.api("/api/mcp/invoke", {"server": server, "tool": tool, "params": params})

    def calls(self, count: int) -> list[dict[str, Any]]:
        """The audit records of tool calls, oldest first, once there are at least `count`."""

        def enough() -> list[dict[str, Any]]:
            records = self.ctl("audit", "list", "--kind", "call")
            return records if len(records) >= count else []

        return sorted(wait_for(enough, f"{count} call records", 30), key=lambda record: record["seq"])

    def metrics(self) -> str:
        return _ask(f"http://{self.status['metrics']}/metrics", None)[1].decode()


def _ask(url: str, data: bytes | None) -> tuple[int, bytes]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(urllib.request.Request(url, data, {"Content-Type": "application/json"}))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read()
