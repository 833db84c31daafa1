"""What the daemon sends to a collector and a webhook, as their official packages read it."""

import base64
import json
import queue
import secrets
import subprocess

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from standardwebhooks import Webhook

from models.answers import Answer, Call
from models.mock import Handler, Model
from test_everyday_clients import Reader

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def receiver(statuses=()):
    received, statuses = queue.Queue(), list(statuses)

    class Receiver(Handler, Reader):
        def do_POST(self):
            received.put((self.path, dict(self.headers), self.body()))
            self.begin(statuses.pop(0) if statuses else 200, {"Content-Length": "0"})

    return Receiver, received


def ask(gate, serve, env):
    model = Model()
    model.reply = lambda _: Answer("", [Call("wipe", {})])
    command = ["curl", "-sS", "-H", f"traceparent: 00-{TRACE}-{SPAN}-01", "--json", '{"model":"m","messages":[]}']
    return subprocess.Popen(
        [*command, serve(model.handler()) + "/v1/chat/completions"], env=env, stdout=subprocess.DEVNULL
    )


def test_a_run_is_a_trace(start_gate, serve):
    handler, received = receiver()
    gate = start_gate(f'otel.endpoint = "{serve(handler)}"')
    gate.ctl("agent", "add", "coder")
    gate.ctl("policy", "add", "no", "--deny", "wipe")
    variables = gate.ctl("env", "--agent", "coder")
    assert ask(gate, serve, gate.admin_env | variables).wait(30) == 0
    spans = {}
    while len(spans) < 2:
        path, headers, body = received.get(timeout=30)
        assert (path, headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        spans |= {
            span.name: span
            for span in ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
        }
    chat, call = spans["chat m"], spans["execute_tool wipe"]
    of_chat, of_call = (
        {it.key: it.value.string_value or it.value.int_value for it in span.attributes} for span in (chat, call)
    )
    assert chat.trace_id == call.trace_id != bytes.fromhex(TRACE)
    assert [(link.trace_id.hex(), link.span_id.hex()) for link in chat.links] == [(TRACE, SPAN)]
    assert (of_chat["gen_ai.usage.input_tokens"], of_chat["toolgate.run"]) == (1, variables["TOOLGATE_RUN"])
    assert (of_call["gen_ai.tool.name"], of_call["toolgate.rule"], call.status.code) == ("wipe", "no", 2)
    assert chat.start_time_unix_nano <= call.start_time_unix_nano <= call.end_time_unix_nano


def test_the_webhook_is_signed_and_tried_again(start_gate, serve, tmp_path):
    (handler, received), secret = receiver([503]), "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    (tmp_path / "key").write_text(secret + "\r\n")
    gate = start_gate(f'[approvals]\nwebhook = "{serve(handler)}/hook"\nwebhook_secret_file = "{tmp_path / "key"}"')
    gate.ctl("policy", "add", "careful", "--ask", "wipe")
    client = ask(gate, serve, gate.env())
    tries = [received.get(timeout=30) for _ in range(2)]
    first, second = (Webhook(secret).verify(body, headers) for _, headers, body in tries)
    assert first == second and tries[0][1]["webhook-id"] == tries[1][1]["webhook-id"] == first["id"]
    assert "wipe" in first["text"] and first["url"] in first["text"] and first["id"] in first["url"], json.dumps(first)
    gate.ctl("approval", "approve", first["id"])
    assert client.wait(30) == 0
