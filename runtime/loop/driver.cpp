#include "runtime/loop/driver.hpp"

#include <algorithm>
#include <utility>

#include "runtime/loop/calls.hpp"
#include "runtime/loop/listings.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/loop/stored_history.hpp"
#include "runtime/loop/summarizer.hpp"

namespace perdure {
namespace {

const std::string summarizing = "summary";
const std::string listing = "list:";  // And the name of a server.

bool still_owns(const Journal& journal) {
  try {
    journal.store().confirm(journal.owner());
    return true;
  } catch (const Error&) {
    return false;  // The next look at the inbox will throw it again.
  }
}

}  // namespace

Driver::Driver(Journal& journal, World world, Observer observer, OnIdle on_idle)
    : journal_(&journal),
      session_(&journal.session()),
      world_(std::move(world)),
      observer_(std::move(observer)),
      on_idle_(std::move(on_idle)) {}

void Driver::advance() {
  news_ = true;
  guarded([this] { proceed(); });
}

void Driver::proceed() {
  while (!committing_ && std::exchange(news_, false)) {
    decide_all();
    if (world_.committer == nullptr || !journal_->has_changes()) {
      journal_->commit();
      act();
      continue;
    }
    committing_ = world_.committer->commit(*journal_, [this](const std::exception_ptr& failure) {
      committing_.reset();
      guarded([&] {
        if (failure) {
          std::rethrow_exception(failure);
        }
        act();
        proceed();
      });
    });
  }
}

void Driver::guarded(const std::function<void()>& work) {
  if (broken_) {
    return;
  }
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception&) {
    broken_ = true;
    running_.clear();
    committing_.reset();
    if (!on_idle_) {
      throw;
    }
    failure = std::current_exception();
  }
  if (on_idle_ && !busy()) {
    on_idle_(failure);
  }
}

void Driver::wind_down() {
  winding_down_ = true;
  std::erase_if(running_, [this](const auto& action) {
    const Call* call = find_call(*session_, action.first);
    return call == nullptr || call->state != CallState::running || call->effect == Effect::none;
  });
}

void Driver::commit_files() {
  if (record_files()) {
    journal_->commit();
  }
}

bool Driver::may_decide() const {
  return !winding_down_ && std::ranges::none_of(running_, [](const auto& action) {
    return action.first == asking || action.first.starts_with(listing);
  });
}

void Driver::decide_all() {
  for (Entry& entry : journal_->drain_inbox(world_.now())) {
    // Here, since a message right behind it has the session running again by the next commit.
    if (std::holds_alternative<Cancelled>(entry.event)) {
      running_.clear();
    }
    uncommitted_.push_back(std::move(entry));
  }
  // At the start, since people change files too, and with the result of each call that may have.
  if (std::exchange(files_may_differ_, false)) {
    record_files();
  }
  if (!session_->context.summarizing) {
    running_.erase(summarizing);
  }

  bool has_looked = !world_.is_outdated;  // Looking takes system calls, so once is enough.
  for (bool more = may_decide(); more;) {
    const bool between_turns = !session_->conversation.in_turn && session_->calls.open.empty();
    if (between_turns && !std::exchange(has_looked, true) && world_.is_outdated()) {
      return;
    }
    Decision decision = decide(*session_, journal_->ledger(), writer_);
    for (Action& action : decision.actions) {
      if (std::optional<Event> answer = look_up(action)) {
        decision.events.push_back(std::move(*answer));
      } else {
        due_.push_back(std::move(action));
      }
    }
    more = !decision.events.empty();
    record(std::move(decision.events));
  }
}

// What was recorded since the commit waits for the next one.
void Driver::act() {
  const auto later = std::ranges::upper_bound(uncommitted_, journal_->committed(), {}, &Entry::seq);
  std::for_each(uncommitted_.begin(), later,
                [&](const Entry& entry) { observer_.on_entry(*session_, entry); });
  uncommitted_.erase(uncommitted_.begin(), later);
  if (session_->lifecycle.run_state.status != Status::running) {
    running_.clear();
    due_.clear();
  }
  if (!due_.empty()) {
    journal_->store().confirm(journal_->owner());
  }
  for (Action& action : std::exchange(due_, {})) {
    // A call that is recorded as started and never runs would be left in doubt.
    if (!winding_down_ || std::holds_alternative<RunCall>(action)) {
      std::visit([this](auto& chosen) { start(std::move(chosen)); }, action);
    }
  }
  news_ = news_ || !uncommitted_.empty();  // Some actions have their outcome at once.
}

// What only reads this machine needs no commit first.
std::optional<Event> Driver::look_up(const Action& action) const {
  if (const auto* wanted = std::get_if<Retrieve>(&action)) {
    const std::optional<Lookup> lookup = look_up_in_history(wanted->query);
    return lookup ? std::optional<Event>(
                        retrieve(*session_, stored_history(*journal_), *lookup, *wanted))
                  : std::nullopt;
  }
  const auto* wanted = std::get_if<CountTokens>(&action);
  if (wanted == nullptr || !session_->config.agent.model->tokenize_url.empty()) {
    return std::nullopt;
  }
  return world_.tiktoken != nullptr ? counted(*wanted, world_.tiktoken->count(wanted->text))
                                    : counted(*wanted, std::nullopt);
}

bool Driver::record_files() {
  std::optional<FilesRecorded> changes =
      world_.changed_files ? world_.changed_files() : std::nullopt;
  if (changes) {
    record({std::move(*changes)});
  }
  return changes.has_value();
}

void Driver::record(std::vector<Event> events) {
  for (Event& event : events) {
    uncommitted_.push_back(journal_->record(std::move(event), world_.now()));
  }
}

void Driver::conclude(const std::string& action, std::vector<Event> events) {
  guarded([&] {
    running_.erase(action);
    record(std::move(events));
    news_ = true;
    proceed();
  });
}

void Driver::conclude_call(const std::string& id, std::vector<Event> events) {
  const Call& call = *find_call(*session_, id);
  files_may_differ_ =
      files_may_differ_ || (call.effect != Effect::none &&
                            find_tool(session_->config.agent, call.tool)->kind != ToolKind::http);
  conclude(id, std::move(events));
}

void Driver::start(ModelRequest request) {
  const auto redactor = std::make_shared<Redactor>(world_.secrets);
  const auto on_text = [this, redactor](std::string_view text) {
    observer_.on_text(redactor->add(text));
  };
  const auto done = [this, redactor](ModelOutcome outcome) {
    if (std::holds_alternative<ModelReplied>(outcome)) {
      observer_.on_text(redactor->finish());
    }
    conclude(asking, events_after(*session_, std::move(outcome), world_.secrets));
  };
  running_[asking] = model().ask(
      std::move(request), {on_text, done, [redactor] { static_cast<void>(redactor->finish()); }});
}

void Driver::start(const FindWindow&) {
  running_[asking] = model().find_window([this](const WindowOutcome& outcome) {
    const auto* failure = std::get_if<ModelFailure>(&outcome);
    conclude(asking, failure != nullptr
                         ? events_after(*session_, *failure, world_.secrets)
                         : std::vector<Event>{WindowLearned{std::get<std::size_t>(outcome)}});
  });
}

void Driver::start(const ListTools& action) {
  running_[listing + action.server] = world_.tools->list(
      *find_server(session_->config.agent, action.server),
      [this, name = action.server](Listing found) {
        conclude(listing + name, {event_after(*session_, name, std::move(found))});
      });
}

void Driver::start(const CountTokens& action) {
  running_[asking] =
      model().count_tokens(action.text, [this, action](std::optional<std::size_t> tokens) {
        conclude(asking, {counted(action, tokens)});
      });
}

void Driver::start(const SummaryBegan& action) {
  Model& writer =
      world_.model(session_->config.agent.summary_model.value_or(*session_->config.agent.model));
  running_[summarizing] =
      summarize(*journal_, writer, world_.secrets, action,
                [this](std::vector<Event> events) { conclude(summarizing, std::move(events)); });
}

void Driver::start(const RunCall& action) {
  const Call& call = *find_call(*session_, action.call);
  const Tool& tool = *find_tool(session_->config.agent, call.tool);
  if (tool.kind == ToolKind::runtime) {
    start_recall(call);
    return;
  }
  if (const std::optional<CallWithdrawn> withdrawn =
          withdrawal(*session_, journal_->ledger(), call)) {
    record({*withdrawn});
    return;
  }
  running_[call.id] =
      world_.tools->run(tool, invocation_of(call), [this, id = call.id](ToolResult result) {
        conclude_call(id, events_after(*session_, *find_call(*session_, id), std::move(result)));
      });
}

void Driver::start(const InvestigateCall& action) {
  const Call& call = *find_call(*session_, action.call);
  const Tool* tool = find_tool(session_->config.agent, call.tool);
  if (tool == nullptr || tool->kind == ToolKind::runtime) {
    record(events_after(*session_, call, Finding()));
    return;
  }
  running_[call.id] = world_.tools->investigate(
      as_attempted(*tool, call), invocation_of(call), [this, id = call.id](Finding finding) {
        conclude_call(id, events_after(*session_, *find_call(*session_, id), std::move(finding)));
      });
}

// That attempt gave a verdict, so there is no timeout to wait out.
void Driver::start(const CheckEarlierCall& action) {
  const EarlierCall& earlier = action.earlier;
  running_[action.call] = world_.tools->investigate(
      *find_tool(session_->config.agent, find_call(*session_, action.call)->tool),
      {earlier.session, earlier.id, earlier.arguments}, [this, action](Finding finding) {
        conclude(action.call, {event_after(action, std::move(finding))});
      });
}

void Driver::start(const AwaitOtherSession& action) {
  running_["ledger"] = world_.loop->after(action.delay, [this] { conclude("ledger", {}); });
}

Invocation Driver::invocation_of(const Call& call) const {
  Invocation invocation{journal_->id(), call.id, call.arguments, call.started_at, call.losses};
  if (journal_->store().is_shared()) {
    invocation.may_begin = [journal = journal_] { return still_owns(*journal); };
    invocation.deadline = call.started_at + find_tool(session_->config.agent, call.tool)->timeout;
    invocation.contested_at = journal_->owner().contested_at;
  }
  return invocation;
}

}  // namespace perdure
