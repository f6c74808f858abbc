#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/loop/committer.hpp"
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
  Committer committer{loop};
  Pool store_pool{
      loop, 4, "store"};  // For reading inboxes, and for claiming, loading and releasing sessions.
  Pool pool{loop, 24};    // For what may take long: workspaces, searches, users' operations.
  ToolRunner* functions = nullptr;  // For the tools that the program itself provides.
  // The files of all agents that run here, if set. One that could write another's could run
  // anything.
  std::function<std::vector<std::string>()> guarded_files;
  // Reading one takes a moment, so each is read once: by its path, and when that was written.
  std::map<std::pair<std::string, std::filesystem::file_time_type>, Tiktoken> vocabularies;
};

}  // namespace perdure
