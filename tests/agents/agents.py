"""Real agents, with every approval switched off, and how a mock model asks each for a command or a file."""

import json
import os
import socket
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from models.answers import Answer, Call, Json
from models.mock import Model
from support import CTL, Gate

BIN = Path(os.environ["AGENTS_DIR"]).resolve() / "node_modules/.bin"
PROMPT = "Make the marker."
RESULTS = ('call_output"', '"functionResponse"', '"role": "tool"', '"tool_result"')


@dataclass
class Agent:
    command: list[str]
    shell: Callable[[str], Call]
    write: Callable[[Path], Call]
    env: dict[str, str]
    # Settings files, by their path in the home folder.
    files: dict[str, Json] = field(default_factory=dict)


def claude(url: str) -> Agent:
    return Agent(
        ["claude", "--dangerously-skip-permissions", "--print", PROMPT],
        lambda command: Call("Bash", {"command": command}),
        lambda path: Call("Write", {"file_path": str(path), "content": "text"}),
        # The namespace makes the user root, whom it otherwise refuses that flag.
        {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": url, "IS_SANDBOX": "1"},
    )


def codex(url: str, websocket: bool, scripts: bool = False) -> Agent:
    """With `scripts`, the calls are inside `exec`, which is all that its default model is offered."""
    provider = f'model_providers.mock={{name="mock",base_url="{url}/v1",env_key="CODEX_API_KEY"}}'
    settings = [f'openai_base_url="{url}/v1"'] if websocket else [provider, 'model_provider="mock"']
    command = ["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
    command += [f"--config={setting}" for setting in settings]

    def call(name: str, arguments: Json | str) -> Call:
        script = f"const input = {json.dumps(arguments)};\ntext(await tools.{name}(input));"
        return Call("exec", script) if scripts else Call(name, arguments)

    return Agent(
        [*command, PROMPT],
        lambda command: call("exec_command", {"cmd": command}),
        lambda path: call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch\n"),
        {"CODEX_API_KEY": "dummy"},
    )


def gemini(url: str) -> Agent:
    return Agent(
        ["gemini", "--yolo", "--skip-trust", "--model", "gemini-2.5-flash", "--prompt", PROMPT],
        lambda command: Call("run_shell_command", {"command": command}),
        lambda path: Call("write_file", {"file_path": str(path), "content": "text"}),
        {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url},
        {".gemini/settings.json": {"security": {"auth": {"selectedType": "gemini-api-key"}}}},
    )


def opencode(url: str, package: str) -> Agent:
    provider = {
        "npm": f"@ai-sdk/{package}",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"m": {}},
    }
    return Agent(
        ["opencode", "run", "--model", "mock/m", PROMPT],
        lambda command: Call("bash", {"command": command, "description": "Makes the marker"}),
        lambda path: Call("write", {"filePath": str(path), "content": "text"}),
        {},
        {".config/opencode/opencode.json": {"provider": {"mock": provider}, "permission": "allow"}},
    )


AGENTS: dict[str, Callable[[str], Agent]] = {
    "claude": claude,
    "codex-scripts-websocket": lambda url: codex(url, websocket=True, scripts=True),
    "codex-websocket": lambda url: codex(url, websocket=True),
    "codex-http": lambda url: codex(url, websocket=False),
    "gemini": gemini,
    "opencode-chat": lambda url: opencode(url, "openai-compatible"),
    "opencode-anthropic": lambda url: opencode(url, "anthropic"),
}


class Session:
    """One agent behind the daemon, with a home and a workspace of its own under `folder`."""

    def __init__(
        self,
        make: Callable[[str], Agent],
        gate: Gate,
        serve: Callable[..., str],
        folder: Path,
        model: Model | None = None,
    ) -> None:
        assert [interface for _, interface in socket.if_nameindex()] == ["lo"], "start this with tests/agents/run"
        self.gate, self.model = gate, model or Model()
        self.agent = make(serve(self.model.handler()))
        self.home, self.work = folder / "home", folder / "work"
        for made in (self.home, self.work):
            made.mkdir()
        for path, settings in self.agent.files.items():
            (self.home / path).parent.mkdir(parents=True)
            (self.home / path).write_text(json.dumps(settings))
        # The agents also call home. The daemon refuses that without a lookup.
        gate.ctl("host", "add", "mock", "--allow", "localhost")
        gate.ctl("host", "add", "all-else", "--deny", "*")

    def run(self, *calls: Call, as_agent: str | None = None) -> str:
        """What the agent prints when its model answers with these calls. Only `as_agent` has a workspace."""
        self.model.reply = lambda request: reply(request, list(calls))
        return self.start(as_agent)

    def start(self, as_agent: str | None = None, flags: Sequence[str] = ()) -> str:
        own = {"HOME": str(self.home), "PWD": str(self.work), "PATH": f"{BIN}:{os.environ['PATH']}"}
        launcher = [CTL, "run", "--agent", as_agent, *flags, "--"] if as_agent else []
        done = subprocess.run(
            launcher + self.agent.command,
            cwd=self.work,
            env=(self.gate.admin_env if as_agent else self.gate.env()) | self.agent.env | own,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=500,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def is_the_task(request: Json) -> bool:
    """Agents also warm a connection up, and ask for titles."""
    text = json.dumps(request)
    has_tools = '"tools"' in text or "previous_response_id" in request
    return PROMPT in text and has_tools and request.get("generate") is not False


def reply(request: Json, calls: list[Call]) -> Answer:
    if any(result in json.dumps(request) for result in RESULTS):
        return Answer("Done.", [])
    return Answer("", calls) if is_the_task(request) else Answer("Ready.", [])
