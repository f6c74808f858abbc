// `perdure memory`.

#include <fmt/core.h>

#include "runtime/cli/progress_bar.hpp"
#include "runtime/cli/table.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/cli/typed_input.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/sessions/scopes.hpp"
#include "support/log.hpp"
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

// With the notes of every session that has finished.
OpenStore indexed_place(const Options& options, Intent intent) {
  OpenStore storage = open_store(options.store, intent);
  if (intent == Intent::read && storage.store && storage.store->notes().backlog("")) {
    storage.store.reset();
    storage = open_store(options.store, Intent::change);
  }
  Host host(storage);
  index_now(host);
  return storage;
}

Json embed_all(Host& host, const Agent& agent, const std::string& scope, bool rebuild) {
  return await_report(host, [&](const OnReport& done) {
    return embed_scope(host, agent, scope, rebuild, progress_bar("Embedding"), done);
  });
}

std::string found_text(const Json& notes) {
  std::string text;
  for (const Json& note : notes.items()) {
    text += fmt::format("{:.3f}  {}  {}\n       {}\n", note["score"].number().value_or(0),
                        cell(note["id"]), cell(note["source"]), brief(note["text"].text(), 400));
  }
  return text.empty() ? "No note matches.\n" : text;
}

}  // namespace

int memory_add_command(const Options& options) {
  const Variables variables = input_of(options).variables;
  const Agent agent = memory_agent(options.input.agent_file, variables);
  const MemoryOptions& memory = options.memory;
  const std::string scope =
      memory.scopes.empty() && !agent.memory.writes.empty()
          ? expand_scope(agent.memory.writes, scope_values_for(agent, variables))
          : only_scope(memory.scopes);
  const OpenStore storage = indexed_place(options, Intent::create);
  Json report =
      add_files(storage, agent, {scope, memory.tags, progress_bar("Indexing")}, memory.paths);
  for (const Json& file : report["left_out"].items()) {
    print_line(Stream::err,
               fmt::format("Left out {}: {}", file["path"].text(), file["reason"].text()),
               Style::attention);
  }
  if (!options.json) {
    print_line(Stream::out,
               fmt::format("Notes added to {}: {}. Removed: {}. Files: {}, of which unchanged: {}.",
                           scope, cell(report["added"]), cell(report["removed"]),
                           cell(report["files"]), cell(report["unchanged"])));
  }
  if (agent.embedding_model) {
    Host host(storage);
    try {
      report.set("embedded", embed_all(host, agent, scope, false)["embedded"]);
    } catch (const Error& error) {
      log_warning(error.what());
      report.set("warning", error.what());
    }
  }
  if (options.json) {
    print_json(report);
  }
  return exit_done;
}

int memory_search_command(const Options& options) {
  const MemoryOptions& memory = options.memory;
  NoteSearch search{options.text, memory.scopes, input_of(options).variables,
                    memory.tags,  memory.top,    memory.floor};
  const Agent agent = memory_agent(options.input.agent_file, search.variables);
  // With an agent, a search may index its knowledge and embed notes.
  const OpenStore storage =
      indexed_place(options, options.input.agent_file.empty() ? Intent::read : Intent::create);
  Host host(storage);
  const auto answer = [&] {
    const Json report = await_report(
        host, [&](const OnReport& done) { return search_memory(host, agent, search, done); });
    for (const Json& warning : report["warnings"].items()) {
      log_warning(warning.text());
    }
    if (options.json) {
      print_json(report["notes"]);
    } else {
      print(Stream::out, found_text(report["notes"]));
    }
  };
  if (options.text != "-") {
    answer();
    return exit_done;
  }
  while (const std::optional<std::string> line = read_line("query> ")) {
    if (search.query = *line; !trim(*line).empty()) {
      answer();
    }
  }
  return exit_done;
}

int memory_list_command(const Options& options) {
  const MemoryOptions& memory = options.memory;
  const OpenStore storage = indexed_place(options, Intent::read);
  const bool of_scopes = memory.scopes.empty() && memory.tags.empty();
  const Json listed =
      of_scopes ? list_scopes(storage, options.page)
                : list_notes(storage, only_scope(memory.scopes), memory.tags, options.page);
  if (options.json) {
    print_json(listed);
  } else if (listed.items().empty()) {
    print_line(Stream::out, "There are no notes.");
  } else {
    print(Stream::out, of_scopes ? table(listed, {"scope", "notes"})
                                 : table(listed, {"id", "time", "source", "text"}));
  }
  return exit_done;
}

int memory_forget_command(const Options& options) {
  const MemoryOptions& memory = options.memory;
  const Json report =
      forget_notes(indexed_place(options, Intent::change),
                   {only_scope(memory.scopes), memory.ids, memory.paths, memory.all});
  if (report["removed"].integer() == 0 && !memory.all) {
    throw bad_input(fmt::format(
        "{0} has no such note; `perdure memory list --scope {0}` shows those that it has",
        memory.scopes[0]));
  }
  if (options.json) {
    print_json(report);
  } else {
    print_line(Stream::out, fmt::format("Notes forgotten: {}.", cell(report["removed"])));
  }
  return exit_done;
}

int memory_embed_command(const Options& options) {
  const Variables variables = input_of(options).variables;
  const Agent agent = memory_agent(options.input.agent_file, variables);
  std::vector<std::string> scopes = options.memory.scopes;
  if (scopes.empty()) {
    for (const Shelf& shelf : shelves_of(agent.memory, scope_values_for(agent, variables))) {
      scopes.push_back(shelf.scope);
    }
  }
  if (scopes.empty()) {
    throw bad_input("name a scope with --scope, or an agent that reads some with --agent");
  }
  const OpenStore storage = indexed_place(options, Intent::change);
  Host host(storage);
  Json::Array reports;
  for (const std::string& scope : scopes) {
    reports.push_back(embed_all(host, agent, scope, options.memory.all));
  }
  if (options.json) {
    print_json(reports);
  } else {
    print(Stream::out, table(reports, {"scope", "embedded"}));
  }
  return exit_done;
}

}  // namespace perdure
