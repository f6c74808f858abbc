#include "support/regex.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include <fmt/format.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "support/error.hpp"

namespace perdure {
namespace {

constexpr std::uint32_t heap_limit_kib = 64 * 1024;

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// PCRE2 takes no null pointer, which an empty view may have.
PCRE2_SPTR units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

// What an item of a pattern can cost that its progress through the text does not show.
struct Overhead {
  std::uint32_t groups = 0;  // All their places are copied at each point of return.
  std::size_t reach = 0;     // How far a count or a back reference can read before it fails.
};

Overhead overhead_of(const pcre2_code* code, std::string_view pattern) {
  Overhead overhead;
  std::uint32_t back_references = 0;
  pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, &overhead.groups);
  pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &back_references);
  overhead.reach = back_references > 0 ? SIZE_MAX : 0;
  for (std::size_t at = 0; (at = pattern.find('{', at)) != std::string_view::npos;) {
    std::size_t least = 0;
    std::from_chars(pattern.begin() + ++at, pattern.end(), least);
    overhead.reach = std::max(overhead.reach, least);
  }
  return overhead;
}

struct Meter {
  std::int64_t steps = 0;
  std::int64_t steps_per_item = 0;
  std::int64_t position = 0;
};

// PCRE2's own match limit starts anew at each position in the text, and counts a scan of any length
// as one. So it calls this before each item of the pattern, and we charge for the distance moved.
int charge(pcre2_callout_block* progress, void* data) {
  Meter& meter = *static_cast<Meter*>(data);
  const auto position = static_cast<std::int64_t>(progress->current_position);
  meter.steps -= meter.steps_per_item + (std::abs(position - meter.position) / 4);
  meter.position = position;
  return meter.steps < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

}  // namespace

struct Regex::Compiled {
  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Overhead overhead;
};

std::optional<Regex> Regex::compile(std::string_view pattern, std::string* why) {
  return compile(pattern, false, why);
}

Regex Regex::trusted(std::string_view pattern) { return compile(pattern, true, nullptr).value(); }

std::optional<Regex> Regex::compile(std::string_view pattern, bool is_trusted, std::string* why) {
  const std::uint32_t options = PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | PCRE2_ALT_BSUX |
                                PCRE2_DOLLAR_ENDONLY | (is_trusted ? 0 : PCRE2_AUTO_CALLOUT);
  auto compiled = std::make_shared<Compiled>();
  int error = 0;
  PCRE2_SIZE offset = 0;
  compiled->code.reset(
      pcre2_compile(units(pattern), pattern.size(), options, &error, &offset, nullptr));
  if (compiled->code) {
    if (is_trusted) {
      pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE);  // Or else it is interpreted.
    }
    compiled->overhead = overhead_of(compiled->code.get(), pattern);
    return Regex(std::move(compiled));
  }
  if (why != nullptr) {
    std::array<char, 256> message{};
    pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
    *why = fmt::format("{} at byte {}", message.data(), offset);
  }
  return std::nullopt;
}

Regex::Found Regex::search(std::string_view text, std::int64_t& steps) const {
  // Not kept with the pattern, since it holds on to all the memory that a search has used.
  const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const Owned<pcre2_match_context> context(pcre2_match_context_create(nullptr),
                                           pcre2_match_context_free);
  PERDURE_CHECK(match && context);
  pcre2_set_heap_limit(context.get(), heap_limit_kib);
  const auto [groups, reach] = compiled_->overhead;
  const std::size_t unseen = (groups / 2) + (std::min(reach, text.size()) / 16);
  // Checking the encoding and skipping to a possible start are fast, but not free.
  Meter meter{.steps = steps - 1 - static_cast<std::int64_t>(text.size() / 8),
              .steps_per_item = 1 + static_cast<std::int64_t>(unseen)};
  pcre2_set_callout(context.get(), charge, &meter);
  const int result = meter.steps < 0 ? PCRE2_ERROR_CALLOUT
                                     : pcre2_match(compiled_->code.get(), units(text), text.size(),
                                                   0, 0, match.get(), context.get());
  steps = meter.steps;
  if (result >= 0) {
    return Found::yes;
  }
  return result == PCRE2_ERROR_NOMATCH ? Found::no : Found::gave_up;
}

}  // namespace perdure
