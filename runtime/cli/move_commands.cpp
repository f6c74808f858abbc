// The commands that move, copy and fork sessions.

#include <fmt/format.h>
#include <unistd.h>

#include "runtime/cli/reports.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/service/transfer/moves.hpp"
#include "support/error_codes.hpp"
#include "support/os/environment.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::string omissions(const std::optional<FilesView>& files) {
  if (!files || files->left_out_total == 0) {
    return "";
  }
  const std::size_t unlisted = files->left_out_total - files->left_out.size();
  return left_out_text(files->left_out) +
         fmt::format("Files and folders left out in all: {}{}\n", files->left_out_total,
                     unlisted == 0 ? "" : fmt::format(", of which {} are not listed", unlisted));
}

void tell_of_bundle(const Options& options, const SessionView& session) {
  const std::optional<FilesView>& files = session.files;
  print_line(Stream::err,
             fmt::format("{} session {} at turn {}. {}", options.move ? "Moved" : "Exported",
                         session.id, session.turn,
                         files ? "Its workspace goes with it: " + files_text(*files)
                               : "No files go with it, as it has no named workspace."));
  print(Stream::err, omissions(files), Style::attention);
  if (options.move) {
    print(Stream::err, next_steps_text(session, options.store));
  } else if (session.status != SessionStatus::done) {
    print_line(
        Stream::err,
        fmt::format("This is a copy{}: resume only one of the two, or both will make calls. --move "
                    "hands a session over.",
                    session.status == SessionStatus::running
                        ? " of a running session, as of its last checkpoint"
                        : ""),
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

// Shows what the session would run, and offers a person at the terminal to trust it.
void review_import(const Options& options, const Requester& who, const std::string& id) {
  const std::optional<FilesView> files = view_session(who, {id}).files;
  print(Stream::err, review_text(review_session(who, id)) + omissions(files));
  if (!options.settings.trust && is_interactive() && options.file != "-" && !options.json) {
    const std::string answer =
        fold_case(ask_person("", "Trust it to do that? [y/N] ").value_or(""));
    if (answer == "y" || answer == "yes") {
      trust_session(who, id);
    }
  }
}

// The usual advice for these is about this store, and not the target's.
Error with_advice_on_target(const Error& error) {
  using enum ErrorCode;
  static const Advice advice = {
      {forbidden, "PERDURE_TARGET_TOKEN has to hold that server's PERDURE_TOKEN"},
      {no_such_agent, "--agent names the one that is to run it there"},
      {session_diverged, "give it another --id there, or first delete the one that is there"}};
  return advice.contains(error.code()) ? Error(error.kind(), with_advice(error, advice)) : error;
}

}  // namespace

int export_command(const Options& options) {
  const bool is_piped = options.file == "-";
  const auto format = from_json<ExportFormat>(options.format);
  const bool is_bundle = format == ExportFormat::bundle;
  if (is_bundle && is_piped && is_terminal(Stream::out)) {
    throw bad_input("a bundle is not text; name a file with -o, or send it through a pipe");
  }
  const OpenStore storage = open_store(options.store, is_bundle ? Intent::change : Intent::read);
  const Requester who{.storage = storage, .progress = progress_bar("Exporting")};
  const Endpoint target =
      is_piped ? Endpoint{"standard output", STDOUT_FILENO} : Endpoint{options.file};
  const ExportResult result = export_session(who, {options.session, target, format, options.move});
  if (options.json && !is_piped) {
    print_json(to_json(result));
  }
  if (is_bundle) {
    tell_of_bundle(options, view_session(who, {result.id}));
  }
  return exit_done;
}

int import_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::create);
  const Requester who{.storage = storage, .progress = progress_bar("Importing")};
  const Endpoint source =
      options.file == "-" ? Endpoint{"standard input", STDIN_FILENO} : Endpoint{options.file};
  const ImportResult result = import_session(
      who, {source, options.new_id, options.settings.workspace, options.settings.trust});
  if (result.arrival != Arrival::known && result.arrival != Arrival::transcript) {
    review_import(options, who, result.id);
  }
  Host host(storage);
  index_now(host);
  return acknowledge(options, view_session(who, {result.id}), arrival_text(result));
}

int move_command(const Options& options) try {
  const OpenStore storage = open_store(options.store, Intent::change);
  const MoveResult moved =
      move_session({.storage = storage, .progress = progress_bar("Moving")},
                   {options.session, options.url, first_set({"PERDURE_TARGET_TOKEN"}),
                    options.settings.agent, options.new_id});
  if (options.json) {
    print_json(to_json(moved));
    return exit_done;
  }
  print_line(Stream::err,
             fmt::format("Session {} {} to {} at turn {}.{}", options.session,
                         moved.repeated ? "had already moved" : "has moved", moved.url, moved.turn,
                         moved.files ? " Its workspace went with it: " + files_text(*moved.files)
                                     : " No files went with it, as it has no named workspace."));
  print(Stream::err, omissions(moved.files), Style::attention);
  return exit_done;
} catch (const Error& error) {
  throw with_advice_on_target(error);
}

int fork_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::change);
  const ForkResult fork = fork_session(
      {storage}, {settings_of(options), options.session, options.turn.value(), options.new_id});
  present(options, fork, [&](const ForkResult&) { return fork.id + "\n"; });
  if (options.json) {
    return exit_done;
  }
  print_line(Stream::err, fmt::format("Forked {} after turn {} as session {}, which works in {}",
                                      options.session, *options.turn, fork.id, fork.workspace));
  if (!fork.files) {
    print_line(Stream::err, "It has no named workspace, so no files were brought back.",
               Style::attention);
  }
  print(Stream::err, omissions(fork.files), Style::attention);
  if (!fork.later_effects.empty()) {
    print(Stream::err,
          "These calls were made after that turn. What they did outside the workspace cannot be "
          "undone,\n"
          "and the fork's model does not know of them. If it repeats a `once` call, that waits for "
          "approval:\n" +
              table(fork.later_effects, &LaterEffect::turn, &LaterEffect::tool,
                    &LaterEffect::outcome, &LaterEffect::arguments),
          Style::attention);
  }
  print(Stream::err, next_steps_text(fork, options.store));
  return exit_done;
}

}  // namespace perdure
