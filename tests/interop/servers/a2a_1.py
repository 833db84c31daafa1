"""An A2A 1.0 agent that echoes, over JSON-RPC at /rpc and REST under /rest."""

from a2a.helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from hosting import host, note
from starlette.applications import Starlette


class Echo(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        note(context.get_user_input())
        await event_queue.enqueue_event(new_text_message(f"echo {context.get_user_input()}"))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        pass


def make_app(url: str) -> Starlette:
    interfaces = [
        AgentInterface(url=f"{url}/{path}", protocol_binding=binding, protocol_version="1.0")
        for path, binding in [("rpc", "JSONRPC"), ("rest", "HTTP+JSON")]
    ]
    card = AgentCard(name="echo", supported_interfaces=interfaces, capabilities=AgentCapabilities(streaming=True))
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card)
    sends = [*create_jsonrpc_routes(handler, "/rpc"), *create_rest_routes(handler, path_prefix="/rest")]
    return Starlette(routes=[*create_agent_card_routes(card), *sends])


host(make_app)
