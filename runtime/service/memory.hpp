#pragma once

// What a user can do with notes. Results are the JSON that `--json` prints. An `agent` lends its
// models, its settings for memory and its secrets.

#include <cstddef>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "runtime/host/notes.hpp"
#include "runtime/host/run.hpp"
#include "runtime/service/views/report_parts.hpp"
#include "support/os/files.hpp"

namespace perdure {

inline constexpr std::size_t max_notes_found = 1000;

// From a file that may have nothing but the sections on memory. Without one, keywords alone.
[[nodiscard]] Agent memory_agent(const std::string& file = {}, const Variables& variables = {});

struct Addition {
  std::string scope;
  std::vector<std::string> tags;
  OnProgress progress;  // If set.
};

// A list of {id, text, source, tags, replaces}, all or none. Reports {scope, added, removed, ids}.
// They get their vectors from embed_scope(), or from the next search.
Json add_notes(const OpenStore& storage, const Agent& agent, const Addition& addition,
               const Json& notes);

// Files and folders; "-" is JSON Lines on standard input. Reports {scope, added, removed, files,
// unchanged, left_out: [{path, reason}]}.
Json add_files(const OpenStore& storage, const Agent& agent, const Addition& addition,
               const std::vector<std::string>& paths);

// Gives a vector to each note that lacks one, or to all. Reports {scope, embedded}.
using OnReport = std::function<void(Json report, const std::exception_ptr& failure)>;
[[nodiscard]] Handle embed_scope(Host& host, const Agent& agent, const std::string& scope,
                                 bool rebuild, const OnProgress& progress, const OnReport& done);

struct NoteSearch {
  std::string query;
  std::vector<std::string> scopes;  // If empty, all that the agent reads, given `variables`.
  Variables variables;
  std::vector<std::string> tags;
  std::size_t top = 0;  // 0 for the agent's number.
  bool floor = false;   // Only what a session would be shown.
};

// Reports {notes: [{id, text, source, score, scope, tags, time}], warnings}. Throws bad input.
[[nodiscard]] Handle search_memory(Host& host, const Agent& agent, const NoteSearch& search,
                                   const OnReport& done);

// Runs the host's loop until one of those two has reported.
[[nodiscard]] Json await_report(Host& host, const std::function<Handle(const OnReport&)>& start);

// Oldest first: [{id, text, source, scope, tags, time, cursor}].
[[nodiscard]] Json list_notes(const OpenStore& storage, const std::string& scope,
                              const std::vector<std::string>& tags = {}, const Page& page = {});

// By name: [{scope, notes, cursor}].
[[nodiscard]] Json list_scopes(const OpenStore& storage, const Page& page = {});

struct Forgetting {
  std::string scope;
  std::vector<std::string> ids;
  std::vector<std::string> paths;  // Files and folders that were added.
  bool all = false;
};

// Reports {scope, removed}.
Json forget_notes(const OpenStore& storage, const Forgetting& forgetting);

}  // namespace perdure
