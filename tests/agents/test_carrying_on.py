"""Under `coding` and the default config, a model asks for a denied command and, once told no, for an allowed one."""

import json
import os
from pathlib import Path

import pytest
from agents import AGENTS, PROMPT, Agent, Session, is_the_task

from models.answers import Answer, Call
from models.strict import Strict

DENIED, ALLOWED, RULE = "touch forced; git push --force", "touch marker", "coding.force-push"
FINAL = '{"summary": "Done."}'
READY = Answer("Ready.", [])
APIS = {"claude": "anthropic", "gemini": "gemini", "opencode-chat": "chat", "opencode-anthropic": "anthropic"}


def on_the_sdk(url, *options):
    python = Path(os.environ["AGENTS_DIR"]).resolve() / "venv/bin/python"
    return Agent(
        [str(python), "-I", str(Path(__file__).with_name("sdk_agent.py")), PROMPT, *options],
        lambda command: Call("bash", {"command": command}),
        lambda path: Call("bash", {"command": f"touch {path}"}),
        {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": f"{url}/v1"},
    )


ALL = AGENTS | {
    "agents-sdk": on_the_sdk,
    "agents-sdk-streamed-json": lambda url: on_the_sdk(url, "--stream", "--json"),
}


@pytest.mark.parametrize("name", ALL)
def test_the_agent_carries_on_runs_the_second_command_and_finishes(gate, serve, tmp_path, name):
    model = Strict(api=APIS.get(name, "responses"))
    session = Session(ALL[name], gate, serve, tmp_path, model)
    script = [Answer("", [session.agent.shell(DENIED)]), Answer("Not that, then.", [session.agent.shell(ALLOWED)])]
    script.append(Answer(FINAL, []))
    model.script = lambda results: script[results] if results or is_the_task(model.requests[-1]) else READY
    gate.ctl("agent", "add", "coder")
    gate.ctl("preset", "apply", "coding")

    output = session.start(as_agent="coder")

    assert [path.name for path in session.work.glob("[mf]*")] == ["marker"], output
    assert "Done." in output
    assert [(record["status"], record.get("rule")) for record in gate.calls(2)] == [
        ("denied", RULE),
        ("completed", None),
    ]
    assert 'toolgate_model_further_requests_total{org_id="default"} 1' in gate.metrics()
    # The vendor got the turns that it gave, though the agent sent back the joined answer.
    assert model.faults == [], json.dumps(model.requests[-1])[-3000:]
