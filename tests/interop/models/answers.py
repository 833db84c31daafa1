"""One answer, as each API sends it: whole, or as the events of a stream."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass
class Call:
    name: str
    # Text is for a free-form tool, which only the Responses API has.
    arguments: Json | str


@dataclass
class Answer:
    text: str
    calls: list[Call]
    id: str = "turn_1"

    def numbered(self) -> list[tuple[str, Call]]:
        return [(f"call_{self.id}_{number}", call) for number, call in enumerate(self.calls)]


def pieces(text: str) -> list[str]:
    return [text[at : at + 7] for at in range(0, len(text), 7)]


def chat(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or None}
    for id, call in answer.numbered():
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        message.setdefault("tool_calls", []).append({"id": id, "type": "function", "function": function})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if answer.calls else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return {
        "id": answer.id,
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def chat_events(answer: Answer) -> Iterator[Json]:
    whole = chat(answer)
    head = whole | {"object": "chat.completion.chunk", "choices": []}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": None}

    yield chunk({"role": "assistant"})
    yield from (chunk({"content": piece}) for piece in pieces(answer.text))
    for index, call in enumerate(whole["choices"][0]["message"].get("tool_calls", [])):
        yield chunk({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        for piece in pieces(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, whole["choices"][0]["finish_reason"])
    yield head


def responses(answer: Answer) -> Json:
    content = [{"type": "output_text", "text": answer.text, "annotations": []}]
    output = [{"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "content": content}] * bool(
        answer.text
    )
    for id, call in answer.numbered():
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": call.name}
        if isinstance(call.arguments, str):
            output.append(item | {"type": "custom_tool_call", "input": call.arguments})
        else:
            output.append(item | {"arguments": json.dumps(call.arguments)})
    return {
        "id": answer.id,
        "object": "response",
        "model": "m",
        "status": "completed",
        "output": [item | {"status": "completed"} for item in output],
        "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
    }


def responses_events(answer: Answer) -> Iterator[Json]:
    whole = responses(answer)
    events = [("created", {"response": whole | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {"content": []} if item["type"] == "message" else {"input" if "input" in item else "arguments": ""}
        events.append(("output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}))
        if item["type"] == "message":
            place["content_index"] = 0
            events.append(("content_part.added", place | {"part": item["content"][0] | {"text": ""}}))
            events += [("output_text.delta", place | {"delta": piece, "logprobs": []}) for piece in pieces(answer.text)]
        elif "input" in item:
            events += [("custom_tool_call_input.delta", place | {"delta": piece}) for piece in pieces(item["input"])]
            events.append(("custom_tool_call_input.done", place | {"input": item["input"]}))
        else:
            events += [
                ("function_call_arguments.delta", place | {"delta": piece}) for piece in pieces(item["arguments"])
            ]
            events.append(
                ("function_call_arguments.done", place | {key: item[key] for key in ("name", "call_id", "arguments")})
            )
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": whole}))
    for number, (kind, fields) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number} | fields


def realtime_events(answer: Answer) -> Iterator[Json]:
    for event in responses_events(answer):
        kind = event["type"].replace("completed", "done")
        yield event | {"type": kind, "event_id": f"event_{event.pop('sequence_number')}", "response_id": answer.id}


def anthropic(answer: Answer) -> Json:
    content: list[Json] = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]
    content += [{"type": "text", "text": answer.text}] * bool(answer.text)
    content += [{"type": "tool_use", "id": id, "name": c.name, "input": c.arguments} for id, c in answer.numbered()]
    head = {"id": answer.id, "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": 1, "output_tokens": 1}
    return head | {"content": content, "stop_reason": "tool_use" if answer.calls else "end_turn", "usage": usage}


def anthropic_events(answer: Answer) -> Iterator[Json]:
    whole = anthropic(answer)
    yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "tool_use":
            empty: Json = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(block["input"]))
            ]
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def gemini(answer: Answer) -> Json:
    calls: list[Json] = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in answer.calls]
    calls[:1] = [call | {"thoughtSignature": "c2ln"} for call in calls[:1]]
    content = {"role": "model", "parts": [{"text": answer.text}] * bool(answer.text) + calls}
    return {
        "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
    }


def gemini_events(answer: Answer) -> Iterator[Json]:
    *parts, last = gemini(answer)["candidates"][0]["content"]["parts"]
    yield from ({"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts)
    ending = {"candidates": [{"content": {"role": "model", "parts": [last]}, "finishReason": "STOP"}]}
    yield ending | {"usageMetadata": gemini(answer)["usageMetadata"]}


def interactions(answer: Answer) -> Json:
    steps = [{"type": "model_output", "content": [{"type": "text", "text": answer.text}]}] * bool(answer.text)
    steps += [
        {"type": "function_call", "id": id, "name": c.name, "arguments": c.arguments} for id, c in answer.numbered()
    ]
    return {"id": answer.id, "status": "requires_action" if answer.calls else "completed", "steps": steps}


def interactions_events(answer: Answer) -> Iterator[Json]:
    whole = interactions(answer)
    yield {"event_type": "interaction.created", "interaction": {"id": answer.id, "status": "in_progress"}}
    for index, step in enumerate(whole["steps"]):
        start, deltas = {"type": "model_output"}, step.get("content")
        if deltas is None:
            start = step | {"arguments": {}}
            deltas = [
                {"type": "arguments_delta", "arguments": piece} for piece in pieces(json.dumps(step["arguments"]))
            ]
        yield {"event_type": "step.start", "index": index, "step": start}
        yield from ({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas)
        yield {"event_type": "step.stop", "index": index}
    yield {"event_type": "interaction.completed", "interaction": whole}


def converse(answer: Answer) -> Json:
    content: list[Json] = [{"text": answer.text}] * bool(answer.text)
    content += [{"toolUse": {"toolUseId": id, "name": c.name, "input": c.arguments}} for id, c in answer.numbered()]
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, "stopReason": "tool_use" if answer.calls else "end_turn"}


def converse_events(answer: Answer) -> Iterator[Json]:
    whole = converse(answer)
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(whole["output"]["message"]["content"]):
        place, deltas = {"contentBlockIndex": index}, [block]
        if "toolUse" in block:
            deltas = [{"toolUse": {"input": piece}} for piece in pieces(json.dumps(block["toolUse"].pop("input")))]
            yield {"contentBlockStart": place | {"start": block}}
        yield from ({"contentBlockDelta": place | {"delta": delta}} for delta in deltas)
        yield {"contentBlockStop": place}
    yield {"messageStop": {"stopReason": whole["stopReason"]}}


def ollama(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text}
    if answer.calls:
        message["tool_calls"] = [{"function": vars(call)} for call in answer.calls]
    return {"model": "m", "message": message, "done": True, "done_reason": "stop"}


def ollama_events(answer: Answer) -> Iterator[Json]:
    for part in [Answer(answer.text, []), *(Answer("", [call]) for call in answer.calls)]:
        yield {"model": "m", "message": ollama(part)["message"], "done": False}
    yield ollama(Answer("", []))


def cohere(answer: Answer) -> Json:
    message = chat(answer)["choices"][0]["message"]
    message["content"] = [{"type": "text", "text": answer.text}] if answer.text else None
    return {"id": answer.id, "message": message, "finish_reason": "TOOL_CALL" if answer.calls else "COMPLETE"}


def cohere_events(answer: Answer) -> Iterator[Json]:
    def event(kind: str, index: int, **message: Any) -> Json:
        return {"type": kind, "index": index} | ({"delta": {"message": message}} if message else {})

    whole = cohere(answer)
    yield {"type": "message-start", "id": answer.id, "delta": {"message": {"role": "assistant", "tool_calls": []}}}
    if answer.text:
        yield event("content-start", 0, content={"type": "text", "text": ""})
        yield from (event("content-delta", 0, content={"text": piece}) for piece in pieces(answer.text))
        yield event("content-end", 0)
    for index, call in enumerate(whole["message"].get("tool_calls", [])):
        yield event("tool-call-start", index, tool_calls=call | {"function": call["function"] | {"arguments": ""}})
        for piece in pieces(call["function"]["arguments"]):
            yield event("tool-call-delta", index, tool_calls={"function": {"arguments": piece}})
        yield event("tool-call-end", index)
    yield {"type": "message-end", "delta": {"finish_reason": whole["finish_reason"]}}


def mistral(answer: Answer) -> Json:
    outputs: list[Json] = [{"type": "message.output", "id": "msg_1", "content": answer.text}] * bool(answer.text)
    for id, call in answer.numbered():
        labels = {"type": "function.call", "id": f"fc_{id}", "tool_call_id": id, "name": call.name}
        outputs.append(labels | {"arguments": json.dumps(call.arguments)})
    return {"conversation_id": "conv_1", "outputs": outputs, "usage": {"total_tokens": 2}}


def mistral_events(answer: Answer) -> Iterator[Json]:
    whole = mistral(answer)
    yield {"type": "conversation.response.started", "conversation_id": whole["conversation_id"]}
    for index, entry in enumerate(whole["outputs"]):
        key, labels = "content" if "content" in entry else "arguments", {"type": f"{entry['type']}.delta"}
        yield from (entry | labels | {"output_index": index, key: piece} for piece in pieces(entry[key]))
    yield {"type": "conversation.response.done", "usage": whole["usage"]}


def vercel(answer: Answer) -> Json:
    content: list[Json] = [{"type": "text", "text": answer.text}] * bool(answer.text)
    for id, call in answer.numbered():
        content.append(
            {"type": "tool-call", "toolCallId": id, "toolName": call.name, "input": json.dumps(call.arguments)}
        )
    return {"content": content, "finishReason": {"unified": "tool-calls" if answer.calls else "stop"}, "usage": {}}


def vercel_events(answer: Answer) -> Iterator[Json]:
    whole = vercel(answer)
    yield {"type": "stream-start", "warnings": []}
    for part in whole.pop("content"):
        kind, id = ("text", "0") if part["type"] == "text" else ("tool-input", part["toolCallId"])
        yield {"type": f"{kind}-start", "id": id} | {key: part[key] for key in part if key == "toolName"}
        for piece in pieces(part.get("text") or part["input"]):
            yield {"type": f"{kind}-delta", "id": id, "delta": piece}
        yield {"type": f"{kind}-end", "id": id}
        yield from [part] * (kind != "text")
    yield {"type": "finish"} | whole
