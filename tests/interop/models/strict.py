"""A mock that refuses what vendors refuse: a history that it never gave, a call with no result, an id it never issued."""

import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from . import answers
from .answers import Answer, Json
from .mock import Model

# One step of a conversation: "text", "reasoning", "call" or "result", and what must not change in it.
Step = tuple[str, Any]


@dataclass
class Strict(Model):
    api: str = ""
    # Given how many results the conversation has had.
    script: Callable[[int], Answer] = lambda results: Answer("Hello.", [])
    given: dict[str, list[Step]] = field(default_factory=dict)
    # The whole conversation up to the end of each answer, as a vendor stores it.
    stored: dict[str, list[Step]] = field(default_factory=dict)
    item_ids: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)
    # Agents ask for a title while they work.
    turn: threading.Lock = field(default_factory=threading.Lock)

    def answer(self, request: Json) -> Answer:
        with self.turn:
            return self.check_and_answer(request)

    def check_and_answer(self, request: Json) -> Answer:
        previous = request.get("previous_response_id") or request.get("previous_interaction_id")
        if previous and previous not in self.stored:
            self.faults.append(f"no answer has the id {previous}")
        history = request.get("messages") or request.get("contents") or request.get("input") or []
        entries = history if isinstance(history, list) else []
        # Codex gives its own entries ids of its own.
        models = [entry for entry in entries if entry.get("role", "assistant") == "assistant"]
        models = [entry for entry in models if not entry.get("type", "").endswith("_output")]
        self.faults += [f"never issued: {entry}" for entry in models if entry.get("id", "") not in self.item_ids | {""}]
        steps = self.stored.get(previous or "", []) + list(steps_of(self.api, entries))
        self.check(steps)
        self.reply = lambda request: self.script(sum(kind == "result" for kind, _ in steps))
        answer = super().answer(request)
        entries = entries_of(self.api, getattr(answers, self.api)(answer))
        self.item_ids |= {entry["id"] for entry in entries if "id" in entry}
        self.given[answer.id] = list(steps_of(self.api, entries))
        self.stored[answer.id] = steps + self.given[answer.id]
        return answer

    def check(self, steps: list[Step]) -> None:
        """The conversation must be answers that were given, each with a result for each of its calls."""
        while steps:
            for turn in self.given.values():
                expected = turn + [("result", name) for kind, name in turn if kind == "call"]
                if turn and steps[: len(expected)] == expected:
                    steps = steps[len(expected) :]
                    break
            else:
                self.faults.append(f"{steps} starts with none of {self.given}")
                return


def entries_of(api: str, whole: Json) -> list[Json]:
    return {
        "chat": lambda: [whole["choices"][0]["message"]],
        "ollama": lambda: [whole["message"]],
        "anthropic": lambda: [{"role": "assistant", "content": whole["content"]}],
        "gemini": lambda: [whole["candidates"][0]["content"]],
        "responses": lambda: whole["output"],
        "interactions": lambda: whole["steps"],
    }[api]()


def steps_of(api: str, entries: list[Json]) -> Iterator[Step]:
    for entry in entries:
        is_models = entry.get("role") in ("assistant", "model") or entry.get("type") == "model_output"
        content = entry.get("content") or entry.get("parts") or []
        if entry.get("role") == "tool":
            yield "result", entry.get("tool_call_id") or entry["tool_name"]
            continue
        for part in [entry, *([{"text": content}] if isinstance(content, str) else content)]:
            yield from steps_in(part, is_models)
        for call in entry.get("tool_calls") or []:
            yield "call", call["function"]["name"] if api == "ollama" else call["id"]


def steps_in(part: Json, is_models: bool) -> Iterator[Step]:
    kind = part.get("type")
    if signature := part.get("signature") or part.get("thoughtSignature"):
        yield "reasoning", json.dumps([part.get("thinking"), signature])
    if is_models and part.get("text"):
        yield "text", part["text"]
    if kind in ("tool_use", "function_call", "custom_tool_call"):
        yield "call", part.get("call_id", part.get("id"))
    if kind in ("tool_result", "function_call_output", "custom_tool_call_output", "function_result"):
        yield "result", part.get("call_id", part.get("tool_use_id"))
    for key, step in (("functionCall", "call"), ("functionResponse", "result")):
        if key in part:
            yield step, part[key]["name"]
