#pragma once

// What a Driver acts on, and whom it tells. All that these point to outlives the Driver, and their
// functions are called on the loop unless they say otherwise.

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/loop/committer.hpp"
#include "runtime/memory/services.hpp"
#include "runtime/models/model.hpp"
#include "runtime/models/tiktoken.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// Makes what has changed in a workspace durable, and then calls back.
using CommitFiles = std::function<Handle(std::function<void()> done)>;

// Gives events for the session as it is when they are recorded, which may be ahead of the store.
// They must be valid. It does not throw, or call the Driver.
using Proposal = std::function<std::vector<Event>(const Session&)>;

// What a session asks of the root that keeps its signals.
struct SignalWanted {
  std::string session;
  std::string call;  // The one that takes it. If this is empty, the session only looks.
  std::string name;
  Milliseconds until = 0;  // A signal that was sent later is not for this call.
};

struct SignalOffer {
  bool is_pending = false;  // The root has to read or commit first, so ask again soon.
  std::optional<std::string> value;
};

// The same call always gets the same signal, also after a crash.
using SignalSource = std::function<SignalOffer(const SignalWanted&)>;

struct World {
  EventLoop* loop = nullptr;
  Pool* pool = nullptr;        // For work that may take long.
  Pool* store_pool = nullptr;  // For a round trip to the store.
  Committer* committer = nullptr;
  std::function<Model&(const ModelSettings&)> model;  // For any of the agent's.
  ToolRunner* tools = nullptr;
  Secrets secrets;
  const Tiktoken* tiktoken = nullptr;
  // Asked between turns. While it holds, the session goes no further.
  std::function<bool()> is_outdated;
  // For a named workspace: what has changed in it since it was last recorded. It runs on the pool,
  // where it may add blobs to the journal, but not record. After a Shortage it can be asked again.
  std::function<std::optional<FilesRecorded>(const std::stop_token&)> changed_files;
  // For a subagent. Its files are its root's, and have to be durable there before its results are.
  CommitFiles commit_root_files;
  SignalSource root_signals;  // For a subagent.
  // Whether the Driver sees a sleep through. Otherwise it is idle during all but the shortest, and
  // a worker or the parent wakes the session.
  bool stays_asleep = true;
  // While this is false, a sleep goes on past its time. Whoever makes it true calls advance().
  std::function<bool()> may_wake = [] { return true; };
  std::optional<Memory> memory;  // For an agent with notes to read, or models to search with.
};

// Hears only of what is durable, and of the text of a request that is.
struct Observer {
  std::function<void(const Session&, const Entry&)> on_entry = [](const Session&, const Entry&) {};
  std::function<void(std::string_view)> on_text = [](std::string_view) {};  // As the model writes.
  std::function<Observer(const std::string& id)> for_child;                 // If set.
  std::function<void()> on_retry = [] {};  // The text so far is void, as the model begins again.
};

}  // namespace perdure
