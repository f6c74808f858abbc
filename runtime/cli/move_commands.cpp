// The commands that move, copy and fork sessions.

#include <map>

#include <fmt/core.h>

#include "runtime/cli/next_steps.hpp"
#include "runtime/cli/progress_bar.hpp"
#include "runtime/cli/reports.hpp"
#include "runtime/cli/table.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/cli/typed_input.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/service/transfer/exporting.hpp"
#include "runtime/service/transfer/forking.hpp"
#include "runtime/service/transfer/importing.hpp"
#include "runtime/service/views/agent_review.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/sessions/session_state.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

void tell_of_bundle(const Options& options, const Json& report) {
  const Json& files = report["files"];
  print_line(Stream::err,
             fmt::format("{} session {} at turn {}. {}", options.move ? "Moved" : "Exported",
                         cell(report["id"]), cell(report["turn"]),
                         files.is_null() ? "No files go with it, as it has no named workspace."
                                         : "Its workspace goes with it: " + files_text(files)));
  print(Stream::err, left_out_text(files), Style::attention);
  const std::string& status = report["status"].text();
  if (options.move) {
    print(Stream::err, next_steps_text(report, options.store));
  } else if (status != "done") {
    print_line(
        Stream::err,
        fmt::format("This is a copy{}: resume only one of the two, or both will make calls. --move "
                    "hands a session over.",
                    status == "running" ? " of a running session, as of its last checkpoint" : ""),
        Style::attention);
  }
}

std::string arrival_text(const ImportResult& result) {
  switch (result.arrival) {
    case Arrival::known:
      return fmt::format(
          "This store already has all that the bundle holds of session {}; nothing changed.",
          result.id);
    case Arrival::continued:
      return fmt::format("Brought session {} forward.", result.id);
    case Arrival::copied:
      return fmt::format(
          "Imported session {}. It is a copy: calls that the source may run too need approval "
          "here.",
          result.id);
    default:
      return fmt::format("Imported session {}.", result.id);
  }
}

// Nothing for "-", which is a standard stream.
std::optional<std::string> named_file(const Options& options) {
  return options.file == "-" ? std::nullopt : std::optional(options.file);
}

// Shows what the session would run, and offers a person at the terminal to trust it.
void review_import(const Options& options, const OpenStore& storage, const std::string& id) {
  const Session session = current_state(find_session(storage, id));
  print(Stream::err, review_text(review_agent(session.config.agent, session.config.workspace.path,
                                              session.config.scope_values)) +
                         left_out_text(files_report(session)));
  if (!options.input.trust && is_interactive() && named_file(options) && !options.json) {
    const std::string answer =
        fold_case(ask_person("", "Trust it to do that? [y/N] ").value_or(""));
    if (answer == "y" || answer == "yes") {
      trust_session(storage, id);
    }
  }
}

}  // namespace

int export_command(const Options& options) {
  const std::map<std::string, ExportFormat> formats = {{"bundle", ExportFormat::bundle},
                                                       {"messages", ExportFormat::messages},
                                                       {"atif", ExportFormat::atif},
                                                       {"replay", ExportFormat::replay}};
  const ExportFormat format = formats.at(options.format);
  if (format == ExportFormat::bundle && !named_file(options) && is_terminal(Stream::out)) {
    throw bad_input("a bundle is not text; name a file with -o, or send it through a pipe");
  }
  const OpenStore storage =
      open_store(options.store, format == ExportFormat::bundle ? Intent::change : Intent::read);
  const Json report = export_session(storage, {options.input.id, named_file(options), format,
                                               options.move, progress_bar("Exporting")});
  if (options.json && named_file(options)) {
    print_json(report);
  }
  if (format == ExportFormat::bundle) {
    tell_of_bundle(options, report);
  }
  return exit_done;
}

int import_command(const Options& options) {
  const Input& input = options.input;
  const OpenStore storage = open_store(options.store, Intent::create);
  const ImportResult result = import_session(
      storage,
      {named_file(options), input.id, input.workspace, input.trust, progress_bar("Importing")});
  if (result.arrival != Arrival::known && result.arrival != Arrival::transcript) {
    review_import(options, storage, result.id);
  }
  Host host(storage);
  index_now(host);
  return acknowledge(options, find_session(storage, result.id), arrival_text(result));
}

int fork_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::change);
  const Json fork = fork_session(storage, options.parent, options.turn.value(), input_of(options));
  if (options.json) {
    print_json(fork);
    return exit_done;
  }
  print_line(Stream::out, fork["id"].text());
  print_line(Stream::err,
             fmt::format("Forked {} after turn {} as session {}, which works in {}", options.parent,
                         *options.turn, cell(fork["id"]), fork["workspace"].text()));
  if (fork["files"].is_null()) {
    print_line(Stream::err, "It has no named workspace, so no files were brought back.",
               Style::attention);
  }
  if (!fork["later_effects"].items().empty()) {
    print(Stream::err,
          "These calls were made after that turn. What they did outside the workspace cannot be "
          "undone,\n"
          "and the fork does not know of them:\n" +
              table(fork["later_effects"], {"turn", "tool", "outcome", "arguments"}),
          Style::attention);
  }
  print(Stream::err, next_steps_text(fork, options.store));
  return exit_done;
}

}  // namespace perdure
