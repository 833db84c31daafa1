"""Sends a text in each binding, streamed and not, on either major version of a2a-sdk. Prints what the caller reads."""

import asyncio
import json
import sys
from importlib.metadata import version
from typing import Any

import a2a.client as sdk
from a2a import types


async def connect(url: str, binding: str, streaming: bool, text: str) -> Any:
    if version("a2a-sdk").startswith("0."):
        config = sdk.ClientConfig(streaming=streaming, supported_transports=[binding])
        return (await sdk.ClientFactory.connect(url, config)).send_message(sdk.create_text_message_object(content=text))
    client = await sdk.create_client(url, sdk.ClientConfig(streaming=streaming, supported_protocol_bindings=[binding]))
    message = types.Message(message_id="m1", role=types.Role.ROLE_USER, parts=[types.Part(text=text)])
    return client.send_message(types.SendMessageRequest(message=message))


async def send(url: str, binding: str, streaming: bool, text: str) -> str:
    try:
        return " ".join([str(event) async for event in await connect(url, binding, streaming, text)])
    except Exception as error:  # noqa: BLE001 - its text is what is tested
        return f"{type(error).__name__}: {error}"


url, text = sys.argv[1:]
ways = [(binding, streaming) for binding in ["JSONRPC", "HTTP+JSON"] for streaming in [False, True]]
print(json.dumps([asyncio.run(send(url, *way, text)) for way in ways]))
