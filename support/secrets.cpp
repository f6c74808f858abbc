#include "support/secrets.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <initializer_list>
#include <iterator>
#include <mutex>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "support/error.hpp"
#include "support/spellings.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view stand_in_start = "[secret ";
constexpr std::size_t npos = std::string_view::npos;

constexpr std::size_t shortest_declared = 2;
constexpr std::size_t shortest_secret = 6;
constexpr std::size_t longest_word = 11;
constexpr std::size_t shortest_random = 20;
constexpr std::size_t shortest_cut = 4;
constexpr std::size_t most_added = 256;

// Shorter lines of a value, such as the braces of a JSON key file, are found in any text. So are
// those with spaces, such as the first line of a PEM file.
constexpr std::size_t shortest_secret_line = 20;

using Words = std::initializer_list<std::string_view>;
using Parts = std::vector<std::string_view>;

bool is_made_of(std::string_view text, bool (*is_of_kind)(char), std::string_view others = {}) {
  return std::ranges::all_of(text, [&](char c) { return is_of_kind(c) || others.find(c) != npos; });
}

// Base64 can start with a slash too, but hardly with a folder in small letters.
bool is_path(std::string_view value) {
  const std::size_t start = value.find('/') + 1;
  const std::string_view folder = value.substr(start, value.find('/', start) - start);
  return (value.starts_with('/') || value.starts_with("./") || value.starts_with("~/")) &&
         (is_made_of(folder, is_lower, "._") || folder == "Users") &&
         value.find_first_of("+=@?\n") == npos;
}

// Such as the password "postgres". Hiding it would garble every text that has the word.
bool could_be_ordinary(std::string_view value) {
  if (value.size() < shortest_secret) {
    return true;
  }
  const bool is_word = is_made_of(value, is_upper, "_-") ||
                       (is_letter(value[0]) && is_made_of(value.substr(1), is_lower, "_-"));
  return value.size() <= longest_word && (is_word || is_made_of(value, is_digit));
}

// The runs of letters and digits that have at least this length, and this many digits.
Parts runs_in(std::string_view value, std::size_t length, std::ptrdiff_t digits) {
  Parts runs;
  while (!value.empty()) {
    const std::string_view run(value.begin(), std::ranges::find_if_not(value, is_alphanumeric));
    if (run.size() >= length && std::ranges::count_if(run, is_digit) >= digits) {
      runs.push_back(run);
    }
    value.remove_prefix(std::min(run.size() + 1, value.size()));
  }
  return runs;
}

// A key in groups, such as a UUID. Names have shorter groups, or hardly any digits in them.
bool looks_random(std::string_view value) {
  return value.size() >= shortest_random && !runs_in(value, 10, 3).empty();
}

// The USER:PASSWORD of each URL. A password may hold an @ that nobody escaped.
Parts logins_in(std::string_view value) {
  Parts logins;
  for (std::size_t at = value.find("://"); at != npos; at = value.find("://", at + 1)) {
    std::string_view rest = value.substr(at + 3);
    rest = rest.substr(0, rest.find_first_of(" \n"));
    const std::size_t colon = rest.find(':');
    const std::size_t end = rest.rfind('@', rest.find_first_of("/?", rest.find('@')));
    // A colon with only digits up to a slash starts a port, and the @ is then in the path.
    const std::string_view port = rest.substr(colon + 1, rest.find('/') - colon - 1);
    if (end != npos && colon < rest.find('/') && colon + 1 < end && !is_made_of(port, is_digit)) {
      logins.push_back(rest.substr(0, end));
    }
  }
  return logins;
}

// The values of pairs such as password=..., in a query or a connection string.
Parts secret_parameters(std::string_view value) {
  Parts found;
  for (std::size_t at = value.find('='); at != npos; at = value.find('=', at + 1)) {
    const std::size_t name = value.find_last_of("?&;, ", at) + 1;
    std::string_view rest = value.substr(at + 1);
    const bool is_quoted = rest.starts_with('\'') || rest.starts_with('"');
    rest = is_quoted ? rest.substr(1, rest.find(rest[0], 1) - 1)
                     : rest.substr(0, rest.find_first_of("&; \n"));
    if (secrecy_of(value.substr(name, at - name)) == Secrecy::likely && !is_path(rest) &&
        !could_be_ordinary(rest)) {
      found.push_back(rest);
    }
  }
  return found;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view hex = text.substr(at + 1, 2);
    std::uint8_t byte = 0;
    if (text[at] == '%' && hex.size() == 2 &&
        std::from_chars(hex.begin(), hex.end(), byte, 16).ptr == hex.end()) {
      decoded += static_cast<char>(byte);
      at += hex.size();
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

// What is secret alone in a value that is secret whole: a header's token, and the lines of a key.
Parts telling_parts(std::string_view value) {
  Parts parts;
  for (const std::string_view scheme : {"Bearer ", "Basic ", "Token "}) {
    if (value.starts_with(scheme)) {
      parts.push_back(value.substr(scheme.size()));
    }
  }
  for (const std::string_view line : lines(value)) {
    if (line.size() < value.size() && trim(line).size() >= shortest_secret_line &&
        trim(line).find(' ') == npos) {
      parts.push_back(trim(line));
    }
  }
  return parts;
}

bool is_in_name(char c) { return is_upper(c) || is_digit(c) || c == '_'; }

// Its first word is in capitals, by which find_stand_in() tells it from prose.
std::string stand_in_for(std::string name) {
  for (char& c : std::span(name).first(std::min(name.find(' '), name.size()))) {
    c = is_alphanumeric(c) ? to_upper(c) : '_';
  }
  return fmt::format("{}{}]", stand_in_start, name);
}

void add_spellings(Spellings& spellings, const Secret& secret) {
  const std::string_view value = trim(secret.value);
  const bool is_declared = secret.secrecy == Secrecy::declared && value.size() >= shortest_declared;
  if (!is_declared && (secret.secrecy == Secrecy::never || is_path(value))) {
    return;
  }
  const std::string stand_in = stand_in_for(secret.name);
  const auto hide = [&](std::string_view text) {
    spellings.add_text(text, stand_in);
    spellings.add_base64(text, stand_in);
  };
  Parts parts = runs_in(value, shortest_random, 1);
  std::ranges::copy(secret_parameters(value), std::back_inserter(parts));
  for (const std::string_view login : logins_in(value)) {
    const std::string_view password = login.substr(login.find(':') + 1);
    if (could_be_ordinary(percent_decoded(password))) {
      // It is hidden only where it is surely a password.
      spellings.add_text(fmt::format("//{}@", login),
                         fmt::format("//{}:{}@", login.substr(0, login.find(':')), stand_in));
      spellings.add_base64(percent_decoded(login), stand_in);
    } else {
      parts.push_back(password);
    }
  }
  if (is_declared || !parts.empty() || looks_random(value) ||
      (secret.secrecy == Secrecy::likely && !could_be_ordinary(value))) {
    hide(value);
    std::ranges::copy(telling_parts(value), std::back_inserter(parts));
  }
  for (const std::string_view part : parts) {
    for (const std::string& form : {std::string(part), percent_decoded(part)}) {
      if (!could_be_ordinary(form)) {
        hide(form);
      }
    }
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
  while (match.at != npos && (end != End::open || match.unfinished.empty())) {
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

Secrecy secrecy_of(std::string_view name) {
  std::string words = fmt::format("_{}_", name);
  std::ranges::transform(words, words.begin(),
                         [](char c) { return is_letter(c) ? to_upper(c) : '_'; });
  const auto has = [&](std::string_view end) { return words.find(end) != npos; };
  const bool says_so =
      std::ranges::any_of(
          Words{"KEY_", "TOKEN_", "SECRET_", "PASSWORD_", "PASSWD_", "PASSPHRASE_", "PASS_", "PWD_",
                "CREDENTIALS_", "AUTHORIZATION_", "COOKIE_", "WEBHOOK_"},
          has) ||
      words.ends_with("_AUTH_") || words.ends_with("_PAT_");
  return says_so ? Secrecy::likely : Secrecy::unknown;
}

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

std::string_view find_stand_in(std::string_view text) {
  for (std::size_t at = text.find(stand_in_start); at != npos;
       at = text.find(stand_in_start, at + 1)) {
    const std::string_view name = text.substr(at + stand_in_start.size());
    const std::string_view rest(std::ranges::find_if_not(name, is_in_name), name.end());
    const bool goes_on = rest.starts_with(" of ") || rest.starts_with(" in ");
    if (rest.size() < name.size() &&
        (rest.starts_with(']') || (goes_on && rest.find(']') != npos))) {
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
  for (auto match = search.next(0); match.at != npos; match = search.next(match.at + 1)) {
    masked.replace(match.at, match.size, match.size, '\xFF');
  }
  return masked;
}

bool holds_secret(const Secrets& secrets, std::string_view text) {
  const Spellings spellings = spellings_of(secrets);
  Search search(spellings, text);
  Spellings::Match match = search.next(0);
  while (match.at != npos && match.size == 0) {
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
