#include "runtime/service/updates.hpp"

#include <map>
#include <memory>
#include <utility>

#include "runtime/loop/replies.hpp"
#include "runtime/service/log_follower.hpp"
#include "runtime/service/types/json_form.hpp"

namespace perdure {
namespace {

class Translator {
 public:
  explicit Translator(OnUpdate on_update) : tell_(std::move(on_update)) {}

  // One who joins late is told of the end of calls that had started by then.
  void note_running_calls(const Session& session) {
    for (const Call& call : session.calls.open) {
      if (call.started_at != 0) {
        tools_[call.id] = call.tool;
      }
    }
  }

  void take_text(Seq asked, std::string_view text) {
    if (!text.empty()) {
      open_reply(asked);
      streamed_ += text;
      tell_(update::Text{std::string(text)});
    }
  }

  void void_text() {
    answer_.reset();
    if (!std::exchange(streamed_, {}).empty()) {
      tell_(update::TextReset{});
    }
  }

  // Text that never came to be a whole reply does not stand.
  void close_reply() {
    if (!answer_) {
      void_text();
    }
    answer_.reset();
    streamed_.clear();
    if (std::exchange(is_replying_, false)) {
      tell_(update::ReplyEnd{});
    }
  }

  void take_entry(const Session& session, const Entry& entry) {
    if (!std::exchange(has_begun_, true)) {
      tell_(update::Start{session.config.workspace.path});
      take(session, StepsPlanned{session.work.plan.steps});
    }
    proposed_.note(session, entry.event);
    seq_ = entry.seq;
    std::visit([&](const auto& event) { take(session, event); }, entry.event);
    if (!is_replying_) {
      tell_(update::Position{seq_});
    }
  }

 private:
  void take(const Session&, const auto&) {}

  void open_reply(Seq seq) {
    if (!std::exchange(is_replying_, true)) {
      tell_(update::ReplyStart{seq});
    }
  }

  void take(const Session&, const ModelAsked&) {
    void_text();
    open_reply(seq_);
  }

  // A reply without calls stays open until it is known whether the model has to give it again.
  void take(const Session&, const ModelReplied& reply) {
    open_reply(seq_);
    if (reply.text.starts_with(streamed_)) {
      take_text(seq_, std::string_view(reply.text).substr(streamed_.size()));
    } else {
      streamed_ = reply.text;
      tell_(update::TextReset{reply.text});
    }
    answer_ = reply.finish;
    if (!reply.calls.empty()) {
      close_reply();
    }
    for (const ProposedCall& call : reply.calls) {
      tell_(update::CallProposed{call.id, call.tool, call.arguments});
    }
  }

  void take(const Session& session, const MessageAdded& message) {
    if (message.speaker == Speaker::user) {
      close_reply();
      tell_(update::Message{seq_, message.text, message.metadata});
    } else if (answer_ == Finish::complete && !has_answer_schema(session.config.agent)) {
      close_reply();
    } else {
      void_text();
    }
  }

  void take(const Session&, const Cancelled&) { close_reply(); }

  void take(const Session& session, const CallStarted& started) {
    begin(proposed_.start_of(session, started.call));
  }

  void take(const Session& session, const InvestigationBegan& began) {
    update::CallStart start = proposed_.start_of(session, began.call);
    start.is_check = true;
    begin(start);
  }

  void take(const Session&, const CallFinished& result) {
    const auto tool = tools_.extract(result.call);
    tell_(update::CallEnd{result.call, tool ? tool.mapped() : "",
                          from_json<CallOutcome>(name_of(result.outcome)), result.output});
  }

  void take(const Session& session, const FellBack& fell_back) {
    void_text();
    tell_(update::ModelChange{session.config.agent.model->name, fell_back.reason});
  }

  void take(const Session& session, const StepsPlanned& planned) {
    for (const Step& step : planned.steps) {
      tell_(update::StepChange{step_view(step, session)});
    }
  }

  // A plan keeps little of the steps that are done.
  void take(const Session& session, const StepCompleted& completed) {
    const Step* step = find_step(session.work.plan, completed.id);
    tell_(update::StepChange{
        step != nullptr ? step_view(*step, session)
                        : StepView{.id = completed.id, .done = true, .status = WorkStatus::done}});
  }

  // After a crash or an outage, the same reply goes on.
  void take(const Session&, const Stopped& stopped) {
    if (!answer_ || stopped.cause == StopCause::bad_answer) {
      void_text();
    }
    if (stopped.status != Status::interrupted && stopped.cause != StopCause::outage) {
      close_reply();
    }
  }

  void begin(const update::CallStart& start) {
    if (answer_) {
      close_reply();
    }
    tools_[start.call] = start.tool;
    tell_(start);
  }

  OnUpdate tell_;
  ProposedCalls proposed_;
  bool has_begun_ = false;
  Seq seq_ = 0;
  bool is_replying_ = false;                  // From a ReplyStart to its ReplyEnd.
  std::string streamed_;                      // That reply's text, as it has been told.
  std::optional<Finish> answer_;              // Set once that text is whole.
  std::map<std::string, std::string> tools_;  // By the id of each call that is running.
};

// Only its calls, as the texts of several would run into each other.
Observer subagent_observer(const OnUpdate& tell) {
  Observer observer;
  observer.on_entry = [tell, proposed = ProposedCalls()](const Session& session,
                                                         const Entry& entry) mutable {
    proposed.note(session, entry.event);
    if (const auto* started = std::get_if<CallStarted>(&entry.event)) {
      update::CallStart start = proposed.start_of(session, started->call);
      start.subagent = session.config.agent.name;
      tell(start);
    }
  };
  observer.for_child = [tell](const std::string&) { return subagent_observer(tell); };
  return observer;
}

}  // namespace

void ProposedCalls::note(const Session& session, const Event& event) {
  if (const auto* reply = std::get_if<ModelReplied>(&event)) {
    for (const ProposedCall& call : reply->calls) {
      open_[call.id] = {call.id, call.tool, call.arguments};
    }
  } else if (const auto* called = std::get_if<StepCalled>(&event)) {
    const Step* step = find_step(session.work.plan, called->step);
    const std::string& tool = step != nullptr ? step->tool : called->step;
    open_[called->call] = {called->call, called->undo.empty() ? tool : called->undo,
                           called->arguments};
  } else if (const auto* made = std::get_if<ProgramCalled>(&event)) {
    open_[made->call] = {made->call, made->tool, made->arguments};
  } else if (const auto* finished = std::get_if<CallFinished>(&event)) {
    open_.erase(finished->call);
  }
}

update::CallStart ProposedCalls::start_of(const Session& session, const std::string& id) const {
  if (const Call* call = find_call(session, id)) {
    return {id, call->tool, call->arguments};
  }
  return open_.contains(id) ? open_.at(id) : update::CallStart{id};
}

Observer subscribe(OnUpdate on_update) {
  const auto translator = std::make_shared<Translator>(on_update);
  return {
      [=](const Session& session, const Entry& entry) { translator->take_entry(session, entry); },
      [=](std::string_view text) { translator->take_text(0, text); },
      [tell = std::move(on_update)](const std::string&) { return subagent_observer(tell); },
      [=] { translator->void_text(); }};
}

Handle subscribe(Fleet& fleet, const Requester& who, const std::string& id,
                 std::optional<Seq> after, OnUpdate on_update, std::function<bool()> has_room) {
  // One entry can make several updates, and whoever is told of one may leave.
  const auto is_wanted = std::make_shared<bool>(true);
  const auto tell = [is_wanted, on_update = std::move(on_update)](const Update& next) {
    if (*is_wanted) {
      on_update(next);
    }
  };
  const auto translator = std::make_shared<Translator>(tell);
  LogListener listener;
  listener.on_start = std::bind_front(&Translator::note_running_calls, translator);
  listener.on_entry = [translator](const Session& session, const Entry& entry, const std::string&) {
    translator->take_entry(session, entry);
  };
  listener.on_text = std::bind_front(&Translator::take_text, translator);
  listener.on_retry = std::bind_front(&Translator::void_text, translator);
  listener.on_progress = [tell](const std::string& call, const std::string& text) {
    tell(update::CallProgress{call, text});
  };
  listener.has_room = std::move(has_room);
  listener.on_rest = [tell, translator](SessionView session) {
    translator->close_reply();
    for (const update::DecisionNeeded& needed : decisions_needed(session)) {
      tell(needed);
    }
    tell(update::Stop{.session = std::make_shared<const SessionView>(std::move(session))});
  };
  listener.on_failure = [tell](const std::exception_ptr& cause) {
    try {
      std::rethrow_exception(cause);
    } catch (const std::exception& error) {
      tell(update::Stop{error.what(), nullptr, cause});
    }
  };
  return {is_wanted.get(), [is_wanted, following = follow_log(fleet, who, id, after,
                                                              std::move(listener))](void*) mutable {
            *is_wanted = false;
            following.reset();
          }};
}

}  // namespace perdure
