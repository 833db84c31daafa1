"""a2a-sdk 0.3 and 1.x, over JSON-RPC and REST, streaming and not."""

import json

import pytest

from support import HERE, OLD_PYTHON, PYTHON, run

TEXT = {"text": "hello"}


@pytest.mark.parametrize(("server", "python"), [("a2a-1", PYTHON), ("a2a-0.3", OLD_PYTHON)], ids=["1", "0.3"])
def test_a_send_through_the_proxy_is_judged_in_every_binding(gate, real_server, server, python):
    agent = real_server(server)
    gate.ctl("peer", "add", "billing", agent.url)

    def send(text):
        return json.loads(run(python, HERE / "clients/a2a_client.py", agent.url, text, env=gate.env()))

    for answer in send("hello"):
        assert "echo hello" in answer
    for answer in send("scan agency.gov"):
        assert "agency.gov" in answer and "echo" not in answer
    gate.deny("a2a:billing")
    for answer in send("again"):
        assert "test-rule" in answer

    assert agent.seen() == ["hello"] * 4
    statuses = [status for status in ["completed", "blocked", "denied"] for _ in range(4)]
    assert [(call["tool"], call["status"]) for call in gate.calls(12)] == [("a2a:billing", s) for s in statuses]


@pytest.mark.parametrize(
    ("server", "path", "message"),
    [
        ("a2a-1", "/rpc", {"role": "ROLE_USER", "parts": [TEXT]}),
        ("a2a-1", "/rest", {"role": "ROLE_USER", "parts": [TEXT]}),
        ("a2a-0.3", "/rpc", {"role": "user", "parts": [{"kind": "text", **TEXT}]}),
        ("a2a-0.3", "/rest", {"role": "ROLE_USER", "content": [TEXT]}),
    ],
)
def test_the_agent_api_sends_to_a_registered_peer(gate, real_server, server, path, message):
    agent = real_server(server)
    gate.ctl("peer", "add", "billing", agent.url + path)

    def send(**more):
        params = {"message": {"messageId": "m1", **message}, **more}
        return gate.api("/api/a2a/send", {"agent": "billing", "params": params})

    status, result = send()
    assert status == 200 and "echo hello" in json.dumps(result), result
    status, answer = send(metadata={"site": "agency.gov"})
    assert (status, answer["error"]["type"]) == (403, "guard_blocked")
    gate.deny("a2a:billing")
    status, answer = send()
    assert (status, answer["error"]["type"]) == (403, "policy_denied")
    assert agent.seen() == ["hello"]
