#pragma once

// Finds secrets, and keeps their values out of text. Only read_secrets() reads the environment. Any
// thread may use the functions, and a Redactor is for one thread at a time.
// docs/internals/tool-calls.md states the rule.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace perdure {

// What is known of a value, apart from how it looks.
enum class Secrecy {
  never,     // The agent file says that it is no secret.
  unknown,   // It is one only if it holds a password, or looks random.
  likely,    // Its name or its use says so. It is hidden unless it could be ordinary text.
  declared,  // The agent file says that it is one.
};

// A value that a session stores only by name.
struct Secret {
  std::string name;
  std::string value;
  Secrecy secrecy = Secrecy::likely;
  bool operator==(const Secret&) const = default;
};
using Secrets = std::vector<Secret>;

// What the name of a variable, a header or a parameter says of its value.
[[nodiscard]] Secrecy secrecy_of(std::string_view name);

// The environment variables among `names` that are set and not empty, each judged by its name.
[[nodiscard]] Secrets read_secrets(const std::vector<std::string>& names);

// For a value that is in no variable, such as a token that was just issued. From now on all the
// functions here hide it too, whatever Secrets they are given. The latest 256 values are kept.
void add_secret(const std::string& name, const std::string& value);

// Empty if there is no such secret.
[[nodiscard]] std::string secret_value(const Secrets& secrets, std::string_view name);

// Puts the stand-in "[secret NAME]" in the place of each value that is a secret, also where it is
// escaped for JSON, percent-encoded, or a part of Base64.
[[nodiscard]] std::string redact(const Secrets& secrets, std::string_view text);

// For the output of a program that was given the variables in `names`, after redact(). There, a
// password of theirs that could be ordinary text is hidden too, wherever it stands as a word.
[[nodiscard]] std::string redact_given(const Secrets& secrets,
                                       const std::vector<std::string>& names, std::string text);

// The first stand-in in `text`, or an empty view.
[[nodiscard]] std::string_view find_stand_in(std::string_view text);

// As redact(), for text that was cut short, where the end may be the start of a value.
[[nodiscard]] std::string redact_cut(const Secrets& secrets, std::string_view text);

class Spellings;

// Redacts text that comes in pieces. Together, its results are redact() of the whole.
class Redactor {
 public:
  explicit Redactor(const Secrets& secrets);

  // Holds back an end that may be the start of a value.
  [[nodiscard]] std::string add(std::string_view piece);
  [[nodiscard]] std::string finish();

 private:
  std::shared_ptr<const Spellings> spellings_;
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
