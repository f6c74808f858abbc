#include "runtime/models/restatement.hpp"

#include <algorithm>
#include <optional>

#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A gateway that parses the arguments and writes them again changes their spacing.
bool starts_with_but_for_spaces(std::string_view text, std::string_view start) {
  const auto without_spaces = [](std::string_view spaced) {
    std::string bare(spaced);
    std::erase_if(bare, [](char c) { return c == ' ' || c == '\n'; });
    return bare;
  };
  return without_spaces(text).starts_with(without_spaces(start));
}

}  // namespace

void StreamedArguments::add(std::string_view fragment) {
  joined_ += fragment;
  // The bound on sizes keeps the work linear in the length of the stream.
  if (trim(fragment).starts_with('{') && latest_.size() <= 4 * fragment.size() &&
      starts_with_but_for_spaces(fragment, latest_)) {
    latest_.clear();
  }
  latest_ += fragment;
}

const std::string& StreamedArguments::text() const {
  return joined_.size() == latest_.size() || parse_json(joined_) ? joined_ : latest_;
}

bool merge_restated(ProposedCall& first, const ProposedCall& again) {
  if (first.tool != again.tool) {
    return false;
  }
  const std::optional<Json> before = parse_json(first.arguments);
  const std::optional<Json> after = parse_json(again.arguments);
  if (before && after) {
    return canonical(*before) == canonical(*after);
  }
  if (starts_with_but_for_spaces(again.arguments, first.arguments)) {
    first.arguments = again.arguments;
    return true;
  }
  return starts_with_but_for_spaces(first.arguments, again.arguments);
}

}  // namespace perdure
