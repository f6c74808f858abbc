// A process's time, its leases and its writes.

#include "world/process.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "checkpoints/packing.hpp"
#include "referees/chronicle.hpp"
#include "support/hash.hpp"

namespace perdure::sim {
namespace {

// The runtime may catch it, so from then on the process can neither write nor start anything.
struct Crash : std::exception {};

// Judges what began before `entry` was stored, by the session as that left it.
void judge_early(Lease& lease, Referee& referee, const Entry& entry) {
  if (const auto* started = std::get_if<CallStarted>(&entry.event)) {
    const auto call = std::ranges::find(lease.early_calls, started->call, &Lease::Early::what);
    if (call != lease.early_calls.end()) {
      referee.calls.take_start(call->what);
      lease.early_calls.erase(call);
    }
  }
  std::vector<Lease::Early>& requests = lease.early_requests;
  while (!requests.empty() && referee.requests.is_recorded(referee.stored(), requests[0].what)) {
    referee.requests.asked(referee.stored(), referee.entries(), requests[0].what);
    requests.erase(requests.begin());
  }
}

void note_missed_commit(std::vector<Lease::Early>& unrecorded, const char* rule) {
  for (Lease::Early& early : unrecorded) {
    require(!std::exchange(early.has_missed_commit, true), rule);
    count_one("request or call two commits ahead");
  }
}

}  // namespace

void Process::take_over_seams() {
  seams.process = this;
  machine_->watch(this);
}

void Process::inside(const std::function<void()>& work) {
  take_over_seams();
  try {
    work();
  } catch (const std::exception&) {
    if (!has_crashed_) {
      throw;
    }
  }
}

void Process::make_move() {
  count_one("step");
  inside([this] { agenda_.step(); });
}

// Time.

Handle Process::plan(std::deque<Agenda::Move> moves) {
  for (Agenda::Move& move : moves) {
    move.make = [this, acting = acting_, make = std::move(move.make)] {
      acting_ = acting;
      make();
    };
  }
  return agenda_.add(std::move(moves));
}

Handle Process::after(Milliseconds delay, std::function<void()> callback) {
  return plan({{delay, std::move(callback)}});
}

// Jobs are done whole and in any order, between the moves of any process.
Handle Process::job(std::function<void()> work, std::function<void()> done) {
  std::deque<Agenda::Move> moves;
  moves.push_back({world_->script.job_latency(), std::move(work)});
  moves.push_back({world_->script.job_latency(), std::move(done)});
  return plan(std::move(moves));
}

void Process::run_until(const std::function<bool()>& finished) {
  while (!finished()) {
    require_alive();
    agenda_.step();
  }
}

Handle Process::on_signals(std::function<void(int)>) { broken("only a daemon catches signals"); }

Handle Process::listen(HttpHandlers) { broken("only a daemon listens"); }

// Leases.

void Process::leased(const std::shared_ptr<Lease>& lease) {
  std::erase_if(leases_, [](const auto& held) { return held.expired(); });
  leases_.push_back(lease);
}

std::shared_ptr<Lease> Process::lease_on(const std::string& session) const {
  for (const auto& held : leases_ | std::views::reverse) {
    if (auto lease = held.lock(); lease && lease->session == session) {
      return lease;
    }
  }
  return nullptr;
}

void Process::freeze() {
  happened("owner frozen");
  for (const auto& held : leases_) {
    if (const auto lease = held.lock()) {
      lease->lock.reset();
    }
  }
}

// Writes.

void Process::require_alive() {
  if (has_crashed_) {
    throw Crash();
  }
}

void Process::cross(Boundary boundary, const std::vector<Write>& writes) {
  require_alive();
  if (is_command() && had_failure_) {
    return;
  }
  for (const Write& write : writes) {
    const std::shared_ptr<Lease> lease = lease_of(*write.owner);
    require(!lease || !lease->has_failed, "1. an owner commits nothing after a failed commit");
  }
  const Mishap mishap = world_->script.mishap_at(boundary);
  if (mishap == Mishap::crash) {
    crash_at(boundary);
  } else if (mishap == Mishap::failure) {
    fail_at(boundary, writes);
  }
}

void Process::crash_at(Boundary boundary) {
  constexpr std::array kinds = {"crash before a commit", "crash after a commit",
                                "crash before an effect", "crash after an effect"};
  happened(kinds.at(static_cast<std::size_t>(boundary)));
  if (std::ranges::any_of(leases_, [](const auto& held) {
        const std::shared_ptr<Lease> lease = held.lock();
        return lease && (!lease->early_requests.empty() || !lease->early_calls.empty());
      })) {
    count_one("crash with a request or call ahead of its commit");
  }
  ++world_->mishaps;
  has_crashed_ = true;
  on_crash();
  throw Crash();
}

void Process::fail_at(Boundary boundary, const std::vector<Write>& writes) {
  ++world_->mishaps;
  had_failure_ = true;
  if (writes.size() > 1) {
    happened("group commit failed");  // Each of its sessions may try again alone.
  } else if (const auto lease = writes.empty() ? nullptr : lease_of(*writes.front().owner)) {
    lease->has_failed = true;
  }
  if (boundary == Boundary::before_commit) {
    happened("commit failed");
    throw Error(Error::Kind::failed, "no space left on device");
  }
  happened("commit failed, yet was stored");
  throw Error(Error::Kind::unavailable, "the connection to the database was lost");
}

void Process::committed(const std::vector<Write>& writes) {
  if (writes.size() > 1 && !is_command()) {
    happened("group commit");
  }
  for (const Write& write : writes) {
    const std::string& id = write.owner->session;
    const std::shared_ptr<Lease> lease = lease_of(*write.owner);
    happened("commit", id);
    ++world_->commits;
    require(!lease || lease->lock, "4. a stale owner commits nothing", id);
    for (const Batch& batch : write.commit->batches) {
      chronicle.fingerprint = checksum(batch.bytes, chronicle.fingerprint);
      require(decompress(batch.bytes).find(secret) == std::string::npos, "5. no secret is stored");
    }
    world_->referees.committed(machine_->store(), machine_->place(), write,
                               [&](const Entry& entry) {
                                 if (lease) {
                                   judge_early(*lease, world_->referees.of(id), entry);
                                 }
                               });
    if (!lease || write.commit->summary.empty()) {
      continue;
    }
    lease->has_committed = true;
    note_missed_commit(lease->early_requests, "3. each request's hash is recorded");
    note_missed_commit(lease->early_calls, "1. each attempt is recorded");
  }
}

void Process::posted(const std::string& session, const InboxEntry& entry) {
  trace("  posted to " + session, entry.bytes);
  require(entry.bytes.find(secret) == std::string::npos, "5. no secret is posted");
  world_->referees.of(session).posted(decode_event(parse_stored_json(entry.bytes)));
}

}  // namespace perdure::sim
