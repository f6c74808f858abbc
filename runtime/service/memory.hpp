#pragma once

// The operations on long-term notes. Those that only read work without a store, and find nothing.

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "runtime/host/notes.hpp"
#include "runtime/memory/searching.hpp"
#include "runtime/service/views/session_view.hpp"

namespace perdure {

// An agent lends its models and its settings for memory, and keeps its secrets out of the notes.
// Its file may have nothing but the sections on memory. Without one, searches use keywords alone.
struct MemoryAgent {
  std::string agent;
  Variables variables;
};
BOOST_DESCRIBE_STRUCT(MemoryAgent, (), (agent, variables))

struct NoteFields {
  Omittable<std::string> id;
  std::string text;
  Omittable<std::string> source;
  std::vector<std::string> tags;
  Omittable<Json> replaces;
  static constexpr std::array required = {"text"};
};
BOOST_DESCRIBE_STRUCT(NoteFields, (), (id, text, source, tags, replaces))

struct AddNotesRequest : MemoryAgent {
  std::string scope;
  std::vector<std::string> tags;
  std::vector<NoteFields> notes;
  static constexpr std::array required = {"scope", "notes"};
};
BOOST_DESCRIBE_STRUCT(AddNotesRequest, (MemoryAgent), (scope, tags, notes))

struct AddedNotes {
  std::string scope;
  std::size_t added = 0;
  std::size_t removed = 0;
  std::vector<std::string> ids;
};
BOOST_DESCRIBE_STRUCT(AddedNotes, (), (scope, added, removed, ids))

// All or none. They get their vectors from embed_notes(), or from the next search.
AddedNotes add_notes(const Requester& who, const AddNotesRequest& request);

struct AddFilesRequest : MemoryAgent {
  std::string scope;  // By default the one that the agent writes.
  std::vector<std::string> tags;
  std::vector<std::string> paths;  // Files and folders; "-" is JSON Lines on standard input.
};

struct AddedFiles {
  std::string scope;
  std::size_t added = 0;
  std::size_t removed = 0;
  std::size_t files = 0;
  std::size_t unchanged = 0;
  std::vector<LeftOutFile> left_out;
  Omittable<std::size_t> embedded;  // If the agent has an embedding model.
  Omittable<std::string> warning;   // If that model failed. The notes are added all the same.
};
BOOST_DESCRIBE_STRUCT(AddedFiles, (),
                      (scope, added, removed, files, unchanged, left_out, embedded, warning))

// For a local user only.
AddedFiles add_files(const Requester& who, const AddFilesRequest& request);

struct EmbedRequest : MemoryAgent {
  std::vector<std::string> scopes;  // By default all that the agent reads.
  bool rebuild = false;             // First drops the vectors that the notes have.
};

struct EmbeddedScope {
  std::string scope;
  std::size_t embedded = 0;
};
BOOST_DESCRIBE_STRUCT(EmbeddedScope, (), (scope, embedded))

// Gives a vector to each note that lacks one.
std::vector<EmbeddedScope> embed_notes(const Requester& who, const EmbedRequest& request);

struct NoteView {
  std::string id;
  std::string text;
  std::string source;
  std::string scope;
  std::vector<std::string> tags;
  std::string time;
  Omittable<Json::Number> score;  // In a search.
  Omittable<std::string> cursor;  // In a list.
};
BOOST_DESCRIBE_STRUCT(NoteView, (), (id, text, source, scope, tags, time, score, cursor))

struct SearchRequest : MemoryAgent {
  std::string query;
  std::vector<std::string> scopes;  // By default all that the agent reads.
  std::vector<std::string> tags;
  std::optional<std::size_t> top;  // By default the agent's number.
  bool floor = false;              // Only what a session would be shown.
  static constexpr std::array required = {"query"};
};
BOOST_DESCRIBE_STRUCT(SearchRequest, (MemoryAgent), (query, scopes, tags, top))

struct FoundNotes {
  std::vector<NoteView> notes;
  std::vector<std::string> warnings;  // What the search had to do without.
  std::exception_ptr failure;         // The store's, in place of the rest.
};
BOOST_DESCRIBE_STRUCT(FoundNotes, (), (notes, warnings))

struct MemorySearch {
  Agent agent;
  NoteQuery query;
  std::vector<std::string> knowledge;  // The files to index first.
  std::string user;                    // Whose usage it is.
};

// A search in two halves. The first reads the agent's file, and throws bad input. The second waits
// for models, so it runs on the host's loop.
[[nodiscard]] MemorySearch prepare_search(const Requester& who, const SearchRequest& request);
[[nodiscard]] Handle search_memory(Host& host, const MemorySearch& search,
                                   const std::function<void(FoundNotes)>& done);

struct ListNotesRequest : Paging {
  std::string scope;
  std::vector<std::string> tags;
  static constexpr std::array required = {"scope"};
};
BOOST_DESCRIBE_STRUCT(ListNotesRequest, (Paging), (scope))

// Oldest first.
[[nodiscard]] Paged<NoteView> list_notes(const Requester& who, const ListNotesRequest& request);

struct ScopeRow {
  std::string scope;
  std::size_t notes = 0;
  Omittable<std::string> cursor;
};
BOOST_DESCRIBE_STRUCT(ScopeRow, (), (scope, notes, cursor))

[[nodiscard]] Paged<ScopeRow> list_scopes(const Requester& who, const Paging& paging);

struct ForgetRequest {
  std::string scope;
  std::vector<std::string> ids;
  bool all = false;
  std::vector<std::string> paths;  // Files and folders that were added. For a local user only.
  static constexpr std::array required = {"scope"};
};
BOOST_DESCRIBE_STRUCT(ForgetRequest, (), (scope, ids, all))

struct ForgottenNotes {
  std::string scope;
  std::size_t removed = 0;
};
BOOST_DESCRIBE_STRUCT(ForgottenNotes, (), (scope, removed))

ForgottenNotes forget_notes(const Requester& who, const ForgetRequest& request);

}  // namespace perdure
