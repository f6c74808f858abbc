// A session's way through a Fleet: it is loaded or handed in, runs or is queued, and is let go.

#include "runtime/host/fleet.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <utility>

#include "runtime/host/place.hpp"
#include "runtime/sessions/workspace.hpp"
#include "support/log.hpp"
#include "support/os/shortage.hpp"

namespace perdure {
namespace {

// A lock, a connection to the model, one to a client, and one to spare. If many sessions need more
// at once, as for commands, adjust_capacity lets fewer run.
constexpr std::size_t descriptors_a_session = 4;
constexpr Milliseconds time_for_last_webhooks = 2000;

std::exception_ptr failure_of(const std::function<void()>& work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

bool writes_notes(const Agent& agent) {
  return !agent.memory.writes.empty() ||
         std::ranges::any_of(agent.subagents, [](const Subagent& subagent) {
           return writes_notes(subagent.definition.agent);
         });
}

}  // namespace

Fleet::Fleet(Host& host, const FleetOptions& options, OnEntry on_entry)
    : host_(&host),
      agents_(
          std::make_shared<ServedAgents>(*host.storage, options.agent_files, options.is_private)),
      claimed_names_(agents_->names()),
      max_running_(
          std::min(options.max_running,
                   std::max<std::size_t>(raise_descriptor_limit() / descriptors_a_session, 1))),
      grace_(std::llround(options.grace * 1000)),
      on_entry_(std::move(on_entry)),
      notes_(host) {
  host.guarded_files = [agents = agents_] { return agents->paths(); };
  courier_.look();
}

// Whoever brings a session's ownership may find the job that has just let it go still here, or one
// that is looking for it, or a run whose lease has ended.
void Fleet::hold(const std::string& id, std::function<void(Held&)> begin) {
  if (const auto [at, is_new] = held_.try_emplace(id); is_new) {
    begin(at->second);
  } else {
    at->second.successor = std::move(begin);
    drop(id);
  }
}

void Fleet::run(Journal journal, Done done, Attendance attendance) {
  const auto kept = std::make_shared<Journal>(std::move(journal));
  hold(std::string(kept->id()), [this, kept, attendance, done = std::move(done)](Held& held) {
    held.attendance = attendance;
    held.on_stored = done;
    admit(held, std::move(*kept));
  });
}

void Fleet::wake(const std::string& id) {
  if (const auto found = held_.find(id); found != held_.end()) {
    found->second.woken = true;
    if (found->second.run) {
      found->second.run->nudge();
    }
  } else if (!winding_down_) {
    load(id, [storage = host_->storage, agents = agents_, id] {
      return load_woken(*storage, *agents, id);
    });
  }
}

bool Fleet::tell(const std::string& id, Proposal proposal) {
  const auto found = held_.find(id);
  return found != held_.end() && found->second.run && found->second.run->tell(std::move(proposal));
}

void Fleet::report_progress(const std::string& id, const std::string& call,
                            const std::string& text) {
  if (const auto found = held_.find(id); found != held_.end() && found->second.run) {
    const std::string shown = redact(found->second.run->secrets(), text);
    watchers_.tell(id, [&](const Watcher& watcher) { watcher.on_progress(call, shown); });
  }
}

void Fleet::load(const std::string& id, std::function<std::optional<Journal>()> job,
                 bool is_claimed) {
  const auto take = [this, id](std::future<std::optional<Journal>> loaded) {
    std::optional<Journal> journal;
    if (const std::exception_ptr failure = failure_of([&] { journal = loaded.get(); }); !journal) {
      conclude(id, failure);
    } else {
      admit(held_.at(id), std::move(*journal));
    }
  };
  hold(id, [this, job = std::move(job), take, is_claimed](Held& held) mutable {
    held.is_claimed = is_claimed;
    held.job = host_->store_pool.run(std::move(job), take);
  });
}

void Fleet::admit(Held& held, Journal journal) {
  const std::string id = journal.id();
  const Agent& agent = journal.session().config.agent;
  if (agents_->of(journal.session()) != nullptr &&
      std::ranges::count(claimed_names_, agent.name) == 0) {
    claimed_names_.push_back(agent.name);
  }
  const bool may_wait = held.attendance == Attendance::by_worker;
  // Under a quota it takes its turn with those in the queue.
  const bool takes_turn = !held.is_claimed && quota_of(agent) && is_runnable(journal.session()) &&
                          agents_->can_run(journal.session());
  if (winding_down_ || (claiming_ && may_wait && (takes_turn || room_beside(running()) == 0))) {
    queue(held, std::move(journal));
    return;
  }
  held.journal.emplace(std::move(journal));
  if (const std::exception_ptr failure = failure_of([&] { start(held); })) {
    release(id, failure);
  }
}

void Fleet::start(Held& held) {
  const std::string id = held.journal->id();
  const Session& session = held.journal->session();
  const ServedAgent* agent = agents_->of(session);
  const bool may_wait = held.attendance == Attendance::by_worker;
  if (may_wait && has_functions(session.config.agent)) {
    held.worker = find_worker_(id, session);
    if (!held.worker) {
      queue(held, *std::exchange(held.journal, {}));
      return;
    }
  }
  held.phase = Phase::starting;
  held.unattended = may_wait && agents_->can_run(session);
  RunOptions options{observer(id), {.agent_file = agent != nullptr ? agent->file : ""}};
  options.is_woken_by_workers = claiming_ && held.unattended;
  options.on_stored = [this, &held, id] {
    held.phase = Phase::running;
    aside_.erase(id);
    tell_settled(id);
    if (held.on_stored) {
      std::exchange(held.on_stored, {})(nullptr);
    }
  };
  held.run = start_run(*host_, *held.journal, std::move(options),
                       [this, id](const std::exception_ptr& failure) { release(id, failure); });
  ++running_;
}

void Fleet::queue(Held& held, Journal journal) {
  held.phase = Phase::queuing;
  const std::string id = journal.id();
  held.job = host_->pool.run(
      [storage = host_->storage, journal = std::move(journal)](
          const std::stop_token& stop) mutable { detach(*storage, std::move(journal), stop); },
      [this, id](std::future<void> stored) {
        held_.at(id).woken = false;  // It is claimed with its inbox.
        more_to_claim_ = true;
        conclude(id, failure_of([&] { stored.get(); }));
      });
}

// Its notes are indexed before anyone is told, so that the next session finds them.
void Fleet::release(const std::string& id, const std::exception_ptr& failure) {
  Held& held = held_.at(id);
  running_ -= held.run ? 1 : 0;
  held.run.reset();
  held.worker.reset();
  held.phase = Phase::leaving;
  const bool indexes =
      !failure && !winding_down_ && writes_notes(held.journal->session().config.agent);
  const bool frees_place = quota_of(held.journal->session().config.agent).has_value();
  if (!held.journal->session().config.agent.notify.url.empty()) {
    courier_.look();
  }
  auto let_go = [journal = std::exchange(held.journal, {}), indexes,
                 id](const std::stop_token& stop) mutable {
    Store& store = journal->store();
    journal.reset();
    return indexes ? index_notes(store, id, stop) : ScopesToEmbed();
  };
  held.job = (indexes ? host_->pool : host_->store_pool)
                 .run(std::move(let_go),
                      [this, id, failure, frees_place](std::future<ScopesToEmbed> scopes) {
                        more_to_claim_ = more_to_claim_ || frees_place;
                        conclude(id, failure);
                        notes_.embed(scopes.get());
                      });
}

// A refusal of a caller's input is for that caller alone.
void Fleet::conclude(const std::string& id, const std::exception_ptr& failure) {
  const auto held = held_.extract(id);
  const Done& on_stored = held.mapped().on_stored;
  const std::string problem = failure && !on_stored ? set_aside(id, failure) : "";
  if (held.mapped().successor) {
    hold(id, std::move(held.mapped().successor));
  } else if (!failure && held.mapped().woken) {
    wake(id);  // It may have been posted as the run was ending.
  }
  if (more_to_claim_) {
    claim_after(0);
  }
  tell_settled(id);
  if (!problem.empty() || !held_.contains(id)) {
    watchers_.tell(id, [&](const Watcher& watcher) { watcher.on_stop(problem); });
  }
  if (on_stored) {
    on_stored(failure);
  }
}

void Fleet::drop(const std::string& id) {
  const auto found = held_.find(id);
  if (found == held_.end() || !found->second.run) {
    return;
  }
  found->second.woken = false;
  more_to_claim_ = true;  // Another worker may be there for it.
  release(id, found->second.on_stored
                  ? std::make_exception_ptr(Error(Error::Kind::failed, "its run was ended"))
                  : nullptr);
}

void Fleet::hand_back(const std::string& id) {
  if (const auto found = held_.find(id); found != held_.end() && found->second.run) {
    found->second.unattended = false;
    found->second.run->wind_down();
  }
}

Observer Fleet::observer(const std::string& id) {
  return {[this, id](const Session& session, const Entry& entry) {
            on_entry_(id, session, entry);
            watchers_.tell(id, [&](const Watcher& watcher) { watcher.on_entry(session, entry); });
            tell_settled(id);  // A message may have taken back its stop.
          },
          [this, id](std::string_view text) {
            watchers_.tell(id, [&](const Watcher& watcher) { watcher.on_text(text); });
          },
          [this](const std::string& child) { return observer(child); },
          [this, id] { watchers_.tell(id, [](const Watcher& watcher) { watcher.on_retry(); }); }};
}

void Fleet::wind_down() {
  winding_down_ = true;
  scheduler_.reset();
  timer_.reset();
  for (const auto& [id, held] : held_) {
    if (held.run) {
      held.run->wind_down();
    }
  }
}

void Fleet::run_until_signal(const std::function<void()>& on_ready) {
  Handle deadline;
  const Handle signals = host_->loop.on_signals({SIGINT, SIGTERM, SIGHUP}, [&](int) {
    over_ = over_ || winding_down_;
    wind_down();
    deadline = host_->loop.after(grace_, [this] { end_now(); });
  });
  on_ready();
  const auto finished = [this] { return over_ || (winding_down_ && held_.empty()); };
  while (!finished()) {
    try {
      host_->loop.run_until(finished);
    } catch (const std::exception& error) {
      // What one session or request fails to handle must not end the others.
      log_warning(error.what());
    }
  }
  winding_down_ = true;
  scheduler_.reset();
  timer_.reset();
  claim_.reset();
  tell_all_settled();  // Some were waiting for that claim.
  const auto cut_short =
      std::make_exception_ptr(Error(Error::Kind::unavailable, "the server is stopping"));
  while (!held_.empty()) {
    const std::string id = held_.begin()->first;
    Held& held = held_.begin()->second;
    held.run.reset();
    held.journal.reset();
    conclude(id, held.on_stored ? cut_short : nullptr);
  }
  running_ = 0;
  bool has_waited = false;
  deadline = host_->loop.after(time_for_last_webhooks, [&] { has_waited = true; });
  host_->loop.run_until([&] { return has_waited || !courier_.is_busy(); });
}

void work(const OpenStore& storage, const FleetOptions& options,
          const std::function<void()>& on_ready) {
  Host host(storage);
  Fleet fleet(host, options, [](const std::string&, const Session&, const Entry&) {});
  fleet.start_claiming();
  fleet.run_until_signal(on_ready);
}

}  // namespace perdure
