#include "runtime/sessions/transcript_import.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/sections.hpp"
#include "runtime/context/packer.hpp"
#include "runtime/sessions/input.hpp"
#include "runtime/sessions/session_state.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

class Scribe {
 public:
  explicit Scribe(Journal& journal) : journal_(&journal), session_(&journal.session()) {}

  void record(Event event) { journal_->record(std::move(event), wall_clock()); }

  void add(const MessageAdded& added, const Json& original) {
    end_turn();
    const std::string text = trim(added.text).empty() ? "(no text)" : added.text;
    const bool from_user =
        added.speaker == Speaker::user || session_->conversation.first_user_message == 0;
    MessageAdded message = from_user ? user_message(text) : MessageAdded{Speaker::runtime, text};
    message.images = added.images;
    add_message(message, original);
    if (session_->config.agent.source.empty()) {
      return;  // The agent that carries it on will write the knowledge zone.
    }
    if (session_->context.window.gathered_at == 0 && session_->turn == 0) {
      record(open_context(*session_));
    }
  }

  void add(ModelReplied reply, const Json& original) {
    end_turn();
    if (session_->conversation.first_user_message == 0 ||
        (session_->conversation.phase != Phase::unanswered &&
         session_->conversation.phase != Phase::calling)) {
      add(MessageAdded{Speaker::runtime, "Go on."},
          Json());  // Providers want the user's side to speak between replies.
    }
    for (std::size_t index = 0; index < reply.calls.size(); ++index) {
      reply.calls[index].id = next_call_id(*session_, index);
    }
    open_ = reply.calls;
    record(ModelAsked{});
    add_message(std::move(reply), original);
  }

  void add(const CallFinished& result, const Json& original) {
    const auto call = std::ranges::find(open_, result.call, &ProposedCall::model_id);
    const std::string id = call->id;
    open_.erase(call);
    CallFinished finished{id, result.outcome, result.output, default_limits.output};
    finished.images = result.images;
    add_message(std::move(finished), original);
  }

  void end_turn() {
    for (const ProposedCall& call : std::exchange(open_, {})) {
      add_message(
          CallFinished{call.id, Outcome::unknown,
                       std::string(unknown_outcome) +
                           " this call may or may not have taken effect. Do not assume either.\n"
                           "The transcript holds no result for it.",
                       default_limits.output},
          Json());
    }
    if (session_->conversation.in_turn) {
      record(TurnEnded{});
    }
  }

 private:
  // A null `original` is a message of ours, which the transcript did not have.
  void add_message(Event event, const Json& original) {
    const Json spelled = speller_.message_for(event);
    const bool is_unknown = std::holds_alternative<CallFinished>(event) && original.is_null();
    record(std::move(event));
    if (session_->config.agent.source.empty() && !is_unknown &&
        canonical(spelled) != canonical(original)) {
      record(Quoted{original.is_null() ? "" : serialize(original), true});
    }
  }

  Journal* journal_;
  const Session* session_;
  MessageSpeller speller_;
  std::vector<ProposedCall> open_;
};

}  // namespace

void record_transcript(Journal& journal, const Transcript& transcript,
                       const WorkspaceSet& workspace, const std::string& request_key) {
  Agent agent{.name = "transcript",
              .model = ModelSettings{.provider = Provider::replay},
              .limits = default_limits,
              .context = default_context()};
  for (const Tool& tool : transcript.tools) {
    agent.tools.push_back({tool.name, tool.description, tool.parameters, ToolKind::runtime});
  }
  Scribe scribe(journal);
  scribe.record(Began{.nonce = random_name(12), .key = request_key});
  scribe.record(workspace);
  scribe.record(AgentSet{std::move(agent), transcript.role});
  const std::size_t opening = transcript.originals.size() - transcript.lines.size();
  for (std::size_t index = 0; index < transcript.originals.size(); ++index) {
    const Json& original = transcript.originals[index];
    if (index < opening) {
      scribe.record(Quoted{serialize(original)});
    } else {
      std::visit([&](const auto& line) { scribe.add(line, original); },
                 transcript.lines[index - opening]);
    }
  }
  scribe.end_turn();
  if (journal.session().conversation.phase != Phase::answered) {
    scribe.record(Stopped{Status::interrupted, StopCause::not_started});
  } else if (journal.session().calls.in_doubt.empty()) {
    scribe.record(Stopped{Status::done});
  } else {
    scribe.record(Stopped{Status::waiting, StopCause::in_doubt});
  }
}

void record_history(Journal& journal, const Transcript& transcript) {
  const Secrets secrets = secrets_of(journal.session().config.agent);
  Scribe scribe(journal);
  for (Line line : transcript.lines) {
    if (auto* added = std::get_if<MessageAdded>(&line)) {
      added->text = redact(secrets, added->text);
    } else if (auto* result = std::get_if<CallFinished>(&line)) {
      result->output = redact(secrets, result->output);
    } else {
      auto& reply = std::get<ModelReplied>(line);
      reply.text = redact(secrets, reply.text);
      for (ProposedCall& call : reply.calls) {
        call.arguments = redact(secrets, call.arguments);
      }
    }
    std::visit([&](const auto& clean) { scribe.add(clean, Json()); }, line);
  }
  scribe.end_turn();
}

void exclude_secrets(Journal& journal, const Secrets& secrets) {
  const Session& session = journal.session();
  for (const Call& unknown : session.calls.in_doubt) {
    if (holds_secret(secrets, unknown.arguments)) {
      throw bad_input(
          fmt::format("the unanswered call of {} holds a secret of this agent; take it out of the "
                      "transcript, and import that again",
                      unknown.tool));
    }
  }
  std::vector<Seq> refs;
  const auto look = [&](const Entry& entry, std::size_t) {
    const auto* result = std::get_if<CallFinished>(&entry.event);  // Its message may be clipped.
    const std::string text =
        result != nullptr ? result->output : text_of(message_of({}, entry).value());
    if (holds_secret(secrets, text) &&
        std::ranges::count(session.context.window.excluded, entry.seq) == 0) {
      refs.push_back(entry.seq);
    }
    return true;
  };
  const Log log = stored_past(journal);
  scan(log, {1, log.head.seq}, look, {MessageAdded::type, ModelReplied::type, CallFinished::type});
  for (const Seq ref : refs) {
    log_warning(fmt::format("ref {} of the transcript holds a secret, so it is excluded", ref));
    journal.record(Excluded{ref}, wall_clock());
  }
}

}  // namespace perdure
