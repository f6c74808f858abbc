// The Driver's actions that ask a model or run a tool.

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "runtime/loop/calls.hpp"
#include "runtime/loop/driver.hpp"
#include "runtime/loop/listings.hpp"
#include "runtime/loop/outages.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/loop/summarizer.hpp"
#include "support/log.hpp"
#include "support/os/shortage.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr Milliseconds longest_pause = 10'000;
constexpr std::size_t max_objection_bytes = 2000;

bool still_owns(const Journal& journal) {
  try {
    journal.store().confirm(journal.owner());
    return true;
  } catch (const Error&) {
    return false;  // The next advance() will throw it again.
  }
}

}  // namespace

// An action waits for the commit if it may act on the world, or if it reads the stored log.
bool Driver::needs_commit(const Action& action) const {
  if (const auto* run = std::get_if<RunCall>(&action)) {
    return needs_commit(*find_call(*session_, run->call));
  }
  return !std::holds_alternative<ModelRequest>(action) &&
         !std::holds_alternative<FindWindow>(action) &&
         !std::holds_alternative<CountTokens>(action) && !std::holds_alternative<Consult>(action);
}

bool Driver::needs_commit(const Call& call) const {
  const Tool* tool = find_tool(agent(), call.tool);
  return call.effect != Effect::none || tool == nullptr || tool->kind == ToolKind::agent ||
         tool->kind == ToolKind::runtime;
}

std::optional<Event> Driver::answer_at_once(const Action& action) const {
  const auto* wanted = std::get_if<CountTokens>(&action);
  if (wanted == nullptr || !agent().model->tokenize_url.empty()) {
    return std::nullopt;
  }
  return world_.tiktoken != nullptr ? counted(*wanted, world_.tiktoken->count(wanted->text))
                                    : counted(*wanted, std::nullopt);
}

void Driver::show_text(Seq asked, std::string_view text) {
  if (const auto held = held_text_.find(asked); held != held_text_.end()) {
    held->second.append(text);
  } else {
    observer_.on_text(text);
  }
}

void Driver::start(ModelRequest request) {
  const auto redactor = std::make_shared<Redactor>(world_.secrets);
  const Seq asked = session_->seq;
  const auto on_text = [this, asked, redactor](std::string_view text) {
    show_text(asked, redactor->add(text));
  };
  const auto on_retry = [this, asked, redactor] {
    static_cast<void>(redactor->finish());
    if (const auto held = held_text_.find(asked); held != held_text_.end()) {
      held->second.clear();
    } else {
      observer_.on_retry();
    }
  };
  const auto failed = std::make_shared<Attempts>(*session_);
  const auto on_billed = [failed](const Usage& usage) {
    failed->add(usage);
    return !failed->stop();
  };
  const auto done = [this, asked, redactor, failed](ModelOutcome outcome) {
    if (std::holds_alternative<ModelReplied>(outcome)) {
      show_text(asked, redactor->finish());
    }
    conclude({Slot::Kind::request}, [this, failed, outcome = std::move(outcome)]() mutable {
      const auto* failure = std::get_if<ModelFailure>(&outcome);
      const std::optional<Stopped> spent = failed->stop();
      std::vector<Event> events = spent && failure != nullptr && is_worth_retrying(*failure)
                                      ? std::vector<Event>{*spent}
                                      : events_after(*session_, std::move(outcome), world_.secrets);
      if (failed->billed() != Usage()) {
        events.insert(events.begin(), Billed{failed->billed()});
      }
      return events;
    });
  };
  held_text_.try_emplace(asked);
  running_[{Slot::Kind::request}] =
      model().ask(std::move(request), {on_text, done, on_retry, on_billed});
}

void Driver::start(const FindWindow&) {
  running_[{Slot::Kind::request}] = model().find_window([this](const WindowOutcome& outcome) {
    conclude({Slot::Kind::request}, [this, outcome] {
      const auto* failure = std::get_if<ModelFailure>(&outcome);
      return failure != nullptr ? events_after(*session_, *failure, world_.secrets)
                                : std::vector<Event>{WindowLearned{std::get<std::size_t>(outcome)}};
    });
  });
}

void Driver::start(const ListTools& action) {
  const Slot slot{Slot::Kind::listing, action.server};
  tool_index_.reset();
  running_[slot] =
      world_.tools->list(*find_server(agent(), action.server), [this, slot](Listing found) {
        conclude(slot, [this, slot, found = std::move(found)] {
          return std::vector<Event>{event_after(*session_, slot.name, found)};
        });
      });
}

void Driver::start(const CountTokens& action) {
  running_[{Slot::Kind::request}] =
      model().count_tokens(action.text, [this, action](std::optional<std::size_t> tokens) {
        conclude({Slot::Kind::request},
                 [=] { return std::vector<Event>{counted(action, tokens)}; });
      });
}

void Driver::start(const SummaryBegan& action) {
  Model& writer = world_.model(agent().summary_model.value_or(*agent().model));
  running_[{Slot::Kind::summary}] = summarize(
      *journal_, writer, *world_.pool, world_.secrets, action, [this](std::vector<Event> events) {
        // The session may stop while the outcome is held, which gives the summary up.
        conclude({Slot::Kind::summary}, [this, events = std::move(events)] {
          return session_->context.summarizing ? events : std::vector<Event>();
        });
      });
}

template <class Result>
void Driver::conclude_call(const std::string& id, Result result) {
  const Call& call = *find_call(*session_, id);
  if (call.effect != Effect::none && find_tool(agent(), call.tool)->kind != ToolKind::http) {
    files_may_differ_ = true;
  }
  const std::size_t bytes = result.output.size();
  Outcome outcome = [this, id, result = std::move(result)]() mutable {
    return events_after(*session_, *find_call(*session_, id), std::move(result));
  };
  conclude({Slot::Kind::call, id}, std::move(outcome), bytes);
}

void Driver::start(const RunCall& action) {
  const Call& call = *find_call(*session_, action.call);
  if (find_tool(agent(), call.tool)->kind == ToolKind::runtime) {
    start_lookup(call);
  } else {
    run_call(call, withdrawal(*session_, journal_->ledger(), call));
  }
}

// For calls whose ledger is in a database. One job asks about them all, as it needs the journal.
void Driver::start_after_ruling(const std::vector<std::string>& calls) {
  lend_journal(*world_.store_pool, [this, calls](const std::stop_token&) -> Continuation {
    auto withdrawals = map_to_vector(calls, [this](const std::string& id) {
      return withdrawal(*session_, journal_->ledger(), *find_call(*session_, id));
    });
    return [this, calls, withdrawals = std::move(withdrawals)] {
      journal_->store().confirm(journal_->owner());
      for (std::size_t i = 0; i < calls.size(); ++i) {
        run_call(*find_call(*session_, calls[i]), withdrawals[i]);
      }
    };
  });
}

void Driver::run_call(const Call& call, std::optional<CallWithdrawn> withdrawn) {
  if (withdrawn) {
    record({std::move(*withdrawn)});
    news_ = true;
    return;
  }
  const Tool& tool = *find_tool(agent(), call.tool);
  running_[{Slot::Kind::call, call.id}] =
      world_.tools->run(tool, invocation_of(call), [this, id = call.id](ToolResult result) {
        if (result.ending == ToolResult::Ending::postponed) {
          postpone(id, result.output);
        } else {
          pause_ = 0;
          conclude_call(id, std::move(result));
        }
      });
}

// The call is recorded as not begun, so that a crash during the wait leaves nothing in doubt.
void Driver::postpone(const std::string& id, const std::string& why) {
  if (pause_ == 0) {
    log_warning(fmt::format("a call of session {} waits its turn: {}", journal_->id(), why));
  }
  pause_ = std::clamp(2 * pause_, shortage_pause, longest_pause);
  if (!winding_down_) {
    pause();
  }
  conclude({Slot::Kind::call, id}, [id] { return std::vector<Event>{CallWithdrawn{id}}; });
}

void Driver::pause() {
  running_[{Slot::Kind::pause}] = world_.loop->after(pause_, [this] {
    if (has_spare_descriptors()) {
      conclude({Slot::Kind::pause}, [] { return std::vector<Event>(); });
    } else {
      pause();
    }
  });
}

void Driver::start(const InvestigateCall& action) {
  const Call& call = *find_call(*session_, action.call);
  const Tool* tool = find_tool(agent(), call.tool);
  if (tool == nullptr || tool->kind == ToolKind::runtime) {
    record(events_after(*session_, call, Finding()));
    return;
  }
  Invocation invocation = invocation_of(call);
  if (call.has_failed) {
    invocation.started_at = invocation.contested_at = 0;  // There is no timeout to wait out.
  }
  running_[{Slot::Kind::call, call.id}] = world_.tools->investigate(
      as_attempted(*tool, call), invocation,
      [this, id = call.id](Finding finding) { conclude_call(id, std::move(finding)); });
}

// That attempt gave a verdict, so there is no timeout to wait out.
void Driver::start(const CheckEarlierCall& action) {
  const EarlierCall& earlier = action.earlier;
  const Slot slot{Slot::Kind::call, action.call};
  running_[slot] = world_.tools->investigate(
      *find_tool(agent(), find_call(*session_, action.call)->tool),
      {earlier.session, earlier.id, earlier.arguments}, [this, slot, action](Finding finding) {
        conclude(slot, [action, finding = std::move(finding)] {
          return std::vector<Event>{event_after(action, finding)};
        });
      });
}

// Nothing is decided meanwhile, so what is reviewed stays as it is.
void Driver::start(const Review& action) {
  const auto done = [this, id = action.call](const std::string& objection) {
    conclude({Slot::Kind::request}, [id, objection = brief(objection, max_objection_bytes)] {
      return std::vector<Event>{Reviewed{id, objection}};
    });
  };
  const Call answer{.arguments = serialize(Json(final_answer(*session_)))};
  const Tool validator{.kind = ToolKind::function, .timeout = default_tool_timeout};
  const Call& call = action.call.empty() ? answer : *find_call(*session_, action.call);
  const Invocation subject{.session = journal_->id(),
                           .call = call.id,
                           .arguments = call.arguments,
                           .user = session_->work.user};
  const Handle asked = world_.tools->review(
      action.call.empty() ? validator : *find_tool(agent(), call.tool), subject, done);
  running_[{Slot::Kind::request}] =
      asked ? asked : world_.loop->after(0, [done] { done("its program cannot be asked here"); });
}

void Driver::start(const AwaitOtherSession& action) {
  running_[{Slot::Kind::other_session}] = world_.loop->after(action.delay, [this] {
    conclude({Slot::Kind::other_session}, [] { return std::vector<Event>(); });
  });
}

Invocation Driver::invocation_of(const Call& call) const {
  Invocation invocation{journal_->id(), call.id, call.arguments, call.started_at, call.losses};
  invocation.user = journal_->session().work.user;
  invocation.elicitations = call.elicitations;
  if (journal_->store().is_shared()) {
    invocation.may_begin = [journal = journal_] { return still_owns(*journal); };
    invocation.deadline = call.started_at + find_tool(agent(), call.tool)->timeout;
    invocation.contested_at = journal_->owner().contested_at;
  }
  return invocation;
}

}  // namespace perdure
