#include "support/secret_rule.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <iterator>

#include <fmt/format.h>

#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t npos = std::string_view::npos;

constexpr std::size_t shortest_hidden = 2;
constexpr std::size_t shortest_secret = 6;
constexpr std::size_t longest_plain_word = 11;
constexpr std::size_t longest_date = 8;
constexpr std::size_t longest_extension = 7;
constexpr std::size_t shortest_random = 20;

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
  return value.size() <= longest_plain_word && (is_word || is_made_of(value, is_digit));
}

// Such as "warehouse2027". Hex digits may make one by chance.
bool is_word_and_number(std::string_view run) {
  const std::string_view word(run.begin(), std::ranges::find_if(run, is_digit));
  return run.size() - word.size() <= longest_date &&
         is_made_of(run.substr(word.size()), is_digit) && is_made_of(word, is_lower) &&
         word.find_first_not_of("abcdef") != npos;
}

// The runs of letters and digits that have at least this length, and this many digits.
Parts runs_in(std::string_view value, std::size_t length, std::ptrdiff_t digits) {
  Parts runs;
  while (!value.empty()) {
    const std::string_view run(value.begin(), std::ranges::find_if_not(value, is_alphanumeric));
    if (run.size() >= length && std::ranges::count_if(run, is_digit) >= digits &&
        !is_word_and_number(run)) {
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
  // Go's driver for MySQL takes one without a scheme.
  if (const std::size_t end = value.find("@tcp(");
      end != npos && value.find_first_of(": ") == value.find(':') && value.find(':') < end &&
      value.find("://") == npos) {
    return {value.substr(0, end)};
  }
  Parts logins;
  for (std::size_t at = value.find("://"); at != npos; at = value.find("://", at + 1)) {
    std::string_view rest = value.substr(at + 3);
    rest = rest.substr(0, rest.find_first_of(" \n"));
    const std::size_t colon = rest.find(':');
    const std::size_t end = rest.rfind('@', rest.find_first_of("/?", rest.find('@')));
    // A colon with only digits up to a slash starts a port, and the @ is then in the path.
    const std::size_t path = rest.find_first_of("/?");
    const std::string_view port = rest.substr(colon + 1, path - colon - 1);
    if (end != npos && colon < path && colon + 1 < end && !is_made_of(port, is_digit)) {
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
    if (secrecy_of(value.substr(name, at - name)) == Secrecy::likely && !is_path(rest)) {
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

// What is written where there is nothing to keep secret, as in a database for development.
bool is_stock(std::string_view value) {
  return value.size() < shortest_hidden ||
         is_among(fold_case(value),
                  {"password", "pass",  "secret", "changeme", "admin",     "root",       "guest",
                   "postgres", "mysql", "redis",  "test",     "dummy",     "example",    "none",
                   "null",     "empty", "ollama", "unused",   "lm-studio", "not-needed", "true",
                   "false",    "yes",   "no",     "on",       "off"});
}

std::string_view password_of(std::string_view login) { return login.substr(login.find(':') + 1); }

// A value that only stands for one is no password, such as $PASSWORD or {{password}}.
bool is_written_out(std::string_view password) {
  return !is_stock(password) && !password.starts_with('$') && password.find('{') == npos &&
         !password.starts_with("%s");
}

Parts written_url_passwords(std::string_view text) {
  Parts found = logins_in(text);
  std::ranges::transform(found, found.begin(), password_of);
  std::erase_if(found, [](std::string_view password) { return !is_written_out(password); });
  return found;
}

// Such as the key of an object in a bucket, "exports/20270102T020000.csv".
bool is_file_name(std::string_view value) {
  const std::size_t dot = value.rfind('.');
  const std::string_view ending = dot == npos ? "" : value.substr(dot + 1);
  return !ending.empty() && ending.size() <= longest_extension && is_lower(ending[0]) &&
         is_made_of(ending, is_lower, "0123456789");
}

bool is_random_key(std::string_view value) {
  return looks_random(value) && is_written_out(value) && !is_path(value) && !is_file_name(value);
}

// It says where a password is, or is a pattern that finds one.
bool describes_password(std::string_view value) {
  return std::ranges::any_of(Words{"env:", "file:", "@"},
                             [&](std::string_view start) { return value.starts_with(start); }) ||
         std::ranges::any_of(Words{".*", ".+", "[^", "\\w", "\\S"},
                             [&](std::string_view part) { return value.find(part) != npos; });
}

// `gap` is what parts the label from its value.
bool announces_key(std::string_view label, std::string_view gap) {
  const bool is_name = label.starts_with("--") || gap.find_first_of("=:") != npos;
  return label == "Bearer" || label == "Basic" || label == "Token" ||
         (is_name && label.find('/') == npos && secrecy_of(label) == Secrecy::likely);
}

// It looks inside a header or a script too.
bool has_announced_key(std::string_view text) {
  constexpr std::string_view between = " \t\r\n\"'=:&?;,";
  std::string_view label;
  for (std::size_t end = 0, at = text.find_first_not_of(between); at != npos;
       at = text.find_first_not_of(between, end)) {
    const std::string_view gap = text.substr(end, at - end);
    end = text.find_first_of(between, at);
    const std::string_view word = text.substr(at, end - at);
    if (gap.find_first_of("&;,\n") == npos && is_random_key(word) && announces_key(label, gap)) {
      return true;
    }
    label = word;
  }
  return false;
}

void add_password(SecretParts& parts, std::string_view password, bool is_declared) {
  for (const std::string& form : {std::string(password), percent_decoded(password)}) {
    if (!is_stock(form)) {
      (is_declared || !could_be_ordinary(form) ? parts.telling : parts.plain).push_back(form);
    }
  }
}

}  // namespace

Secrecy secrecy_of(std::string_view name) {
  std::string words = fmt::format("_{}_", name);
  std::ranges::transform(words, words.begin(),
                         [](char c) { return is_letter(c) ? to_upper(c) : '_'; });
  const auto has = [&](std::string_view end) { return words.find(end) != npos; };
  const auto ends_in = [&](std::string_view end) { return words.ends_with(end); };
  const bool is_about_one =
      std::ranges::any_of(Words{"_NAME_", "_USER_", "_ID_", "_URL_", "_DOMAIN_", "_FILE_", "_PATH_",
                                "_TYPE_", "_HEADER_", "_PREFIX_", "_LENGTH_", "_LIMIT_"},
                          ends_in);
  const bool names_one =
      std::ranges::any_of(Words{"KEY_", "TOKEN_", "SECRET_", "PASSWORD_", "PASSWD_", "PASSPHRASE_",
                                "PASS_", "PWD_", "CREDENTIALS_", "AUTHORIZATION_", "COOKIE_"},
                          has) ||
      ends_in("_AUTH_") || ends_in("_PAT_");
  return has("WEBHOOK_") || (names_one && !is_about_one) ? Secrecy::likely : Secrecy::unknown;
}

SecretParts secret_parts(const Secret& secret) {
  const std::string_view value = trim(secret.value);
  const bool is_declared = secret.secrecy == Secrecy::declared && value.size() >= shortest_hidden;
  if (!is_declared && (secret.secrecy == Secrecy::never || is_path(value))) {
    return {};
  }
  SecretParts parts;
  for (const std::string_view run : runs_in(value, shortest_random, 1)) {
    parts.telling.emplace_back(run);
  }
  for (const std::string_view password : secret_parameters(value)) {
    add_password(parts, password, is_declared);
  }
  for (const std::string_view login : logins_in(value)) {
    add_password(parts, password_of(login), is_declared);
    if (could_be_ordinary(percent_decoded(password_of(login)))) {
      parts.logins.insert(parts.logins.end(), {std::string(login), percent_decoded(login)});
    }
  }
  const bool is_likely = secret.secrecy == Secrecy::likely;
  if (is_declared || !parts.telling.empty() || looks_random(value) ||
      (is_likely && !could_be_ordinary(value))) {
    parts.telling.emplace_back(value);
    add_password(parts, value, is_declared);
    for (const std::string_view part : telling_parts(value)) {
      add_password(parts, part, is_declared);
    }
  } else if (is_likely) {
    add_password(parts, value, false);
  }
  return parts;
}

// A word with spaces may be a script, in which key=... is seldom a secret.
std::vector<std::string_view> written_passwords(std::string_view word, std::string_view previous) {
  const bool follows_option = previous.starts_with("--") && previous.find('=') == npos &&
                              secrecy_of(previous) == Secrecy::likely;
  Parts found = written_url_passwords(word);
  if (follows_option && !word.starts_with('-') && !is_path(word) && !could_be_ordinary(word)) {
    found = {word};
  } else if (found.empty() && word.find_first_of(" \n") == npos) {
    found = secret_parameters(word);
  }
  std::erase_if(found, [](std::string_view password) { return !is_written_out(password); });
  return found;
}

bool holds_written_key(std::string_view word, std::string_view previous) {
  const auto is_secret = [&](std::string_view value) {
    const std::string_view label = word.substr(0, value.data() - word.data());
    const bool is_password =
        label.empty() ? previous == "--password"
                      : fold_case(label.substr(0, label.rfind('='))).ends_with("password");
    return is_random_key(value) || (is_password && !describes_password(value));
  };
  return !written_url_passwords(word).empty() || has_announced_key(word) ||
         std::ranges::any_of(written_passwords(word, previous), is_secret);
}

}  // namespace perdure
