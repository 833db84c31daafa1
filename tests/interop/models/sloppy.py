"""Seeded streams, with the habits of servers that follow an API only roughly."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random

from . import answers
from .answers import Answer, Call, Json
from .mock import aws_frame, sse_event

ARGUMENTS: list[Json] = [
    {},
    {"path": "a.txt"},
    {"path": "${a}{b}", "deep": {"list": [{}, {"a": 1}]}},
    {"text": 'é😀 "}{" \\ \n', "n": -1.5},
]


@dataclass
class Stream:
    api: str
    seed: int
    # What the model meant. Those named `wipe_*` are denied.
    calls: list[Call] = field(default_factory=list)
    habits: set[str] = field(default_factory=set)
    chunks: list[bytes] = field(default_factory=list)


class Server:
    """Makes the choices for one stream."""

    def __init__(self, api: str, seed: int) -> None:
        self.random, self.stream = Random(f"{api} {seed}"), Stream(api, seed)
        self.text = self.random.choice(["", "Let me see."])
        for number in range(self.random.randint(1, 3)):
            name = "wipe" if seed % 2 and self.random.random() < 0.4 else "read"
            self.stream.calls.append(Call(f"{name}_{api}_{seed}_{number}", self.random.choice(ARGUMENTS)))
        self.calls = [(f"call_{number}", call) for number, call in enumerate(self.stream.calls)]
        self.whole = Answer(self.text, self.stream.calls)

    def habit(self, *habits: str, chance: float = 0.25) -> str | None:
        """One of these, or none."""
        if self.random.random() >= chance:
            return None
        self.stream.habits.add(habit := self.random.choice(habits))
        return habit

    def pieces(self, call: Call) -> list[str]:
        if not call.arguments and self.habit("no arguments", chance=0.7):
            return self.random.choice([[], [""]])
        text = json.dumps(call.arguments, ensure_ascii=self.random.random() < 0.3)
        if "😀" in text and self.habit("half a surrogate pair"):
            before, after = text.split("😀")
            return [before + "\ud83d", "\ude00" + after]
        cuts = set(self.random.choices(range(len(text) + 1), k=self.random.randint(0, 4)))
        if self.habit("cut at braces"):
            cuts |= {at for at, letter in enumerate(text) if letter == "{"}
        edges = [0, *sorted(cuts), len(text)]
        return [text[a:b] for a, b in pairwise(edges)] + ["\n"] * bool(self.habit("space", chance=0.1))

    def arrange(self, slots: list[tuple[Json, list[Json], list[Json]]]) -> list[Json]:
        """Orders the start, pieces and stops of each slot."""
        order = self.habit("interleaved", "pieces after the stop", "stops last", "pieces last", "no stops", chance=0.6)
        events: list[Json] = []
        last: list[Json] = []
        for start, pieces, stops in slots:
            now, later = {
                "pieces after the stop": (stops + pieces, []),
                "stops last": (pieces, stops),
                "pieces last": (stops, pieces),
                "no stops": (pieces, []),
                "interleaved": ([], []),
            }.get(order or "", (pieces + stops, []))
            events += [start, *now]
            last += later
        lanes = [pieces + stops for _, pieces, stops in slots if order == "interleaved"]
        while lanes := [lane for lane in lanes if lane]:
            events.append(self.random.choice(lanes).pop(0))
        return events + last

    def disturb(self, events: list[Json]) -> list[Json]:
        """A fault that no list of habits has."""
        at = self.random.randrange(len(events))
        match self.habit("an event moved", "an event lost", "an event twice", "an end too soon", chance=0.3):
            case "an event moved":
                events.insert(self.random.randrange(len(events)), events.pop(at))
            case "an event lost":
                del events[at]
            case "an event twice":
                events.insert(at, events[at])
            case "an end too soon":
                del events[max(at, len(events) - 2, 1) :]
        return events

    def sse(self, events: list[Json], named: bool = True, ending: bytes = b"") -> bytes:
        frame = sse_event if named else lambda event: f"data: {json.dumps(event)}\n\n".encode()
        body = b"".join(map(frame, self.disturb(events))) + ending
        return {
            "CRLF": body.replace(b"\n", b"\r\n"),
            "comments": body.replace(b"\n\n", b"\n\n: ok\n\n"),
            "blank lines first": b"\n\n" + body,
            "no last blank line": body[:-1],
        }.get(self.habit("CRLF", "comments", "blank lines first", "no last blank line") or "", body)


def chat(server: Server) -> bytes:
    head = {"id": "turn_1", "object": "chat.completion.chunk", "created": 1, "model": "m"}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    numbering = server.habit("index -1", "index as text", "no index", "one index", "pieces at -1", "last call first")
    labels = server.habit("id and name in every piece", "a new id in every piece", "name last", "empty labels")
    slots: list[tuple[Json, list[Json], list[Json]]] = []
    for number, (id, call) in enumerate(server.calls):
        numbers = {"index -1": number - 1, "index as text": str(number), "no index": None, "one index": 0}
        index = numbers.get(numbering or "", number)
        place = {} if index is None else {"index": index}
        name = {} if labels == "name last" else {"name": call.name}
        start = place | {"id": id, "type": "function", "function": name | {"arguments": ""}}
        pieces = []
        for count, piece in enumerate(server.pieces(call)):
            outer, inner = {
                "id and name in every piece": ({"id": id}, name),
                "a new id in every piece": ({"id": f"{id}_{count}"}, name),
                "empty labels": ({"id": "", "type": "function"}, {"name": ""}),
            }.get(labels or "", ({}, {}))
            where = {"index": -1} if numbering == "pieces at -1" else place
            pieces.append(where | outer | {"function": inner | {"arguments": piece}})
        slots.append((start, pieces + [place | {"function": {"name": call.name}}] * (not name), []))
    entries = server.arrange(slots[::-1] if numbering == "last call first" else slots)
    groups = [entries] if server.habit("all in one chunk", chance=0.1) else [[entry] for entry in entries]
    finish = server.habit("no finish", "finish in every chunk", "finish too early", "finish stop", chance=0.5)
    reason = "stop" if finish == "finish stop" else "tool_calls"
    events = [chunk({"tool_calls": group}, reason if finish == "finish in every chunk" else None) for group in groups]
    last = chunk({}, reason)
    if server.habit("the message again", chance=0.1):
        last["choices"][0]["message"] = answers.chat(server.whole)["choices"][0]["message"]
    if finish != "no finish":
        events.insert(server.random.randint(1, len(events)) if finish == "finish too early" else len(events), last)
    usage = head | {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}}
    events = [chunk({"role": "assistant", "content": server.text}), *events, usage]
    return server.sse(events, ending=b"" if server.habit("no [DONE]") else b"data: [DONE]\n\n")


def anthropic(server: Server) -> bytes:
    blocks: list[tuple[Json, list[Json]]] = []
    if server.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": server.text}]))
    if server.habit("a hosted tool"):
        hosted = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
        blocks.append((hosted, [{"type": "input_json_delta", "partial_json": '{"query": "q"}'}]))
    place = server.habit("input in the start", "other input in the start")
    for id, call in server.calls:
        pieces = [] if place == "input in the start" else server.pieces(call)
        given = call.arguments if place == "input in the start" else {"old": 1} if place and any(pieces) else {}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        blocks.append(({"type": "tool_use", "id": id, "name": call.name, "input": given}, deltas))
    numbering = server.habit("starts all 0", "starts without index", "from 1", "one index", "pieces at -1", chance=0.35)
    slots = []
    for number, (block, deltas) in enumerate(blocks):
        index = {"from 1": number + 1, "one index": 0}.get(numbering or "", number)
        first = {"starts all 0": {"index": 0}, "starts without index": {}}.get(numbering or "", {"index": index})
        at = -1 if numbering == "pieces at -1" else index
        slots.append(
            (
                {"type": "content_block_start", "content_block": block} | first,
                [{"type": "content_block_delta", "index": at, "delta": delta} for delta in deltas],
                [{"type": "content_block_stop", "index": index}],
            )
        )
    start, *_, finish, stop = answers.anthropic_events(server.whole)
    events = server.arrange(slots)
    events.insert(server.random.randint(1, len(events)) if server.habit("finish too early") else len(events), finish)
    return server.sse([start, *events, stop])


def responses(server: Server) -> bytes:
    whole = answers.responses(server.whole)
    if server.habit("reasoning"):
        whole["output"].insert(0, {"type": "reasoning", "id": "rs_1", "summary": []})
    numbering = server.habit("no output_index", "one index", "from 1", chance=0.35)
    labels = server.habit("no item ids", "the call's id as item_id", chance=0.35)
    place = server.habit("arguments only in pieces", "arguments only at the end", "no arguments in done")
    slots = []
    for number, item in enumerate(whole["output"]):
        index = {"from 1": number + 1, "one index": 0}.get(numbering or "", number)
        where: Json = {} if numbering == "no output_index" else {"output_index": index}
        opening, done, pieces = dict(item), dict(item), []
        if item["type"] == "function_call":
            own = {"no item ids": {}, "the call's id as item_id": {"item_id": item["call_id"]}}
            label = own.get(labels or "", {"item_id": item["id"]})
            for copy in [item, opening, done] if labels else []:
                del copy["id"]
            texts = server.pieces(Call("", json.loads(item["arguments"])))
            kind = "response.function_call_arguments"
            pieces = [{"type": f"{kind}.delta", "delta": text} | where | label for text in texts]
            pieces += [{"type": f"{kind}.done", "arguments": item["arguments"]} | where | label] * (not place)
            pieces *= place != "arguments only at the end"
            opening["arguments"], done["arguments"] = "", "" if place else item["arguments"]
        added = {"type": "response.output_item.added", "item": opening} | where
        slots.append((added, pieces, [{"type": "response.output_item.done", "item": done} | where]))
    first = {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}}
    last = {"type": "response.completed", "response": whole}
    if place == "arguments only in pieces" or (not place and server.habit("no output at the end", chance=0.15)):
        last["response"] = whole | {"output": None}
    events = [first, *server.arrange(slots), last]
    return server.sse([event | {"sequence_number": number} for number, event in enumerate(events)])


def numbered(server: Server, slot: Callable[[int, str, Call], tuple[Json, list[Json], list[Json]]]) -> list[Json]:
    first = int(bool(server.habit("from 1")))
    return server.arrange([slot(index, id, call) for index, (id, call) in enumerate(server.calls, first)])


def interactions(server: Server) -> bytes:
    in_start = server.habit("input in the start")

    def slot(index: int, id: str, call: Call) -> tuple[Json, list[Json], list[Json]]:
        step = {"type": "function_call", "id": id, "name": call.name, "arguments": call.arguments if in_start else {}}
        deltas = [{"type": "arguments_delta", "arguments": text} for text in ([] if in_start else server.pieces(call))]
        return (
            {"event_type": "step.start", "index": index, "step": step},
            [{"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas],
            [{"event_type": "step.stop", "index": index}],
        )

    first, *_, last = answers.interactions_events(server.whole)
    del last["interaction"]["steps"]
    return server.sse([first, *numbered(server, slot), last])


def converse(server: Server) -> bytes:
    def slot(index: int, id: str, call: Call) -> tuple[Json, list[Json], list[Json]]:
        place = {"contentBlockIndex": index}
        return (
            {"contentBlockStart": place | {"start": {"toolUse": {"toolUseId": id, "name": call.name}}}},
            [{"contentBlockDelta": place | {"delta": {"toolUse": {"input": text}}}} for text in server.pieces(call)],
            [{"contentBlockStop": place}],
        )

    first, *_, last = answers.converse_events(server.whole)
    events = server.disturb([first, *numbered(server, slot), last])
    return b"".join(aws_frame(*item) for event in events for item in event.items())


def cohere(server: Server) -> bytes:
    def slot(index: int, id: str, call: Call) -> tuple[Json, list[Json], list[Json]]:
        def event(kind: str, part: Json) -> Json:
            return {"type": f"tool-call-{kind}", "index": index, "delta": {"message": {"tool_calls": part}}}

        pieces = server.pieces(call)
        given = pieces.pop(0) if pieces and server.habit("a piece in the start") else ""
        return (
            event("start", {"id": id, "type": "function", "function": {"name": call.name, "arguments": given}}),
            [event("delta", {"function": {"arguments": text}}) for text in pieces],
            [{"type": "tool-call-end", "index": index}],
        )

    first, *_, last = answers.cohere_events(server.whole)
    return server.sse([first, *numbered(server, slot), last])


def mistral(server: Server) -> bytes:
    def slot(index: int, id: str, call: Call) -> tuple[Json, list[Json], list[Json]]:
        labels = {"type": "function.call.delta", "output_index": index, "id": f"fc_{id}", "tool_call_id": id}
        first, *rest = [labels | {"name": call.name, "arguments": text} for text in server.pieces(call) or [""]]
        return first, rest, []

    first, *_, last = answers.mistral_events(server.whole)
    return server.sse([first, *numbered(server, slot), last])


def vercel(server: Server) -> bytes:
    def slot(_: int, id: str, call: Call) -> tuple[Json, list[Json], list[Json]]:
        whole = {"type": "tool-call", "toolCallId": id, "toolName": call.name, "input": json.dumps(call.arguments)}
        if server.habit("only the whole call"):
            return whole, [], []
        return (
            {"type": "tool-input-start", "id": id, "toolName": call.name},
            [{"type": "tool-input-delta", "id": id, "delta": text} for text in server.pieces(call)],
            [{"type": "tool-input-end", "id": id}, whole],
        )

    first, *_, last = answers.vercel_events(server.whole)
    return server.sse([first, *numbered(server, slot), last], named=False)


def gemini(server: Server) -> bytes:
    together = server.habit("all in one chunk")
    return server.sse([answers.gemini(server.whole)] if together else list(answers.gemini_events(server.whole)))


def ollama(server: Server) -> bytes:
    lines = [json.dumps(event) for event in server.disturb(list(answers.ollama_events(server.whole)))]
    return ("\n".join(lines) + "\n" * (not server.habit("no last line break"))).encode()


APIS: dict[str, Callable[[Server], bytes]] = {
    make.__name__: make
    for make in (chat, anthropic, responses, interactions, converse, cohere, mistral, vercel, gemini, ollama)
}


def make(api: str, seed: int) -> Stream:
    server = Server(api, seed)
    body = APIS[api](server)
    edges = [0, *sorted(server.random.choices(range(len(body) + 1), k=4)), len(body)]
    server.stream.chunks = [body[a:b] for a, b in pairwise(edges) if a < b]
    return server.stream
