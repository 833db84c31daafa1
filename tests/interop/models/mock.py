"""A server that speaks every model API, over HTTP and WebSocket."""

import base64
import json
import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler
from typing import Any

from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.utils import accept_key

from . import answers
from .answers import Answer, Json

# A word in the path, and the API that it stands for. The first that matches counts.
PATHS = {
    "chat/completions": "chat",
    "agents/completions": "chat",
    "v2/chat": "cohere",
    "conversations": "mistral",
    "language-model": "vercel",
    "responses": "responses",
    "realtime": "realtime",
    "messages": "anthropic",
    "rawpredict": "anthropic",
    "invoke": "anthropic",
    "generatecontent": "gemini",
    "interactions": "interactions",
    "converse": "converse",
    "api/chat": "ollama",
}


@dataclass
class Model:
    """What the mock answers, and what it was asked."""

    reply: Callable[[Json], Answer] = lambda request: Answer("Hello.", [])
    requests: list[Json] = field(default_factory=list)
    upgrades: int = 0
    # A stream stops at the frame that holds this word: for good if `resume` is None, or until it is set.
    stop_at: bytes | None = None
    resume: threading.Event | None = None
    # A WebSocket's events for a message, in place of those of `reply`.
    events: Callable[[Json], list[Json]] | None = None
    labels_streams: bool = True
    url: str = ""

    def say(self, answer: Answer) -> None:
        self.reply = lambda request: answer

    def answer(self, request: Json) -> Answer:
        self.requests.append(request)
        return replace(self.reply(request), id=f"turn_{len(self.requests)}")

    def handler(self) -> type[BaseHTTPRequestHandler]:
        return type("Handler", (Handler,), {"model": self})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    model: Model

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = self.path.lower()
        api = next((api for word, api in PATHS.items() if word in path), None)
        if api is None:
            return self.send_error(404)
        if "Upgrade" in self.headers:
            return self.converse_in_frames(api)
        answer = self.model.answer(request)
        if request.get("stream") or "stream" in path or self.headers.get("ai-language-model-streaming") == "true":
            return self.stream(*frames(api, path, getattr(answers, f"{api}_events")(answer)))
        body = json.dumps(getattr(answers, api)(answer)).encode()
        self.begin(200, {"Content-Type": "application/json", "Content-Length": str(len(body))})
        self.wfile.write(body)

    do_GET = do_POST

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def stream(self, content_type: str, frames: list[bytes]) -> None:
        label = {"Content-Type": content_type} if self.model.labels_streams else {}
        self.begin(200, label | {"Transfer-Encoding": "chunked"})
        for frame in frames:
            if self.model.stop_at and self.model.stop_at in frame:
                if self.model.resume is None:
                    break
                assert self.model.resume.wait(120)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(frame), frame))
        self.wfile.write(b"0\r\n\r\n")

    def converse_in_frames(self, api: str) -> None:
        accept = accept_key(self.headers["Sec-WebSocket-Key"])
        self.begin(101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept})
        self.model.upgrades += 1
        self.close_connection = True
        socket = ServerProtocol(state=State.OPEN)
        while socket.state is State.OPEN and (data := self.rfile.read1()):
            socket.receive_data(data)
            for frame in socket.events_received():
                if isinstance(frame, Frame) and frame.opcode is Opcode.TEXT:
                    request = json.loads(bytes(frame.data))
                    usual = getattr(answers, f"{api}_events")(self.model.answer(request))
                    for event in self.model.events(request) if self.model.events else usual:
                        socket.send_text(json.dumps(event).encode())
            self.wfile.write(b"".join(socket.data_to_send()))

    def log_message(self, format: str, *args: Any) -> None:
        pass


def frames(api: str, path: str, events: Iterator[Json]) -> tuple[str, list[bytes]]:
    if api == "ollama":
        return "application/x-ndjson", [f"{json.dumps(event)}\n".encode() for event in events]
    if "invoke" in path:
        events = ({"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}} for event in events)
    if path.startswith("/model/"):
        return "application/vnd.amazon.eventstream", [aws_frame(*item) for event in events for item in event.items()]
    return "text/event-stream", [*map(sse_event, events), *[b"data: [DONE]\n\n"] * (api == "chat")]


def sse_event(event: Json) -> bytes:
    name = event.get("type", event.get("event_type"))
    return (f"event: {name}\n" * bool(name) + f"data: {json.dumps(event)}\n\n").encode()


def aws_frame(name: str, payload: Json) -> bytes:
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = headers + json.dumps(payload).encode()
    frame = struct.pack(">II", len(body) + 16, len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + body
    return frame + struct.pack(">I", zlib.crc32(frame))
