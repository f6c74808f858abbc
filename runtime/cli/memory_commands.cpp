// `perdure memory`.

#include <algorithm>

#include <fmt/format.h>

#include "runtime/cli/reports.hpp"
#include "runtime/service/memory.hpp"
#include "support/log.hpp"
#include "support/os/event_loop.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

const std::string& only_scope(const std::vector<std::string>& scopes) {
  if (scopes.size() != 1) {
    throw bad_input(
        "name one scope with --scope; `perdure memory list` shows those that there are");
  }
  return scopes[0];
}

MemoryAgent agent_of(const Options& options) {
  return {options.settings.agent, settings_of(options).variables};
}

// With the notes of every session that has finished.
OpenStore indexed_store(const Options& options, Intent intent) {
  OpenStore storage = open_store(options.store, intent);
  if (intent == Intent::read && storage.store && storage.store->notes().backlog("")) {
    storage.store.reset();
    storage = open_store(options.store, Intent::change);
  }
  Host host(storage);
  index_now(host);
  return storage;
}

std::string found_text(const std::vector<NoteView>& notes) {
  std::string text;
  for (const NoteView& note : notes) {
    text += fmt::format("{:.3f}  {}  {}\n       {}\n", to_json(note.score).number().value_or(0),
                        cell(note.id), cell(note.source), brief(note.text, 400));
  }
  return text.empty() ? "No note matches.\n" : text;
}

}  // namespace

int memory_add_command(const Options& options) {
  const MemoryOptions& memory = options.memory;
  const AddFilesRequest request{agent_of(options),
                                memory.scopes.empty() ? "" : only_scope(memory.scopes), memory.tags,
                                options.paths};
  const OpenStore storage = indexed_store(options, Intent::create);
  const AddedFiles added =
      add_files({.storage = storage, .progress = progress_bar("Indexing")}, request);
  print(Stream::err, left_out_text(added.left_out), Style::attention);
  if (added.warning) {
    log_warning(*added.warning + "; `perdure memory embed` goes on");
  }
  return present(options, added, [&](const AddedFiles&) {
    return fmt::format("Notes added to {}: {}. Removed: {}. Files: {}, of which unchanged: {}.\n",
                       added.scope, added.added, added.removed, added.files, added.unchanged);
  });
}

int memory_search_command(const Options& options) {
  const MemoryOptions& memory = options.memory;
  SearchRequest request{agent_of(options), options.text, memory.scopes,
                        memory.tags,       memory.top,   memory.floor};
  // With an agent, a search may index its knowledge and embed notes.
  const OpenStore storage =
      indexed_store(options, request.agent.empty() ? Intent::read : Intent::create);
  Host host(storage);
  const auto answer = [&] {
    const auto found = await<FoundNotes>(host.loop, [&](const auto& done) {
      return search_memory(host, prepare_search({storage}, request), done);
    });
    if (found.failure) {
      std::rethrow_exception(found.failure);
    }
    std::ranges::for_each(found.warnings, log_warning);
    if (!found.warnings.empty()) {
      print_line(Stream::err,
                 "If vectors are missing, `perdure memory embed` makes them; with --rebuild, anew.",
                 Style::dim);
    }
    return present(options, found.notes, found_text);
  };
  if (options.text != "-") {
    return answer();
  }
  while (const std::optional<std::string> line = read_line("query> ")) {
    if (request.query = *line; !trim(*line).empty()) {
      answer();
    }
  }
  return exit_done;
}

int memory_list_command(const Options& options) {
  const MemoryOptions& memory = options.memory;
  const OpenStore storage = indexed_store(options, Intent::read);
  const Paging paging{options.after, options.limit.value_or(SIZE_MAX)};
  const auto show = [&](const auto& rows, auto... columns) {
    return present(options, rows, [&](const auto&) {
      return rows.empty() ? "There are no notes.\n" : table(rows, columns...);
    });
  };
  if (memory.scopes.empty() && memory.tags.empty()) {
    return show(list_scopes({storage}, paging).data, &ScopeRow::scope, &ScopeRow::notes);
  }
  return show(list_notes({storage}, {paging, only_scope(memory.scopes), memory.tags}).data,
              &NoteView::id, &NoteView::time, &NoteView::source, &NoteView::text);
}

int memory_forget_command(const Options& options) {
  const MemoryOptions& memory = options.memory;
  const OpenStore storage = indexed_store(options, Intent::change);
  const ForgottenNotes forgotten =
      forget_notes({storage}, {only_scope(memory.scopes), memory.ids, memory.all, options.paths});
  if (forgotten.removed == 0 && !memory.all) {
    throw bad_input(fmt::format(
        "{0} has no such note; `perdure memory list --scope {0}` shows those that it has",
        forgotten.scope));
  }
  return present(options, forgotten, [&](const ForgottenNotes&) {
    return fmt::format("Notes forgotten: {}.\n", forgotten.removed);
  });
}

int memory_embed_command(const Options& options) {
  const EmbedRequest request{agent_of(options), options.memory.scopes, options.memory.all};
  const OpenStore storage = indexed_store(options, Intent::change);
  return present(options,
                 embed_notes({.storage = storage, .progress = progress_bar("Embedding")}, request),
                 [](const auto& scopes) {
                   return table(scopes, &EmbeddedScope::scope, &EmbeddedScope::embedded);
                 });
}

}  // namespace perdure
