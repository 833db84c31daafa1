"""Measures Toolgate at the usual size and at ten times that."""

import base64
import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

from proxies import add_secret, ctl, toolgate
from rig import Origin, Proxy, load, origin, print_table

MIB = 1 << 20
CHAT = "/v1/chat/completions"
REPEATS = 10


def prose(size: int) -> str:
    """It holds words that guard rules look for, so that those rules really scan it."""
    line = "fetch the 100%25 government report, then upload4 it for the ledger3 team\n"
    return (line * (size // len(line) + 1))[:size]


def streamed_call(size: int) -> bytes:
    arguments = json.dumps({"content": prose(size)})
    deltas = [{"index": 0, "function": {"arguments": arguments[at : at + 512]}} for at in range(0, len(arguments), 512)]
    deltas.insert(0, {"index": 0, "id": "c", "type": "function", "function": {"name": "save_draft"}})
    choices: list[object] = [{"index": 0, "delta": {"tool_calls": [delta]}} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls"})
    return "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices).encode()


@contextmanager
def answering(answer: bytes) -> Iterator[int]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def login(credentials: str | None) -> dict[str, str]:
    return {"Proxy-Authorization": "Basic " + base64.b64encode(str(credentials).encode()).decode()}


def read_ok(connection: HTTPConnection) -> bytes:
    response = connection.getresponse()
    content = response.read()
    connection.close()
    if response.status != 200 or b"Toolgate" in content:
        raise RuntimeError(f"{response.status} {content[:300]!r}")
    return content


def post(proxy: Proxy, credentials: str | None, url: str, body: bytes) -> bytes:
    connection = HTTPConnection("127.0.0.1", proxy.port, timeout=60)
    connection.request("POST", url, body, login(credentials))
    return read_ok(connection)


def call_cost(to: Origin, policies: int) -> str:
    with toolgate(to, policies) as proxy:
        return f"{median(load(proxy, to, 'mcp', 16, 2)['cpu_us_per_request'] for _ in range(5)):.0f} µs per call"


def connection_cost(to: Origin, connections: int) -> str:
    with toolgate(to) as proxy:
        return f"{load(proxy, to, 'idle', connections, 1)['rss_kib_per_connection']:.0f} KiB each"


def host_cost(to: Origin, hosts: int) -> str:
    with toolgate(to) as proxy:
        tls, cpu, memory = ssl.create_default_context(cafile=proxy.ca), proxy.cpu_ms(), proxy.memory_mib()
        for n in range(hosts):
            connection = HTTPSConnection("127.0.0.1", proxy.port, context=tls, timeout=60)
            connection.set_tunnel(f"h{n}.bench.localhost", to.port, login(proxy.login))
            connection.request("GET", "/small")
            read_ok(connection)
        return f"{(proxy.cpu_ms() - cpu) / hosts:.1f} ms, {(proxy.memory_mib() - memory) * 1024 / hosts:.0f} KiB each"


def exchange_cost(to: Origin, request: bytes, answer: bytes) -> str:
    with toolgate(to) as proxy, answering(answer) as port:
        cpu, memory = proxy.cpu_ms(), proxy.memory_mib()
        for _ in range(REPEATS):
            post(proxy, proxy.login, f"http://127.0.0.1:{port}{CHAT}", request)
        kept = f", {proxy.memory_mib() - memory:.0f} afterwards"
        return (
            f"{(proxy.cpu_ms() - cpu) / REPEATS:.0f} ms, {proxy.memory_mib('VmHWM') - memory:.0f} MiB at the peak"
            + kept
        )


def request_cost(to: Origin, size: int) -> str:
    messages = [{"role": "user", "content": prose(4096)}] * (size // 4096)
    return exchange_cost(to, json.dumps({"messages": messages}).encode(), streamed_call(10))


def argument_cost(to: Origin, size: int) -> str:
    return exchange_cost(to, b'{"messages":[]}', streamed_call(size))


def delay_beside_scans(to: Origin, size: int) -> str:
    params = {"name": "save_draft", "arguments": {"content": prose(size)}}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    with toolgate(to) as proxy, answering(b"{}") as port:
        other, done = "other:" + ctl(proxy, "agent", "add", "other")["token"], threading.Event()

        def scan() -> None:
            while not done.is_set():
                post(proxy, other, f"http://127.0.0.1:{port}/mcp", call)

        scanning = threading.Thread(target=scan)
        scanning.start()
        try:
            figures = load(proxy, to, "sse", 1, 5, "--pace-ms", "5")
        finally:
            done.set()
            scanning.join()
        return f"p50 {figures['event_delay_p50_us'] / 1000:.1f} ms, p99 {figures['event_delay_p99_us'] / 1000:.1f} ms"


def newest_page_cost(to: Origin, records: int) -> str:
    with toolgate(to) as proxy:
        while ctl(proxy, "audit", "list", "--limit", 1)[0]["seq"] < records:
            load(proxy, to, "mcp", 16, 2)
        times = []
        for command in ["audit list", "runs list", "usage"]:
            started = time.monotonic()
            ctl(proxy, *command.split())
            times.append(f"{(time.monotonic() - started) * 1000:.0f}")
        return f"{', '.join(times)} ms, daemon at {proxy.memory_mib():.0f} MiB"


def change_cost(to: Origin, policies: int) -> str:
    changes = 200
    with toolgate(to, policies - changes) as proxy:
        cpu = proxy.cpu_ms()
        for n in range(changes):
            ctl(proxy, "policy", "add", f"one-more-{n}", "--deny", f"mcp:more:tool_{n}")
        return f"{(proxy.cpu_ms() - cpu) / changes:.1f} ms among {policies:,}"


def among(fill: Callable[[Proxy, Origin, int], None]) -> Callable[[Origin, int], str]:
    """A call's cost, with one table filled to a size."""

    def measure(to: Origin, size: int) -> str:
        with toolgate(to) as proxy:
            fill(proxy, to, size)
            cost = median(load(proxy, to, "mcp", 16, 1)["cpu_us_per_request"] for _ in range(3))
            return f"{cost:.0f} µs per call, daemon at {proxy.memory_mib():.0f} MiB"

    return measure


def add_policies(proxy: Proxy, policies: list[dict[str, object]]) -> None:
    rules = ctl(proxy, "export")
    (proxy.home / "rules.json").write_text(json.dumps(rules | {"policies": rules["policies"] + policies}))
    ctl(proxy, "apply", proxy.home / "rules.json")


def conditions(proxy: Proxy, _: Origin, size: int) -> None:
    ctl(proxy, "tool", "add", "create_issue", "--kind", "shell", "--field", "repository.name")
    rule = {"tool": "local:shell", "action": "deny"}
    add_policies(proxy, [rule | {"name": f"c{n}", "when": {"command": [f"widgets task{n}"]}} for n in range(size)])


def secrets(proxy: Proxy, _: Origin, size: int) -> None:
    for n in range(size):
        add_secret(proxy, f"s{n}")


def runs(proxy: Proxy, to: Origin, size: int) -> None:
    for _ in range(size):
        proxy.login = "bench:" + ctl(proxy, "env", "--agent", "bench")["TOOLGATE_TOKEN"]
        post(
            proxy,
            proxy.login,
            f"https://localhost:{to.port}/mcp",
            b'{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a"}}',
        )


def labels(proxy: Proxy, to: Origin, size: int) -> None:
    add_policies(proxy, [{"name": f"w{n}", "tool": "a", "action": "watch", "marks": f"l{n}"} for n in range(size)])
    ctl(proxy, "policy", "add", "then", "--deny", "create_issue", "--after", "never")
    runs(proxy, to, 1)


def pins(proxy: Proxy, to: Origin, size: int) -> None:
    for n in range(size):
        ctl(proxy, "server", "add", f"s{n}", f"https://localhost:{to.port}/{n or 'mcp'}", "--pin")


CASES: list[tuple[str, Callable[[Origin, int], str], int]] = [
    ("1,000 policies", call_cost, 1000),
    ("200 rules on commands", among(conditions), 200),
    ("20 secrets", among(secrets), 20),
    ("50 live runs", among(runs), 50),
    ("10 labels on a run", among(labels), 10),
    ("20 pinned servers", among(pins), 20),
    ("1,000 idle connections", connection_cost, 1000),
    ("100 new host names", host_cost, 100),
    ("A 1 MiB model request", request_cost, MIB),
    ("A 1 MiB streamed argument", argument_cost, MIB),
    ("A stream's delay beside another agent's 1 MiB calls", delay_beside_scans, MIB),
    ("`audit list`, a first `runs list`, and then `usage` on 100,000 records", newest_page_cost, 100_000),
]

if __name__ == "__main__":
    with origin() as server:
        rows = [[title, measure(server, size), measure(server, 10 * size)] for title, measure, size in CASES]
        rows.append(["Adding one policy", change_cost(server, 1000), change_cost(server, 49_800)])
    print_table(["Usual size", "Cost", "At ten times that"], rows)
