// The source's side of a move.

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "runtime/service/transfer/moves.hpp"
#include "runtime/service/transfer/target_server.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/move_marks.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

// An owner that runs the session reads its inbox within two seconds, and a dead one's lease ends
// well within this.
constexpr Milliseconds time_to_hear = 30'000;

bool is_asked_for(const Log& log) {
  return std::ranges::any_of(inbox_events(log), [](const Event& event) {
    return std::holds_alternative<MoveAsked>(event);
  });
}

// Asks each owner that it meets to let go, and waits for as long as one that has heard of it needs
// for its calls. Workers leave the session alone meanwhile, as the move's lock is held.
Journal take_from_runner(const OpenStore& storage, const std::string& id) {
  std::optional<std::uint64_t> asked_epoch;
  Milliseconds asked_at = 0;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    std::optional<Ownership> owner = try_to_own(*storage.store, id);
    const Log log = find_session(storage, id);
    if (owner) {
      return {*storage.store, std::move(*owner), load_state(log)};
    }
    if (asked_epoch != log.head.epoch) {
      post_decision(storage, id, MoveAsked{});
      if (!std::exchange(asked_epoch, log.head.epoch)) {
        log_warning(fmt::format("session {} is running; waiting for its calls to finish", id));
      }
      asked_at = wall_clock();
    } else if (wall_clock() - asked_at > time_to_hear && is_asked_for(log)) {
      throw Error(Error::Kind::owned,
                  fmt::format("session {} is held by a process that does not let it go", id));
    }
  }
}

Error unfinished_move(const std::string& id, const Moved& move, const std::exception& cause) {
  return {Error::Kind::failed,
          fmt::format("{}. It is not known whether session {} has arrived at {}, so it cannot run "
                      "here",
                      cause.what(), id, move.to),
          ErrorCode::move_unfinished,
          {{"session", id}, {"url", move.to}}};
}

// Learns what has become of the session's move, and lifts the bar unless it has arrived. The ticket
// tells the server, whatever its URL is by now.
bool settle_move(TargetServer& target, Journal& journal) {
  const Moved move = journal.session().lifecycle.move;
  try {
    if (target.close(move.ticket)) {
      mark_arrival(journal.store(), move, target.url());
      return true;
    }
    lift_bar(journal);
    return false;
  } catch (const std::exception& error) {
    throw unfinished_move(journal.id(), move, error);
  }
}

// Whether an earlier request has brought the session to this server. If not, it can run here again.
bool has_arrived_before(const OpenStore& storage, TargetServer& target, const std::string& id) {
  Store& store = *storage.store;
  if (find_session(storage, id).summary.status != Status::moved) {
    return false;
  }
  Ownership owner = store.own(id);
  Journal journal(store, std::move(owner), load_state(find_session(storage, id)));
  const Moved& move = journal.session().lifecycle.move;
  if (is_unfinished(store, move)) {
    return settle_move(target, journal);
  }
  if (target.url() != move.to && target.url() != arrival_url(store, move)) {
    refuse_if_moved(journal.session(), id);
  }
  return journal.session().lifecycle.moved;
}

// Empty if the target needs no agent file for it.
std::string agent_to_ask_for(const Session& session, const MoveRequest& request) {
  const Agent& agent = session.config.agent;
  if (agent.is_program) {
    return {};
  }
  return request.agent.empty() && is_vouched_for(session) && !agent.source.empty() ? agent.name
                                                                                   : request.agent;
}

void hand_over(const Requester& who, TargetServer& target, const MoveRequest& request) {
  const OpenStore& storage = who.storage;
  const std::string& id = request.session;
  const Moved move{target.url(),
                   target.open(agent_to_ask_for(load_state(find_session(storage, id)), request))};
  if (has_issued(*storage.store, move.ticket)) {
    throw bad_input(fmt::format("{} serves this very store, so it has the session", target.url()));
  }
  Journal journal = take_from_runner(storage, id);
  refuse_if_moved(journal.session(), id);
  Descriptor bundle = temporary_file(storage.directory);
  export_moved(who, journal, move, {"a temporary file", bundle.get()});
  const std::optional<TargetServer::Failure> failure = target.send(move.ticket, bundle.get());
  bundle = {};  // The next commit may need the room.
  if (!failure) {
    mark_arrival(*storage.store, move, target.url());
    return;
  }
  if (!failure->may_have_arrived) {
    lift_bar(journal);
  } else if (settle_move(target, journal)) {
    return;
  }
  throw failure->error;
}

}  // namespace

MoveResult move_session(const Requester& who, const MoveRequest& request) {
  require_local(who, true);
  const OpenStore& storage = who.storage;
  const std::string& id = request.session;
  TargetServer target(who, request);
  require_session(storage, id);
  refuse_child(id, "move");
  if (!request.id.empty()) {
    check_new_id(request.id);
  }
  const std::optional<Ownership> lock = try_to_own(*storage.store, move_lock(id));
  if (!lock) {
    throw Error(Error::Kind::owned, fmt::format("another process is moving session {}", id));
  }
  const bool is_repeat = has_arrived_before(storage, target, id);
  try {
    if (!is_repeat) {
      hand_over(who, target, request);
    }
  } catch (const Error& error) {
    throw find_session(storage, id).summary.status == Status::moved
        ? error
        : error.reworded(fmt::format("session {} stays here: {}", id, error.what()));
  }
  const SessionView left = view_session(who, {id});
  return {request.id.empty() ? id : request.id, target.url(), left.turn, is_repeat, left.files};
}

}  // namespace perdure
