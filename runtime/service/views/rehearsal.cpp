#include "runtime/service/views/rehearsal.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "runtime/context/folds.hpp"
#include "runtime/context/history.hpp"
#include "runtime/context/summary.hpp"
#include "runtime/context/wording.hpp"
#include "runtime/sessions/input.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

constexpr double cached_price = 1.0 / uncached_price;

class Player {
 public:
  Player(const Transcript& transcript, Agent agent) {
    std::erase_if(agent.tools, [](const Tool& tool) { return tool.kind != ToolKind::runtime; });
    for (const Tool& tool : transcript.tools) {
      if (find_tool(agent, tool.name) == nullptr) {
        agent.tools.push_back({tool.name, tool.description, tool.parameters, ToolKind::http});
      }
    }
    agent.context.summarizer = Summarizer::extract;
    agent.memory = {};
    agent.model.value().tokenizer = agent.model->tokenize_url = "";
    record(Began{"rehearsal"});
    record(AgentSet{std::move(agent), transcript.role});
  }

  void play(const MessageAdded& added) {
    end_turn();
    const MessageAdded message =
        added.speaker == Speaker::user && added.importance == 0 ? user_message(added.text) : added;
    const bool first = session_.conversation.first_user_message == 0;
    record(MessageAdded{first ? Speaker::user : message.speaker,
                        message.text,
                        {},
                        message.kind,
                        message.importance});
    if (first) {
      record(open_context(session_));
      return;
    }
    for (Pinned& pin : automatic_pins(session_, message)) {
      record(std::move(pin));
    }
  }

  void play(ModelReplied reply) {
    if (session_.conversation.first_user_message == 0 ||
        session_.conversation.last_reply == last_message_) {
      play(MessageAdded{Speaker::runtime, "Go on."});  // No request ends with a reply.
    }
    end_turn();
    const Account account = prepare();
    const auto size = static_cast<double>(account.role + account.knowledge + account.history);
    result_.tokens += size;
    result_.cost += size - ((1 - cached_price) * static_cast<double>(account.cached));
    result_.turn_sizes.push_back(tally_of(session_).fresh);
    for (std::size_t index = 0; index < reply.calls.size(); ++index) {
      reply.calls[index].id = next_call_id(session_, index);
      ++result_.calls;
      result_.blind_calls += is_blind(reply.calls[index]) ? 1 : 0;
    }
    reply.weight = unit_weight;
    reply.calibration = {};
    open_ = reply.calls;
    record(ModelAsked{.account = account});
    record(std::move(reply));
  }

  void play(const CallFinished& result) {
    const auto call = std::ranges::find(open_, result.call, &ProposedCall::model_id);
    if (find_tool(session_.config.agent, call->tool) != nullptr) {
      record(CallStarted{call->id});
    }
    record(
        CallFinished{call->id, result.outcome, result.output,
                     shown_bytes(session_, result.output, session_.conversation.calls_in_reply)});
    open_.erase(call);
  }

  Rehearsal finish() { return std::move(result_); }

 private:
  void record(Event event) {
    log_.push_back(advance(session_, std::move(event), 0));
    if (!session_.context.window.messages.empty() &&
        session_.context.window.messages.back().seq == session_.seq) {
      last_message_ = session_.seq;
      for (std::string& word : identifiers_in(session_.context.window.messages.back())) {
        last_mentions_[std::move(word)] = session_.seq;
      }
    }
  }

  void end_turn() {
    while (!open_.empty()) {
      play(CallFinished{open_.front().model_id, Outcome::failed, "No result was recorded."});
    }
    if (session_.conversation.in_turn) {
      record(TurnEnded{});
    }
  }

  Account prepare() {
    for (;;) {
      Preparation next = prepare_request(session_);
      if (const auto* account = std::get_if<Account>(&next)) {
        return *account;
      }
      const auto* wanted = std::get_if<Retrieve>(&next);
      Event event = wanted != nullptr ? retrieve(session_, past_.history(),
                                                 past_.look_up(session_, wanted->query), *wanted)
                                      : std::get<Event>(std::move(next));
      if (const auto* stopped = std::get_if<Stopped>(&event)) {
        throw bad_input(stopped->reason);
      }
      if (const auto* folded = std::get_if<Folded>(&event)) {
        price_summary(*folded);
      }
      record(std::move(event));
    }
  }

  // One request for each fold: the instructions, the old summary and the turns in, a summary out.
  void price_summary(const Folded& folded) {
    SummarySource source{.last_turn = session_.turn};
    for (const Message& message : session_.context.window.messages) {
      if (contains(folded.spans, message.seq)) {
        add_to_source(source, message, INT32_MAX);
      }
    }
    const std::size_t summary = session_.config.agent.context.summary_tokens;
    result_.summary_cost += static_cast<double>(estimate_tokens(summary_instructions(session_)) +
                                                summary + source.tokens) +
                            static_cast<double>(output_price * summary);
    ++result_.folds;
  }

  [[nodiscard]] bool is_in_request(const std::string& word) const {
    const auto holds = [&](const std::string& text) {
      return text.find(word) != std::string::npos;
    };
    const Window& window = session_.context.window;
    return holds(session_.config.role) || holds(window.gathered.knowledge) ||
           holds(window.gathered.notes) ||
           std::ranges::any_of(window.inserts, holds, &Insert::text) ||
           std::ranges::any_of(window.messages | std::views::reverse,
                               [&](const Message& message) { return holds(text_of(message)); });
  }

  [[nodiscard]] bool is_blind(const ProposedCall& call) const {
    return std::ranges::any_of(identifiers_in(Message{.body = ModelReplied{.calls = {call}}}),
                               [&](const std::string& word) {
                                 const auto mention = last_mentions_.find(word);
                                 return distinctness(word) == 2 &&
                                        mention != last_mentions_.end() &&
                                        contains(session_.context.window.folded, mention->second) &&
                                        !is_in_request(word);
                               });
  }

  Session session_;
  std::vector<Entry> log_;
  HistoryInMemory past_{log_};
  std::vector<ProposedCall> open_;
  Seq last_message_ = 0;
  std::map<std::string, Seq> last_mentions_;
  Rehearsal result_;
};

}  // namespace

Rehearsal rehearse(const Transcript& transcript, Agent agent) {
  Player player(transcript, std::move(agent));
  for (const Line& line : transcript.lines) {
    std::visit([&](const auto& next) { player.play(next); }, line);
  }
  return player.finish();
}

}  // namespace perdure
