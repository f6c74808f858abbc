#pragma once

// The OAuth logins of this machine's user, one for each server's URL. Each is a private file
// outside any store, so no session, backup or bundle has it, and no other URL gets its tokens.
// Processes share a login under a lock, since a refresh token may work only once.
//
// Any thread may use the functions. Those that read, write or send block, and throw an Error that
// holds no secret. Each token that they see is redacted in this process from then on.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/mcp.hpp"
#include "support/json.hpp"
#include "support/net/http.hpp"
#include "support/os/files.hpp"
#include "tools/mcp/wire.hpp"

namespace perdure {

// A server over HTTP does, unless its settings give it an Authorization header.
[[nodiscard]] bool takes_login(const McpServer& server);

// All the WWW-Authenticate headers of a response, as one.
[[nodiscard]] std::string challenge_in(const HttpResponse& response);

// A parameter of its Bearer scheme; empty if absent.
[[nodiscard]] std::string challenge_parameter(std::string_view challenge, std::string_view name);

// The scopes of both lists, each once. What is not well formed for a scope is left out.
[[nodiscard]] std::string scope_union(std::string_view first, std::string_view second);

struct Login {
  std::string url;       // The MCP server's.
  std::string resource;  // What the tokens are for, as RFC 8707 names it.
  std::string issuer;    // Empty if nobody has logged in yet.
  std::string token_endpoint;
  std::string revocation_endpoint;
  std::string client_id;
  std::string client_secret;
  std::string client_method;  // How the client proves itself, by the names of RFC 7591.
  std::string redirect_uri;   // If a person chose it.
  bool is_preregistered = false;
  std::string scope;
  std::string access_token;  // Empty once the login has ended.
  std::string refresh_token;
  Milliseconds renew_at = 0;  // These two are 0 if the token's life is unknown.
  Milliseconds expires_at = 0;
  // What the server asked for when it last turned a request away, for the next login.
  std::string wanted_scope;
  std::string resource_metadata;
};

// With only its URL, if there is none.
[[nodiscard]] Login read_login(const std::string& url);

// Any program that a tool runs can read the files, also those of servers that its agent lacks.
void hide_logins();

// Hold the lock from reading a login until it is written or removed.
[[nodiscard]] Descriptor lock_login(const std::string& url);
void write_login(const Login& login);
void remove_login(const std::string& url);

// Sends a request on an event loop of its own, with a timeout.
[[nodiscard]] HttpResponse fetch(HttpRequest request);

// What went wrong with a request to an authorization server, for a person.
[[nodiscard]] std::string oauth_problem(const HttpResponse& response);

// As application/x-www-form-urlencoded, without the fields that are empty.
[[nodiscard]] std::string form_encoded(const std::vector<Header>& fields);

// Posts the fields as the login's client.
[[nodiscard]] HttpResponse post_as_client(const Login& login, const std::string& endpoint,
                                          std::vector<Header> fields);

// Puts the tokens of a token endpoint's response into the login. False if it has none to use.
[[nodiscard]] bool take_tokens(Login& login, const HttpResponse& response);

struct AccessToken {
  std::string token;  // Empty if there is no login, which a server may not need.
  Milliseconds renew_at = 0;
  std::string problem;  // If set, a person has to log in, and this says why.
};

// The token to send to `url`, which is refreshed if it is due or was the one rejected. Nothing
// while another thread or process is at that. Throws if the authorization server is out of order.
[[nodiscard]] std::optional<AccessToken> try_access(const std::string& url,
                                                    const std::optional<Rejection>& rejection,
                                                    bool may_refresh);

}  // namespace perdure
