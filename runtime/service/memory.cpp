// Adding, listing and forgetting notes.

#include "runtime/service/memory.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>
#include <unistd.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/sections.hpp"
#include "runtime/context/policy.hpp"
#include "runtime/host/awaiting.hpp"
#include "runtime/memory/documents.hpp"
#include "runtime/memory/vectorizer.hpp"
#include "runtime/sessions/scopes.hpp"
#include "support/credentials.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_lines_bytes = std::size_t{256} << 20U;
constexpr std::size_t notes_a_commit = 2000;
constexpr std::size_t max_scopes_searched = 1000;

void require_scope(const std::string& scope) { check_intake({scope}); }

Intake intake_of(const Agent& agent, const Addition& addition) {
  Intake intake{addition.scope, addition.tags, secrets_of(agent)};
  check_intake(intake);
  return intake;
}

void add_up(NoteCounts& sum, NoteCounts more) {
  sum = {sum.added + more.added, sum.removed + more.removed};
}

// The file is only a carrier: a note that is no longer in it stays. All of it is checked first.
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
  for (std::size_t next = 0; next < notes.size();) {
    NoteChange change{intake.scope};
    const std::size_t count = std::min(notes.size() - next, notes_a_commit);
    add_to_change(change, std::span(notes).subspan(next, count));
    next += count;
    add_up(counts, store.change(change));
    progress(next, notes.size());
  }
  return counts;
}

Json note_report(const std::string& scope, const Note& note) {
  return Json::Object{{"id", note.id},
                      {"text", note.text},
                      {"source", note.source},
                      {"scope", scope},
                      {"tags", Json::Array(note.tags.begin(), note.tags.end())},
                      {"time", format_time(note.time)}};
}

Json search_report(const SearchResult& result) {
  Json::Array notes;
  for (const auto& [scope, note, score] : result.found) {
    notes.push_back(note_report(scope, note));
    notes.back().set("score", Json::Number{fmt::format("{:.6g}", score)});
  }
  return Json::Object{{"notes", std::move(notes)},
                      {"warnings", Json::Array(result.warnings.begin(), result.warnings.end())}};
}

std::vector<Shelf> shelves_for(const Agent& agent, const NoteSearch& search) {
  if (search.scopes.size() > max_scopes_searched) {
    throw bad_input(fmt::format("a search takes at most {} scopes", max_scopes_searched));
  }
  MemorySettings named{.reads = search.scopes};
  std::ranges::for_each(search.scopes, require_scope);
  std::vector<Shelf> shelves =
      search.scopes.empty() ? shelves_of(agent.memory, scope_values_for(agent, search.variables))
                            : shelves_of(named, {});
  for (Shelf& shelf : shelves) {
    check_intake({shelf.scope, search.tags});
    shelf.tags.insert(shelf.tags.end(), search.tags.begin(), search.tags.end());
  }
  if (shelves.empty()) {
    throw bad_input("name a scope with --scope, or an agent that reads some with --agent");
  }
  return shelves;
}

}  // namespace

Agent memory_agent(const std::string& file, const Variables& variables) {
  return file.empty() ? Agent{.memory = default_memory()}
                      : read_memory_file(file, variables, policy_names());
}

Json add_notes(const OpenStore& storage, const Agent& agent, const Addition& addition,
               const Json& notes) {
  const Intake intake = intake_of(agent, addition);
  if (!notes.is_array() || notes.items().size() > notes_a_commit) {
    throw bad_input(fmt::format("give a list of at most {} notes", notes_a_commit));
  }
  std::vector<GivenNote> given;
  Json::Array ids;
  for (const Json& value : notes.items()) {
    try {
      given.push_back(note_from(value, intake));
    } catch (const Error& error) {
      throw bad_input(fmt::format("note {}: {}", ids.size() + 1, error.what()));
    }
    ids.emplace_back(given.back().note.id);
  }
  NoteChange change{intake.scope};
  add_to_change(change, given);
  const NoteCounts counts = storage.store->notes().change(change);
  return Json::Object{{"scope", intake.scope},
                      {"added", counts.added},
                      {"removed", counts.removed},
                      {"ids", std::move(ids)}};
}

Json add_files(const OpenStore& storage, const Agent& agent, const Addition& addition,
               const std::vector<std::string>& paths) {
  const Intake intake = intake_of(agent, addition);
  const OnProgress progress =
      addition.progress ? addition.progress : [](std::uint64_t, std::uint64_t) {};
  NoteStore& store = storage.store->notes();
  DocumentCounts all;
  Json::Array left_out;
  for (const std::string& path : paths) {
    if (path == "-" || is_json_lines(path)) {
      add_up(all.notes, add_lines(store, path, intake, progress));
      ++all.files;
      continue;
    }
    DocumentIndexer indexer(store, path, intake);
    while (indexer.step()) {
      progress(indexer.read(), indexer.found() + 1);
    }
    progress(1, 1);
    add_up(all.notes, indexer.counts().notes);
    all.files += indexer.counts().files;
    all.unchanged += indexer.counts().unchanged;
    for (const auto& [file, reason] : indexer.counts().left_out) {
      left_out.emplace_back(Json::Object{{"path", file}, {"reason", reason}});
    }
  }
  return Json::Object{{"scope", intake.scope},        {"added", all.notes.added},
                      {"removed", all.notes.removed}, {"files", all.files},
                      {"unchanged", all.unchanged},   {"left_out", std::move(left_out)}};
}

Handle embed_scope(Host& host, const Agent& agent, const std::string& scope, bool rebuild,
                   const OnProgress& progress, const OnReport& done) {
  require_scope(scope);
  if (!agent.embedding_model || !host.storage->store) {
    throw bad_input(agent.embedding_model ? "there is no store in " + host.storage->directory
                                          : "name a file with an [embedding_model] in --agent");
  }
  const Memory memory = memory_of(host, agent);
  if (rebuild) {
    memory.store->remove_vectors(scope);
  }
  const auto embedded = std::make_shared<std::size_t>();
  const auto finish = [=](const Refusal& failure) {
    if (progress) {
      progress(1, 1);
    }
    const Error error(Error::Kind::failed,
                      fmt::format("the embedding model failed after {} notes: {}. Keywords find "
                                  "the rest, and `perdure memory embed` goes on",
                                  *embedded, failure.value_or("")));
    done(Json::Object{{"scope", scope}, {"embedded", *embedded}},
         failure ? std::make_exception_ptr(error) : nullptr);
  };
  return vectorize(memory, scope, SIZE_MAX, finish,
                   [=, all = memory.store->postings(scope, {}).texts](std::size_t count) {
                     *embedded = count;
                     if (progress) {
                       progress(count, all);
                     }
                   });
}

Handle search_memory(Host& host, const Agent& agent, const NoteSearch& search,
                     const OnReport& done) {
  if (trim(search.query).empty() || !is_utf8(search.query) || search.top > max_notes_found) {
    throw bad_input(fmt::format("a search takes some text in UTF-8, and finds at most {} notes",
                                max_notes_found));
  }
  const Memory memory = memory_of(host, agent);
  NoteQuery query{search.query, shelves_for(agent, search),
                  search.top > 0 ? search.top : memory.settings.top, search.floor, search.floor};
  if (memory.store == nullptr) {
    return host.loop.after(0, [done] { done(search_report({}), nullptr); });
  }
  return search_notes(
      memory, std::move(query),
      search.scopes.empty() ? agent.memory.knowledge : std::vector<std::string>(),
      [done](const SearchResult& result) { done(search_report(result), result.failure); });
}

Json await_report(Host& host, const std::function<Handle(const OnReport&)>& start) {
  using Reported = std::pair<Json, std::exception_ptr>;
  auto [report, failure] = await<Reported>(host.loop, [&](const auto& done) {
    return start(
        [done](Json made, const std::exception_ptr& problem) { done({std::move(made), problem}); });
  });
  if (failure) {
    std::rethrow_exception(failure);
  }
  return std::move(report);
}

Json list_notes(const OpenStore& storage, const std::string& scope,
                const std::vector<std::string>& tags, const Page& page) {
  check_intake({scope, tags});
  NoteNumber after = 0;
  const std::string_view cursor = page.after;
  if (const auto [end, error] = std::from_chars(cursor.begin(), cursor.end(), after);
      !cursor.empty() && (error != std::errc() || end != cursor.end())) {
    throw bad_input("--after takes the cursor of a listed note");
  }
  Json::Array listed;
  for (bool more = storage.store != nullptr; more && listed.size() < page.limit;) {
    const std::vector<Note> notes = storage.store->notes().notes(scope, after, 100);
    more = !notes.empty();
    for (const Note& note : notes) {
      after = note.number;
      const auto is_on_note = [&](const std::string& tag) {
        return std::ranges::count(note.tags, tag_term(tag), tag_term) > 0;
      };
      if (listed.size() < page.limit && std::ranges::all_of(tags, is_on_note)) {
        listed.push_back(note_report(scope, note));
        listed.back().set("cursor", std::to_string(note.number));
      }
    }
  }
  return listed;
}

Json list_scopes(const OpenStore& storage, const Page& page) {
  if (!page.after.empty()) {
    require_scope(page.after);
  }
  Json::Array listed;
  for (const auto& [name, notes] : storage.store
                                       ? storage.store->notes().scopes(page.after, page.limit)
                                       : std::vector<Scope>()) {
    listed.emplace_back(Json::Object{{"scope", name}, {"notes", notes}, {"cursor", name}});
  }
  return listed;
}

Json forget_notes(const OpenStore& storage, const Forgetting& forgetting) {
  const auto& [scope, ids, paths, all] = forgetting;
  require_scope(scope);
  if (all == (!ids.empty() || !paths.empty())) {
    throw bad_input("say what to forget: ids or --file, or else --all");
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
  return Json::Object{{"scope", scope}, {"removed", removed}};
}

}  // namespace perdure
