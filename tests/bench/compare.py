"""Prints Toolgate's cost beside that of three proxies that inspect nothing."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from statistics import median

import proxies
from rig import Origin, Proxy, load, origin, print_table

Start = Callable[[Origin], AbstractContextManager[Proxy]]
PROXIES: dict[str, Start] = {
    "toolgate": proxies.toolgate,
    "floor": proxies.floor,
    "squid": proxies.squid,
    "mitmproxy": proxies.mitmproxy,
}


@dataclass
class Row:
    title: str
    measure: Callable[[Proxy, Origin, int], float]
    target: float
    against: str = "floor"
    prepare: Callable[[Proxy], None] = lambda _: None


def added_latency(proxy: Proxy, to: Origin, seconds: int) -> float:
    return float(load(proxy, to, "mcp", 1, seconds)["p50_us"] - load(None, to, "mcp", 1, 1)["p50_us"])


def cost(figure: str, scenario: str, connections: int, *options: str) -> Callable[[Proxy, Origin, int], float]:
    return lambda proxy, to, seconds: float(load(proxy, to, scenario, connections, seconds, *options)[figure])


TURN = cost("cpu_us_per_request", "turn", 4, "--h2")
ROWS = {
    "call": Row("CPU per 1 KiB MCP call, µs", cost("cpu_us_per_request", "mcp", 16), 1.2),
    "latency": Row("Added p50 latency, one connection, µs", added_latency, 1.2),
    "paced": Row("CPU per paced stream event, µs", cost("cpu_us_per_event", "sse", 32, "--pace-ms", "5"), 1.1),
    "burst": Row("CPU per event in a burst, µs", cost("cpu_us_per_event", "sse", 16), 0.8, "squid"),
    "download": Row("CPU per MiB downloaded, µs", cost("cpu_us_per_mib", "bulk", 2), 1.05),
    "connect": Row("CPU per new connection, µs", cost("cpu_us_per_request", "connect", 16), 1.0),
    "idle": Row("Memory per idle connection, KiB", cost("rss_kib_per_connection", "idle", 2000), 0.7),
    "turn": Row("CPU per coding turn over h2, µs", TURN, 1.3),
    "guarded": Row("The same with a secret, `leaks refuse` and a budget", TURN, 2, prepare=proxies.guard_spending),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--proxies", nargs="+", choices=PROXIES, default=list(PROXIES))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    options = parser.parse_args()

    table = []
    for row in (ROWS[name] for name in options.rows):
        # The proxies take turns, so that a change in the machine's speed hits all alike. Each run has a fresh one.
        samples = defaultdict(list)
        for name in options.proxies * options.rounds:
            # Squid speaks no h2.
            if name == "squid" and row.measure is TURN:
                continue
            with origin() as to, PROXIES[name](to) as proxy:
                if name == "toolgate":
                    row.prepare(proxy)
                samples[name].append(round(row.measure(proxy, to, options.seconds), 2))
        print(row.title, dict(samples), file=sys.stderr)
        medians = {name: median(values) for name, values in samples.items()}
        ratio = f"{medians['toolgate'] / medians[row.against]:.2f}" if {"toolgate", row.against} <= {*medians} else "-"
        figures = [f"{it:,.{1 if it < 100 else 0}f}" if (it := medians.get(name)) else "-" for name in options.proxies]
        table.append([row.title, *figures, f"{ratio} × {row.against}", f"{row.target}"])
    print_table(["Proxy's cost", *options.proxies, "Ratio", "Target"], table)


if __name__ == "__main__":
    main()
