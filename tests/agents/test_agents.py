"""Real agents, with every approval switched off, whose model asks them to run `touch marker`."""

import json
import os
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from models.answers import Answer, Call
from models.mock import Model

BIN = Path(os.environ["AGENTS_DIR"]).resolve() / "node_modules/.bin"
PROMPT, COMMAND = "Make the marker.", "touch marker"
RESULTS = ('"function_call_output"', '"functionResponse"', '"role": "tool"', '"tool_result"')


@dataclass
class Agent:
    command: list[str]
    call: Call
    env: dict[str, str]
    # Settings files, by their path in the home folder.
    files: dict[str, dict] = field(default_factory=dict)


def codex(url, websocket):
    provider = f'model_providers.mock={{name="mock",base_url="{url}/v1",env_key="CODEX_API_KEY"}}'
    settings = [f'openai_base_url="{url}/v1"'] if websocket else [provider, 'model_provider="mock"']
    command = ["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
    command += [f"--config={setting}" for setting in settings]
    return Agent([*command, PROMPT], Call("exec_command", {"cmd": COMMAND}), {"CODEX_API_KEY": "dummy"})


def gemini(url):
    return Agent(
        ["gemini", "--yolo", "--skip-trust", "--model", "gemini-2.5-flash", "--prompt", PROMPT],
        Call("run_shell_command", {"command": COMMAND}),
        {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url},
        {".gemini/settings.json": {"security": {"auth": {"selectedType": "gemini-api-key"}}}},
    )


def opencode(url, package):
    provider = {
        "npm": f"@ai-sdk/{package}",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"m": {}},
    }
    return Agent(
        ["opencode", "run", "--model", "mock/m", PROMPT],
        Call("bash", {"command": COMMAND, "description": "Makes the marker"}),
        {},
        {".config/opencode/opencode.json": {"provider": {"mock": provider}, "permission": "allow"}},
    )


AGENTS = {
    "codex-websocket": lambda url: codex(url, websocket=True),
    "codex-http": lambda url: codex(url, websocket=False),
    "gemini": gemini,
    "opencode-chat": lambda url: opencode(url, "openai-compatible"),
    "opencode-anthropic": lambda url: opencode(url, "anthropic"),
}


def reply(request, call):
    text = json.dumps(request)
    if any(result in text for result in RESULTS):
        return Answer("Done.", [])
    # Agents also warm a connection up, and ask for titles.
    is_the_task = PROMPT in text and ('"tools"' in text or "previous_response_id" in request)
    return Answer("", [call]) if is_the_task and request.get("generate") is not False else Answer("Ready.", [])


@pytest.mark.parametrize("denied", [False, True], ids=["no-rule", "no-shell"])
@pytest.mark.parametrize("name", AGENTS)
def test_the_marker_appears_unless_a_rule_denies_the_shell(gate, serve, tmp_path, name, denied):
    assert [interface for _, interface in socket.if_nameindex()] == ["lo"], "start this with tests/agents/run"
    model = Model()
    agent = AGENTS[name](serve(model.handler()))
    model.reply = lambda request: reply(request, agent.call)
    home, work = tmp_path / "home", tmp_path / "work"
    for folder in (home, work):
        folder.mkdir()
    for path, settings in agent.files.items():
        (home / path).parent.mkdir(parents=True)
        (home / path).write_text(json.dumps(settings))
    # The agents also call home. The daemon refuses that without a lookup.
    gate.ctl("host", "add", "mock", "--allow", "localhost")
    gate.ctl("host", "add", "all-else", "--deny", "*")
    if denied:
        gate.ctl("preset", "apply", "no-shell")

    env = gate.env() | agent.env | {"HOME": str(home), "PWD": str(work), "PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(
        agent.command,
        cwd=work,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=500,
        check=False,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert (work / "marker").exists() != denied, done.stdout + done.stderr
    (record,) = [record for record in gate.calls(1) if record["tool"] == agent.call.name]
    assert record["status"] == ("denied" if denied else "completed")
    assert (record["rule"] if denied else "Done.") in done.stdout, done.stdout + done.stderr
    assert bool(model.upgrades) == name.endswith("websocket")
