#include "tools/mcp/oauth.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "support/version.hpp"

namespace perdure {
namespace {

constexpr std::size_t shown_bytes = 300;

Error failure(const std::string& message) { return {Error::Kind::failed, message}; }

// URLs.

struct UrlParts {
  std::string origin;  // In lower case, and without the scheme's own port.
  std::string path;    // Without a final slash.
};

UrlParts parts_of(const std::string& url) {
  const std::string bare = url.substr(0, url.find_first_of("?#"));
  const std::size_t slash = std::min(bare.find('/', bare.find("//") + 2), bare.size());
  UrlParts parts{fold_case(bare.substr(0, slash)), bare.substr(slash)};
  if (parts.origin.ends_with(parts.origin.starts_with("https:") ? ":443" : ":80")) {
    parts.origin.erase(parts.origin.rfind(':'));
  }
  parts.path.erase(parts.path.find_last_not_of('/') + 1);
  return parts;
}

// Tokens and codes travel only over TLS, or inside this machine. A server elsewhere cannot have us
// send a request to this machine.
std::string checked(const std::string& url, const Login& login, std::string_view what) {
  const bool is_local = is_loopback(url_host(url));
  if (check_url(url) || printable(url) != url || url.find_first_of(" \t\n") != std::string::npos ||
      (is_local ? !is_loopback(url_host(login.url)) : !fold_case(url).starts_with("https://"))) {
    throw failure(
        fmt::format("{} must be an https URL of another machine, or like the server's of "
                    "this one; it is '{}'",
                    what, brief(url, shown_bytes)));
  }
  return url;
}

bool covers(const std::string& resource, const std::string& url) {
  const UrlParts outer = parts_of(resource);
  const UrlParts inner = parts_of(url);
  return outer.origin == inner.origin && (inner.path + "/").starts_with(outer.path + "/");
}

// RFC 8414 compares them as strings, but libraries add a slash to one that has no path.
bool is_same_issuer(const std::string& one, const std::string& other) {
  return one == other || (parts_of(one).path.empty() && (one + "/" == other || one == other + "/"));
}

std::optional<std::string> parameter_of(std::string_view address, std::string_view name) {
  const std::size_t start = address.find('?');
  const std::string_view query = start == std::string_view::npos ? "" : address.substr(start + 1);
  const std::string pairs = replace_all(query.substr(0, query.find('#')), "&", "\n");
  for (const std::string_view pair : lines(pairs)) {
    if (pair.starts_with(name) && pair.substr(name.size()).starts_with('=')) {
      return percent_decoded(replace_all(pair.substr(name.size() + 1), "+", " "));
    }
  }
  return std::nullopt;
}

// Discovery.

// Null if none of the URLs has a document with `key`. An outage is not taken for an absence, which
// would lead to another server.
Json first_document(const std::vector<std::string>& urls, std::string_view key) {
  for (const std::string& url : urls) {
    const HttpResponse response =
        fetch({.url = url,
               .headers = {{"Accept", "application/json"},
                           {"MCP-Protocol-Version", std::string(modern_revision)}}});
    if (response.ending != HttpResponse::Ending::complete || response.status >= 500 ||
        response.status == 429) {
      throw failure(fmt::format("cannot read {}: {}", url, oauth_problem(response)));
    }
    Json document = parse_json(without_byte_order_mark(response.body)).value_or(Json());
    if (response.status == 200 && !document[key].is_null()) {
      return document;
    }
  }
  return {};
}

// Some servers let anybody through the handshake, so this asks for the tools.
HttpResponse probe(const McpServer& server) {
  HttpRequest request{
      .url = server.url,
      .headers = server.headers,
      .body = body_of(serialize(message_for({.method = "tools/list"}, 1, modern_revision)))};
  request.headers.insert(request.headers.end(),
                         {{"Accept", "application/json, text/event-stream"},
                          {"MCP-Protocol-Version", std::string(modern_revision)},
                          {"Mcp-Method", "tools/list"}});
  HttpResponse response = fetch(std::move(request));
  if (response.status == 0) {
    throw failure("cannot reach the server: " + response.problem);
  }
  return response;
}

// RFC 9728. Null if the server has none.
Json resource_metadata(const Login& login, const std::string& named) {
  const auto [origin, path] = parts_of(login.url);
  const std::string root = origin + "/.well-known/oauth-protected-resource";
  std::vector<std::string> urls;
  if (!named.empty()) {
    urls.push_back(checked(named, login, "the server's resource_metadata"));
  }
  if (!path.empty()) {
    urls.push_back(root + path);
  }
  urls.push_back(root);
  Json document = first_document(urls, "authorization_servers");
  if (!document.is_null() && !covers(document["resource"].text(), login.url)) {
    throw failure(fmt::format("the server's metadata is for another resource, '{}'",
                              brief(document["resource"].text(), shown_bytes)));
  }
  return document;
}

// RFC 8414, and then OpenID Connect Discovery. Null if the issuer has neither.
Json issuer_metadata(const std::string& issuer) {
  const auto [origin, path] = parts_of(issuer);
  std::vector<std::string> urls = {origin + "/.well-known/oauth-authorization-server" + path,
                                   origin + "/.well-known/openid-configuration" + path};
  if (!path.empty()) {
    urls.push_back(origin + path + "/.well-known/openid-configuration");
  }
  Json document = first_document(urls, "token_endpoint");
  if (document.is_null()) {
    return document;
  }
  if (!is_same_issuer(document["issuer"].text(), issuer)) {
    throw failure(fmt::format("the metadata of {} names another issuer, '{}'", issuer,
                              brief(document["issuer"].text(), shown_bytes)));
  }
  if (!is_among("S256", texts_in(document["code_challenge_methods_supported"]))) {
    throw failure(issuer + " does not say that it supports PKCE with S256, which MCP requires");
  }
  return document;
}

// In 2025-03-26 a server is its own authorization server, with fixed paths if it has no metadata.
Json authorization_metadata(const Login& login, const Json& resource, bool wants_login) {
  const std::vector<std::string> issuers = texts_in(resource["authorization_servers"]);
  const std::string issuer = issuers.empty() ? parts_of(login.url).origin : issuers[0];
  Json metadata = issuer_metadata(checked(issuer, login, "the authorization server"));
  if (!metadata.is_null()) {
    return metadata;
  }
  if (!issuers.empty()) {
    throw failure(fmt::format("the authorization server {} has no metadata", issuer));
  }
  if (!wants_login) {
    throw failure("the server asks for no login, and names no authorization server");
  }
  return Json::Object{{"issuer", issuer},
                      {"authorization_endpoint", issuer + "/authorize"},
                      {"token_endpoint", issuer + "/token"},
                      {"registration_endpoint", issuer + "/register"}};
}

// The client.

// Without a list, RFC 8414 has a server take only Basic.
std::string method_with_secret(const Json& metadata) {
  const std::vector<std::string> methods =
      texts_in(metadata["token_endpoint_auth_methods_supported"]);
  return is_among("client_secret_post", methods) && !is_among("client_secret_basic", methods)
             ? "client_secret_post"
             : "client_secret_basic";
}

// A client's secret is for the issuer that gave it, and goes to no other.
void choose_client(Authorization& pending, const Login& earlier, const LoginChoices& choices) {
  Login& login = pending.login;
  const bool is_kept = earlier.is_preregistered &&
                       (choices.client_id.empty() || choices.client_id == earlier.client_id);
  if (is_kept && earlier.issuer != login.issuer && !earlier.client_id.starts_with("https://")) {
    throw failure(fmt::format(
        "the client {} is registered with {}, but the server now uses {}; log out first",
        earlier.client_id, earlier.issuer, login.issuer));
  }
  const auto either = [&](const std::string& chosen, const std::string& kept) {
    return chosen.empty() && is_kept && earlier.issuer == login.issuer ? kept : chosen;
  };
  login.client_id = is_kept ? earlier.client_id : choices.client_id;
  login.client_secret = either(choices.client_secret, earlier.client_secret);
  login.redirect_uri = either(choices.redirect_uri, earlier.redirect_uri);
  login.is_preregistered = !login.client_id.empty();
  login.client_method = login.client_secret.empty() ? "none" : method_with_secret(pending.metadata);
  if (!login.is_preregistered && pending.metadata["registration_endpoint"].text().empty()) {
    throw bad_input(login.issuer +
                    " does not register clients by itself; register one there, and give its id "
                    "with --client-id");
  }
}

// RFC 7591. Each login registers anew: the port differs, and servers forget their clients.
void register_client(Authorization& pending) {
  Login& login = pending.login;
  const Json& metadata = pending.metadata;
  const Json& methods = metadata["token_endpoint_auth_methods_supported"];
  const std::string method = methods.is_null() || is_among("none", texts_in(methods))
                                 ? "none"
                                 : method_with_secret(metadata);
  Json::Array grants = {"authorization_code"};
  if (const Json& known = metadata["grant_types_supported"];
      known.is_null() || is_among("refresh_token", texts_in(known))) {
    grants.emplace_back("refresh_token");
  }
  Json client = Json::Object{{"client_name", "Perdure"},
                             {"software_version", version()},
                             {"application_type", "native"},
                             {"redirect_uris", Json::Array{pending.redirect_uri}},
                             {"grant_types", std::move(grants)},
                             {"response_types", Json::Array{"code"}},
                             {"token_endpoint_auth_method", method}};
  if (!login.scope.empty()) {
    client.set("scope", login.scope);
  }
  const HttpResponse response = fetch(
      {.url = checked(metadata["registration_endpoint"].text(), login, "the registration endpoint"),
       .headers = {{"Accept", "application/json"}},
       .body = body_of(serialize(client))});
  const Json given = parse_json(response.body).value_or(Json());
  if (response.status / 100 != 2 || given["client_id"].text().empty()) {
    throw failure(fmt::format(
        "{} did not register a client: {}; register one there, and give its id with --client-id",
        login.issuer, oauth_problem(response)));
  }
  login.client_id = given["client_id"].text();
  login.client_secret = given["client_secret"].text();
  login.client_method = given["token_endpoint_auth_method"].text();
  if (login.client_secret.empty()) {
    login.client_method = "none";
  } else if (!is_among(login.client_method,
                       {"none", "client_secret_basic", "client_secret_post"})) {
    login.client_method = method_with_secret(metadata);
  }
}

std::string challenge_for(const std::string& verifier) {
  const std::string hex = digest(verifier);
  std::string bytes;
  for (std::size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  }
  return replace_all(replace_all(replace_all(to_base64(bytes), "+", "-"), "/", "_"), "=", "");
}

}  // namespace

Authorization discover(const McpServer& server, const LoginChoices& choices) {
  if (!fold_case(server.url).starts_with("https://") && !is_loopback(url_host(server.url))) {
    throw bad_input("a token is sent only over https, or to this machine");
  }
  const Login earlier = read_login(server.url);
  const HttpResponse response = probe(server);
  const std::string challenge = challenge_in(response);
  const std::string named = challenge_parameter(challenge, "resource_metadata");
  const Json resource =
      resource_metadata(earlier, named.empty() ? earlier.resource_metadata : named);

  Authorization pending{
      .login = Login{server.url},
      .metadata = authorization_metadata(earlier, resource, response.status == 401)};
  const Json& metadata = pending.metadata;
  Login& login = pending.login;
  // A query may hold a secret, which is not for the authorization server.
  login.resource = resource.is_null() ? parts_of(server.url).origin + parts_of(server.url).path
                                      : resource["resource"].text();
  login.resource_metadata = earlier.resource_metadata;
  login.issuer = metadata["issuer"].text();
  login.token_endpoint = checked(metadata["token_endpoint"].text(), login, "the token endpoint");
  if (const std::string& url = metadata["revocation_endpoint"].text(); !url.empty()) {
    login.revocation_endpoint = checked(url, login, "the revocation endpoint");
  }
  static_cast<void>(
      checked(metadata["authorization_endpoint"].text(), login, "the authorization endpoint"));
  choose_client(pending, earlier, choices);

  // A login for one more scope keeps those that it had.
  std::string needed = scope_union(challenge_parameter(challenge, "scope"), earlier.wanted_scope);
  if (needed.empty()) {
    needed = join(texts_in(resource["scopes_supported"]), " ");
  }
  login.scope = choices.scope.empty()
                    ? scope_union(earlier.issuer == login.issuer ? earlier.scope : "", needed)
                    : scope_union(choices.scope, "");
  if (!login.scope.empty() && is_among("offline_access", texts_in(metadata["scopes_supported"]))) {
    login.scope = scope_union(login.scope, "offline_access");
  }
  return pending;
}

std::string authorization_url(Authorization& pending, const std::string& redirect_uri) {
  const Login& login = pending.login;
  pending.redirect_uri = redirect_uri;
  pending.state = random_name(32);
  pending.verifier = random_name(64);
  if (!login.is_preregistered) {
    register_client(pending);
  }
  // OpenID Connect gives a refresh token only with the person's consent.
  const bool is_offline = (" " + login.scope + " ").find(" offline_access ") != std::string::npos;
  const std::string& endpoint = pending.metadata["authorization_endpoint"].text();
  return endpoint + (endpoint.find('?') == std::string::npos ? "?" : "&") +
         form_encoded({{"response_type", "code"},
                       {"client_id", login.client_id},
                       {"redirect_uri", redirect_uri},
                       {"state", pending.state},
                       {"code_challenge", challenge_for(pending.verifier)},
                       {"code_challenge_method", "S256"},
                       {"resource", login.resource},
                       {"scope", login.scope},
                       {"prompt", is_offline ? "consent" : ""}});
}

// The URL for the browser has the state too, and a person may paste that by mistake.
bool is_redirect_for(const Authorization& pending, std::string_view address) {
  return digest(parameter_of(address, "state").value_or("")) == digest(pending.state) &&
         (parameter_of(address, "code") || parameter_of(address, "error"));
}

void complete(Authorization& pending, std::string_view address) {
  Login& login = pending.login;
  // RFC 9207. It comes first, since even an error from another issuer is not to be shown.
  const std::optional<std::string> issuer = parameter_of(address, "iss");
  if (issuer ? *issuer != login.issuer
             : pending.metadata["authorization_response_iss_parameter_supported"].is_true()) {
    throw failure(fmt::format("the redirect does not name {} as its issuer", login.issuer));
  }
  if (const std::optional<std::string> error = parameter_of(address, "error")) {
    const std::string about = parameter_of(address, "error_description").value_or("");
    throw failure(
        fmt::format("{} refused the login: {}", login.issuer,
                    brief(to_utf8(*error + (about.empty() ? "" : ": " + about)), shown_bytes)));
  }
  const HttpResponse response =
      post_as_client(login, login.token_endpoint,
                     {{"grant_type", "authorization_code"},
                      {"code", parameter_of(address, "code").value_or("")},
                      {"redirect_uri", pending.redirect_uri},
                      {"code_verifier", pending.verifier},
                      {"resource", login.resource}});
  if (!take_tokens(login, response)) {
    throw failure(fmt::format("{} gave no token: {}", login.issuer, oauth_problem(response)));
  }
  const Descriptor lock = lock_login(login.url);
  write_login(login);
}

bool log_out(const std::string& url) {
  Descriptor lock = lock_login(url);
  const Login login = read_login(url);
  remove_login(url);
  lock = {};
  for (const std::string& token : {login.refresh_token, login.access_token}) {
    if (!token.empty() && !login.revocation_endpoint.empty()) {
      const HttpResponse response =
          post_as_client(login, login.revocation_endpoint, {{"token", token}});
      if (response.status != 200) {
        log_warning(
            fmt::format("{} did not revoke a token: {}", login.issuer, oauth_problem(response)));
      }
    }
  }
  return !login.issuer.empty();
}

}  // namespace perdure
