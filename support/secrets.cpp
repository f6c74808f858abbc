#include "support/secrets.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "support/error.hpp"
#include "support/secret_rule.hpp"
#include "support/spellings.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view stand_in_start = "[secret ";

constexpr std::size_t shortest_cut = 4;
constexpr std::size_t most_added = 256;

bool is_in_name(char c) { return is_upper(c) || is_digit(c) || c == '_'; }

// Its first word is in capitals, by which find_stand_in() tells it from prose.
std::string stand_in_for(std::string name) {
  for (char& c : std::span(name).first(std::min(name.find(' '), name.size()))) {
    c = is_alphanumeric(c) ? to_upper(c) : '_';
  }
  return fmt::format("{}{}]", stand_in_start, name);
}

// The label is a part of the spelling, so that text in pieces needs no looking back. The escaped
// quote comes first, or the plain one would be put in its place.
void add_after_labels(Spellings& spellings, const std::string& name, const std::string& password,
                      const std::string& stand_in) {
  const std::string variable = name.substr(0, name.find(' '));
  for (const std::string label :
       {"password", "Password", "PASSWORD", "pwd", "Pwd", variable.c_str()}) {
    for (const char* sign :
         {R"(\": \")", R"(\":\")", R"(=\")", R"( = \")", R"(: \")", R"(": ")", R"(":")", "=\"",
          " = \"", ": \"", "': '", "='", " = '", ": '", "=", " = ", ": "}) {
      const std::string start = label + sign;
      spellings.add_text(start + password, start + stand_in);
    }
  }
}

void add_spellings(Spellings& spellings, const Secret& secret) {
  const std::string stand_in = stand_in_for(secret.name);
  const SecretParts parts = secret_parts(secret);
  for (const std::string& text : parts.telling) {
    spellings.add_text(text, stand_in);
    spellings.add_base64(text, stand_in);
  }
  for (const std::string& login : parts.logins) {
    spellings.add_text(login + '@',
                       fmt::format("{}:{}@", login.substr(0, login.find(':')), stand_in));
    spellings.add_base64(login, stand_in);
  }
  for (const std::string& password : parts.plain) {
    add_after_labels(spellings, secret.name, password, stand_in);
    spellings.add_base64(password, stand_in);
  }
}

// What add_secret() was given.
struct Added {
  std::mutex mutex;
  std::deque<Secret> secrets;
  std::shared_ptr<const Spellings> spellings = std::make_shared<Spellings>();
};

Added& added() {
  // Never destroyed, as a thread may redact while the process exits.
  static Added& all = *new Added();
  return all;
}

std::shared_ptr<const Spellings> added_spellings() {
  const std::scoped_lock lock(added().mutex);
  return added().spellings;
}

Spellings spellings_of(const Secrets& secrets) {
  Spellings spellings;
  for (const Secret& secret : secrets) {
    add_spellings(spellings, secret);
  }
  return spellings;
}

// Gives the matches of the given and the added secrets as if they were of one Spellings.
class Search {
 public:
  Search(const Spellings& given, std::string_view text)
      : given_(&given), text_(text), of_given_(given.find(text, 0)) {}

  Spellings::Match next(std::size_t from) {
    if (of_given_.at < from) {
      of_given_ = given_->find(text_, from);
    }
    if (of_added_.at < from) {
      of_added_ = added_->find(text_, from);
    }
    if (of_given_.at != of_added_.at) {
      return of_given_.at < of_added_.at ? of_given_ : of_added_;
    }
    Spellings::Match both = of_given_.size >= of_added_.size ? of_given_ : of_added_;
    both.unfinished = std::max(of_given_.unfinished, of_added_.unfinished);
    return both;
  }

 private:
  const Spellings* given_;
  std::shared_ptr<const Spellings> added_ = added_spellings();
  std::string_view text_;
  Spellings::Match of_given_;
  Spellings::Match of_added_ = added_->find(text_, 0);
};

// What is known about the end of a text.
enum class End { whole, cut, open };

// Leaves in `text` what cannot be judged before more of an open text has come.
std::string take_redacted(const Spellings& spellings, std::string_view& text, End end) {
  std::string clean;
  Search search(spellings, text);
  std::size_t done = 0;
  Spellings::Match match = search.next(0);
  while (match.at != std::string_view::npos && (end != End::open || match.unfinished.empty())) {
    if (end == End::cut && !match.unfinished.empty() && text.size() - match.at >= shortest_cut) {
      match = {match.at, text.size() - match.at, match.unfinished};
    }
    if (match.size > 0) {
      clean.append(text.substr(done, match.at - done)).append(match.replacement);
      done = match.at + match.size;
    }
    match = search.next(std::max(done, match.at + 1));
  }
  const std::size_t taken = std::min(match.at, text.size());
  clean.append(text.substr(done, taken - done));
  text.remove_prefix(taken);
  return clean;
}

// An escape such as \n ends in a letter, and still parts two words.
bool is_whole_word(std::string_view text, const Spellings::Match& match) {
  const auto is_in_word = [](char c) { return is_alphanumeric(c) || c == '_'; };
  const std::size_t end = match.at + match.size;
  const bool starts = match.at == 0 || !is_in_word(text[match.at - 1]) ||
                      (match.at > 1 && text[match.at - 2] == '\\');
  return match.size > 0 && starts && (end == text.size() || !is_in_word(text[end]));
}

// People choose words for passwords. A word under a name such as SORT_KEY or TOKEN_TTL is a
// setting.
bool may_name_setting(std::string_view variable) {
  constexpr auto endings =
      std::to_array<std::string_view>({"pass", "passwd", "passphrase", "pwd", "secret", "token",
                                       "auth", "api_key", "access_key", "secret_key"});
  const std::string name = fold_case(variable);
  return secrecy_of(name) == Secrecy::likely && name.find("password") == std::string_view::npos &&
         std::ranges::none_of(endings, [&](std::string_view end) { return name.ends_with(end); });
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
    // Our own OAuth logins.
    "/mcp-logins/",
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

void add_secret(const std::string& name, const std::string& value) {
  Added& all = added();
  const std::scoped_lock lock(all.mutex);
  const bool is_known =
      std::erase_if(all.secrets, [&](const Secret& known) { return known.value == value; }) > 0;
  all.secrets.push_front({name, value});
  if (is_known) {
    return;
  }
  all.secrets.resize(std::min(all.secrets.size(), most_added));
  all.spellings =
      std::make_shared<Spellings>(spellings_of({all.secrets.begin(), all.secrets.end()}));
}

Secrets read_secrets(const std::vector<std::string>& names) {
  Secrets secrets;
  for (const std::string& name : names) {
    if (const char* value = std::getenv(name.c_str()); value != nullptr && *value != '\0') {
      secrets.push_back({name, value, secrecy_of(name)});
    }
  }
  return secrets;
}

std::string secret_value(const Secrets& secrets, std::string_view name) {
  const auto found = std::ranges::find(secrets, name, &Secret::name);
  return found == secrets.end() ? "" : found->value;
}

std::string redact(const Secrets& secrets, std::string_view text) {
  return take_redacted(spellings_of(secrets), text, End::whole);
}

std::string redact_cut(const Secrets& secrets, std::string_view text) {
  return take_redacted(spellings_of(secrets), text, End::cut);
}

std::string redact_given(const Secrets& secrets, const std::vector<std::string>& names,
                         std::string text) {
  Spellings spellings;
  bool has_any = false;
  for (Secret secret : secrets) {
    if (is_among(secret.name.substr(secret.name.rfind(' ') + 1), names)) {
      if (secret.secrecy == Secrecy::likely &&
          may_name_setting(secret.name.substr(0, secret.name.find(' ')))) {
        secret.secrecy = Secrecy::unknown;
      }
      for (const std::string& password : secret_parts(secret).plain) {
        spellings.add_text(password, stand_in_for(secret.name));
        has_any = true;
      }
    }
  }
  if (!has_any) {
    return text;
  }
  std::string clean;
  std::size_t done = 0;
  for (auto match = spellings.find(text, 0); match.at != std::string_view::npos;
       match = spellings.find(text, std::max(done, match.at + 1))) {
    if (is_whole_word(text, match)) {
      clean.append(text, done, match.at - done).append(match.replacement);
      done = match.at + match.size;
    }
  }
  return clean.append(text, done);
}

std::string_view find_stand_in(std::string_view text) {
  for (std::size_t at = text.find(stand_in_start); at != std::string_view::npos;
       at = text.find(stand_in_start, at + 1)) {
    const std::string_view name = text.substr(at + stand_in_start.size());
    const std::string_view rest(std::ranges::find_if_not(name, is_in_name), name.end());
    const bool goes_on = rest.starts_with(" of ") || rest.starts_with(" in ");
    if (rest.size() < name.size() &&
        (rest.starts_with(']') || (goes_on && rest.find(']') != std::string_view::npos))) {
      return text.substr(at, text.find(']', at) + 1 - at);
    }
  }
  return {};
}

Redactor::Redactor(const Secrets& secrets)
    : spellings_(std::make_shared<Spellings>(spellings_of(secrets))) {}

std::string Redactor::add(std::string_view piece) {
  std::string_view rest = held_.append(piece);
  std::string ready = take_redacted(*spellings_, rest, End::open);
  held_.erase(0, held_.size() - rest.size());
  return ready;
}

std::string Redactor::finish() {
  const std::string held = std::exchange(held_, {});
  std::string_view rest = held;
  return take_redacted(*spellings_, rest, End::whole);
}

std::string mask(const Secrets& secrets, std::string_view text) {
  std::string masked(text);
  const Spellings spellings = spellings_of(secrets);
  Search search(spellings, text);
  for (auto match = search.next(0); match.at != std::string_view::npos;
       match = search.next(match.at + 1)) {
    masked.replace(match.at, match.size, match.size, '\xFF');
  }
  return masked;
}

bool holds_secret(const Secrets& secrets, std::string_view text) {
  const Spellings spellings = spellings_of(secrets);
  Search search(spellings, text);
  Spellings::Match match = search.next(0);
  while (match.at != std::string_view::npos && match.size == 0) {
    match = search.next(match.at + 1);
  }
  return match.size > 0;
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
