#include <utility>

#include <boost/describe/enum_to_string.hpp>
#include <fmt/core.h>

#include "runtime/cli/foreground.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t width = 100;

}  // namespace

Observer Progress::observer() {
  if (!is_terminal(Stream::err)) {
    return {};
  }
  return subscribe(
      [this](const Update& next) { std::visit([this](const auto& held) { show(held); }, next); });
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

void Progress::show(const update::Start& start) {
  line(fmt::format("session {}, in {}", id_, start.workspace), Style::dim);
}

void Progress::show(const update::Text& text) {
  print(Stream::err, text.text);
  mid_line_ = !text.text.empty() && !text.text.ends_with('\n');
}

void Progress::show(const update::TextReset& reset) {
  line("That reply broke off. This is the whole of it:", Style::attention);
  show(update::Text{reset.text});
}

void Progress::show(const update::ReplyEnd&) {
  has_shown_reply_ = true;
  end_line();
}

void Progress::show(const update::CallStart& start) {
  const std::string call = fmt::format("{} {}", start.tool, brief(start.arguments, width));
  if (!start.subagent.empty()) {
    line(fmt::format("  {} > {}", start.subagent, call), Style::dim);
  } else if (start.is_check) {
    line(fmt::format("? {} did not finish; finding out what became of it", call), Style::attention);
  } else {
    line("> " + call, Style::bold);
  }
}

void Progress::show(const update::CallEnd& end) {
  const std::string tool = end.tool.empty() ? "" : end.tool + " ";
  if (end.outcome != CallOutcome::succeeded) {
    const char* outcome = boost::describe::enum_to_string(end.outcome, "");
    line(fmt::format("  {}{}: {}", tool, replace_all(outcome, "_", " "),
                     brief(end.output, 2 * width)),
         end.outcome == CallOutcome::unknown ? Style::attention : Style::bad);
  } else if (!tool.empty()) {
    line(fmt::format("  {}done: {}", tool, brief(end.output, width)), Style::dim);
  }
}

void Progress::show(const update::StepChange& step) {
  line(fmt::format("[{}] {}  {}", step.done ? "x" : " ", step.id, brief(step.goal, width)),
       step.done ? Style::good : Style::dim);
}

void Progress::show(const update::ModelChange& change) {
  line(fmt::format("{}; falling back to {}", change.reason, change.model), Style::attention);
}

}  // namespace perdure
