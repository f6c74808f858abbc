#include "runtime/cli/progress.hpp"

#include <utility>

#include <fmt/core.h>

#include "checkpoints/codec.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t width = 100;

std::string step_line(const Step& step, const Variables& variables) {
  return fmt::format("[{}] {}  {}", is_open(step) ? " " : "x", step.id,
                     brief(goal_text(step, variables), width));
}

}  // namespace

Progress::Progress(std::string id) : id_(std::move(id)) {}

Observer Progress::observer() {
  if (!is_terminal(Stream::err)) {
    return {};
  }
  return {[this](const Session& session, const Entry& entry) { show_entry(session, entry); },
          [this](std::string_view text) { show_text(text); },
          [this](const std::string&) { return child_observer(); }};
}

// Only its calls, as the texts of several would run into each other.
Observer Progress::child_observer() {
  return {.on_entry =
              [this](const Session& session, const Entry& entry) {
                if (const auto* started = std::get_if<CallStarted>(&entry.event)) {
                  const Call& call = *find_call(session, started->call);
                  line(fmt::format("  {} > {} {}", session.config.agent.name, call.tool,
                                   brief(call.arguments, width)),
                       Style::dim);
                }
              },
          .for_child = [this](const std::string&) { return child_observer(); }};
}

void Progress::end_line() {
  if (std::exchange(mid_line_, false)) {
    print(Stream::err, "\n");
  }
}

void Progress::line(const std::string& text, Style style) {
  end_line();
  print_line(Stream::err, text.substr(0, text.find_last_not_of(' ') + 1), style);
}

void Progress::show_text(std::string_view text) {
  if (!text.empty()) {
    print(Stream::err, text);
    streamed_ += text;
    mid_line_ = !text.ends_with('\n');
  }
}

void Progress::show_reply(const ModelReplied& reply) {
  streamed_reply_ = std::exchange(streamed_, {}).ends_with(reply.text);
  end_line();
  if (!streamed_reply_ && !reply.calls.empty()) {
    line(std::string(trim(reply.text)), Style::plain);
  }
}

void Progress::show_result(const CallFinished& result) {
  const auto started = started_.extract(result.call);
  const std::string tool = started ? started.mapped() + " " : "";
  if (result.outcome != Outcome::succeeded) {
    line(fmt::format("  {}{}: {}", tool, replace_all(name_of(result.outcome), "_", " "),
                     brief(result.output, 2 * width)),
         result.outcome == Outcome::unknown ? Style::attention : Style::bad);
  } else if (started) {
    line(fmt::format("  {}done: {}", tool, brief(result.output, width)), Style::dim);
  }
}

void Progress::show_entry(const Session& session, const Entry& entry) {
  if (!std::exchange(introduced_, true)) {
    line(fmt::format("session {}, in {}", id_, session.config.workspace.path), Style::dim);
    for (const Step& step : session.work.plan.steps) {
      line(step_line(step, session.work.variables), Style::dim);
    }
  }
  const Event& event = entry.event;
  if (const auto* reply = std::get_if<ModelReplied>(&event)) {
    show_reply(*reply);
  } else if (const auto* result = std::get_if<CallFinished>(&event)) {
    show_result(*result);
  } else if (const auto* started = std::get_if<CallStarted>(&event)) {
    const Call& call = *find_call(session, started->call);
    started_[call.id] = call.tool;
    line(fmt::format("> {} {}", call.tool, brief(call.arguments, width)), Style::bold);
  } else if (const auto* began = std::get_if<InvestigationBegan>(&event)) {
    const Call& call = *find_call(session, began->call);
    started_[call.id] = call.tool;
    line(fmt::format("? {} {} did not finish; finding out what became of it", call.tool,
                     brief(call.arguments, width)),
         Style::attention);
  } else if (const auto* fell_back = std::get_if<FellBack>(&event)) {
    line(fmt::format("{}; falling back to {}", fell_back->reason, session.config.agent.model->name),
         Style::attention);
  } else if (const auto* planned = std::get_if<StepsPlanned>(&event)) {
    for (const Step& step : planned->steps) {
      line(step_line(step, session.work.variables), Style::dim);
    }
  } else if (const auto* completed = std::get_if<StepCompleted>(&event)) {
    const Step* step = find_step(session.work.plan, completed->id);
    line(step != nullptr ? step_line(*step, session.work.variables) : "[x] " + completed->id,
         Style::good);
  }
}

}  // namespace perdure
