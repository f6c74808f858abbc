#pragma once

// What the sessions of one event loop share, and what a session needs of this machine before it can
// run. The functions throw bad input that says what is missing.

#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "runtime/host/drafts.hpp"
#include "runtime/host/meter.hpp"
#include "runtime/loop/committer.hpp"
#include "runtime/models/backoff.hpp"
#include "runtime/models/tiktoken.hpp"
#include "runtime/sessions/open_store.hpp"
#include "support/net/http.hpp"
#include "support/os/pool.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// What the sessions of one event loop share. It belongs to the loop's thread, and outlives their
// runs. The store outlives it, as its destructor waits for the jobs and processes that are ending.
//
// Three sets of threads take what would block the loop, so that no kind of work starves another.
struct Host {
  explicit Host(const OpenStore& where) : storage(&where) {}

  const OpenStore* storage;
  EventLoop loop;
  HttpClient http{loop};
  Backoffs backoffs;
  // Reading one takes a moment, so each is read once: by its path, and when that was written.
  std::map<std::pair<std::string, std::filesystem::file_time_type>, Tiktoken> vocabularies;
  std::mutex vocabularies_mutex;
  Committer committer{loop};
  // For reading inboxes, and for claiming, loading and releasing sessions.
  Pool store_pool{loop, 4, "store"};
  Pool pool{loop, 24};  // For what may take long: workspaces, searches, users' operations.
  Drafts drafts{storage->store.get(), loop, store_pool};
  Meter meter{storage->store.get(), store_pool};
  ToolRunner* functions = nullptr;  // For the tools that the program itself provides.
  // The files of all agents that run here, if set. One that could write another's could run
  // anything.
  std::function<std::vector<std::string>()> guarded_files;
  std::map<std::string, Handle> kept_tools;  // By session; see kept_tools.hpp.
  std::size_t runs = 0;                      // Of sessions and subagents, now.
};

// Refuses now what would otherwise fail halfway through the work.
void require_tools(const Host& host, const Agent& agent);

// All but the workspace and the scripts, which take the disk to find. `parent` is for a subagent.
[[nodiscard]] ToolSite site_for(const Host& host, const Journal& journal, const ToolSite* parent);

// A vocabulary is too large to travel with a session, and the estimate is safe without it.
// Null if there is none. The host keeps it. This blocks, and is for a pool.
[[nodiscard]] const Tiktoken* vocabulary_of(Host& host, const Agent& agent);

}  // namespace perdure
