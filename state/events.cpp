#include "state/events.hpp"

namespace perdure {

Event::Event() = default;
Event::Event(const Event& other) = default;
Event::Event(Event&& other) noexcept = default;
Event& Event::operator=(const Event& other) = default;
Event& Event::operator=(Event&& other) noexcept = default;
Event::~Event() = default;
bool Event::operator==(const Event& other) const = default;

std::string_view type_of(const Event& event) {
  return std::visit([](const auto& e) { return e.type; }, event);
}

bool is_decision(const Event& event) {
  return std::holds_alternative<Withdrawn>(event) || std::holds_alternative<Approved>(event) ||
         std::holds_alternative<Denied>(event) || std::holds_alternative<Settled>(event) ||
         std::holds_alternative<Cancelled>(event) || std::holds_alternative<Pinned>(event) ||
         std::holds_alternative<Unpinned>(event) || std::holds_alternative<Excluded>(event) ||
         std::holds_alternative<Answered>(event) || std::holds_alternative<Queued>(event) ||
         std::holds_alternative<Signalled>(event) || std::holds_alternative<MoveAsked>(event);
}

}  // namespace perdure
