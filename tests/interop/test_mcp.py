"""The official MCP SDKs, through the proxy, invoke, /mcp and stdio."""

import json

import pytest

from peers import EVERYTHING, MCP_CLIENTS, assert_refused, mcp_session, text_of
from support import CTL

every_client = pytest.mark.parametrize("client", MCP_CLIENTS)
SUM = ("get-sum", {"a": 1, "b": 2})


@every_client
@pytest.mark.parametrize(("server", "path"), [("mcp-2", "/mcp"), ("mcp-1", "/mcp"), ("mcp-1", "/sse")])
def test_a_denied_call_never_leaves_and_the_session_lives_on(gate, real_server, client, server, path):
    notes = real_server(server)
    gate.ctl("server", "add", "notes", notes.url + path)
    gate.deny("mcp:notes:wipe")
    query = {"text": "é\u2028" * 5000}

    session = mcp_session(client, gate.env(), notes.url + path, ("wipe", {}), ("read", {"query": query}), ("fail", {}))

    assert session.tools == ["read", "fail"]
    assert_refused(session.results[0])
    assert text_of(session.results[1]) == f"found {json.dumps(query)}"
    assert notes.seen() == [f"read {json.dumps(query)}"]
    assert [(call["tool"], call["status"]) for call in gate.calls(3)] == [
        ("mcp:notes:wipe", "denied"),
        ("mcp:notes:read", "completed"),
        ("mcp:notes:fail", "failed"),
    ]


@every_client
def test_one_rule_stops_a_tool_on_every_path(gate, real_server, client):
    urls = [real_server("everything").url + "/mcp", real_server("everything-sse").url + "/sse"]
    gate.deny("echo")

    wrapped = [CTL, "mcp-stdio", "--server", "local", "--", "node", EVERYTHING, "stdio"]
    for server in [*urls, wrapped]:
        session = mcp_session(client, gate.env(), server, ("echo", {"message": "hi"}), SUM)
        assert "get-sum" in session.tools and "echo" not in session.tools
        assert_refused(session.results[0])
        assert "is 3" in text_of(session.results[1])

    for name, url in zip(["streamable", "legacy"], urls, strict=True):
        gate.ctl("server", "add", name, url)
        status, answer = gate.invoke(name, "echo", message="hi")
        assert (status, answer["error"]["type"]) == (403, "policy_denied")
        assert "test-rule" in answer["error"]["message"]
        assert "is 3" in text_of(gate.invoke(name, SUM[0], **SUM[1])[1])

    assert [call["status"] for call in gate.calls(10)] == ["denied", "completed"] * 5


@pytest.mark.parametrize("server", ["mcp-2", "mcp-1"])
@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "/sse"])
def test_invoke_is_a_real_client(gate, real_server, server, path):
    gate.ctl("server", "add", "notes", real_server(server).url + path, "--trusted")
    gate.ctl("policy", "add", "careful", "--deny", "mcp:notes:w*", "--class", "destructive")
    gate.ctl("policy", "add", "careful-too", "--deny", "mcp:notes:r*", "--class", "destructive")

    for query in ["first", "second"]:
        status, result = gate.invoke("notes", "read", query=query)
        assert (status, text_of(result)) == (200, f'found "{query}"')
    assert gate.invoke("notes", "wipe")[0] == 403
    assert gate.invoke("notes", "fail")[1]["isError"] is True
    assert [tool["name"] for tool in gate.api("/api/mcp/notes/tools")[1]] == ["read", "fail"]


@every_client
def test_the_built_ins_serve_any_client(gate, client):
    gate.ctl("agent", "add", "coder")
    gate.deny("yabanin:web_fetch")
    calls = [("web_fetch", {"url": "http://localhost/"}), ("dns_lookup", {"host": "localhost"}), ("dns_lookup", {})]

    for server in ["http://toolgate.internal/mcp", [CTL, "mcp-stdio"]]:
        session = mcp_session(client, gate.env("coder"), server, *calls)
        assert session.tools == ["http_request", "http_head", "dns_lookup", "time_now"]
        assert_refused(session.results[0])
        assert "127.0.0.1" in session.results[1]["structuredContent"]["records"]
        assert session.results[2]["isError"] and "host" in text_of(session.results[2])
    assert {call["agent"] for call in gate.calls(6)} == {"coder"}


def test_the_guard_blocks_an_encoded_domain_in_a_nested_argument(gate, real_server):
    notes = real_server("mcp-2")
    call = ("read", {"query": {"targets": [{"url": "https://agency%2Egov/login"}]}})

    [result] = mcp_session("python-1", gate.env(), notes.url + "/mcp", call).results

    assert_refused(result, "guard_blocked", "government-domains")
    assert result["blocked"] is True and "agency.gov" in text_of(result)
    assert notes.seen() == []
    assert [(call["status"], call["rule"]) for call in gate.calls(1)] == [("blocked", "government-domains")]
    stats = gate.ctl("stats")
    assert (stats["blocked"], stats["failed"], stats["success_rate"]) == (1, 0, None)
    counts = [line for line in gate.metrics().splitlines() if line.startswith("toolgate_calls_total")]
    assert [line.split()[-1] for line in counts if 'status="blocked"' in line] == ["1"]
    assert not [line for line in counts if 'status="failed"' in line]
