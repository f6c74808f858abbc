#include "runtime/service/updates.hpp"

#include <map>
#include <memory>
#include <utility>

#include "runtime/service/types/json_form.hpp"

namespace perdure {
namespace {

class Translator {
 public:
  explicit Translator(OnUpdate on_update) : tell_(std::move(on_update)) {}

  void take_text(std::string_view text) {
    if (!text.empty()) {
      streamed_ += text;
      tell_(update::Text{std::string(text)});
    }
  }

  void take_entry(const Session& session, const Entry& entry) {
    if (!std::exchange(has_begun_, true)) {
      tell_(update::Start{session.config.workspace.path});
      take(session, StepsPlanned{session.work.plan.steps});
    }
    proposed_.note(session, entry.event);
    std::visit([&](const auto& event) { take(session, event); }, entry.event);
  }

 private:
  void take(const Session&, const auto&) {}

  void take(const Session&, const ModelReplied& reply) {
    if (reply.text.starts_with(streamed_)) {
      take_text(std::string_view(reply.text).substr(streamed_.size()));
    } else {
      tell_(update::TextReset{reply.text});
    }
    streamed_.clear();
    tell_(update::ReplyEnd{});
  }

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

  void take(const Session& session, const Stopped& stopped) {
    OpenCalls calls;
    if (stopped.status == Status::waiting) {
      add_open_calls(calls, session);
    }
    for (const std::vector<CallView>& some : {calls_to_decide(calls), calls.unknown}) {
      for (const CallView& call : some) {
        tell_(update::DecisionNeeded{call});
      }
    }
  }

  void begin(const update::CallStart& start) {
    tools_[start.call] = start.tool;
    tell_(start);
  }

  OnUpdate tell_;
  ProposedCalls proposed_;
  bool has_begun_ = false;
  std::string streamed_;                      // Of the reply that is being written.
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
      [=](std::string_view text) { translator->take_text(text); },
      [tell = std::move(on_update)](const std::string&) { return subagent_observer(tell); }};
}

Handle subscribe(Fleet& fleet, const std::string& id, const OnUpdate& on_update) {
  const Observer observer = subscribe(on_update);
  const auto stop = [on_update](const std::string& failure) { on_update(update::Stop{failure}); };
  Watcher watcher{observer.on_entry, observer.on_text};
  watcher.on_progress = [on_update](const std::string& call, const std::string& text) {
    on_update(update::CallProgress{call, text});
  };
  return std::make_shared<std::pair<Handle, Handle>>(fleet.watch(id, std::move(watcher)),
                                                     fleet.await_rest(id, stop));
}

}  // namespace perdure
