#include "support/secrets.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "support/error.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t shortest_secret = 4;

// Shorter lines of a value, such as the braces of a JSON key file, are found in any text.
constexpr std::size_t shortest_secret_line = 20;

using Words = std::initializer_list<std::string_view>;

bool is_made_of(std::string_view text, bool (*is_of_kind)(char), std::string_view others = {}) {
  return std::ranges::all_of(
      text, [&](char c) { return is_of_kind(c) || others.find(c) != std::string_view::npos; });
}

// Base64 can start with a slash too, but hardly with a folder in small letters.
bool is_path(std::string_view value) {
  const std::size_t start = value.find('/') + 1;
  return (value.starts_with('/') || value.starts_with("./") || value.starts_with("~/")) &&
         is_made_of(value.substr(start, value.find('/', start) - start), is_lower, "._") &&
         value.find_first_of("+=@?\n") == std::string_view::npos;
}

// With no user and no query, and a path too short to be that of a webhook.
bool is_bare_url(std::string_view value) {
  constexpr std::size_t longest_path = 8;
  const std::size_t path = value.find('/', value.find("//") + 2);
  return (value.starts_with("http://") || value.starts_with("https://")) &&
         is_made_of(value, is_alphanumeric, ":/.-") &&
         (path == std::string_view::npos || value.size() - path <= longest_path);
}

// Such as NODE_ENV=production. Hiding it would garble every text that has the word, and keep out of
// a bundle every file that does. When in doubt, a value is a secret.
bool is_plain_setting(const std::string& name, std::string_view value) {
  constexpr std::size_t longest_number = 5;
  constexpr std::size_t longest_choice = 24;
  const std::string words = "_" + fold_case(name) + "_";
  const auto has = [&](std::string_view part) { return words.find(part) != std::string::npos; };
  const auto ends_in = [&](std::string_view word) {
    return words.ends_with(fmt::format("_{}_", word));
  };
  if (std::ranges::any_of(Words{"auth", "code", "cookie", "cred", "key", "pass", "_pat_", "_pin_",
                                "private", "_pw", "secret", "session", "token"},
                          has)) {
    return false;
  }
  const Words common = {"true",       "false",     "none",     "auto",     "debug",       "info",
                        "warn",       "warning",   "error",    "test",     "development", "staging",
                        "production", "default",   "enabled",  "disabled", "json",        "stdio",
                        "utf-8",      "localhost", "127.0.0.1"};
  const Words choices = {"env",     "environment", "mode",      "level",    "format",   "region",
                         "lang",    "language",    "locale",    "tz",       "timezone", "host",
                         "version", "type",        "transport", "encoding", "model",    "provider",
                         "name",    "branch",      "dir",       "accept"};
  return is_path(value) || is_bare_url(value) || std::ranges::count(common, fold_case(value)) > 0 ||
         (value.size() <= longest_number && is_made_of(value, is_digit, ".")) ||
         (value.size() <= longest_choice && is_made_of(value, is_alphanumeric, "._-/") &&
          std::ranges::any_of(choices, ends_in));
}

// The value, and the parts of it that are secret alone: a header's token, and the lines of a key.
std::vector<std::string_view> telling_parts(std::string_view value) {
  std::vector<std::string_view> parts = {value};
  for (const std::string_view scheme : {"Bearer ", "Basic ", "Token "}) {
    if (value.starts_with(scheme) && value.size() >= scheme.size() + shortest_secret) {
      parts.push_back(value.substr(scheme.size()));
    }
  }
  for (const std::string_view line : lines(value)) {
    if (line.size() < value.size() && trim(line).size() >= shortest_secret_line) {
      parts.push_back(trim(line));
    }
  }
  return parts;
}

// As it is, and as it stands in a JSON string. Python escapes all that is not ASCII, PHP that and
// slashes, and Go what HTML would read.
std::set<std::string> spellings_of(std::string_view text) {
  const std::string quoted = serialize(text);
  const std::string escaped = quoted.substr(1, quoted.size() - 2);
  const std::string ascii = escaped_to_ascii(escaped);
  const std::string for_html = replace_all(
      replace_all(replace_all(escaped, "&", "\\u0026"), "<", "\\u003c"), ">", "\\u003e");
  return {std::string(text),
          escaped,
          replace_all(escaped, "/", "\\/"),
          ascii,
          replace_all(ascii, "/", "\\/"),
          for_html};
}

// Each spelling to hide with its stand-in. Longest first, as one value may hold another.
Secrets spellings(const Secrets& secrets) {
  Secrets all;
  for (const auto& [name, whole] : secrets) {
    const std::string_view value = trim(whole);
    if (value.size() < shortest_secret || is_plain_setting(name, value)) {
      continue;
    }
    const std::string stand_in = "[secret " + name + "]";
    for (const std::string_view part : telling_parts(value)) {
      for (const std::string& spelling : spellings_of(part)) {
        all.push_back({stand_in, spelling});
      }
    }
  }
  std::ranges::stable_sort(all, std::greater(), [](const Secret& s) { return s.value.size(); });
  return all;
}

std::string with_stand_ins(const Secrets& all_spellings, std::string text) {
  for (const auto& [stand_in, value] : all_spellings) {
    text = replace_all(text, value, stand_in);
  }
  return text;
}

// The first place before `cut` from which `value` goes on past it, or may once more has come.
std::size_t start_across(std::string_view text, std::size_t cut, std::string_view value) {
  std::size_t at = cut - std::min(cut, value.size() - 1);
  while (at < cut && !value.starts_with(text.substr(at, value.size()))) {
    ++at;
  }
  return at;
}

// Files that hold credentials.

// Parts of a path that has a slash put at each end: "/.env." starts a name, ".p12/" ends one.
constexpr auto credential_names = std::to_array<std::string_view>({
    // Environment files.
    "/.env.",
    "/.env-",
    "/.env_",
    "/.envrc/",
    ".env/",
    // Private keys and key stores.
    "/id_rsa/",
    "/id_dsa/",
    "/id_ecdsa/",
    "/id_ecdsa_sk/",
    "/id_ed25519/",
    "/id_ed25519_sk/",
    ".p12/",
    ".pfx/",
    ".ppk/",
    ".jks/",
    ".keystore/",
    // Folders.
    "/.ssh/",
    "/.gnupg/",
    "/.aws/",
    "/.azure/",
    "/.kube/",
    "/.config/gcloud/",
    "/.config/gh/",
    // Logins. A remote's URL in .git/config may hold a token.
    "/.netrc/",
    "/.git-credentials/",
    "/.git/config/",
    "/.npmrc/",
    "/.pypirc/",
    "/.pgpass/",
    "/.my.cnf/",
    "/.htpasswd/",
    "/.vault-token/",
    "/.docker/config.json/",
    "/.cargo/credentials",
    "/.gem/credentials/",
});

}  // namespace

Secrets read_secrets(const std::vector<std::string>& names) {
  Secrets secrets;
  for (const std::string& name : names) {
    if (const char* value = std::getenv(name.c_str()); value != nullptr && *value != '\0') {
      secrets.push_back({name, value});
    }
  }
  return secrets;
}

std::string secret_value(const Secrets& secrets, std::string_view name) {
  const auto found = std::ranges::find(secrets, name, &Secret::name);
  return found == secrets.end() ? "" : found->value;
}

std::string redact(const Secrets& secrets, std::string_view text) {
  return with_stand_ins(spellings(secrets), std::string(text));
}

Redactor::Redactor(const Secrets& secrets) : spellings_(spellings(secrets)) {}

std::string Redactor::add(std::string_view piece) {
  held_ += piece;
  std::size_t cut = held_.size();
  // Values may overlap, so moving the cut for one can put it inside another.
  for (std::size_t before = SIZE_MAX; std::exchange(before, cut) != cut;) {
    for (const Secret& spelling : spellings_) {
      cut = start_across(held_, cut, spelling.value);
    }
  }
  std::string ready = held_.substr(0, cut);
  held_.erase(0, cut);
  return with_stand_ins(spellings_, std::move(ready));
}

std::string Redactor::finish() { return with_stand_ins(spellings_, std::exchange(held_, {})); }

std::string mask(const Secrets& secrets, std::string_view text) {
  std::string masked(text);
  for (const Secret& secret : spellings(secrets)) {
    masked = replace_all(masked, secret.value, std::string(secret.value.size(), '\xFF'));
  }
  return masked;
}

bool holds_secret(const Secrets& secrets, std::string_view text) {
  return std::ranges::any_of(spellings(secrets), [&](const Secret& secret) {
    return text.find(secret.value) != std::string_view::npos;
  });
}

std::string redact_cut(const Secrets& secrets, std::string_view text) {
  std::string clean = redact(secrets, text);
  for (const auto& [stand_in, value] : spellings(secrets)) {
    for (std::size_t length = value.size() - 1; length >= shortest_secret; --length) {
      if (clean.ends_with(std::string_view(value).substr(0, length))) {
        return clean.replace(clean.size() - length, length, stand_in);
      }
    }
  }
  return clean;
}

std::string fill_secrets(const Secrets& secrets, const std::vector<std::string>& allowed,
                         std::string_view text, std::string_view what) {
  std::string filled;
  while (true) {
    const std::size_t open = text.find("${");
    const std::size_t close = text.find('}', open);
    if (close == std::string_view::npos) {
      return filled.append(text);
    }
    const std::string_view name = text.substr(open + 2, close - open - 2);
    const std::string value = secret_value(secrets, name);
    if (value.empty() || std::ranges::count(allowed, name) == 0) {
      throw bad_input(fmt::format("{} needs {} to be set and listed under `env`", what, name));
    }
    filled.append(text.substr(0, open)).append(value);
    text.remove_prefix(close + 1);
  }
}

bool is_credential_path(std::string_view path) {
  std::string enclosed = "/" + fold_case(path) + "/";
  // A file such as .env.example shows which settings there are, and is meant to be shared.
  for (const std::string_view ending : {"example/", "sample/", "template/", "dist/"}) {
    if (enclosed.ends_with(ending) &&
        enclosed.rfind("/.env") == enclosed.rfind('/', enclosed.size() - 2)) {
      enclosed.resize(enclosed.rfind("/.env") + 1);
    }
  }
  return std::ranges::any_of(credential_names, [&](std::string_view name) {
    return enclosed.find(name) != std::string::npos;
  });
}

bool holds_private_key(std::string_view content) {
  for (const std::string_view armor : {"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"}) {
    std::string_view rest = content;
    for (auto at = rest.find(armor); at != std::string_view::npos; at = rest.find(armor)) {
      rest.remove_prefix(at + armor.size());
      // A line end follows in a key, escaped if it is inside JSON; a quote in code that reads keys.
      if (rest.starts_with('\n') || rest.starts_with('\r') || rest.starts_with('\\')) {
        return true;
      }
    }
  }
  return content.starts_with("PuTTY-User-Key-File-");
}

}  // namespace perdure
