#pragma once

// One session under decide(), in memory: no store, no driver and no crashes, so that thousands of
// requests take a second.

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/context/history.hpp"
#include "runtime/context/summary.hpp"
#include "runtime/loop/decide.hpp"
#include "runtime/memory/searching.hpp"

namespace perdure {

// An agent file with the tools `look` and `act`, and these further keys of [model] and [context].
[[nodiscard]] std::string bench_agent(std::size_t window, const std::string& context = "",
                                      const std::string& model = "");

// Plain words that are estimated at about `tokens`.
[[nodiscard]] std::string prose(std::size_t tokens);

class ContextBench {
 public:
  // `first` is recorded before the task.
  ContextBench(const std::string& agent_toml, const MessageAdded& task,
               std::vector<Event> first = {});
  ContextBench(const ContextBench&) = delete;  // `past_` points to its own log.
  ContextBench& operator=(const ContextBench&) = delete;

  std::function<std::string()> tool_output;
  std::function<std::optional<std::size_t>(const std::string&)> count_tokens;
  std::function<std::size_t()> summary_room;  // How much of a span one summary takes, in tokens.
  std::function<Summarized()> write_summary;
  std::function<SearchResult()> find_notes;

  void record(Event event);
  void say(const MessageAdded& message);

  // Nothing if the session stops instead. A summary arrives only if the session waits for it.
  std::optional<std::string> next_request();
  void answer(ModelOutcome outcome);
  void deliver_summary();

  // The model calls `look`, which prints `output`. Returns the request that it was answering.
  std::string take_turn(const std::string& output);

  [[nodiscard]] const Session& session() const { return session_; }
  [[nodiscard]] const std::vector<Entry>& log() const { return log_; }

 private:
  void perform(const Action& action);
  [[nodiscard]] std::vector<Message> messages_in(const std::vector<Span>& spans) const;

  Session session_;
  RequestWriter writer_;
  std::vector<Entry> log_;
  HistoryInMemory past_{log_};
  SummaryBegan summary_;
};

}  // namespace perdure
