"""The request after a removed call, against mocks that check it as the vendors are reported to."""

import json
from http.server import BaseHTTPRequestHandler

import openai
import pytest

from models import answers, sdks
from models.answers import Answer, Call
from models.mock import Model

WIPE = Answer("", [Call("wipe", {"path": "/"})])


@pytest.fixture(autouse=True)
def deny_wipe(behind_gate):
    behind_gate.deny("wipe")


@pytest.fixture
def model(serve):
    model = Model()
    model.url = serve(model.handler())
    model.say(WIPE)
    return model


def answering(reply):
    """A handler for a function from a request to a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    return Handler


@pytest.mark.parametrize("by_reference", [False, True])
def test_a_replayed_response_has_only_stored_ids_and_no_lone_reasoning(serve, by_reference):
    first, requests = answers.responses(WIPE), []
    first["output"].insert(0, {"type": "reasoning", "id": "rs_1", "summary": []})
    client = sdks.openai_client(serve(answering(lambda request: requests.append(request) or (200, first))))
    output = [item.to_dict() for item in client.responses.create(model="m", input="Go on.").output]
    assert [item["type"] for item in output] == ["reasoning", "message"]

    replay = [{"type": "item_reference", "id": item["id"]} for item in output] if by_reference else output
    client.responses.create(model="m", input=[*replay, *sdks.MESSAGES])
    reasoning, call, refusal, question = requests[1]["input"]
    assert [reasoning["id"], call["id"]] == [item["id"] for item in first["output"]]
    assert refusal["call_id"] == first["output"][1]["call_id"] and "test-rule" in refusal["output"]
    assert [question] == sdks.MESSAGES


def test_a_conversation_gets_the_refusal_in_the_retry_and_never_after(serve):
    inputs = []

    def reply(request):
        inputs.append([item.get("type") for item in request["input"]])
        answer = answers.responses(WIPE if len(inputs) == 1 else Answer("Fine.", []))
        return (429, {}) if len(inputs) == 2 else (200, answer | {"conversation": {"id": "conv_1"}})

    client = openai.OpenAI(base_url=f"{serve(answering(reply))}/v1", api_key="dummy", max_retries=1)
    for _ in range(3):
        client.responses.create(model="m", conversation="conv_1", input=sdks.MESSAGES)
    assert inputs == [[None], ["function_call_output", None], ["function_call_output", None], [None]]


def test_on_a_websocket_too(model):
    def events(request):
        if len(model.requests) == 2:
            return [{"type": "error", "status": 429, "error": {"code": "rate_limit_exceeded", "message": "Later."}}]
        all = list(answers.responses_events(WIPE if len(model.requests) == 1 else Answer("Fine.", [])))
        all[0]["response"]["conversation"] = {"id": "conv_1"}
        return all

    model.events = events
    with sdks.openai_client(model.url).responses.connect() as socket:
        for _ in range(4):
            socket.send({"type": "response.create", "model": "m", "conversation": "conv_1", "input": []})
            next(event for event in socket if event.type in ("error", "response.completed"))
    assert [len(request["input"]) for request in model.requests] == [0, 1, 1, 0]


def test_a_response_that_waits_for_a_removed_call_gets_the_refusal(model):
    *running, completed = answers.responses_events(WIPE)
    for event in running:
        event.get("item", {})["agent"] = {"agent_name": "/root/helper"}
    taken = {"type": "response.inject.created", "response_id": "turn_1", "sequence_number": 9}
    model.events = lambda request: [taken, completed] if request["type"] == "response.inject" else running

    with sdks.openai_client(model.url).responses.connect() as socket:
        create = {"type": "response.create", "model": "m", "input": [], "multi_agent": {"enabled": True}}
        socket.send(create)
        kinds = []
        while "response.completed" not in kinds:
            kinds.append(socket.recv().type)
        assert taken["type"] not in kinds
        socket.send(create | {"previous_response_id": "turn_1"})
        socket.recv()
    _, inject, after, *_ = model.requests
    assert inject["response_id"] == "turn_1" and "test-rule" in inject["input"][0]["output"]
    assert after["input"] == []


@pytest.mark.parametrize("stream", [False, True])
def test_an_anthropic_thread_gets_the_refusal_as_the_calls_result(model, stream):
    messages = sdks.anthropic_client(model.url).beta.messages
    request = {"model": "m", "max_tokens": 9, "messages": sdks.MESSAGES}
    answer = messages.create(**request, thread={"type": "create"}, stream=stream)
    id = next(iter(answer)).message.id if stream else answer.id
    messages.create(**request, thread={"type": "continue", "previous_message_id": id})
    [message] = model.requests[1]["messages"]
    result, question = message["content"]
    assert (result["tool_use_id"], result["is_error"], question["text"]) == ("call_turn_1_0", True, "Go on.")


def test_a_mistral_conversation_gets_the_refusal_once(model):
    client = sdks.mistral_client(model.url)
    talk = client.beta.conversations.start(model="m", inputs="Go on.")
    model.say(Answer("Fine.", []))
    for _ in range(2):
        client.beta.conversations.append(conversation_id=talk.conversation_id, inputs="And now?")
    result, question = model.requests[1]["inputs"]
    assert (result["type"], result["tool_call_id"]) == ("function.result", "call_turn_1_0")
    assert question["content"] == model.requests[2]["inputs"] == "And now?"
