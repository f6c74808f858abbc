#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/journal.hpp"
#include "runtime/context/excerpts.hpp"
#include "runtime/loop/committer.hpp"
#include "runtime/loop/decide.hpp"
#include "runtime/memory/searching.hpp"
#include "runtime/models/tiktoken.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// What a session acts on, besides the journal's store.
struct World {
  std::function<Model&(const ModelSettings&)> model;  // For any of the agent's.
  ToolRunner* tools = nullptr;
  std::function<Milliseconds()> now;
  Secrets secrets;
  Committer* committer = nullptr;  // Without one, each commit is made at once.
  const Tiktoken* tiktoken = nullptr;
  // Asked between turns, if set. While it holds, the session goes no further.
  std::function<bool()> is_outdated;
  // For a named workspace: what has changed in it since it was last recorded.
  std::function<std::optional<FilesRecorded>()> changed_files;
  // For an agent with notes to read.
  std::optional<Memory> memory;
  EventLoop* loop = nullptr;  // With one, long work lets other sessions in between its steps.
};

struct Observer {
  // Once the entry is durable.
  std::function<void(const Session&, const Entry&)> on_entry = [](const Session&, const Entry&) {};
  std::function<void(std::string_view)> on_text = [](std::string_view) {};  // As the model writes.
  std::function<Observer(const std::string& id)> for_child;                 // If set.
};

// Performs what decide() names: commits the events, then starts the actions, and turns their
// outcomes into events. A failed commit throws before any further action; drop the Driver then.
// Dropping it ends whatever runs, which to the session is the same as a crash.
class Driver {
 public:
  // If set, `on_idle` is told whenever nothing runs any more, and is given the failures that would
  // otherwise be thrown. It must not drop the Driver.
  using OnIdle = std::function<void(const std::exception_ptr& failure)>;

  Driver(Journal& journal, World world, Observer observer, OnIdle on_idle = {});

  // Goes as far as it can without waiting. Call it to start, and now and then for the inbox.
  void advance();

  // Starts nothing more, and gives up what is safe to repeat. Other calls may still finish.
  void wind_down();

  // Makes what has changed in the workspace durable now, in the middle of a call.
  void commit_files();

  [[nodiscard]] bool busy() const { return !running_.empty() || committing_; }

 private:
  // The model is asked one thing at a time, while a summary is written beside it.
  static constexpr const char* asking = "model";

  [[nodiscard]] bool may_decide() const;
  void guarded(const std::function<void()>& work);
  void proceed();
  void decide_all();
  void act();
  [[nodiscard]] std::optional<Event> look_up(const Action& action) const;
  bool record_files();
  void record(std::vector<Event> events);
  void conclude(const std::string& action, std::vector<Event> events);
  void conclude_call(const std::string& id, std::vector<Event> events);
  void start(ModelRequest request);
  void start(const RunCall& action);
  void start(const InvestigateCall& action);
  void start(const CheckEarlierCall& action);
  void start(const AwaitOtherSession& action);
  void start(const SummaryBegan& action);
  void start(const FindWindow& action);
  void start(const ListTools& action);
  void start(const CountTokens& action);
  void start(const Retrieve&);
  void start(const Consult& action);
  void start_recall(const Call& call);
  void finish_recall(const std::string& id, const ToolResult& notes);
  void resume_recall(const std::string& id, const ToolResult& notes);
  [[nodiscard]] Handle search(std::string text, std::function<void(SearchResult)> done);
  [[nodiscard]] std::optional<Lookup> look_up_in_history(const std::string& query) const;
  [[nodiscard]] Model& model() const { return world_.model(*session_->config.agent.model); }

  [[nodiscard]] Invocation invocation_of(const Call& call) const;

  Journal* journal_;
  const Session* session_;
  World world_;
  Observer observer_;
  OnIdle on_idle_;
  RequestWriter writer_;
  std::map<std::string, Handle> running_;  // By call id, or by a name for the other actions.
  std::vector<Entry> uncommitted_;
  std::vector<Action> due_;  // Once those are committed.
  Handle committing_;
  bool news_ = false;  // There may be more to decide.
  bool broken_ = false;
  bool winding_down_ = false;
  bool files_may_differ_ = true;
  bool knowledge_may_differ_ = true;
};

}  // namespace perdure
