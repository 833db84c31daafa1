"""Each agent as `init` sets it up: its files and network confined, its key in the daemon, and its run on record."""

import secrets
import tempfile
from pathlib import Path

import pytest
from agents import AGENTS, Session, is_the_task

from models.answers import Answer
from support import CTL, run


@pytest.mark.parametrize("name", AGENTS)
def test_a_confined_run_works_and_is_told_before_and_after_a_restart(gate, serve, name):
    # The other tests' folders are under /run, which --confine hides.
    with tempfile.TemporaryDirectory() as folder:
        session = Session(AGENTS[name], gate, serve, Path(folder))
        key, variable = (
            "sk-" + secrets.token_hex(24),
            next((it for it in session.agent.env if it.endswith("_KEY")), "A_KEY"),
        )
        run(CTL, "init", "--yes", env=gate.admin_env)
        gate.ctl("secret", "add", "model", "--host", "localhost", "--env", variable, "--file", "-", input=key)
        commands, answers = ["git push --force", "env > marker; make"], []

        def reply(request):
            is_next = commands and (is_the_task(request) or "previous_response_id" in request and len(commands) == 1)
            answers.append(Answer("", [session.agent.shell(commands.pop(0))]) if is_next else Answer("Done.", []))
            return answers[-1]

        session.model.reply = reply
        (session.work / "Makefile").write_text("all:\n\t-touch ~/outside\n\ttouch made\n")
        session.start("coder", ["--confine", "--workspace", "."])
        assert key not in (session.work / "marker").read_text()
        assert (session.work / "made").exists() and not (session.home / "outside").exists()

    [listed] = gate.ctl("runs", "list")
    story = gate.ctl("runs", "show", listed["id"])
    calls = [(step["parts"][0]["command"], step["status"]) for step in story["steps"] if step.get("parts")]
    assert calls == [("git push", "denied"), ("env", "completed")]
    # The mock counts one token in and one out for each answer.
    assert (story["input_tokens"], story["output_tokens"]) == (len(answers), len(answers))
    assert variable == "A_KEY" or any(step.get("secrets") for step in story["steps"])
    gate.restart()
    assert gate.ctl("runs", "show", listed["id"]) == story
