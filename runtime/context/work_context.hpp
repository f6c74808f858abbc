#pragma once

// The pins, plan and variables as the model reads them.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "state/session.hpp"

namespace perdure {

// `text` between tags that nothing in it can close, under a line that says it is data.
[[nodiscard]] std::string data_block(std::string_view tag, std::string_view about,
                                     std::string_view text);

// The parts that are not empty, a blank line between each two.
[[nodiscard]] std::string paragraphs(std::vector<std::string> parts);

// Which deeds to list: the latest `most` of those before an event.
struct DeedList {
  Seq before = UINT64_MAX;
  std::size_t most = SIZE_MAX;
};

// Empty if there is no plan, variable, deed or unknown outcome to tell of. Above 2,000 tokens or
// `room`, it shows only what the ready steps need, as briefly as it must to fit.
[[nodiscard]] std::string describe_work(const Session& session, std::size_t room,
                                        DeedList deeds = {});

}  // namespace perdure
