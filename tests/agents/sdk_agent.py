"""An agent on the OpenAI Agents SDK, with a shell: sdk_agent.py PROMPT [--stream] [--json]"""

import asyncio
import subprocess
import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled
from pydantic import BaseModel


class Report(BaseModel):
    summary: str


@function_tool
def bash(command: str) -> str:
    """Runs a command."""
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=False).stdout


async def main(prompt: str, *options: str) -> None:
    set_tracing_disabled(True)
    agent = Agent(name="coder", model="m", tools=[bash], output_type=Report if "--json" in options else None)
    if "--stream" not in options:
        return print((await Runner.run(agent, prompt)).final_output)
    result = Runner.run_streamed(agent, prompt)
    async for _ in result.stream_events():
        pass
    print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
