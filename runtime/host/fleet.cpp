#include "runtime/host/fleet.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <iterator>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/core.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "runtime/host/notes.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/takeover.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

constexpr Milliseconds poll_interval = 1000;
constexpr Milliseconds time_aside = 60'000;
// So that requests are answered, and other workers get some.
constexpr std::size_t claims_a_round = 16;

// A pin or an exclusion changes what the next request holds, but is no reason to make one.
bool has_mail(const Log& log, const Session& session) {
  const auto moves_it_on = [](const Log& member) {
    return std::ranges::any_of(inbox_events(member), [](const Event& event) {
      return !std::holds_alternative<Pinned>(event) && !std::holds_alternative<Unpinned>(event) &&
             !std::holds_alternative<Excluded>(event);
    });
  };
  return moves_it_on(log) ||
         std::ranges::any_of(open_descendants(log, session), [&](const Member& child) {
           return moves_it_on(open_log(*log.store, child.id).value());
         });
}

// Another process has it, or soon will.
bool is_out_of_our_hands(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error.kind() == Error::Kind::owned || error.kind() == Error::Kind::unavailable;
  } catch (const std::exception&) {
    return false;
  }
}

// Each running session holds a lock and a connection.
void raise_descriptor_limit() {
  constexpr rlim_t plenty = 65'536;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, plenty));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Fleet::Fleet(Host& host, const FleetOptions& options, OnEntry on_entry)
    : host_(&host),
      agents_(std::make_shared<ServedAgents>(*host.storage, options.agent_files)),
      claimed_names_(agents_->names()),
      max_running_(options.max_running),
      grace_(std::llround(options.grace * 1000)),
      on_entry_(std::move(on_entry)) {
  host.guarded_files = [this] { return agents_->paths(); };
  raise_descriptor_limit();
}

void Fleet::run(Journal journal) {
  const std::string id = journal.id();
  const Session& session = journal.session();
  const ServedAgent* agent = agents_->of(session);
  if (agent != nullptr && std::ranges::count(claimed_names_, session.config.agent.name) == 0) {
    claimed_names_.push_back(session.config.agent.name);
  }
  if (winding_down_ ||
      (claiming_ && live_.size() >= max_running_ && !has_functions(session.config.agent))) {
    detach(*host_->storage, std::move(journal));
    was_full_ = true;
    return;
  }
  RunOptions options{observer(id), {.agent_file = agent != nullptr ? agent->file : ""}};
  auto live = std::make_unique<Live>(Live{std::move(journal)});
  live->run = start_run(*host_, live->journal, std::move(options),
                        [this, id](const std::exception_ptr& failure) { conclude(id, failure); });
  live->journal.commit();
  aside_.erase(id);
  live_[id] = std::move(live);
}

void Fleet::run(Journal journal, Done done) {
  // It comes before the run's first round, and keeps itself alive until then.
  const auto told = std::make_shared<std::pair<Handle, std::exception_ptr>>();
  told->first = host_->loop.after(0, [told, done = std::move(done)] {
    told->first.reset();
    done(told->second);
  });
  try {
    run(std::move(journal));
  } catch (const std::exception&) {
    told->second = std::current_exception();
  }
}

Handle Fleet::when_settled(const std::string&, std::function<void()> done) {
  return host_->loop.after(0, std::move(done));
}

Observer Fleet::observer(const std::string& id) {
  return {[this, id](const Session& session, const Entry& entry) {
            on_entry_(id, session, entry);
            watchers_.tell(id, [&](const Watcher& watcher) { watcher.on_entry(session, entry); });
          },
          [this, id](std::string_view text) {
            watchers_.tell(id, [&](const Watcher& watcher) { watcher.on_text(text); });
          },
          [this](const std::string& child) { return observer(child); }};
}

void Fleet::conclude(const std::string& id, const std::exception_ptr& failure) {
  const bool woken = live_.extract(id).mapped()->woken;
  if (failure) {
    set_aside(id, failure);
  } else if (woken) {
    wake(id);  // It may have been posted as the run was ending.
  }
  if (!live_.contains(id)) {
    watchers_.tell(
        id, [&](const Watcher& watcher) { watcher.on_stop(failure ? message_of(failure) : ""); });
  }
  if (std::exchange(was_full_, false)) {
    claim_after(0);
  }
  if (!winding_down_) {
    index_notes();
  }
}

// It would fail here again at once, and another worker may have what it lacks.
void Fleet::set_aside(const std::string& id, const std::exception_ptr& failure) {
  log_warning(fmt::format("session {} cannot go on here: {}", id, message_of(failure)));
  if (!is_out_of_our_hands(failure)) {
    aside_[id] = wall_clock() + time_aside;
  }
}

bool Fleet::may_go_on(const Log& log, const Session& session) const {
  return !winding_down_ && runs_unattended(session) &&
         (is_runnable(session) ||
          (awaits_decision(session.lifecycle.run_state) && has_mail(log, session)));
}

void Fleet::take(const Ownership& owner) {
  try {
    const Log log = find_session(*host_->storage, owner.session);
    if (const Session session = current_state(log); may_go_on(log, session)) {
      run(agents_->resume(owner, session, {.id = log.id}));
      return;
    }
    // A commit shows that its letters have been seen.
    Journal journal(*log.store, owner, load_state(log));
    take_in_inbox(journal);
    Journal::commit_all({&journal});
  } catch (const std::exception&) {
    set_aside(owner.session, std::current_exception());
  }
}

void Fleet::wake(const std::string& id) {
  if (const auto live = live_.find(id); live != live_.end()) {
    live->second->woken = true;
    live->second->run->nudge();
    return;
  }
  try {
    const Log log = find_session(*host_->storage, id);
    if (const Session session = current_state(log);
        may_go_on(log, session) && agents_->of(session) != nullptr) {
      take(log.store->own(id));
    }
  } catch (const Error& error) {
    log_debug(error.what());  // Its owner will read the inbox, or the next claim will.
  }
}

void Fleet::start_claiming() {
  claiming_ = true;
  if (const int bell = host_->storage->store->work_ready_fd(); bell >= 0) {
    bell_ = host_->loop.watch(bell, {.read = true}, [this, bell](EventLoop::Readiness) {
      eventfd_t rings = 0;
      eventfd_read(bell, &rings);
      claim_after(0);
    });
  }
  claim_after(0);
}

void Fleet::claim_after(Milliseconds delay) {
  if (claiming_ && !winding_down_) {
    timer_ = host_->loop.after(delay, [this] { claim(); });
  }
}

void Fleet::claim() {
  claim_after(poll_interval);
  std::erase_if(aside_, [](const auto& entry) { return entry.second < wall_clock(); });
  std::set<std::string> except;
  std::ranges::copy(std::views::keys(aside_), std::inserter(except, except.end()));
  std::ranges::copy(std::views::keys(live_), std::inserter(except, except.end()));
  const std::size_t wanted =
      std::min(claims_a_round, max_running_ - std::min(max_running_, live_.size()));
  was_full_ = wanted == 0;
  try {
    const std::vector<Ownership> owners =
        was_full_ ? std::vector<Ownership>()
                  : host_->storage->store->claim(claimed_names_, except, wanted);
    trouble_.clear();
    std::ranges::for_each(owners, [this](const Ownership& owner) { take(owner); });
    if (!was_full_ && owners.size() == wanted) {
      claim_after(0);
    } else {
      index_notes();
    }
  } catch (const Error& error) {
    if (std::exchange(trouble_, error.what()) != error.what()) {
      log_warning(trouble_);
    }
  }
}

void Fleet::index_notes() {
  if (!indexing_) {
    indexing_ = index_in_background(*host_, [this] { indexing_.reset(); });
  }
}

void Fleet::drop(const std::string& id) {
  if (live_.erase(id) > 0) {
    watchers_.tell(id, [](const Watcher& watcher) { watcher.on_stop({}); });
  }
}

bool Fleet::is_under_way(const std::string& id) const {
  if (live_.contains(id)) {
    return true;
  }
  const std::optional<Log> log = open_log(*host_->storage->store, id);
  if (!log || winding_down_ || aside_.contains(id)) {
    return false;
  }
  const Session session = current_state(*log);
  return status_of(session) == Status::running ||
         (claiming_ && may_go_on(*log, session) && agents_->of(session) != nullptr);
}

Handle Fleet::await_rest(const std::string& id, std::function<void(const std::string&)> done) {
  constexpr Milliseconds look_interval = 100;
  struct Wait {
    Handle watching;
    Handle timer;
    std::function<void(const std::string&)> look;
  };
  const auto wait = std::make_shared<Wait>();
  wait->look = [this, id, self = wait.get(), done = std::move(done)](std::string failure) {
    try {
      if (failure.empty() && is_under_way(id)) {
        self->timer = host_->loop.after(look_interval, [self] { self->look({}); });
        return;
      }
    } catch (const Error& error) {
      failure = error.what();
    }
    self->timer = host_->loop.after(0, [done, failure] { done(failure); });
    self->watching.reset();
  };
  wait->watching = watch(
      id, {.on_stop = [self = wait.get()](const std::string& failure) { self->look(failure); }});
  wait->look({});
  return wait;
}

void Fleet::run_until_signal(const std::function<void()>& on_ready) {
  Handle deadline;
  const Handle signals = host_->loop.on_signals({SIGINT, SIGTERM, SIGHUP}, [&](int) {
    over_ = over_ || std::exchange(winding_down_, true);
    timer_.reset();
    for (const auto& [id, live] : live_) {
      live->run->wind_down();
    }
    deadline = host_->loop.after(grace_, [this] { end_now(); });
  });
  on_ready();
  const auto finished = [this] { return over_ || (winding_down_ && live_.empty()); };
  while (!finished()) {
    try {
      host_->loop.run_until(finished);
    } catch (const std::exception& error) {
      // What one session or request fails to handle must not end the others.
      log_warning(error.what());
    }
  }
  winding_down_ = true;
  while (!live_.empty()) {
    drop(std::string(live_.begin()->first));
  }
}

void work(const OpenStore& storage, const FleetOptions& options,
          const std::function<void()>& on_ready) {
  Host host(storage);
  Fleet fleet(host, options, [](const std::string&, const Session&, const Entry&) {});
  fleet.start_claiming();
  fleet.run_until_signal(on_ready);
}

}  // namespace perdure
