#include "context_bench.hpp"

#include <algorithm>
#include <fstream>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/codec.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/loop/consulting.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/text.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

Agent read_agent(const std::string& toml) {
  const Scratch scratch;
  const std::string path = scratch.path() / "agent.toml";
  std::ofstream(path) << toml;
  return read_definition({.agent_file = path}, {}).agent;
}

std::string describe_end(std::span<const Entry> log) {
  std::string text;
  for (const Entry& entry : log.last(std::min<std::size_t>(log.size(), 12))) {
    text += fmt::format("\n{} {}", entry.seq, brief(serialize(encode(entry.event)), 200));
  }
  return text;
}

}  // namespace

std::string bench_agent(std::size_t window, const std::string& context, const std::string& model) {
  return fmt::format(R"(
[model]
provider = "openai-chat"
name = "scripted"
base_url = "http://model.invalid/v1"
context_window = {}
{}
[limits]
turns = 100000
repeats = 100000
[tools.look]
command = ["true"]
effect = "none"
[tools.act]
command = ["true"]
[context]
{}
)",
                     window, model, context);
}

std::string prose(std::size_t tokens) {
  std::string text;
  for (std::size_t words = 0; words < tokens; words += 5) {
    text += "the cat sat on it ";
  }
  return text;
}

ContextBench::ContextBench(const std::string& agent_toml, const MessageAdded& task,
                           std::vector<Event> first)
    : tool_output([] { return "ok"; }),
      summary_room([] { return SIZE_MAX / 100; }),
      write_summary([] { return Summarized{.topics = {{"Work", "It goes on."}}}; }) {
  record(Began{"bench"});
  for (Event& event : first) {
    record(std::move(event));
  }
  const Agent agent = read_agent(agent_toml);
  record(AgentSet{agent, agent.role.text});
  record(task);
  record(open_context(session_));
}

void ContextBench::record(Event event) {
  const Entry& entry = log_.emplace_back(advance(session_, std::move(event), 0));
  if (std::holds_alternative<Unfolded>(entry.event)) {
    session_.context.window.messages =
        messages_in(spans_outside(session_.context.window.folded, {1, entry.seq}));
  }
}

void ContextBench::say(const MessageAdded& message) { record(Queued{message}); }

std::optional<std::string> ContextBench::next_request() {
  constexpr int most_steps = 30;
  for (int steps = 0; session_.lifecycle.run_state.status == Status::running;) {
    const Decision decision = decide(session_, {}, writer_);
    for (const Event& event : decision.events) {
      record(event);
    }
    for (const Action& action : decision.actions) {
      if (const auto* request = std::get_if<ModelRequest>(&action)) {
        return *request->body;
      }
      perform(action);
    }
    if (decision.events.empty() && decision.actions.empty()) {
      if (!session_.context.summarizing) {
        FAIL("The session waits for nothing" << describe_end(log_));
      }
      deliver_summary();
    }
    // Calls and summaries are finite: each summary has to cover more than the one before.
    steps += session_.conversation.in_turn ? 0 : 1;
    steps -= std::holds_alternative<Summarized>(log_.back().event) ? 2 : 0;
    if (steps > most_steps) {
      FAIL("The preparation of a request does not end" << describe_end(log_));
    }
  }
  return std::nullopt;
}

void ContextBench::answer(ModelOutcome outcome) {
  for (Event& event : events_after(session_, std::move(outcome), {})) {
    record(std::move(event));
  }
}

void ContextBench::deliver_summary() {
  SummarySource source{.span = summary_.span, .last_turn = summary_.last_turn};
  const std::size_t room = summary_room();
  for (Message& message :
       messages_in(spans_outside(session_.context.window.pruned, summary_.span))) {
    if (!add_to_source(source, std::move(message), room)) {
      break;
    }
  }
  Summarized summary = write_summary();
  summary.span = source.span;
  summary.last_turn = source.last_turn;
  for (Event& event : summary_events(session_, {std::move(summary)})) {
    record(std::move(event));
  }
}

std::string ContextBench::take_turn(const std::string& output) {
  std::string request = next_request().value();
  answer(ModelReplied{.calls = {{.tool = "look", .arguments = "{}"}}});
  tool_output = [output] { return output; };
  return request;
}

void ContextBench::perform(const Action& action) {
  if (const auto* run = std::get_if<RunCall>(&action)) {
    const ToolResult result{.output = tool_output()};
    for (Event& event : events_after(session_, *find_call(session_, run->call), result)) {
      record(std::move(event));
    }
  } else if (const auto* began = std::get_if<SummaryBegan>(&action)) {
    summary_ = *began;
  } else if (const auto* count = std::get_if<CountTokens>(&action)) {
    record(counted(*count, count_tokens(count->text)));
  } else if (const auto* consult = std::get_if<Consult>(&action)) {
    record(consulted(session_, *consult, find_notes(), {}));
  } else if (const auto* wanted = std::get_if<Retrieve>(&action)) {
    record(retrieve(session_, past_.history(), past_.look_up(session_, wanted->query), *wanted));
  } else {
    PERDURE_CHECK(std::holds_alternative<FindWindow>(action));
    record(WindowLearned());
  }
}

std::vector<Message> ContextBench::messages_in(const std::vector<Span>& spans) const {
  std::vector<Message> messages;
  for (const Entry& entry : log_) {
    if (!contains(spans, entry.seq)) {
      continue;
    }
    if (std::optional<Message> message = message_of(session_.context.window, entry)) {
      messages.push_back(std::move(*message));
    }
  }
  return messages;
}

}  // namespace perdure
