#pragma once

// Regular expressions whose cost is bounded. Copies of a Regex share the compiled pattern.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace perdure {

// A PCRE2 pattern over UTF-8, with JavaScript's \uXXXX and $, which JSON Schema uses. Patterns and
// texts come from models, so every search is paid for in steps. Threads may share one.
class Regex {
 public:
  enum class Found { yes, no, gave_up };

  // Nothing if `pattern` is malformed; then `why`, if given, is set.
  [[nodiscard]] static std::optional<Regex> compile(std::string_view pattern,
                                                    std::string* why = nullptr);

  // For a pattern of Perdure's own, which is searched many times faster, as machine code where the
  // system allows that. Its steps are not counted, so the caller bounds the text.
  [[nodiscard]] static Regex trusted(std::string_view pattern);

  // Looks for a match anywhere, and takes its work from `steps`, some nanoseconds each. It gives up
  // when they or its memory run out, and on text that is not UTF-8.
  [[nodiscard]] Found search(std::string_view text, std::int64_t& steps) const;

 private:
  struct Compiled;
  static std::optional<Regex> compile(std::string_view pattern, bool is_trusted, std::string* why);
  explicit Regex(std::shared_ptr<Compiled> compiled) : compiled_(std::move(compiled)) {}
  std::shared_ptr<Compiled> compiled_;
};

}  // namespace perdure
