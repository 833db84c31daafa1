"""Real clients under `run --confine`, against mocks that demand the real key and echo it."""

import base64
import io
import json
import secrets
import subprocess

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from models.mock import Handler, Model
from support import BARE_ENV, HERE, PYTHON, run
from test_everyday_clients import Reader


def add_secret(gate, name, value, *flags):
    gate.ctl("secret", "add", name, "--host", "localhost", "--file", "-", *flags, input=value)


def confined(gate, *command, cwd):
    return gate.ctl_text("run", "--agent", "coder", "--confine", "--", *command, cwd=cwd)


def botocores_signature(handler, body, credentials):
    fields = dict(part.strip().split("=") for part in handler.headers["Authorization"].split(" ", 1)[1].split(","))
    key_id, _, region, service, _ = fields["Credential"].split("/")
    headers = {name: handler.headers[name] for name in fields["SignedHeaders"].split(";")}
    request = AWSRequest(handler.command, f"https://{handler.headers['Host']}{handler.path}", headers, body)
    request.context["timestamp"] = handler.headers["X-Amz-Date"]
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(credentials, service, region)
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    return (key_id, fields["Signature"]) == (credentials.access_key, expected)


@pytest.mark.parametrize("session_token", [None, secrets.token_urlsafe(60)], ids=["user", "session"])
def test_the_sdks_work_and_see_only_placeholders(gate, serve, tmp_path, session_token):
    openai_key, anthropic_key = f"sk-proj-{secrets.token_hex(40)}", f"sk-ant-api03-{secrets.token_hex(48)}"
    aws = Credentials(
        "AKIA" + base64.b32encode(secrets.token_bytes(10)).decode(), secrets.token_urlsafe(30), session_token
    )
    leaked, mock = f"ghp_{secrets.token_hex(18)}", Model()

    class Demanding(Handler, Reader):
        model = mock

        def do_POST(self):
            body, given = self.body(), self.headers["Authorization"] or self.headers["X-Api-Key"]
            if given.startswith("AWS4"):
                is_right = botocores_signature(self, body, aws) and self.headers["X-Amz-Security-Token"] == aws.token
            else:
                is_right = given.removeprefix("Bearer ") == (
                    anthropic_key if self.path == "/v1/messages" else openai_key
                )
            self.close_connection = True
            if not is_right or self.path.startswith("/bucket"):
                return self.begin(
                    200 if is_right else 403, {"Content-Length": "0", "X-Echo": given, "Connection": "close"}
                )
            self.rfile = io.BytesIO(body)
            super().do_POST()

        do_PUT = do_HEAD = do_POST

        def begin(self, status, headers):
            super().begin(status, headers | {"Connection": "close"})

    gate.ctl("agent", "add", "coder")
    gate.ctl("leaks", "refuse")
    add_secret(gate, "openai", openai_key, "--env", "OPENAI_API_KEY")
    add_secret(gate, "anthropic", anthropic_key, "--env", "ANTHROPIC_API_KEY")
    add_secret(gate, "aws", " ".join(filter(None, [aws.access_key, aws.secret_key, aws.token])), "--aws")

    output = confined(gate, PYTHON, HERE / "clients/with_keys.py", serve(Demanding), leaked, cwd=tmp_path)

    assert output.count("Hello.") == 3 and "Credential=AKIA" in output
    assert not [key for key in (openai_key, anthropic_key, aws.access_key, aws.secret_key) if key in output]
    # Signing anew is what lets a Bedrock request be edited.
    assert leaked not in json.dumps(mock.requests) and "key removed" in json.dumps(mock.requests[-1])


def test_curl_and_git_log_in_with_a_placeholder(gate, serve, tmp_path):
    token = f"ghp_{secrets.token_hex(18)}"
    basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()

    class Forge(Reader):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            body = self.body()
            if self.headers["Authorization"] not in (f"Basic {basic}", f"token {token}"):
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="forge"')
                self.send_header("Content-Length", "0")
                return self.end_headers()
            if path == "/user":
                return self.answer("text/plain", self.headers["Authorization"].encode())
            cgi = {"GIT_PROJECT_ROOT": str(tmp_path), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "coder"}
            cgi |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
            cgi["CONTENT_TYPE"] = self.headers["Content-Type"] or ""
            output = subprocess.check_output(["git", "http-backend"], input=body, env=BARE_ENV | cgi)
            head, _, content = output.partition(b"\r\n\r\n")
            self.answer(head.decode().split("Content-Type: ")[1].split()[0], content)

        do_POST = do_GET

    host = serve(Forge).removeprefix("https://")
    run("git", "init", "--quiet", "--bare", tmp_path / "origin.git", env=BARE_ENV)
    gate.ctl("agent", "add", "coder")
    add_secret(gate, "github", token, "--env", "GH_TOKEN")
    script = f"""set -e
        test "$(curl -fsS -H "Authorization: token $GH_TOKEN" https://{host}/user)" = "token $GH_TOKEN"
        git clone -q https://x-access-token:$GH_TOKEN@{host}/origin.git work && cd work
        git -c user.name=Test -c user.email=test@localhost commit -q --allow-empty -m pushed
        git push -q origin HEAD:main && env && cat .git/config"""

    assert token not in confined(gate, "sh", "-c", script, cwd=tmp_path)
    assert "pushed" in run("git", "-C", tmp_path / "origin.git", "log", "main", env=BARE_ENV)
