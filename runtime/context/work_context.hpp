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

// As the prompt shows them. Empty if there are none.
[[nodiscard]] std::string describe_pins(const std::vector<Pinned>& pins);

// Which effects to list: the latest `most` of those before an event.
struct EffectList {
  Seq before = UINT64_MAX;
  std::size_t most = SIZE_MAX;
};

// Empty if there is no plan, variable, made or unknown outcome to tell of. Above 2,000 tokens or
// `room`, it shows only what the ready steps need, as briefly as it must to fit.
[[nodiscard]] std::string describe_work(const Session& session, std::size_t room,
                                        EffectList effects = {});

}  // namespace perdure
