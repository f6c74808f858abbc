#include "runtime/sessions/past_calls.hpp"

#include <algorithm>
#include <string>

namespace perdure {

void for_each_success(const Log& log, const std::function<void(const Call&)>& visit) {
  Session past;
  const auto take = [&](const Event& event) {
    if (const auto* finished = std::get_if<CallFinished>(&event)) {
      const Call* call = find_call(past, finished->call);
      if (call != nullptr && finished->outcome == Outcome::succeeded) {
        visit(*call);
      }
    } else if (const auto* settled = std::get_if<Settled>(&event)) {
      if (const Call* call = find_in_doubt(past, settled->call);
          call != nullptr && settled->happened) {
        Call made = *call;
        made.effect = Effect::once;
        visit(made);
      }
    }
  };
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    take(entry.event);
    apply_without_messages(past, entry);
    return true;
  });
  std::ranges::for_each(inbox_events(log), take);
}

Log stored_past(const Journal& journal) {
  const std::optional<Ancestry>& fork = journal.ancestry();
  return fork ? Log{&journal.store(), fork->parent, {.seq = fork->forked_at}}
              : open_log(journal.store(), journal.id()).value();
}

}  // namespace perdure
