"""The upstream: an MCP server with a slow stream, over TLS on loopback. It notes each call that reaches it."""

import json
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Origin(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        tool = call["params"]["name"]
        with (folder / "calls").open("a") as calls:
            print(tool, file=calls)
        result = {"content": [{"type": "text", "text": f"ran {tool}"}]}
        self.begin("application/json")
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}).encode())

    def do_GET(self) -> None:
        """`/N` ticks for N seconds."""
        self.begin("text/plain")
        for _ in range(int(self.path[1:]) * 10):
            self.wfile.write(b"tick\n")
            time.sleep(0.1)
        self.wfile.write(b"end\n")

    def begin(self, content_type: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def shutdown_request(self, request: ssl.SSLSocket) -> None:
        """A body with no length is whole only if TLS is closed in good order."""
        try:
            request.unwrap()
        except OSError:
            pass
        request.close()


folder = Path(sys.argv[1])
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(folder / "origin.pem", folder / "origin.key")
server = Server(("127.0.0.1", 8443), Origin)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
