"""What each Python SDK makes of a stream. Where one has no accumulator, pieces are joined by their index."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from . import sdks

# The text, and each call's name and arguments.
Assembled = tuple[str, list[tuple[Any, Any]]]
Reader = Callable[[str], Assembled]


def user(prompt: str) -> Any:
    return [{"role": "user", "content": prompt}]


def chat(url: str) -> Reader:
    client = sdks.openai_client(url)

    def read(prompt: str) -> Assembled:
        with client.chat.completions.stream(model="m", messages=user(prompt)) as events:
            message = events.get_final_completion().choices[0].message
        return message.content or "", [(c.function.name, c.function.arguments) for c in message.tool_calls or []]

    return read


def anthropic(url: str) -> Reader:
    client = sdks.anthropic_client(url)

    def read(prompt: str) -> Assembled:
        with client.messages.stream(model="m", max_tokens=9, messages=user(prompt)) as events:
            blocks = events.get_final_message().content
        text = "".join(block.text for block in blocks if block.type == "text")
        return text, [(block.name, block.input) for block in blocks if block.type == "tool_use"]

    return read


def of_items(items: list[Any]) -> Assembled:
    text = "".join(part.text for item in items if item.type == "message" for part in item.content)
    return text, [(item.name, item.arguments) for item in items if item.type == "function_call"]


def responses(url: str) -> Reader:
    client = sdks.openai_client(url)

    def read(prompt: str) -> Assembled:
        with client.responses.stream(model="m", input=prompt) as events:
            return of_items(events.get_final_response().output)

    return read


def response_items(url: str) -> Reader:
    """As Codex does: the items that are done. Each call must have been announced, once."""
    client = sdks.openai_client(url)

    def read(prompt: str) -> Assembled:
        items = defaultdict(list)
        for event in client.responses.create(model="m", input=prompt, stream=True):
            items[event.type].append(getattr(event, "item", None))
            if event.type == "response.completed":
                break
        added, done = (of_items(items[f"response.output_item.{kind}"]) for kind in ("added", "done"))
        assert items["response.completed"] and [call[0] for call in added[1]] == [call[0] for call in done[1]]
        return done

    return read


def by_index(parts: Iterable[tuple[Any, str | None, Any]]) -> Assembled:
    """Each part is an index, a call's name if it starts one, and a piece. Text has no index."""
    text, calls = "", {}
    for index, name, piece in parts:
        if index is None:
            text += piece
        elif name is not None:
            calls[index] = (name, piece)
        elif piece:
            name, so_far = calls[index]
            calls[index] = (name, (so_far if isinstance(so_far, str) else "") + piece)
    return text, list(calls.values())


def interactions(url: str) -> Reader:
    client = sdks.gemini_client(url)

    def parts(prompt: str) -> Iterable[Any]:
        for event in map(sdks.raise_if_error, client.interactions.create(model="m", input=prompt, stream=True)):
            if event.event_type == "step.start" and event.step.type == "function_call":
                yield event.index, event.step.name, event.step.arguments
            elif event.event_type == "step.delta":
                is_text = event.delta.type == "text"
                yield (None, None, event.delta.text) if is_text else (event.index, None, event.delta.arguments)

    return lambda prompt: by_index(parts(prompt))


def converse(url: str) -> Reader:
    client = sdks.bedrock_client(url)

    def parts(prompt: str) -> Iterable[Any]:
        messages = [{"role": "user", "content": [{"text": prompt}]}]
        for event in client.converse_stream(modelId="m", messages=messages)["stream"]:
            if start := event.get("contentBlockStart"):
                yield start["contentBlockIndex"], start["start"]["toolUse"]["name"], ""
            elif (piece := event.get("contentBlockDelta")) and "text" in piece["delta"]:
                yield None, None, piece["delta"]["text"]
            elif piece:
                yield piece["contentBlockIndex"], None, piece["delta"]["toolUse"]["input"]

    return lambda prompt: by_index(parts(prompt))


def cohere(url: str) -> Reader:
    client = sdks.cohere_client(url)

    def parts(prompt: str) -> Iterable[Any]:
        for event in client.chat_stream(model="m", messages=user(prompt)):
            if event.type in ("tool-call-start", "tool-call-delta"):
                function = event.delta.message.tool_calls.function
                yield event.index, getattr(function, "name", None), function.arguments
            elif event.type == "content-delta":
                yield None, None, event.delta.message.content.text
            elif event.type == "message-end" and event.delta.error:
                raise RuntimeError(event.delta.error)

    return lambda prompt: by_index(parts(prompt))


def mistral(url: str) -> Reader:
    client = sdks.mistral_client(url)

    def read(prompt: str) -> Assembled:
        reading = sdks.join_mistral(client.beta.conversations.start_stream(model="m", inputs=prompt))
        text = "".join(entry.content for entry in reading if entry.type == "message.output")
        return text, [(entry.name, entry.arguments) for entry in reading if entry.type == "function.call"]

    return read


def gemini(url: str) -> Reader:
    client = sdks.gemini_client(url)

    def read(prompt: str) -> Assembled:
        chunks: Any = client.models.generate_content_stream(model="m", contents=prompt)
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
        return "".join(part.text or "" for part in parts), calls

    return read


def ollama(url: str) -> Reader:
    client = sdks.ollama.Client(host=url)

    def read(prompt: str) -> Assembled:
        parts = [part.message for part in client.chat(model="m", messages=user(prompt), stream=True)]
        calls = [(call.function.name, call.function.arguments) for part in parts for call in part.tool_calls or []]
        return "".join(part.content or "" for part in parts), calls

    return read


READERS: dict[str, list[Callable[[str], Reader]]] = {
    "chat": [chat],
    "anthropic": [anthropic],
    "responses": [responses, response_items],
    "interactions": [interactions],
    "converse": [converse],
    "cohere": [cohere],
    "mistral": [mistral],
    "vercel": [],
    "gemini": [gemini],
    "ollama": [ollama],
}
