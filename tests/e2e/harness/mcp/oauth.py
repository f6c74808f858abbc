"""An MCP server that wants a token, its authorization server, and a person's browser."""

import base64
import hashlib
import json
import re
import secrets
import threading
import urllib.request
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from harness.machine import Machine, Process, Result
from harness.mcp.servers import HttpMcp, McpHandler
from harness.server import Handler, Post, Response, Server


def as_json(body: dict, status: int = 200) -> Response:
    return Response(json.dumps(body), status, {"Content-Type": "application/json"})


def query_of(url: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url).query))


class Authority(Server):
    """A refresh token works once, and a second use ends the login, as OAuth 2.1 advises."""

    def __init__(self):
        super().__init__(self.respond_to)
        self.metadata = {
            "issuer": self.url,
            "code_challenge_methods_supported": ["S256"],
            "scopes_supported": ["offline_access"],
        }
        for name in ["authorization", "token", "registration", "revocation"]:
            self.metadata[f"{name}_endpoint"] = f"{self.url}/{name}"
        self.pages["/.well-known/oauth-authorization-server"] = self.metadata
        self.clients: dict[str, dict] = {}
        self.asked: list[dict] = []  # What each browser came with.
        self.codes: dict[str, dict] = {}
        self.access: dict[str, dict] = {}  # The tokens that hold, with what each was granted for.
        self.refresh: dict[str, dict] = {}
        self.issued: list[str] = []
        self.refreshes = 0
        self.life = 3600
        self.before_refresh = lambda: None  # It may return a response.
        self.lock = threading.Lock()

    def consent(self, url: str, **changes) -> str:
        """The address to which a browser that opens `url` is sent."""
        asked = query_of(url)
        assert url.startswith(f"{self.url}/authorization?")
        assert asked["redirect_uri"] in self.clients[asked["client_id"]]["redirect_uris"]
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        self.asked.append(asked)
        code = secrets.token_hex()
        self.codes[code] = asked
        given = {"code": code, "state": asked["state"], "iss": self.url} | changes
        return f"{asked['redirect_uri']}?{urlencode(given)}"

    def respond_to(self, post: Post) -> Response:
        if post.path == "/registration":
            client = json.loads(post.body) | {"client_id": secrets.token_hex(4)}
            self.clients[client["client_id"]] = client
            return as_json(client, 201)
        fields = dict(parse_qsl(post.body.decode()))
        if secret := self.clients[fields["client_id"]].get("secret"):
            pair = f"{fields['client_id']}:{secret}".encode()
            assert post.headers["Authorization"] == f"Basic {base64.b64encode(pair).decode()}"
        if post.path == "/revocation":
            self.access.pop(fields["token"], None)
            self.refresh.pop(fields["token"], None)
            return Response()
        if fields["grant_type"] == "refresh_token":
            return self.before_refresh() or self.renew(fields)
        asked = self.codes.pop(fields["code"])
        proof = base64.urlsafe_b64encode(hashlib.sha256(fields["code_verifier"].encode()).digest())
        assert asked["code_challenge"] == proof.decode().rstrip("=")
        assert all(
            fields[name] == asked[name] for name in ["client_id", "redirect_uri", "resource"]
        )
        return self.issue(asked)

    def renew(self, fields: dict) -> Response:
        with self.lock:
            self.refreshes += 1
            asked = self.refresh.pop(fields["refresh_token"], None)
            self.access.clear()
            if asked is None:
                self.refresh.clear()
                return as_json({"error": "invalid_grant"}, 400)
            assert fields["resource"] == asked["resource"]
            return self.issue(asked)

    def issue(self, asked: dict) -> Response:
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.access[access] = self.refresh[refresh] = asked
        self.issued += [access, refresh]
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return as_json(tokens | {"expires_in": self.life})


class MetadataHandler(McpHandler):
    def do_GET(self):  # noqa: N802
        (Handler if self.path.startswith("/.well-known") else McpHandler).do_GET(self)


class GuardedMcp(HttpMcp):
    """Every request needs the scope `read`, and a call needs the argument `scope` too."""

    def __init__(self, folder: Path, authority: Authority, revision: str):
        super().__init__(folder, revision)
        self.authority = authority
        self.server.RequestHandlerClass = MetadataHandler
        self.metadata = {"resource": self.entry["url"], "authorization_servers": [authority.url]}
        self.server.pages["/.well-known/oauth-protected-resource/mcp"] = self.metadata

    def respond(self, post: Post) -> Response:
        token = post.headers.get("Authorization", "").removeprefix("Bearer ")
        granted = self.authority.access.get(token)
        if granted is None:
            challenge = 'Basic scope="no", Bearer realm="a \\"b\\", scope=no", scope="read"'
            return Response("", 401, {"WWW-Authenticate": challenge})
        assert granted["resource"] == self.entry["url"]
        scope = json.loads(post.body).get("params", {}).get("arguments", {}).get("scope", "read")
        if scope not in granted["scope"].split():
            challenge = f'Bearer error="insufficient_scope", scope="{scope}"'
            return Response("", 403, {"WWW-Authenticate": challenge})
        return super().respond(post)


def begin_login(perdure: Machine, agent: Path, *options) -> tuple[Process, str]:
    """Starts a login to the server "s", and returns it with the URL that it shows."""
    process = perdure.spawn("mcp", "login", agent, "s", *options)
    return process, re.search(r"^ +(http\S+)", process.await_error("address here."), re.M)[1]


def browse(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        return page.read().decode()


def log_in(perdure: Machine, agent: Path, authority: Authority, *options) -> Result:
    process, url = begin_login(perdure, agent, *options)
    browse(authority.consent(url))
    return process.finish()
