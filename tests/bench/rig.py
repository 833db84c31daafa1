"""Starts the origin and the proxies on loopback, and runs the load generator against them.

The proxy gets one core. The load generator and the origin share another.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LOAD_CORE, PROXY_CORE = (str(core) for core in sorted(os.sched_getaffinity(0))[:2])
Figures = dict[str, Any]


@dataclass
class Origin:
    port: int
    ca: Path


@dataclass
class Proxy:
    port: int
    ca: Path
    pid: int
    home: Path
    login: str | None = None
    key: str = "sk-0123456789abcdef0123456789abcdef01234567"

    def cpu_ms(self) -> float:
        stat = Path(f"/proc/{self.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(stat[11]) + int(stat[12])) * 1000 / os.sysconf("SC_CLK_TCK")

    def memory_mib(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024


@contextmanager
def process(core: str, home: Path, *command: object) -> Iterator[subprocess.Popen[bytes]]:
    with (home / "log").open("wb") as log:
        words = ["taskset", "-c", core, *map(str, command)]
        child = subprocess.Popen(words, cwd=home, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield child
    finally:
        child.kill()
        child.wait()


@contextmanager
def folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="toolgate-bench-") as name:
        # Squid runs as nobody.
        os.chmod(name, 0o755)
        yield Path(name)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(ready: Callable[[], bool], home: Path) -> None:
    deadline = time.monotonic() + 60
    while not ready():
        if time.monotonic() > deadline:
            raise RuntimeError(f"it did not start:\n{(home / 'log').read_text()}")
        time.sleep(0.05)


def is_listening(port: int) -> bool:
    return f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


@contextmanager
def origin() -> Iterator[Origin]:
    with folder() as home:
        subprocess.run(["rig", "certs", home], check=True)
        port = free_port()
        with process(LOAD_CORE, home, "rig", "origin", "--certs", home, "--listen", f"127.0.0.1:{port}"):
            wait_until(lambda: is_listening(port), home)
            yield Origin(port, home / "ca.pem")


def load(proxy: Proxy | None, to: Origin, scenario: str, connections: int, seconds: int, *options: str) -> Figures:
    """Fails if any request did."""
    command = ["taskset", "-c", LOAD_CORE, "rig", "load", "--target", f"https://localhost:{to.port}", *options]
    command += ["--scenario", scenario, "--connections", str(connections), "--seconds", str(seconds)]
    if proxy is None:
        command += ["--proxy", "none", "--ca", str(to.ca)]
    else:
        command += ["--proxy", f"127.0.0.1:{proxy.port}", "--ca", str(proxy.ca), "--pid", str(proxy.pid)]
        command += ["--key", proxy.key]
        command += ["--proxy-auth", proxy.login] if proxy.login else []
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    if ran.returncode != 0:
        raise RuntimeError(f"{scenario} failed: {ran.stdout}{ran.stderr}")
    figures: Figures = json.loads(ran.stdout)
    return figures


@contextmanager
def serving(home: Path, port: int, ca: Path, *command: object) -> Iterator[Proxy]:
    with process(PROXY_CORE, home, *command) as child:
        wait_until(lambda: is_listening(port) and ca.exists(), home)
        yield Proxy(port, ca, child.pid, home)


def program(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise RuntimeError(f"{name} is not on the PATH; start the benchmark with tests/bench/run")
    return found


def print_table(head: list[str], rows: list[list[str]]) -> None:
    for row in [head, ["---"] + ["--:"] * (len(head) - 1), *rows]:
        print(f"| {' | '.join(row)} |", flush=True)
