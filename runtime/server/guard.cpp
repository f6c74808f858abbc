#include "runtime/server/guard.hpp"

#include <algorithm>

#include "runtime/server/http/errors.hpp"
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

Refusal check_host_and_origin(const Request& request, const ServeOptions& options) {
  const std::string host = fold_case(header_value(request, "host"));
  std::vector<std::string> known = {"localhost", "127.0.0.1", "::1", options.address};
  known.insert(known.end(), options.hosts.begin(), options.hosts.end());
  if (std::ranges::count(request.headers, "host", &Header::name) != 1 ||
      std::ranges::count(known, without_port(host),
                         [](const std::string& name) { return fold_case(name); }) == 0) {
    return "the Host header names no host of this server; see --allow-host";
  }
  const std::string origin = fold_case(header_value(request, "origin"));
  if (!origin.empty() && origin != "http://" + host && origin != "https://" + host) {
    return "pages of other origins may not use this server";
  }
  return {};
}

// Comparing hashes takes no longer for a guess that is nearly right.
bool has_token(const Request& request, const std::string& token) {
  constexpr std::string_view scheme = "bearer ";
  const std::string given = header_value(request, "authorization");
  return fold_case(given.substr(0, scheme.size())) == scheme &&
         digest(trim(std::string_view(given).substr(scheme.size()))) == digest(token);
}

bool has_body(const Request& request) {
  return std::ranges::any_of(request.headers, [](const Header& header) {
    return header.name == "transfer-encoding" ||
           (header.name == "content-length" && header.value != "0");
  });
}

}  // namespace

Router::Match guarded_route(const Router& router, const Request& request,
                            const ServeOptions& options) {
  if (const Refusal refusal = check_host_and_origin(request, options)) {
    throw HttpError(403, *refusal);
  }
  Router::Match match = router.find(request);
  const bool is_public = match.entry->route.traits.is_public;
  if (!is_public && !has_token(request, options.token)) {
    throw HttpError(401, "send the server's token as `Authorization: Bearer TOKEN`",
                    {{"WWW-Authenticate", "Bearer"}});
  }
  if (is_public && has_body(request)) {
    throw HttpError(400, "this path takes no body");
  }
  return match;
}

}  // namespace perdure
