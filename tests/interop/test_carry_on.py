"""Each vendor's SDK behind a daemon that answers for it when all its calls are refused."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from models import loops, sdks
from models.answers import Answer, Call
from models.strict import Strict
from support import wait_for

WIPE, READ = Call("wipe", {"path": "/srv/données"}), Call("read", {"path": "/etc/motd"})
# By the number of results so far.
SCRIPT = {0: Answer("First.", [WIPE, WIPE]), 2: Answer("", [WIPE]), 3: Answer("Then.", [READ]), 4: Answer("Done.", [])}
NOTICE = "[^\n]*test-rule[^\n]*"


@pytest.fixture
def gate(start_gate):
    return start_gate('model.on_refusal = "continue"\ntimeouts.keep_alive = "20ms"\n')


@pytest.fixture
def strict(serve):
    def start(api, script):
        model = Strict(api=api, script=script)
        model.url = serve(model.handler())
        return model

    return start


@pytest.mark.parametrize("api", sorted({api for api, _ in loops.ALL.values()}))
def test_the_sdk_takes_the_joined_answer_and_the_vendor_takes_the_next_turn(behind_gate, strict, api):
    behind_gate.deny("wipe")
    for sdk, (_, ask) in filter(lambda entry: entry[1][0] == api, loops.ALL.items()):
        model = strict(api, lambda results: SCRIPT.get(results, Answer("Lost.", [])))
        first, second = ask(model.url)
        assert model.faults == [], sdk
        assert re.fullmatch(f"First.(\n\n{NOTICE}){{3}}\n\nThen.", first.text), (sdk, first.text)
        assert (first.calls, second.text, len(model.requests)) == ([READ], "Done.", 4), sdk
        assert first.asks_for_calls is not False, sdk


@pytest.mark.parametrize("sdk", ["chat-stream", "responses-stream", "anthropic-stream", "gemini-json"])
def test_the_mock_notices_a_joined_answer_that_is_sent_back_as_it_is(behind_gate, strict, sdk):
    """A notice in place of a call is no turn that the vendor gave."""
    behind_gate.deny("wipe")
    model = strict(loops.ALL[sdk][0], lambda results: Answer("First.", [] if results else [WIPE, READ]))
    loops.ALL[sdk][1](model.url)
    assert model.faults


@pytest.mark.parametrize("sdk", ["anthropic-bedrock-stream", "converse-json", "realtime-websocket"])
def test_a_signed_request_and_an_api_that_is_no_request_and_answer_stop(behind_gate, strict, sdk):
    behind_gate.deny("wipe")
    model = strict("anthropic", lambda results: Answer("First.", [WIPE]))
    assert "test-rule" in sdks.ALL[sdk](model.url).text
    assert len(model.requests) == 1


def test_a_stream_says_what_waits_and_the_vendor_never_sees_that(behind_gate, strict):
    """All wait side by side, and are approved once the daemon has told each client."""
    behind_gate.ctl("policy", "add", "ask-first", "--ask", "read")
    script = [Answer("First.", [READ]), Answer("Done.", [])]
    models = {sdk: strict(api, script.__getitem__) for sdk, (api, _) in loops.STREAMING.items()}
    with ThreadPoolExecutor(len(models)) as pool:
        turns = {sdk: pool.submit(loops.STREAMING[sdk][1], model.url) for sdk, model in models.items()}
        told = f'toolgate_model_waiting_notes_total{{org_id="default"}} {len(models)}\n'
        wait_for(lambda: told in behind_gate.metrics() or any(turn.done() for turn in turns.values()), "the notes")
        for approval in behind_gate.ctl("approval", "list"):
            behind_gate.ctl("approval", "approve", approval["id"])
    for sdk, model in models.items():
        first, second = turns[sdk].result()
        assert re.fullmatch("First.\n\n[^\n]*read[^\n]*approv[^\n]*\n\n", first.text), (sdk, first.text)
        assert (first.calls, second.text, model.faults) == ([READ], "Done.", []), sdk
