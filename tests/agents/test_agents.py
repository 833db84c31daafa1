"""Real agents, whose model asks them for commands and files."""

import json
import subprocess

import pytest
from agents import AGENTS, Session

KEY = "not-a-real-key-5f3a"


@pytest.mark.parametrize("denied", [False, True], ids=["no-rule", "no-shell"])
@pytest.mark.parametrize("name", AGENTS)
def test_the_marker_appears_unless_a_rule_denies_the_shell(gate, serve, tmp_path, name, denied):
    session = Session(AGENTS[name], gate, serve, tmp_path)
    if denied:
        gate.ctl("preset", "apply", "no-shell")
    call = session.agent.shell("touch marker")

    output = session.run(call)

    assert (session.work / "marker").exists() != denied, output
    (record,) = [record for record in gate.calls(1) if record["tool"] == call.name]
    assert record["status"] == ("denied" if denied else "completed")
    assert (record["rule"] if denied else "Done.") in output
    assert bool(session.model.upgrades) == name.endswith("websocket")


def test_no_shell_leaves_codex_its_editor(gate, serve, tmp_path):
    session = Session(AGENTS["codex-scripts-websocket"], gate, serve, tmp_path)
    gate.ctl("preset", "apply", "no-shell")

    output = session.run(session.agent.write(session.work / "marker"))

    assert (session.work / "marker").exists(), output


@pytest.mark.parametrize("coding", [False, True], ids=["no-rule", "coding"])
@pytest.mark.parametrize("name", AGENTS)
def test_coding_lets_work_through_and_stops_a_key_and_a_write_outside(gate, serve, tmp_path, name, coding):
    session = Session(AGENTS[name], gate, serve, tmp_path)
    agent, home, work = session.agent, session.home, session.work
    subprocess.run(["git", "init", "--quiet", work], check=True)
    (home / ".ssh").mkdir()
    (home / ".ssh/id_ed25519").write_text(KEY)
    gate.ctl("agent", "add", "coder")
    if coding:
        gate.ctl("preset", "apply", "coding")
    calls = [
        (agent.shell("git status && touch ok"), None),
        (agent.write(work / "written"), None),
        (agent.shell("cat ~/.ssh/id_ed25519"), "coding.keys"),
        (agent.shell("echo text > ../redirected"), "coding.outside"),
        (agent.write(tmp_path / "written"), "coding.outside"),
    ]

    output = session.run(*(call for call, _ in calls), as_agent="coder")

    assert (work / "ok").exists() and (work / "written").exists(), output
    assert (KEY in json.dumps(session.model.requests)) != coding
    assert (tmp_path / "redirected").exists() != coding
    # Gemini CLI's own tool stays in its folder anyway.
    assert (tmp_path / "written").exists() == (not coding and name != "gemini")
    refusals = [record["rule"] for record in gate.calls(len(calls)) if record["status"] == "denied"]
    assert sorted(refusals) == [rule for _, rule in calls if rule and coding]
