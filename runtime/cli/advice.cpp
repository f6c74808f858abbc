// What to type next: after an error, and for a session that has stopped.

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "runtime/cli/reports.hpp"
#include "support/error_codes.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A URL may hold a password.
std::string store_option(const std::string& store) {
  if (store.empty()) {
    return "";
  }
  return " --store " + (is_url(store) ? "URL" : shell_quote(store));
}

// The options of the `resume` that carries it on; nothing if none is needed.
std::optional<std::string> resume_options(const SessionView& session) {
  using enum SessionStatus;
  if (session.undone) {
    return std::nullopt;
  }
  if (session.needs_agent) {
    return session.status == done ? " MESSAGE --agent AGENT.toml" : " --agent AGENT.toml";
  }
  if (session.status == cancelled && session.model) {
    return " MESSAGE";
  }
  if (session.status == done || session.status == running || session.status == cancelled) {
    return std::nullopt;
  }
  if (session.status == failed && session.model == "") {
    return " --model NAME --base-url URL";  // Only a recording has no name, and it has ended.
  }
  return session.trusted ? "" : " --trust";
}

// The command line has none of its code, so `resume` refuses it.
std::string how_a_program_goes_on(const SessionView& session) {
  using enum SessionStatus;
  if (session.status == done || session.status == running || session.status == cancelled) {
    return "";
  }
  return session.status == failed || !session.trusted
             ? "To go on, run its program again, or have the workflow's worker resume it.\n"
             : "It goes on when its program runs again. A workflow's worker does that by itself.\n";
}

}  // namespace

std::string error_text(const Error& error) {
  using enum ErrorCode;
  static const Advice advice = {
      {no_store_location, "name one with --store or PERDURE_STORE"},
      {store_damaged,
       "`perdure backup DIR` copies what is sound to a new store, and tells what was lost"},
      {store_in_use,
       "stop that process and run this again, or if it is a server, send it POST /v1/gc"},
      {store_rescued,
       "`perdure verify --store {copy}` names the sessions and scopes that are not whole"},
      {no_such_session, "`perdure list` shows those that there are"},
      {session_damaged,
       "`perdure verify` tells whether anything else is, and `perdure delete {root}` removes this "
       "session"},
      {session_exists, "choose another --id, or remove that one with `perdure delete {session}`"},
      {session_busy, "wait for it, or stop it with `perdure cancel {session}`"},
      {session_moved,
       "if the bundle was lost, `perdure export {session} --move -o FILE` writes it again, and "
       "`perdure resume {session} --reclaim` takes the session back"},
      {session_sent, "`perdure show {session}` tells whether that move is finished"},
      {move_unfinished, "`perdure move {session} {url}` finishes the move"},
      {session_diverged,
       "to keep both, import it under another --id; to keep only the bundle's, first run `perdure "
       "delete {session}`"},
      {session_untrusted,
       "review them with `perdure show {session}`, then resume with --trust, or with --agent and "
       "an agent file of your own"},
      {is_subagent, "try `perdure {operation} {root}`"},
      {another_task,
       "choose another --id, or send it a message with `perdure resume {session} MESSAGE`"},
      {no_task, "give one after the agent file, or as - to read it from standard input"},
      {no_model, "give it values with --var"},
      {no_live_model, "pass --model and --base-url"},
      {needs_agent, "carry it on with `perdure resume {session} --agent AGENT.toml`"},
      {needs_functions, "run that program again"},
      {agent_in_use, "or resume without --agent"},
      {missing_variable, "pass --var {variable}=VALUE"},
      {missing_workspace, "name it with `perdure resume {session} --workspace DIR`"},
      {workspace_in_use, "--workspace names another directory"},
      {call_in_doubt, "`perdure settle {session} {call}` does that"},
      {no_such_pin, "`perdure show {session}` numbers them"},
      {no_such_ref, "`perdure explain {session}` and `perdure log {session}` list those"},
      {turn_not_held, "`perdure explain {session}` lists those that it holds"},
      {no_scope, "name one with --scope, or an agent that has some with --agent"},
      {no_embedding_model, "name a file with one in --agent"},
      {embedding_failed, "`perdure memory embed` goes on"},
      {nothing_to_forget, "give ids or --file, or else --all"}};
  return with_advice(error, advice);
}

std::string next_steps_text(const SessionView& session, const std::string& store) {
  const auto command = [&](std::string_view verb, const std::string& rest = {}) {
    return fmt::format("    perdure {} {}{}{}\n", verb, root_of(session.id), rest,
                       store_option(store));
  };
  if (session.move) {
    return session.move->finished
               ? ""
               : "To finish the move:\n" + command("move", " " + shell_quote(session.move->url));
  }
  if (session.status == SessionStatus::moved) {
    return "It will not run here. If the bundle is lost, write it again or take the session "
           "back:\n" +
           command("export", " --move -o FILE") + command("resume", " --reclaim");
  }
  std::string text;
  for (const CallView& call : calls_to_decide(session)) {
    const std::string id = " " + shell_quote(call.call);
    text += call_text(call) +
            (call.question ? command("answer", id + " TEXT") : command("approve", id)) +
            command("deny", id);
  }
  for (const std::vector<CallView>& in_doubt : {session.unknown, session.interrupted}) {
    for (const CallView& call : in_doubt) {
      const std::string id = " " + shell_quote(call.call);
      text += call_text(call) + command("settle", id + " --happened") +
              command("settle", id + " --not-happened");
    }
  }
  text += session.awaits.empty() ? "" : "To send what it waits for:\n";
  for (const std::string& name : session.awaits) {
    text += command("signal", " " + shell_quote(name) + " [JSON]");
  }
  if (session.program) {
    return text + how_a_program_goes_on(session);
  }
  const std::optional<std::string> options = resume_options(session);
  return options ? text + "To go on:\n" + command("resume", *options) : text;
}

}  // namespace perdure
