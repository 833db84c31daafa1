"""From no rules to tight ones, and approvals, with a real MCP client."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from peers import EVERYTHING, assert_refused, mcp_session, text_of
from support import CTL, wait_for

READ = ("read", {"query": "notes"})


def test_monitor_suggest_replay_apply_enforce(gate, real_server):
    notes, draft = real_server("mcp-2"), gate.home / "rules.yaml"
    gate.ctl("agent", "add", "coder")
    gate.ctl("server", "add", "notes", notes.url + "/mcp")
    env = gate.env("coder")

    gate.ctl("mode", "monitor")
    gate.deny("*")
    [result] = mcp_session("python-2", env, notes.url + "/mcp", READ).results
    assert text_of(result) == 'found "notes"'
    assert gate.calls(1)[0]["monitored"] is True
    gate.ctl("policy", "remove", "test-rule")

    draft.write_text(gate.ctl_text("suggest"))
    replay = gate.ctl("replay", draft)
    assert (replay["calls"], replay["changed"], replay["unjudged"]) == (1, 1, 0)
    [change] = replay["changes"]
    assert (change["tool"], change["before"], change["after"]) == ("mcp:notes:read", "deny", "allow")
    gate.ctl("apply", draft)
    gate.ctl("mode", "enforce")

    session = mcp_session("python-2", env, notes.url + "/mcp", READ, ("wipe", {}))
    assert session.tools == ["read"]
    assert text_of(session.results[0]) == 'found "notes"'
    assert session.results[1]["_meta"]["toolgate/refusal"]["type"] == "policy_denied"
    assert notes.seen() == ['read "notes"'] * 2


@pytest.mark.parametrize("path", ["streamable", "legacy", "stdio"])
def test_an_approval_may_edit_a_call_but_not_past_the_guard(gate, real_server, path):
    server = {
        "streamable": lambda: real_server("everything").url + "/mcp",
        "legacy": lambda: real_server("everything-sse").url + "/sse",
        "stdio": lambda: [CTL, "mcp-stdio", "--server", "local", "--", "node", EVERYTHING, "stdio"],
    }[path]()
    gate.ctl("policy", "add", "test-rule", "--ask", "echo")
    answers = [
        ["approve", "--arguments", '{"message": "edited"}'],
        ["approve", "--arguments", '{"message": "see agency.gov"}'],
        ["reject"],
    ]

    with ThreadPoolExecutor() as pool:
        running = pool.submit(mcp_session, "python-1", gate.env(), server, *[("echo", {"message": "asked"})] * 3)
        for verb, *options in answers:
            [pending] = wait_for(lambda: gate.ctl("approval", "list"), "a pending call")
            gate.ctl("approval", verb, pending["id"], *options)
        edited, blocked, rejected = running.result().results

    assert text_of(edited) == "Echo: edited"
    assert_refused(blocked, "guard_blocked", "government-domains")
    assert rejected["isError"] and "rejected" in text_of(rejected)
    assert [call["status"] for call in gate.calls(3)] == ["completed", "blocked", "denied"]
