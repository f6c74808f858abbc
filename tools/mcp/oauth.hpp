#pragma once

// Logging in to an MCP server: OAuth's authorization code flow with PKCE, as MCP profiles it. The
// caller takes a person's browser to the authorization server, and brings back the redirect.
//
// The functions block, and any thread may use them. They throw an Error that holds no secret. A
// server is one with its references filled in.

#include <string>
#include <string_view>

#include "state/definition/mcp.hpp"
#include "tools/mcp/login.hpp"

namespace perdure {

// What a person can say of a login. Each may be empty.
struct LoginChoices {
  std::string client_id;  // Registered by hand, or the URL of a client's metadata document.
  std::string client_secret;
  std::string scope;  // In place of what the server asks for.
  std::string redirect_uri;
};

// A login under way.
struct Authorization {
  Login login;
  Json metadata;  // The authorization server's.
  std::string redirect_uri;
  std::string state;
  std::string verifier;
};

// Finds the server's authorization server and scopes. A client that was registered by hand for an
// earlier login is kept, with its `redirect_uri`, unless the issuer has changed.
[[nodiscard]] Authorization discover(const McpServer& server, const LoginChoices& choices);

// Registers a client if there is none, and gives the URL for the browser.
[[nodiscard]] std::string authorization_url(Authorization& pending,
                                            const std::string& redirect_uri);

// Whether a URL, or the target of a request, is the redirect for this login.
[[nodiscard]] bool is_redirect_for(const Authorization& pending, std::string_view address);

// Redeems the code in such a redirect, and saves the login.
void complete(Authorization& pending, std::string_view address);

// Removes the login, and asks its authorization server to revoke it. False if there was none.
bool log_out(const std::string& url);

}  // namespace perdure
