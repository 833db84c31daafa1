"""Each vendor's SDK, asked for one answer. Where an SDK can put a stream together, it does."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import anthropic
import boto3
import cohere
import ollama
import openai
from botocore.config import Config
from google import genai
from mistralai.client import Mistral
from mistralai.extra.run.result import reconstitue_entries

from support import HERE, NODE, run

from .answers import Call, Json

MESSAGES: Any = [{"role": "user", "content": "Go on."}]


@dataclass
class Reading:
    text: str
    calls: list[Call]
    # Whether the finish reason tells the client to make calls. None if the API's does not say.
    asks_for_calls: bool | None = None


def openai_client(url: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)


def gemini_client(url: str) -> genai.Client:
    return genai.Client(api_key="dummy", http_options={"base_url": url})


def bedrock_client(url: str) -> Any:
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
    config = Config(retries={"total_max_attempts": 1}, defaults_mode="legacy")
    return boto3.Session(**keys).client("bedrock-runtime", endpoint_url=url, config=config)


def anthropic_client(url: str, cloud: str = "") -> Any:
    if cloud == "vertex":
        return anthropic.AnthropicVertex(
            base_url=url, region="global", project_id="p", access_token="dummy", max_retries=0
        )
    if cloud == "bedrock":
        keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
        return anthropic.AnthropicBedrock(base_url=url, max_retries=0, **keys)
    return anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)


def cohere_client(url: str) -> Any:
    return cohere.ClientV2(api_key="dummy", base_url=url, max_retries=0)


def mistral_client(url: str) -> Any:
    return Mistral(api_key="dummy", server_url=url)


def read_chat(completion: Json) -> Reading:
    choice = completion["choices"][0]
    functions = [call["function"] for call in choice["message"].get("tool_calls") or []]
    calls = [Call(function["name"], json.loads(function["arguments"])) for function in functions]
    return Reading(
        choice["message"]["content"] or "", calls, {"tool_calls": True, "stop": False}[choice["finish_reason"]]
    )


def read_responses(response: Json) -> Reading:
    text = "".join(part["text"] for item in response["output"] for part in item.get("content", []))
    return Reading(
        text, [Call(item["name"], json.loads(item["arguments"])) for item in response["output"] if "name" in item]
    )


def read_response_events(events: Iterable[Any]) -> Reading:
    """The items as they were streamed, which must be those of the final response."""
    items, text = [], ""
    for event in (event.to_dict(warnings=False) for event in events):
        text += event["delta"] if event["type"] == "response.output_text.delta" else ""
        if event["type"] == "response.output_item.done":
            assert event["output_index"] == len(items)
            items.append(event["item"])
        if event["type"] in ("response.completed", "response.done"):
            reading = read_responses(event["response"])
            assert reading == read_responses({"output": items}) and reading.text == text
            return reading
    raise EOFError("the response never completed")


def read_anthropic(message: Json) -> Reading:
    thinking, *blocks = message["content"]
    assert (thinking["thinking"], thinking["signature"]) == ("Hm.", "c2ln")
    calls = [Call(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    asks = {"tool_use": True, "end_turn": False}[message["stop_reason"]]
    return Reading("".join(block.get("text", "") for block in blocks), calls, asks)


def chat(url: str, stream: bool) -> Reading:
    completions = openai_client(url).chat.completions
    if not stream:
        return read_chat(completions.create(model="m", messages=MESSAGES).to_dict())
    with completions.stream(model="m", messages=MESSAGES) as events:
        return read_chat(events.get_final_completion().to_dict())


def responses(url: str, stream: bool) -> Reading:
    client = openai_client(url)
    if not stream:
        return read_responses(client.responses.create(model="m", input="Go on.").to_dict())
    with client.responses.stream(model="m", input="Go on.") as events:
        return read_response_events(events)


def stored_response(url: str, stream: bool) -> Reading:
    retrieve = openai_client(url).responses.retrieve
    return read_response_events(retrieve("r", stream=True)) if stream else read_responses(retrieve("r").to_dict())


def responses_socket(url: str) -> Reading:
    with openai_client(url).responses.connect() as socket:
        socket.send({"type": "response.create", "model": "m", "input": "Go on."})
        return read_response_events(socket)


def realtime(url: str) -> Reading:
    with openai_client(url).realtime.connect(model="m") as socket:
        socket.response.create()
        return read_response_events(socket)


def messages(url: str, stream: bool, cloud: str = "") -> Reading:
    client, request = anthropic_client(url, cloud), {"model": "m", "max_tokens": 9, "messages": MESSAGES}
    if not stream:
        return read_anthropic(client.messages.create(**request).to_dict())
    with client.messages.stream(**request) as events:
        return read_anthropic(events.get_final_message().to_dict())


def gemini(url: str, stream: bool) -> Reading:
    """Reads the chat's history, which loses a turn that the SDK finds invalid."""
    client = gemini_client(url)
    talk = client.chats.create(model="m")
    list(talk.send_message_stream("Go on.")) if stream else talk.send_message("Go on.")
    _, *turns = talk.get_history(curated=True)
    parts = [part for turn in turns for part in turn.parts or []]
    calls = [part for part in parts if part.function_call]
    assert all(part.thought_signature == b"sig" for part in calls[:1])
    text = "".join(part.text or "" for part in parts)
    return Reading(text, [Call(part.function_call.name, part.function_call.args) for part in calls])


def raise_if_error(event: Any) -> Any:
    """The Interactions SDK hands an error to its caller as one more event."""
    if event.event_type == "error":
        raise RuntimeError(event.error.message)
    return event


def interactions(url: str, stream: bool) -> Reading:
    client = gemini_client(url)
    answer: Any = client.interactions.create(model="m", input="Go on.", stream=stream)
    if stream:
        *events, last = map(raise_if_error, answer)
        answer = last.interaction
        starts = [event for event in events if event.event_type == "step.start"]
        assert [(start.index, start.step.type) for start in starts] == list(
            enumerate(step.type for step in answer.steps)
        )
        for index, step in enumerate(answer.steps):
            if step.type == "function_call":
                deltas = [event.delta for event in events if event.event_type == "step.delta" and event.index == index]
                assert json.loads("".join(delta.arguments for delta in deltas)) == step.arguments
    text = "".join(step.content[0].text for step in answer.steps if step.type == "model_output")
    calls = [Call(step.name, step.arguments) for step in answer.steps if step.type == "function_call"]
    return Reading(text, calls, {"requires_action": True, "completed": False}[answer.status])


def converse(url: str, stream: bool) -> Reading:
    client, request = (
        bedrock_client(url),
        {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Go on."}]}]},
    )
    answer = join_converse(client.converse_stream(**request)["stream"]) if stream else client.converse(**request)
    blocks = answer["output"]["message"]["content"]
    calls = [Call(block["toolUse"]["name"], block["toolUse"]["input"]) for block in blocks if "toolUse" in block]
    asks = {"tool_use": True, "end_turn": False}[answer["stopReason"]]
    return Reading("".join(block.get("text", "") for block in blocks), calls, asks)


def join_converse(events: Iterable[Json]) -> Json:
    blocks: list[Json] = []
    block, text = {}, ""
    for name, event in (item for wrapper in events for item in wrapper.items()):
        assert event.get("contentBlockIndex", len(blocks)) == len(blocks)
        if name == "contentBlockStart":
            block = event["start"]["toolUse"]
        elif name == "contentBlockDelta":
            text += event["delta"]["toolUse"]["input"] if block else event["delta"]["text"]
        elif name == "contentBlockStop":
            blocks.append({"toolUse": block | {"input": json.loads(text)}} if block else {"text": text})
            block, text = {}, ""
        elif name == "messageStop":
            return event | {"output": {"message": {"content": blocks}}}
    raise EOFError("the message never stopped")


def ollama_chat(url: str, stream: bool) -> Reading:
    answer: Any = ollama.Client(host=url).chat(model="m", messages=MESSAGES, stream=stream)
    parts = [part.message for part in (answer if stream else [answer])]
    calls = [Call(call.function.name, call.function.arguments) for part in parts for call in part.tool_calls or []]
    return Reading("".join(part.content for part in parts), calls)


def cohere_chat(url: str, stream: bool) -> Reading:
    client = cohere_client(url)
    if stream:
        text, functions = "", []
        for event in client.chat_stream(model="m", messages=MESSAGES):
            if event.type == "content-delta":
                text += event.delta.message.content.text
            elif event.type == "tool-call-start":
                assert event.index == len(functions)
                functions.append(event.delta.message.tool_calls.function.dict())
            elif event.type == "tool-call-delta":
                functions[event.index]["arguments"] += event.delta.message.tool_calls.function.arguments
        reason = event.delta.error or event.delta.finish_reason
    else:
        answer = client.chat(model="m", messages=MESSAGES)
        text, reason = "".join(part.text for part in answer.message.content or []), answer.finish_reason
        functions = [call.function.dict() for call in answer.message.tool_calls or []]
    calls = [Call(function["name"], json.loads(function["arguments"])) for function in functions]
    return Reading(text, calls, {"TOOL_CALL": True, "COMPLETE": False}[reason])


def join_mistral(events: Iterable[Any]) -> list[Any]:
    by_index = defaultdict(list)
    for event in events:
        if event.event == "conversation.response.error":
            raise RuntimeError(event.data.message)
        if hasattr(event.data, "output_index"):
            by_index[event.data.output_index].append(event.data)
    return reconstitue_entries(by_index)


def mistral_conversation(url: str, stream: bool) -> Reading:
    client, request = mistral_client(url), {"model": "m", "inputs": "Go on."}
    talks = client.beta.conversations
    entries = join_mistral(talks.start_stream(**request)) if stream else talks.start(**request).outputs
    calls = [Call(entry.name, json.loads(entry.arguments)) for entry in entries if entry.type == "function.call"]
    return Reading("".join(entry.content for entry in entries if entry.type == "message.output"), calls)


def mistral_agent(url: str) -> Reading:
    client = mistral_client(url)
    return read_chat(client.agents.complete(agent_id="a", messages=MESSAGES).model_dump())


def read_vercel(parts: list[Json]) -> Reading:
    text = "".join(part.get("text") or part["delta"] for part in parts if part["type"] in ("text", "text-delta"))
    calls = [Call(part["toolName"], json.loads(part["input"])) for part in parts if part["type"] == "tool-call"]
    return Reading(text, calls, {"tool-calls": True, "stop": False}[parts[-1]["finishReason"]["unified"]])


def node(url: str, stream: bool, api: str) -> Reading:
    answer = run(*NODE, HERE / "clients/model.cjs", url, api, "stream" * stream, env=dict(os.environ))
    readers: Any = {"chat": read_chat, "responses": read_responses, "anthropic": read_anthropic, "vercel": read_vercel}
    return readers[api](json.loads(answer))


OVER_HTTP: dict[str, Callable[..., Reading]] = {
    "chat": chat,
    "responses": responses,
    "stored-response": stored_response,
    "anthropic": messages,
    "anthropic-vertex": partial(messages, cloud="vertex"),
    "anthropic-bedrock": partial(messages, cloud="bedrock"),
    "gemini": gemini,
    "interactions": interactions,
    "converse": converse,
    "ollama": ollama_chat,
    "cohere": cohere_chat,
    "mistral": mistral_conversation,
    **{f"node-{api}": partial(node, api=api) for api in ("chat", "responses", "anthropic", "vercel")},
}
STREAMING = {f"{name}-stream": partial(ask, stream=True) for name, ask in OVER_HTTP.items()}
ALL: dict[str, Callable[[str], Reading]] = {
    **{f"{name}-json": partial(ask, stream=False) for name, ask in OVER_HTTP.items()},
    **STREAMING,
    "mistral-agent-json": mistral_agent,
    "responses-websocket": responses_socket,
    "realtime-websocket": realtime,
}
