#include "checkpoints/git/git_settings.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "checkpoints/git/git_command.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A star stands for the name of a remote, a branch or a submodule.
constexpr auto url_keys =
    std::to_array<std::string_view>({"remote.*.url", "remote.*.pushurl", "remote.pushdefault",
                                     "branch.*.remote", "branch.*.pushremote", "submodule.*.url"});
constexpr auto plain_keys = std::to_array<std::string_view>({"remote.*.fetch",
                                                             "remote.*.push",
                                                             "remote.*.tagopt",
                                                             "remote.*.promisor",
                                                             "remote.*.partialclonefilter",
                                                             "branch.*.merge",
                                                             "branch.*.rebase",
                                                             "submodule.active",
                                                             "submodule.*.active",
                                                             "submodule.*.ignore",
                                                             "core.filemode",
                                                             "core.autocrlf",
                                                             "core.eol",
                                                             "core.sparsecheckout",
                                                             "core.sparsecheckoutcone",
                                                             "index.sparse",
                                                             "pull.rebase",
                                                             "push.default",
                                                             "user.name",
                                                             "user.email"});

constexpr std::size_t max_settings = 10'000;  // Writing each takes a process.

// A name with a colon is a URL, which may hold credentials, so it is left to match nothing.
std::string key_pattern(std::string_view key) {
  const std::size_t first = key.find('.');
  const std::size_t last = key.rfind('.');
  if (first == last || key.find(':') != std::string_view::npos) {
    return std::string(key);
  }
  return std::string(key.substr(0, first)) + ".*" + std::string(key.substr(last));
}

// What follows a colon is otherwise a port.
bool may_end_in_password(std::string_view authority) {
  const std::size_t colon = authority.find(':');
  return colon != std::string_view::npos &&
         !std::ranges::all_of(authority.substr(colon + 1), is_digit);
}

// Nothing if Git would hand it to a helper program, or it is unclear where a password ends.
std::optional<std::string> portable_url(std::string_view url) {
  const auto is_in_scheme = [](char c) {
    return is_alphanumeric(c) || c == '+' || c == '-' || c == '.';
  };
  std::string_view scheme(url.begin(), std::ranges::find_if_not(url, is_in_scheme));
  const std::string_view after = url.substr(scheme.size());
  if (url.starts_with('-') || after.starts_with("::")) {
    return std::nullopt;
  }
  scheme = after.starts_with("://") ? url.substr(0, scheme.size() + 3) : "";
  const bool is_web = is_among(scheme, {"http://", "https://", "ftp://", "ftps://"});
  if (!is_web &&
      !is_among(scheme, {"", "ssh://", "git+ssh://", "ssh+git://", "git://", "file://"})) {
    return std::nullopt;
  }
  std::string_view rest = url.substr(scheme.size());
  const std::string_view authority = rest.substr(0, rest.find('/'));
  if (is_web && may_end_in_password(authority) &&
      rest.find('@', authority.size()) != std::string_view::npos) {
    return std::nullopt;
  }
  std::string user;  // On the web, a token often stands in its place.
  if (const std::size_t at = authority.rfind('@'); at != std::string_view::npos) {
    user = is_web ? "" : std::string(authority.substr(0, std::min(at, authority.find(':')))) + '@';
    rest.remove_prefix(at + 1);
  }
  return std::string(scheme) + user +
         std::string(is_web ? rest.substr(0, rest.find_first_of("?#")) : rest);
}

}  // namespace

GitSettings portable_settings(std::string_view listing) {
  GitSettings settings;
  std::size_t count = 0;
  for (const std::string_view item : git_items(listing, '\0')) {
    const std::string_view key = item.substr(0, item.find('\n'));
    const std::string_view written = key == item ? "true" : item.substr(key.size() + 1);
    std::optional<std::string> value;
    if (is_among(key_pattern(key), url_keys)) {
      value = portable_url(written);
    } else if (is_among(key_pattern(key), plain_keys)) {
      value = written;
    }
    if (value && value->find('\n') == std::string::npos && ++count <= max_settings) {
      settings[std::string(key)] += *value + '\n';
    }
  }
  return settings;
}

std::string settings_listing(const GitSettings& settings) {
  std::string listing;
  for (const auto& [key, values] : settings) {
    for (const std::string_view value : git_items(values, '\n')) {
      listing += key + '\n' + std::string(value) + '\0';
    }
  }
  return listing;
}

bool is_partial_clone(const GitSettings& settings) {
  return std::ranges::any_of(
      settings, [](const auto& setting) { return setting.first.ends_with(".promisor"); });
}

}  // namespace perdure
