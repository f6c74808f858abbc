#include "runtime/server/guards.hpp"

#include <algorithm>
#include <vector>

#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::string without_port(const std::string& host) {
  if (host.starts_with('[')) {
    return host.substr(1, host.find(']') - 1);
  }
  return host.substr(0, host.find(':'));
}

void check_host(const Request& request, const ServeOptions& options) {
  const std::string host = fold_case(header_value(request, "host"));
  std::vector<std::string> known = {"localhost", "127.0.0.1", "::1", options.address};
  known.insert(known.end(), options.hosts.begin(), options.hosts.end());
  if (std::ranges::count(request.headers, "host", &Header::name) != 1 ||
      std::ranges::count(known, without_port(host),
                         [](const std::string& name) { return fold_case(name); }) == 0) {
    throw HttpError(403, "the Host header names no host of this server; see --allow-host");
  }
}

bool has_named_origin(const Request& request, const ServeOptions& options) {
  const std::string origin = fold_case(header_value(request, "origin"));
  return !origin.empty() && std::ranges::any_of(options.origins, [&](const std::string& named) {
    return named == "*" || fold_case(named) == origin;
  });
}

void check_origin(const Request& request, const ServeOptions& options, bool claims_a_user) {
  const std::string host = fold_case(header_value(request, "host"));
  const std::string origin = fold_case(header_value(request, "origin"));
  if (origin.empty() || origin == "http://" + host || origin == "https://" + host) {
    return;
  }
  if (!has_named_origin(request, options)) {
    throw HttpError(403, "a page of this origin may not use the server; see --allow-origin");
  }
  if (!claims_a_user) {
    throw HttpError(403, "a page of another origin may use this server only with a user's token");
  }
}

std::string bearer_of(const Request& request) {
  constexpr std::string_view scheme = "bearer ";
  const std::string given = header_value(request, "authorization");
  return fold_case(given.substr(0, scheme.size())) == scheme
             ? std::string(trim(std::string_view(given).substr(scheme.size())))
             : "";
}

// Comparing hashes takes no longer for a guess that is nearly right.
bool has_servers_token(const Request& request, const ServeOptions& options) {
  const std::string given = bearer_of(request);
  return !given.empty() && digest(given) == digest(options.token);
}

bool has_body(const Request& request) {
  return std::ranges::any_of(request.headers, [](const Header& header) {
    return header.name == "transfer-encoding" ||
           (header.name == "content-length" && header.value != "0");
  });
}

}  // namespace

std::string user_token_in(const Request& request, const ServeOptions& options) {
  const std::string token = bearer_of(request);
  return may_be_token(token) && !has_servers_token(request, options) ? token : "";
}

void check_origins(const ServeOptions& options) {
  for (const std::string& origin : options.origins) {
    const std::size_t mark = origin.find("://");
    const std::string host = mark == std::string::npos ? "" : origin.substr(mark + 3);
    const bool has_default_port = (origin.starts_with("http:") && host.ends_with(":80")) ||
                                  (origin.starts_with("https:") && host.ends_with(":443"));
    if (origin != "*" &&
        (host.empty() || host.find_first_of("/?#*, ") != std::string::npos || has_default_port)) {
      throw bad_input("'" + brief(origin, 100) +
                      "' is not an origin as a browser sends it, such as https://shop.example or "
                      "http://localhost:3000, with no path and no default port");
    }
  }
}

std::vector<Header> cross_origin_headers(const Request& request, const ServeOptions& options) {
  if (!has_named_origin(request, options)) {
    return {};
  }
  return {{"Access-Control-Allow-Origin", header_value(request, "origin")},
          {"Access-Control-Expose-Headers", "*"},
          {"Vary", "Origin"}};
}

std::optional<Response> preflight_response(const Router& router, const Request& request,
                                           const ServeOptions& options) {
  const std::string method = header_value(request, "access-control-request-method");
  if (request.method != "OPTIONS" || method.empty()) {
    return std::nullopt;
  }
  check_host(request, options);
  check_origin(request, options, true);  // The request itself has to bring the token.
  const Route& route = router.find({method, request.target}).entry->route;
  if (route.traits.audience != Audience::users) {
    throw HttpError(403, "this path is not for a user's token");
  }
  Response response{200, "{}"};
  response.headers.push_back({"Access-Control-Allow-Methods", route.method});
  // The wildcard does not stand for Authorization.
  response.headers.push_back({"Access-Control-Allow-Headers", "Authorization, *"});
  response.headers.push_back({"Access-Control-Max-Age", "600"});
  return response;
}

Router::Match guarded_route(const Router& router, const Request& request,
                            const std::optional<Grant>& grant, const ServeOptions& options) {
  check_host(request, options);
  const bool claims_a_user = !user_token_in(request, options).empty();
  check_origin(request, options, claims_a_user);
  Router::Match match = router.find(request);
  const Audience audience = match.entry->route.traits.audience;
  if (audience == Audience::anyone) {
    if (has_body(request)) {
      throw HttpError(400, "this path takes no body");
    }
  } else if (!grant && !has_servers_token(request, options)) {
    throw HttpError(401,
                    claims_a_user ? "that token has expired, or is not one of this store"
                                  : "send the server's token as `Authorization: Bearer TOKEN`",
                    {{"WWW-Authenticate", "Bearer"}});
  } else if (grant && audience != Audience::users) {
    throw bad_input("this path needs the server's token", ErrorCode::forbidden);
  }
  return match;
}

}  // namespace perdure
