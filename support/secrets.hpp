#pragma once

// Finds secrets, and keeps their values out of text. Only read_secrets() reads the environment. Any
// thread may use the functions, and a Redactor is for one thread at a time.

#include <string>
#include <string_view>
#include <vector>

namespace perdure {

struct Secret {
  std::string name;
  std::string value;
  bool operator==(const Secret&) const = default;
};
using Secrets = std::vector<Secret>;

// The environment variables among `names` that are set and not empty.
[[nodiscard]] Secrets read_secrets(const std::vector<std::string>& names);

// Empty if there is no such secret.
[[nodiscard]] std::string secret_value(const Secrets& secrets, std::string_view name);

// Puts "[secret NAME]" in the place of each value, also where it is escaped as in a JSON string.
// Values of under four bytes and plain settings such as NODE_ENV=production are left, as they
// would match everywhere.
[[nodiscard]] std::string redact(const Secrets& secrets, std::string_view text);

// The same for text that was cut short, where the end may be the start of a value.
[[nodiscard]] std::string redact_cut(const Secrets& secrets, std::string_view text);

// The same for text that comes in pieces. Together, its results are redact() of the whole.
class Redactor {
 public:
  explicit Redactor(const Secrets& secrets);

  // Holds back an end that may be the start of a value.
  [[nodiscard]] std::string add(std::string_view piece);
  [[nodiscard]] std::string finish();

 private:
  Secrets spellings_;
  std::string held_;
};

// Covers each value with as many bytes that are not UTF-8, so that all else keeps its offset.
[[nodiscard]] std::string mask(const Secrets& secrets, std::string_view text);

[[nodiscard]] bool holds_secret(const Secrets& secrets, std::string_view text);

// `text` with each ${NAME} as its value. Throws bad input, which calls the text `what`, for a name
// that is not set or not `allowed`.
[[nodiscard]] std::string fill_secrets(const Secrets& secrets,
                                       const std::vector<std::string>& allowed,
                                       std::string_view text, std::string_view what);

// Whether a relative path is, or lies below, a name under which credentials are commonly kept.
[[nodiscard]] bool is_credential_path(std::string_view path);

// Whether a file's content has a private key in it, whatever the file is called.
[[nodiscard]] bool holds_private_key(std::string_view content);

}  // namespace perdure
