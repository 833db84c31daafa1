"""What each preset does to the five built-in tools."""

from http.server import BaseHTTPRequestHandler

import pytest

WRITES = ["post", "put", "patch", "delete"]


@pytest.mark.parametrize(
    ("preset", "allowed"),
    [
        ("network-off", ["time_now"]),
        ("network-readonly", ["web_fetch", "get", "http_head", "dns_lookup", "time_now"]),
        ("internal-only", ["web_fetch"]),
    ],
)
def test_a_preset_allows_only_what_it_says(gate, serve, preset, allowed):
    requests = []

    class Page(BaseHTTPRequestHandler):
        def answer(self):
            requests.append(self.command)
            self.send_response(204)
            self.end_headers()

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    url = serve(Page)
    calls = {
        "web_fetch": ("web_fetch", {"url": url}),
        **{method: ("http_request", {"url": url, "method": method.title()}) for method in ["get", *WRITES]},
        "http_head": ("http_head", {"url": url}),
        "dns_lookup": ("dns_lookup", {"host": "localhost"}),
        "time_now": ("time_now", {}),
    }
    gate.ctl("preset", "apply", preset)

    statuses = {name: gate.invoke("yabanin", tool, **params)[0] for name, (tool, params) in calls.items()}

    assert statuses == {name: 200 if name in allowed else 403 for name in calls}
    assert len(requests) == len([name for name in allowed if "url" in calls[name][1]])
    assert [tool["name"] for tool in gate.api("/api/mcp/yabanin/tools")[1]] == [calls[name][0] for name in allowed]
