// Adding, listing and forgetting notes.

#include "runtime/service/memory.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/sections.hpp"
#include "runtime/context/policy.hpp"
#include "runtime/memory/documents.hpp"
#include "runtime/memory/searching.hpp"
#include "runtime/service/types/access.hpp"
#include "runtime/service/types/json_form.hpp"
#include "runtime/sessions/input.hpp"
#include "support/error_codes.hpp"
#include "support/os/event_loop.hpp"
#include "support/saved_text.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_lines_bytes = std::size_t{256} << 20U;
constexpr std::size_t notes_a_commit = 2000;
constexpr std::size_t document_bytes_a_commit = std::size_t{4} << 20U;
constexpr std::size_t max_scopes_searched = 1000;
constexpr std::size_t max_notes_found = 1000;

void require_scope(const std::string& scope) { check_intake({scope}); }

Agent agent_of(const Requester& who, const MemoryAgent& named) {
  return named.agent.empty()
             ? Agent{.memory = default_memory()}
             : read_memory_file(agent_file_of(who, named.agent), named.variables, policy_names());
}

Error scope_needed() { return bad_input("no scope is given", ErrorCode::no_scope); }

// All of it is checked first. Standard input only adds notes. A file also takes back those that it
// has lost, and does that last, so that a kill loses none that it still has.
NoteCounts add_lines(NoteStore& store, const std::string& path, const Intake& intake,
                     const OnProgress& progress) {
  const std::string name = path == "-" ? "standard input" : path;
  if (is_credential_path(path)) {
    throw bad_input(name + ": it may hold credentials");
  }
  const std::string bytes = path == "-" ? read_all(STDIN_FILENO, name, max_lines_bytes)
                                        : read_file(path, max_lines_bytes);
  std::vector<GivenNote> notes;
  try {
    notes = notes_in_lines(saved_text(bytes, ""), intake);
  } catch (const Error& error) {
    throw bad_input(fmt::format("{}, {}. None of it was added", name, error.what()));
  }
  NoteCounts counts;
  const std::string origin = path == "-" ? "" : lines_origin(path);
  const std::vector<std::string> lost =
      path == "-" ? std::vector<std::string>() : lost_lines(store, intake.scope, path, notes);
  for (std::size_t next = 0; next < notes.size();) {
    NoteChange change{
        .scope = intake.scope, .origin = origin, .stamp = origin.empty() ? "" : "added"};
    const std::size_t count = std::min(notes.size() - next, notes_a_commit);
    add_to_change(change, std::span(notes).subspan(next, count));
    next += count;
    counts += store.change(change);
    progress(next, notes.size());
  }
  for (auto next = lost.begin(); next != lost.end();) {
    const auto first =
        std::exchange(next, next + std::min<std::ptrdiff_t>(lost.end() - next, notes_a_commit));
    counts += store.change({.scope = intake.scope, .removed = {first, next}});
  }
  return counts;
}

DocumentCounts add_documents(NoteStore& store, const std::string& path, const Intake& intake,
                             const OnProgress& progress) {
  DocumentIndexer indexer(store, path, intake, document_bytes_a_commit);
  while (indexer.step()) {
    progress(indexer.read(), indexer.found() + 1);
  }
  progress(1, 1);
  return indexer.counts();
}

NoteView note_view(const std::string& scope, const Note& note) {
  return {note.id, note.text, note.source, scope, note.tags, format_time(note.time)};
}

FoundNotes found_notes(const SearchResult& result) {
  FoundNotes found{{}, result.warnings, result.failure};
  for (const auto& [scope, note, score] : result.found) {
    found.notes.push_back(note_view(scope, note));
    found.notes.back().score = Json::Number{fmt::format("{:.6g}", score)};
  }
  return found;
}

// Returns how many notes it gave a vector.
std::size_t embed_scope(const Requester& who, const Agent& agent, const std::string& scope) {
  Host host(who.storage);
  const Memory memory = memory_of(host, agent);
  const std::size_t all = memory.store->postings(scope, {}).texts;
  std::size_t embedded = 0;
  const auto failure = await<Refusal>(host.loop, [&](const auto& done) {
    return vectorize(memory, scope, SIZE_MAX, done, [&](std::size_t count) {
      embedded = count;
      who.progress(count, all);
    });
  });
  who.progress(1, 1);
  if (failure) {
    throw Error(Error::Kind::failed,
                fmt::format("the embedding model failed after {} notes: {}. Keywords find the rest",
                            embedded, *failure),
                ErrorCode::embedding_failed);
  }
  return embedded;
}

std::vector<SearchTarget> targets_for(const Agent& agent, const SearchRequest& search) {
  if (search.scopes.size() > max_scopes_searched) {
    throw bad_input(fmt::format("a search takes at most {} scopes", max_scopes_searched));
  }
  MemorySettings named{.reads = search.scopes};
  std::ranges::for_each(search.scopes, require_scope);
  std::vector<SearchTarget> targets =
      search.scopes.empty()
          ? search_targets(agent.memory, scope_values_for(agent, search.variables))
          : search_targets(named, {});
  for (SearchTarget& target : targets) {
    check_intake({target.scope, search.tags});
    target.tags.insert(target.tags.end(), search.tags.begin(), search.tags.end());
  }
  if (targets.empty()) {
    throw scope_needed();
  }
  return targets;
}

}  // namespace

AddedNotes add_notes(const Requester& who, const AddNotesRequest& request) {
  const Intake intake{request.scope, request.tags, secrets_of(agent_of(who, request))};
  check_intake(intake);
  if (request.notes.size() > notes_a_commit) {
    throw bad_input(fmt::format("give a list of at most {} notes", notes_a_commit));
  }
  std::vector<GivenNote> given;
  std::vector<std::string> ids;
  for (const NoteFields& note : request.notes) {
    try {
      given.push_back(note_from(to_json(note), intake));
    } catch (const Error& error) {
      throw error.reworded(fmt::format("note {}: {}", ids.size() + 1, error.what()));
    }
    ids.push_back(given.back().note.id);
  }
  NoteChange change{intake.scope};
  add_to_change(change, given);
  const NoteCounts counts = who.storage.store->notes().change(change);
  return {intake.scope, counts.added, counts.removed, std::move(ids)};
}

AddedFiles add_files(const Requester& who, const AddFilesRequest& request) {
  require_local(who, true);
  const Agent agent = agent_of(who, request);
  Intake intake{request.scope, request.tags, secrets_of(agent)};
  if (intake.scope.empty() && agent.memory.writes.empty()) {
    throw scope_needed();
  }
  if (intake.scope.empty()) {
    intake.scope = scope_to_write(agent.memory, scope_values_for(agent, request.variables));
  }
  check_intake(intake);
  NoteStore& store = who.storage.store->notes();
  AddedFiles all{intake.scope};
  for (const std::string& path : request.paths) {
    const DocumentCounts counts =
        path == "-" || is_json_lines(path)
            ? DocumentCounts{add_lines(store, path, intake, who.progress), 1}
            : add_documents(store, path, intake, who.progress);
    all.added += counts.notes.added;
    all.removed += counts.notes.removed;
    all.files += counts.files;
    all.unchanged += counts.unchanged;
    for (const auto& [file, reason] : counts.left_out) {
      all.left_out.push_back({file, reason});
    }
  }
  try {
    if (agent.embedding_model) {
      all.embedded = embed_scope(who, agent, intake.scope);
    }
  } catch (const Error& error) {
    all.warning = error.what();
  }
  return all;
}

std::vector<EmbeddedScope> embed_notes(const Requester& who, const EmbedRequest& request) {
  const Agent agent = agent_of(who, request);
  const std::vector<SearchTarget> targets =
      targets_for(agent, {{request.agent, request.variables}, "", request.scopes});
  if (!agent.embedding_model) {
    throw bad_input("vectors need an [embedding_model]", ErrorCode::no_embedding_model);
  }
  if (!who.storage.store) {
    throw bad_input("there is no store in " + who.storage.directory);
  }
  std::vector<EmbeddedScope> scopes;
  for (const SearchTarget& target : targets) {
    if (request.rebuild) {
      who.storage.store->notes().remove_vectors(target.scope);
    }
    scopes.push_back({target.scope, embed_scope(who, agent, target.scope)});
  }
  return scopes;
}

MemorySearch prepare_search(const Requester& who, const SearchRequest& request) {
  if (trim(request.query).empty() || !is_utf8(request.query) || request.top > max_notes_found) {
    throw bad_input(fmt::format("a search takes some text in UTF-8, and finds at most {} notes",
                                max_notes_found));
  }
  Agent agent = agent_of(who, request);
  NoteQuery query{
      request.query, targets_for(agent, request),
      request.top.value_or(agent.memory.top == 0 ? default_memory().top : agent.memory.top),
      request.floor, request.floor};
  std::vector<std::string> knowledge =
      request.scopes.empty() ? agent.memory.knowledge : std::vector<std::string>();
  return {std::move(agent), std::move(query), std::move(knowledge), who.user};
}

Handle search_memory(Host& host, const MemorySearch& search,
                     const std::function<void(FoundNotes)>& done) {
  const Memory memory = memory_of(host, search.agent);
  if (memory.store == nullptr) {
    return host.loop.after(0, [done] { done({}); });
  }
  return search_notes(
      memory, search.query, search.knowledge,
      [&host, done, agent = search.agent.name, user = search.user](const SearchResult& result) {
        host.meter.add(agent, user, result.usage);
        done(found_notes(result));
      });
}

Paged<NoteView> list_notes(const Requester& who, const ListNotesRequest& request) {
  const OpenStore& storage = who.storage;
  const std::string& scope = request.scope;
  check_intake({scope, request.tags});
  NoteNumber after = 0;
  const std::string_view cursor = request.after;
  if (const auto [end, error] = std::from_chars(cursor.begin(), cursor.end(), after);
      !cursor.empty() && (error != std::errc() || end != cursor.end())) {
    throw bad_input("that is not the cursor of a listed note");
  }
  std::vector<NoteView> listed;
  for (bool more = storage.store != nullptr; more && listed.size() < request.limit;) {
    const std::vector<Note> notes = storage.store->notes().notes(scope, after, 100);
    more = !notes.empty();
    for (const Note& note : notes) {
      after = note.number;
      const auto is_on_note = [&](const std::string& tag) {
        return std::ranges::count(note.tags, tag_term(tag), tag_term) > 0;
      };
      if (listed.size() < request.limit && std::ranges::all_of(request.tags, is_on_note)) {
        listed.push_back(note_view(scope, note));
        listed.back().cursor = std::to_string(note.number);
      }
    }
  }
  return page_of(std::move(listed), request);
}

Paged<ScopeRow> list_scopes(const Requester& who, const Paging& paging) {
  if (!paging.after.empty()) {
    require_scope(paging.after);
  }
  std::vector<ScopeRow> rows;
  if (who.storage.store) {
    for (const auto& [name, notes] :
         who.user.empty() ? who.storage.store->notes().scopes(paging.after, paging.limit)
                          : own_scopes(who)) {
      if (name > paging.after && rows.size() < paging.limit) {
        rows.push_back({name, notes, name});
      }
    }
  }
  return page_of(std::move(rows), paging);
}

ForgottenNotes forget_notes(const Requester& who, const ForgetRequest& request) {
  const auto& [scope, ids, all, paths] = request;
  const OpenStore& storage = who.storage;
  require_local(who, !paths.empty());
  require_scope(scope);
  if (all == (!ids.empty() || !paths.empty())) {
    throw bad_input("say what to forget: some notes, or all", ErrorCode::nothing_to_forget);
  }
  std::size_t removed = 0;
  if (storage.store) {
    NoteStore& store = storage.store->notes();
    removed =
        all ? store.remove_scope(scope) : store.change({.scope = scope, .removed = ids}).removed;
    for (const std::string& path : paths) {
      removed += forget_documents(store, scope, path);
    }
  }
  return {scope, removed};
}

}  // namespace perdure
