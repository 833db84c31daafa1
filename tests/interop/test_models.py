"""Each vendor's SDK behind the daemon, against a mock model."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import openai
import pytest
from botocore.exceptions import ClientError
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from models import sdks
from models.answers import Answer, Call
from models.mock import Model
from support import wait_for

WIPE, READ = Call("wipe", {"path": "/srv/données"}), Call("read", {"path": "/etc/motd", "lines": [1, 2]})
PLACES = {"first": [WIPE, READ], "last": [READ, WIPE], "alone": [WIPE]}


@pytest.fixture
def model(serve):
    model = Model()
    model.url = serve(model.handler())
    return model


@pytest.mark.parametrize("sdk", sdks.ALL)
def test_a_denied_call_is_removed_first_last_and_alone(behind_gate, model, sdk):
    ask = sdks.ALL[sdk]
    model.say(Answer("Let me see.", [WIPE, READ]))
    assert ask(model.url).calls == [WIPE, READ]

    behind_gate.deny("wipe")
    for place, calls in PLACES.items():
        text = "" if place == "alone" else "Let me see."
        model.say(Answer(text, calls))
        reading = ask(model.url)
        assert reading.calls == [call for call in calls if call is READ], place
        assert reading.asks_for_calls in (None, place != "alone"), place
        assert reading.text.startswith(text) and "wipe" in reading.text and "test-rule" in reading.text, place

    records = behind_gate.calls(7)
    assert sorted(record["tool"] for record in records) == ["read"] * 3 + ["wipe"] * 4
    assert [record["tool"] for record in records if record["status"] == "denied"] == ["wipe"] * 3


class TestWithoutNotices:
    @pytest.fixture
    def gate(self, start_gate):
        return start_gate("model.notice = false\n")

    def test_indexes_are_closed_up(self, behind_gate, model):
        behind_gate.deny("wipe")
        model.say(Answer("Let me see.", [WIPE, READ, WIPE, READ]))
        for sdk, ask in sdks.ALL.items():
            reading = ask(model.url)
            assert (reading.text, reading.calls) == ("Let me see.", [READ, READ]), sdk


class TestWhileACallIsHeld:
    @pytest.fixture
    def gate(self, start_gate):
        return start_gate('timeouts.keep_alive = "20ms"\n')

    def test_every_sdk_takes_the_keep_alives(self, behind_gate, model):
        behind_gate.ctl("policy", "add", "ask-first", "--ask", "read")
        model.say(Answer("Let me see.", [READ]))
        for sdk, ask in sdks.ALL.items():
            with ThreadPoolExecutor() as pool:
                reading = pool.submit(ask, model.url)
                waiting = wait_for(lambda reading=reading: behind_gate.ctl("approval", "list") or reading.done(), sdk)
                if not reading.done():
                    time.sleep(0.1)  # Lets a few go out. The test holds without any.
                    behind_gate.ctl("approval", "approve", waiting[0]["id"], "--arguments", '{"path": "/tmp"}')
            assert (reading.result().text, reading.result().calls) == (
                "Let me see.",
                [Call("read", {"path": "/tmp"})],
            ), sdk

    def test_text_and_keep_alives_arrive_before_the_call_ends(self, behind_gate, model):
        behind_gate.deny("wipe")
        model.say(Answer("See.", [READ]))
        model.stop_at, model.resume = b"function_call_arguments.done", threading.Event()
        kinds = []
        for event in sdks.openai_client(model.url).responses.create(model="m", input="Go on.", stream=True):
            kinds.append(event.type)
            if event.type == "keepalive":
                model.resume.set()
        assert kinds.index("response.output_text.delta") < kinds.index("keepalive")
        assert kinds[-1] == "response.completed"


# The others send a call whole, or in base64.
@pytest.mark.parametrize(
    "sdk",
    ["chat", "responses", "anthropic", "interactions", "converse", "node-chat", "node-responses", "node-anthropic"]
    + ["cohere", "mistral", "node-vercel"],
)
def test_a_stream_that_is_cut_inside_a_call_raises(behind_gate, model, sdk):
    behind_gate.deny("wipe")
    model.say(Answer("Let me see.", [Call("read", {"path": "aaaaaa@"})]))
    model.stop_at = b"@"
    # Cohere's error is an event that its SDK hands on, so what it raises on is the cut that follows.
    with pytest.raises(Exception, match="incomplete chunked" if sdk == "cohere" else "in the middle of a tool call"):
        sdks.STREAMING[f"{sdk}-stream"](model.url)


@pytest.mark.parametrize(
    "path",
    [
        "/v1/chat/completions",
        "/backend-api/codex/responses",
        "/v1/messages",
        "/v1beta/models/m:streamGenerateContent",
        "/v1beta/interactions",
        "/model/m/converse-stream",
        "/api/chat",
        "/v2/chat",
        "/v1/conversations",
        "/v3/ai/language-model",
    ],
)
def test_a_stream_with_no_content_type_flows_and_is_filtered(behind_gate, model, path):
    behind_gate.deny("wipe")
    model.say(Answer("See.", [Call("wipe", {"a": "@@"})]))
    model.labels_streams, model.stop_at, model.resume = False, b"wipe", threading.Event()
    body = b""
    with httpx.stream("POST", model.url + path, json={"stream": True}, timeout=60) as answer:
        for piece in answer.iter_bytes():
            body += piece
            if b"See." in body:
                model.resume.set()
    assert "content-type" not in answer.headers and b"test-rule" in body and b"@@" not in body


def test_one_rule_stops_an_agents_spelling_of_an_mcp_tool(behind_gate, model):
    behind_gate.deny("mcp:github:delete_*")
    kept = Call("mcp__gitlab__delete_repo", {})
    model.say(Answer("", [Call("mcp__github__delete_repo", {}), kept]))
    assert sdks.messages(model.url, stream=True).calls == [kept]


def test_the_next_response_gets_the_refusal_as_the_calls_output(behind_gate, model):
    behind_gate.deny("wipe")
    model.say(Answer("", [WIPE, READ]))
    client = sdks.openai_client(model.url)
    read = {"type": "function_call_output", "call_id": "call_turn_1_1", "output": "Welcome."}
    client.responses.create(model="m", input="Go on.")
    client.responses.create(model="m", previous_response_id="turn_1", input=[read])
    refusal, own = model.requests[1]["input"]
    assert (refusal["call_id"], own) == ("call_turn_1_0", read) and "test-rule" in refusal["output"]

    with client.responses.connect() as socket:
        for previous in ("turn_2", "turn_3"):
            socket.send({"type": "response.create", "model": "m", "previous_response_id": previous, "input": []})
            sdks.read_response_events(socket)
            assert [item["call_id"] for item in model.requests[-1]["input"]] == [f"call_{previous}_0"]


def test_the_next_interaction_gets_the_refusal_as_the_calls_result(behind_gate, model):
    behind_gate.deny("wipe")
    model.say(Answer("", [WIPE]))
    client = sdks.gemini_client(model.url)
    list(client.interactions.create(model="m", input="Go on.", stream=True))
    client.interactions.create(model="m", input="And now?", previous_interaction_id="turn_1")
    result, question = model.requests[1]["input"]
    assert (result["call_id"], result["is_error"], question["type"]) == ("call_turn_1_0", True, "user_input")


def test_network_off_takes_hosted_search_out_of_requests(behind_gate, model):
    behind_gate.ctl("preset", "apply", "network-off")
    client, gemini = sdks.openai_client(model.url), sdks.gemini_client(model.url)
    function = {"type": "function", "name": "read", "parameters": {}}
    tools = [{"type": "web_search"}, function]

    client.responses.create(model="m", input="Go on.", tools=tools, tool_choice={"type": "web_search_preview"})
    assert model.requests[-1] == {"model": "m", "input": "Go on.", "tools": [function]}
    with client.responses.connect() as socket:
        socket.send({"type": "response.create", "model": "m", "tools": tools})
        sdks.read_response_events(socket)
    assert model.requests[-1]["tools"] == [function]
    client.chat.completions.create(model="m", messages=sdks.MESSAGES, web_search_options={})
    assert model.requests[-1] == {"model": "m", "messages": sdks.MESSAGES}
    tools = [{"type": "web_search_20250305", "name": "web_search"}, {"type": "web_fetch_20250910", "name": "web_fetch"}]
    sdks.anthropic_client(model.url).messages.create(model="m", max_tokens=9, messages=sdks.MESSAGES, tools=tools)
    assert "tools" not in model.requests[-1]
    gemini.models.generate_content(
        model="m", contents="Go on.", config={"tools": [{"google_search": {}}, {"url_context": {}}]}
    )
    assert "tools" not in model.requests[-1]
    gemini.interactions.create(model="m", input="Go on.", tools=[{"type": "google_search"}, function])
    assert model.requests[-1]["tools"] == [function]


def test_a_remote_mcp_server_loses_its_denied_tools(behind_gate, model):
    behind_gate.deny("mcp:github:delete_*")
    server = {"type": "mcp", "server_label": "github", "server_url": "https://localhost/mcp"}
    client = sdks.openai_client(model.url)
    client.responses.create(model="m", input="Go on.", tools=[server | {"allowed_tools": ["delete_repo", "get_repo"]}])
    assert model.requests[-1]["tools"] == [server | {"allowed_tools": ["get_repo"]}]


@pytest.mark.parametrize(
    ("denied", "allowed", "stays"),
    [
        ("mcp:github:delete_*", None, False),
        ("remote_mcp", None, False),
        ("delete_*", None, True),
        ("*", "mcp:github:*", False),
        ("*", "mcp:localhost:*", True),
    ],
)
def test_a_remote_mcp_server_with_no_tool_list_stays_or_goes_whole(behind_gate, model, denied, allowed, stays):
    behind_gate.deny(denied)
    if allowed:
        behind_gate.ctl("policy", "add", "exception", "--allow", allowed)
    server = {"type": "mcp", "server_label": "github", "server_url": f"{model.url}/mcp"}
    sdks.openai_client(model.url).responses.create(model="m", input="Go on.", tools=[server])
    assert model.requests[-1]["tools"] == ([server] if stays else [])


def test_a_signed_request_with_a_denied_hosted_tool_is_refused(behind_gate, model):
    behind_gate.deny("web_search")
    with pytest.raises(ClientError, match="web_search"):
        sdks.bedrock_client(model.url).converse(
            modelId="m", toolConfig={"tools": [{"systemTool": {"name": "nova_grounding"}}]}
        )
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    with pytest.raises(anthropic.PermissionDeniedError, match="web_search"):
        sdks.anthropic_client(model.url, "bedrock").messages.create(
            model="m", max_tokens=9, messages=sdks.MESSAGES, tools=tools
        )
    assert model.requests == []


def test_an_unreadable_answer_is_an_error_that_names_the_cause(behind_gate, model):
    behind_gate.deny("wipe")
    model.say(Answer("", [Call(float("nan"), {})]))
    with pytest.raises(openai.InternalServerError, match="cannot be read"):
        sdks.chat(model.url, stream=False)


def test_a_websocket_whose_frames_are_not_judged_gets_426(behind_gate, model):
    path = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
    with pytest.raises(InvalidStatus, match="426"):
        connect(model.url.replace("https", "wss") + path)
    assert model.upgrades == 0
