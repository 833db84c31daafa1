"""An A2A 0.3 agent that echoes, over JSON-RPC at /rpc and REST under /rest."""

from typing import Any

from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard
from a2a.utils import new_agent_text_message
from hosting import host, note


class Echo:
    async def execute(self, context: Any, queue: Any) -> None:
        text = context.get_user_input()
        note(text)
        await queue.enqueue_event(new_agent_text_message(f"echo {text}"))


def make_app(url: str) -> Any:
    card = AgentCard(
        name="echo",
        description="",
        version="1",
        url=f"{url}/rpc",
        additional_interfaces=[{"url": f"{url}/rest", "transport": "HTTP+JSON"}],
        capabilities={"streaming": True},
        default_input_modes=["text"],
        default_output_modes=["text"],
        skills=[],
    )
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore())
    app = A2AStarletteApplication(card, handler).build(rpc_url="/rpc")
    app.mount("/rest", A2ARESTFastAPIApplication(card, handler).build())
    return app


host(make_app)
