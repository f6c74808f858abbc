#pragma once

// The operations' reports, as text for people.

#include <string>

#include "state/events.hpp"
#include "support/json.hpp"

namespace perdure {

[[nodiscard]] std::string list_text(const Json& sessions);
[[nodiscard]] std::string show_text(const Json& session);
[[nodiscard]] std::string checkpoints_text(const Json& checkpoints);
[[nodiscard]] std::string review_text(const Json& review);
[[nodiscard]] std::string entry_text(const Entry& entry);

[[nodiscard]] std::string diff_text(const Json& diff);
[[nodiscard]] std::string files_text(const Json& files);
[[nodiscard]] std::string left_out_text(const Json& files);

}  // namespace perdure
