#include "checkpoints/call_keys.hpp"

#include <charconv>
#include <ranges>
#include <vector>

#include "checkpoints/ledger_rows.hpp"

namespace perdure {

void note_event(KeyedCall& call, const Event& event) {
  const std::string& id = call.proposal.call;
  if (const auto* asked = std::get_if<ProgramAsked>(&event);
      asked != nullptr && asked->call == id) {
    call.is_released = asked->dropped;
  } else if (const auto* finished = std::get_if<CallFinished>(&event);
             finished != nullptr && finished->call == id) {
    call.result = *finished;
    call.is_released = call.is_released && (finished->outcome == Outcome::failed ||
                                            finished->outcome == Outcome::not_run);
  } else if (const auto* settled = std::get_if<Settled>(&event);
             settled != nullptr && settled->call == id && call.result) {
    call.result = {id, settled->happened ? Outcome::succeeded : Outcome::not_run, settled->result};
    call.is_released = !settled->happened;
  }
}

// A family shares its rows, so each only says where to look. The session's own log decides.
std::optional<KeyedCall> find_keyed_call(const Log& log, const std::string& family,
                                         const std::string& key) {
  const std::string prefix = family_prefix(family) + call_key_prefix(key);
  const std::vector<IndexRow> rows = log.store->read_index({{prefix, prefix + '~'}});
  std::vector<Event> later;
  for (const IndexRow& row : std::views::reverse(rows)) {
    const std::string_view digits = std::string_view(row.key).substr(prefix.size());
    Seq seq = 0;
    std::from_chars(digits.begin(), digits.end(), seq, 16);
    if (seq == 0 || seq > log.head.seq) {
      continue;
    }
    Event event = entry_at(log, seq).event;
    auto* proposal = std::get_if<ProgramCalled>(&event);
    if (proposal == nullptr || proposal->call_key != key) {
      later.push_back(std::move(event));
      continue;
    }
    KeyedCall call{std::move(*proposal)};
    for (const Event& next : std::views::reverse(later)) {
      note_event(call, next);
    }
    return call;
  }
  return std::nullopt;
}

}  // namespace perdure
