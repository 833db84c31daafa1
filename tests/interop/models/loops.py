"""Two turns on each vendor's SDK: the first answer as the SDK puts it together, sent back with a result for each call."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import ollama
from google.genai import types

from support import HERE, NODE, run

from . import sdks
from .answers import Call, Json
from .sdks import MESSAGES, Reading

RESULT = "It worked."
Turns = tuple[Reading, Reading]


def read_anthropic(message: Json) -> Reading:
    blocks = message["content"]
    calls = [Call(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    return Reading("".join(block.get("text", "") for block in blocks), calls, message["stop_reason"] == "tool_use")


def chat(url: str, stream: bool) -> Turns:
    def ask(messages: Any) -> Json:
        completions = sdks.openai_client(url).chat.completions
        if not stream:
            return completions.create(model="m", messages=messages).to_dict()
        with completions.stream(model="m", messages=messages) as events:
            return events.get_final_completion().to_dict()

    first = ask(MESSAGES)
    message = first["choices"][0]["message"]
    assert message["role"] == "assistant"
    results = [{"role": "tool", "tool_call_id": c["id"], "content": RESULT} for c in message.get("tool_calls") or []]
    return sdks.read_chat(first), sdks.read_chat(ask([*MESSAGES, message, *results]))


def outputs(response: Json) -> list[Json]:
    calls = [item for item in response["output"] if item["type"] == "function_call"]
    return [{"type": "function_call_output", "call_id": call["call_id"], "output": RESULT} for call in calls]


def responses(url: str, stream: bool, stored: bool) -> Turns:
    def ask(**request: Any) -> Json:
        client = sdks.openai_client(url)
        if not stream:
            return client.responses.create(model="m", store=stored, **request).to_dict()
        with client.responses.stream(model="m", store=stored, **request) as events:
            streamed, response = sdks.read_response_events(events), events.get_final_response().to_dict(warnings=False)
            assert streamed == sdks.read_responses(response)
            return response

    first = ask(input=MESSAGES)
    if stored:
        second = ask(previous_response_id=first["id"], input=outputs(first))
    else:
        second = ask(input=[*MESSAGES, *first["output"], *outputs(first)])
    return sdks.read_responses(first), sdks.read_responses(second)


def responses_socket(url: str) -> Turns:
    with sdks.openai_client(url).responses.connect() as socket:

        def ask(**request: Any) -> Json:
            socket.send({"type": "response.create", "model": "m", "store": False, **request})
            events = [socket.recv()]
            while events[-1].type != "response.completed":
                events.append(socket.recv())
            sdks.read_response_events(events)
            return events[-1].response.to_dict(warnings=False)

        first = ask(input=MESSAGES)
        second = ask(previous_response_id=first["id"], input=outputs(first))
    return sdks.read_responses(first), sdks.read_responses(second)


def messages(url: str, stream: bool, cloud: str = "") -> Turns:
    def ask(messages: Any) -> Json:
        client = sdks.anthropic_client(url, cloud)
        if not stream:
            return client.messages.create(model="m", max_tokens=9, messages=messages).to_dict()
        with client.messages.stream(model="m", max_tokens=9, messages=messages) as events:
            return events.get_final_message().to_dict()

    first = ask(MESSAGES)
    calls = [block for block in first["content"] if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": RESULT} for call in calls]
    second = ask([*MESSAGES, {"role": "assistant", "content": first["content"]}, {"role": "user", "content": results}])
    return read_anthropic(first), read_anthropic(second)


def gemini(url: str, stream: bool) -> Turns:
    client = sdks.gemini_client(url)
    talk = client.chats.create(model="m")

    def ask(message: Any) -> Reading:
        known = len(talk.get_history(curated=True))
        list(talk.send_message_stream(message)) if stream else talk.send_message(message)
        parts = [part for turn in talk.get_history(curated=True)[known + 1 :] for part in turn.parts or []]
        calls = [Call(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
        return Reading("".join(part.text or "" for part in parts), calls)

    first = ask("Go on.")
    results = [types.Part.from_function_response(name=call.name, response={"output": RESULT}) for call in first.calls]
    return first, ask(results)


def interactions(url: str, stream: bool, stored: bool) -> Turns:
    client = sdks.gemini_client(url)

    def ask(**request: Any) -> tuple[str, list[Json]]:
        answer: Any = client.interactions.create(model="m", stream=stream, store=stored, **request)
        if not stream:
            return answer.id, [step.model_dump(exclude_none=True) for step in answer.steps]
        first, *events, last = map(sdks.raise_if_error, answer)
        starts = [(event.index, event.step.type) for event in events if event.event_type == "step.start"]
        assert starts == list(enumerate(step.type for step in last.interaction.steps))
        # The id that the stream began with has to do as well as the one that it ended with.
        return first.interaction.id, [step.model_dump(exclude_none=True) for step in last.interaction.steps]

    def read(steps: list[Json]) -> Reading:
        text = "".join(part["text"] for step in steps for part in step.get("content", []))
        return Reading(text, [Call(step["name"], step["arguments"]) for step in steps if "name" in step])

    id, steps = ask(input="Go on.")
    results = [{"type": "function_result", "call_id": s["id"], "result": RESULT} for s in steps if "name" in s]
    question = {"type": "user_input", "content": [{"type": "text", "text": "Go on."}]}
    _, second = ask(previous_interaction_id=id, input=results) if stored else ask(input=[question, *steps, *results])
    return read(steps), read(second)


def ollama_chat(url: str, stream: bool) -> Turns:
    def ask(messages: Any) -> Reading:
        answer: Any = ollama.Client(host=url).chat(model="m", messages=messages, stream=stream)
        lines = list(answer) if stream else [answer]
        assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
        calls = [call.function for line in lines for call in line.message.tool_calls or []]
        return Reading("".join(line.message.content for line in lines), [Call(c.name, c.arguments) for c in calls])

    first = ask(MESSAGES)
    turn = {"role": "assistant", "content": first.text, "tool_calls": [{"function": vars(c)} for c in first.calls]}
    results = [{"role": "tool", "tool_name": call.name, "content": RESULT} for call in first.calls]
    return first, ask([*MESSAGES, turn, *results])


def node(url: str, stream: bool, api: str) -> Turns:
    output = run(*NODE, HERE / "clients/two-turns.cjs", url, api, "stream" * stream, env=dict(os.environ))
    first, second = map(
        {"chat": sdks.read_chat, "responses": sdks.read_responses}.get(api, read_anthropic), json.loads(output)
    )
    return first, second


# By name: the API that the mock speaks, and the client.
OVER_HTTP: dict[str, tuple[str, Callable[..., Turns]]] = {
    "chat": ("chat", chat),
    "responses": ("responses", partial(responses, stored=False)),
    "responses-stored": ("responses", partial(responses, stored=True)),
    "anthropic": ("anthropic", messages),
    "anthropic-vertex": ("anthropic", partial(messages, cloud="vertex")),
    "gemini": ("gemini", gemini),
    "interactions": ("interactions", partial(interactions, stored=False)),
    "interactions-stored": ("interactions", partial(interactions, stored=True)),
    "ollama": ("ollama", ollama_chat),
    **{f"node-{api}": (api, partial(node, api=api)) for api in ("chat", "responses", "anthropic")},
}
STREAMING: dict[str, tuple[str, Callable[[str], Turns]]] = {
    **{f"{name}-stream": (api, partial(ask, stream=True)) for name, (api, ask) in OVER_HTTP.items()},
    "responses-websocket": ("responses", responses_socket),
}
ALL = {f"{name}-json": (api, partial(ask, stream=False)) for name, (api, ask) in OVER_HTTP.items()} | STREAMING
