#include "runtime/service/upkeep/requeue.hpp"

#include <optional>
#include <utility>
#include <vector>

#include "checkpoints/catalog.hpp"
#include "checkpoints/journal.hpp"
#include "checkpoints/keys.hpp"
#include "checkpoints/reader.hpp"
#include "runtime/sessions/input_events.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

// Any commit gives a session its place in the queue.
void requeue(Store& store, const std::string& id) {
  try {
    if (const std::optional<Log> log = open_log(store, id);
        !log || !has_functions(load_state(*log).config.agent)) {
      return;
    }
    Ownership owner = store.own(id);
    if (const std::optional<Log> log = open_log(store, id)) {
      Journal journal(store, std::move(owner), load_state(*log));
      take_in_inbox(journal);
      Journal::commit_all({&journal});
    }
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::owned && error.kind() != Error::Kind::damaged) {
      throw;
    }
    log_debug(error.what());
  }
}

}  // namespace

void requeue_sessions_with_functions(Store& store, const std::string& agent) {
  const std::string mark = "requeued/" + digest(agent);
  if (!store.read_index({only(mark)}).empty()) {
    return;
  }
  std::vector<std::string> ids;
  for (const Status status : {Status::interrupted, Status::waiting}) {
    find_sessions(store, {.status = status, .agent = agent}, {}, [&](const Listed& listed) {
      ids.push_back(listed.session);
      return true;
    });
  }
  for (const std::string& id : ids) {
    requeue(store, id);
  }
  store.write_index({{mark, ""}});
}

}  // namespace perdure
