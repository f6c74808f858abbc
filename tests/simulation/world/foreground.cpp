#include "world/foreground.hpp"

#include <filesystem>
#include <utility>

#include "referees/chronicle.hpp"

namespace perdure::sim {

Foreground::Foreground(World& world, Machine& machine, std::string session)
    : Process(world, machine), session_(std::move(session)), host_(machine.storage()) {}

Foreground::~Foreground() { take_over_seams(); }

bool Foreground::perform(const std::function<void(Host&)>& command) {
  try {
    inside([&] { command(host_); });
    require(has_crashed() || !had_failure(), "a command reports a failed commit");
  } catch (const std::exception&) {
    if (!had_failure()) {
      throw;
    }
  }
  undo_cleanup();
  return !has_crashed() && !had_failure();
}

void Foreground::on_crash() {
  if (const std::string workspace = machine().workspace_of(session_);
      std::filesystem::exists(workspace)) {
    left_at_crash_ = files_in(workspace);
  }
}

// On its way out the exception ran destructors, which a real crash would not have.
void Foreground::undo_cleanup() {
  if (left_at_crash_) {
    std::filesystem::remove_all(machine().workspace_of(session_));
    write_files(machine().workspace_of(session_), *std::exchange(left_at_crash_, {}));
  }
}

Observer Foreground::observer_of(const std::string& id) {
  return {[this, id](const Session& live, const Entry& entry) {
            if (!has_crashed() && lease_on(id)->lock) {
              world().referees.of(id).reported(live, entry);
            }
          },
          [this, id](std::string_view text) {
            require(text.empty() || lease_on(id)->early_requests.empty(),
                    "1. a reply is shown only once its request is durable");
          },
          [this](const std::string& child) { return observer_of(child); }};
}

void Foreground::start(const std::function<Journal()>& open) {
  perform([&](Host& host) {
    journal_.emplace(open());
    run_ = start_run(host, *journal_, {.observer = observer_of(session_)},
                     [this](const std::exception_ptr& failure) {
                       stopped_ = true;
                       failure_ = failure;
                     });
  });
}

void Foreground::step() {
  make_move();
  end_if_over();
}

void Foreground::wind_down() {
  happened("wind-down", session_);
  winding_down_ = true;
  inside([this] { run_->wind_down(); });
  end_if_over();
}

bool Foreground::is_succeeded() const {
  const std::optional<Head> head = machine().store().head(session_);
  return head && head->epoch > journal_->owner().epoch;
}

void Foreground::end_if_over() {
  if (stopped_ && !has_crashed()) {
    judge_ending();
  }
  if (stopped_ || has_crashed()) {
    run_.reset();
    journal_.reset();
    undo_cleanup();
  }
}

void Foreground::judge_ending() const {
  const std::shared_ptr<Lease> lease = lease_of(journal_->owner());
  if (!lease->lock) {
    if (failure_) {
      happened("stale owner refused", session_);
    }
  } else if (failure_) {
    require(had_failure(), "a run fails only for a cause", message_of(failure_));
  } else {
    require(!lease->has_failed, "a run reports a failed commit");
    require(winding_down_ || world().referees.of(session_).stored().lifecycle.run_state.status !=
                                 Status::running,
            "a session with nothing to wait for has stopped, and says why");
  }
}

}  // namespace perdure::sim
