"""Each SDK reads the same sloppy streams with and without the daemon.

STREAM_SEEDS=1000 tests/interop/run test_differential.py    # more streams for each API
"""

import json
import os
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from unittest.mock import patch

import pytest

from models import sloppy
from models.answers import Call
from models.assemble import READERS
from support import BARE_ENV, HERE, NODE, run, wait_for

SEEDS = int(os.environ.get("STREAM_SEEDS", "60"))
IN_NODE = ("chat", "responses", "anthropic", "vercel")
CONTENT_TYPES = {"converse": "application/vnd.amazon.eventstream", "ollama": "application/x-ndjson"}

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.timeout(600 + SEEDS)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        api, seed = re.search(
            r"stream (\w+) (\d+)", self.rfile.read(int(self.headers["Content-Length"])).decode()
        ).groups()
        self.send_response(200)
        self.send_header("Content-Type", CONTENT_TYPES.get(api, "text/event-stream"))
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in [*sloppy.make(api, int(seed)).chunks, b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def handle(self):
        with suppress(ConnectionError):  # A client that has raised an error leaves.
            super().handle()

    def log_message(self, *_):
        pass


def as_call(name, arguments):
    if isinstance(arguments, str):
        with suppress(ValueError):
            # Python leaves the halves of a surrogate pair apart.
            arguments = json.loads(arguments.encode("utf-16", "surrogatepass").decode("utf-16").strip() or "{}")
    return Call(name, arguments or {})


def attempt(read, prompt):
    try:
        return read(prompt)
    except Exception as error:  # noqa: BLE001 (each SDK raises its own)
        return repr(error)


def readings(api, url, env):
    """By SDK and seed: an error's text, or the answer's text and its calls."""
    prompts, found = [f"stream {api} {seed}" for seed in range(SEEDS)], {}
    with patch.dict(os.environ, env, clear=True):
        for reader in READERS[api]:
            read = reader(url)
            found[f"Python's {reader.__name__}"] = [attempt(read, prompt) for prompt in prompts]
    if api in IN_NODE:
        found["Node"] = json.loads(run(*NODE, HERE / "clients/assemble.cjs", url, api, *prompts, env=env))
    return {
        (sdk, seed): reading if isinstance(reading, str) else (reading[0], [as_call(*call) for call in reading[1]])
        for sdk, all in found.items()
        for seed, reading in enumerate(all)
    }


def allowed(calls):
    return [call for call in calls if not str(call.name).startswith("wipe")]


def is_disturbed(stream):
    return bool({"an event moved", "an event lost", "an event twice", "an end too soon"} & stream.habits)


def is_past_a_limit(stream, said):
    """What docs/model-apis.md says does not pass, though some SDK takes it."""
    habits = stream.habits
    limits = {
        # An end before a call's first piece looks the same whether or not it has any.
        "in the middle of a tool call": any(not call.arguments for call in stream.calls)
        and (is_disturbed(stream) or "no [DONE]" in habits),
        "others as a message": "the message again" in habits and (is_disturbed(stream) or "finish too early" in habits),
        "goes on after it was whole": "an event moved" in habits,
        "starts after its calls": "an event moved" in habits,
        # Anthropic's SDKs make what they can of broken JSON.
        "not valid JSON": stream.api == "anthropic" and is_disturbed(stream),
        # Node's SDK fails in this way on any item's text after a gap, and on any last event without an output.
        "missing output at index": "from 1" in habits,
        "output is not iterable": "no last blank line" in habits,
    }
    return any(applies and cause in said for cause, applies in limits.items())


def fault(stream, direct, through, judged):
    if not isinstance(through, str) and any(call not in judged for call in through[1]):
        return "the client has a call that was not allowed"
    if isinstance(direct, str) or is_past_a_limit(stream, through if isinstance(through, str) else through[0]):
        return None
    if direct[1] == stream.calls:
        if isinstance(through, str) or through[1] != allowed(stream.calls):
            return "the SDK accepts this stream, and got other calls through the daemon"
        notices, denied = through[0].count("test-rule"), len(stream.calls) - len(through[1])
        if notices < denied or (notices > denied and not is_disturbed(stream)) or "removed a call" in through[0]:
            return "each denied call, and no other, needs a notice"
    elif isinstance(through, str):
        return None if "Toolgate" in through else "the daemon broke the stream and did not say so"
    elif "Toolgate" not in through[0] and any(
        call not in through[1] for call in allowed(direct[1]) if call in stream.calls
    ):
        return "a call was lost in silence"
    return None


@pytest.mark.parametrize("api", sloppy.APIS)
def test_a_client_assembles_the_same_calls_and_they_are_the_judged_ones(start_gate, serve, api):
    gate, url = start_gate("audit.arguments = true\n"), serve(Handler, tls=False)
    gate.deny("wipe_*")
    direct, through = readings(api, url, BARE_ENV), readings(api, url, gate.env())

    # Records are written in order, so that of one more request shows that all are there.
    run("curl", "--silent", f"{url}/last", env=gate.env())
    wait_for(lambda: any(record.get("path") == "/last" for record in gate.ctl("audit", "list")), "the records", 30)
    records = gate.ctl("audit", "list", "--kind", "call", "--limit", 100 * SEEDS)
    judged = [as_call(r["tool"], r["arguments"]) for r in records if r["status"] == "completed"]

    faults, accepted = [], 0
    for (sdk, seed), reading in direct.items():
        stream = sloppy.make(api, seed)
        accepted += reading[1] == stream.calls
        if found := fault(stream, reading, through[sdk, seed], judged):
            faults.append(f"{sdk}, seed {seed}, {sorted(stream.habits)}: {found}\n  {reading}\n  {through[sdk, seed]}")
    print(f"{api}: {accepted} of {len(direct)} readings without the daemon had the calls that were meant")
    assert not faults, "\n".join([f"{len(faults)} faults", *faults[:20]])
    assert accepted > len(direct) / 4
