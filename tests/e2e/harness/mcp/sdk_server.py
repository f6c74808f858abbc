"""A server built on the official Python SDK, which runs in the reference servers' environment.

It serves on stdio. With the argument "http" it prints its URL instead, and is also the
authorization server, where everyone may log in.
"""

import secrets
import socket
import sys
import time
from typing import Annotated

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel


class Accounts:
    """The first access token is never accepted, so a client has to refresh it."""

    def __init__(self):
        self.kept = {}

    async def find(self, *names):
        return self.kept.get(names[-1])

    get_client = load_authorization_code = load_refresh_token = load_access_token = find

    async def register_client(self, client):
        self.kept[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        self.kept[code] = provider.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 600, **vars(params)
        )
        return provider.construct_redirect_uri(
            str(params.redirect_uri), code=code, state=params.state
        )

    def issue(self, grant) -> OAuthToken:
        access, refresh = secrets.token_hex(), secrets.token_hex()
        given = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        if isinstance(grant, provider.RefreshToken):
            self.kept[access] = provider.AccessToken(token=access, **given)
        self.kept[refresh] = provider.RefreshToken(token=refresh, **given)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def exchange_authorization_code(self, _client, code):
        return self.issue(self.kept.pop(code.code))

    async def exchange_refresh_token(self, _client, token, _scopes):
        return self.issue(self.kept.pop(token.token))

    async def revoke_token(self, token):
        del self.kept[token.token]


class Party(BaseModel):
    seats: int
    outside: bool = False


def ask_for_party() -> Elicit[Party]:
    return Elicit("How many are you?", Party)


def book(party: Annotated[Party, Resolve(ask_for_party)]) -> list[str]:
    return [f"seat {number + 1}" for number in range(party.seats)]


def restaurant(**settings) -> MCPServer:
    server = MCPServer("restaurant", instructions="Book before you go.", **settings)
    server.tool()(book)
    return server


def serve_http():
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    auth = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        validate_token_resource=True,
        required_scopes=["book"],
        client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["book"]),
        revocation_options=RevocationOptions(enabled=True),
    )
    app = restaurant(auth=auth, auth_server_provider=Accounts()).streamable_http_app()
    print(f"{origin}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    serve_http() if "http" in sys.argv else restaurant().run()
