#include "runtime/service/views/tuning.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <numeric>
#include <ranges>
#include <vector>

#include <fmt/format.h>

#include "runtime/agent/sections.hpp"
#include "runtime/context/costs.hpp"
#include "runtime/context/history.hpp"
#include "runtime/context/policy.hpp"
#include "runtime/context/summary.hpp"
#include "runtime/context/tool_offer.hpp"
#include "runtime/context/words/wording.hpp"
#include "runtime/models/transcript.hpp"
#include "runtime/sessions/input.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/starting.hpp"
#include "runtime/transcripts/transcripts.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

// Sizes are estimated tokens, and costs are in plain input tokens.
struct Rehearsal {
  double tokens = 0;
  double cost = 0;  // Of the requests, their replies and any summaries.
  std::size_t calls = 0;
  std::size_t blind_calls = 0;  // They use an earlier identifier that their request did not hold.
  std::size_t folds = 0;
  std::vector<std::size_t> turn_sizes;  // Of the turns as they first appeared.
};

class Player {
 public:
  Player(const Transcript& transcript, Agent agent) {
    std::erase_if(agent.tools, [](const Tool& tool) { return tool.kind != ToolKind::runtime; });
    const std::vector<std::string> own = tool_names(agent);
    for (const Tool& tool : transcript.tools) {
      if (!is_among(tool.name, own)) {
        agent.tools.push_back({tool.name, tool.description, tool.parameters, ToolKind::http});
      }
    }
    agent.memory = {};
    agent.model.value().provider = Provider::openai_chat;  // A replay would write no summary.
    agent.model->tokenizer = agent.model->tokenize_url = "";
    record(Began{"rehearsal"});
    record(AgentSet{std::move(agent), transcript.role});
    if (ToolOffer offer = offer_for(session_);
        !offer.tools.empty() && !check_offer(session_.config.agent, offer)) {
      record(ToolsOffered{std::move(offer)});
    }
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
    }
  }

  void play(ModelReplied reply) {
    if (session_.conversation.first_user_message == 0 ||
        session_.conversation.last_reply == last_message_) {
      play(MessageAdded{Speaker::runtime, "Go on."});  // No request ends with a reply.
    }
    end_turn();
    const Account account = prepare();
    const Rates rates = rates_of(*session_.config.agent.model, size_of(account));
    const std::size_t output = estimate_tokens(text_of(Message{.body = reply}));
    result_.tokens += static_cast<double>(size_of(account));
    result_.cost += input_cost(rates, size_of(account), account.cached) +
                    (rates.output * static_cast<double>(output));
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
      result_.folds += std::holds_alternative<Folded>(event) ? 1 : 0;
      if (const auto* began = std::get_if<SummaryBegan>(&event)) {
        play_summary(*began);
      } else {
        record(std::move(event));
      }
    }
  }

  // A text of the right size stands in for the summary.
  void play_summary(const SummaryBegan& began) {
    const Packing p = packing_of(session_);
    SummarySource source = empty_source(session_, began);
    for (Seq seq = began.span.first; seq <= began.span.last; ++seq) {
      const std::optional<Message> message = message_of(session_.context.window, log_[seq - 1]);
      if (message && !add_to_source(source, *message, INT32_MAX)) {
        break;
      }
    }
    const auto shown = std::ranges::count_if(
        p.tally.turns, [&](const Turn& turn) { return turn.span.last <= source.span.last; });
    result_.cost += summary_cost(p, shown, estimate_tokens(source.folded_text));
    const std::string facts = join(std::vector<std::string>(p.settings.summary_tokens, "so"), " ");
    record(began);
    record(Summarized{
        .span = source.span, .last_turn = source.last_turn, .topics = {{"Summary", facts}}});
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

// Plays a conversation through the packer in memory. The agent's tools and role are replaced by the
// transcript's. Throws bad input if a request cannot fit.
Rehearsal rehearse(const Transcript& transcript, Agent agent) {
  Player player(transcript, std::move(agent));
  for (const Line& line : transcript.lines) {
    std::visit([&](const auto& next) { player.play(next); }, line);
  }
  return player.finish();
}

constexpr std::size_t endless_window = 1'000'000'000;
// Each turn's request is weighed, and under `full` it holds all the turns before it.
constexpr std::ptrdiff_t max_turns = 10'000;

Transcript transcript_of(const Log& log) {
  const Session session = current_state(log);
  Transcript transcript{session.config.role, session.config.agent.tools};
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    if (const auto* added = std::get_if<MessageAdded>(&entry.event)) {
      transcript.lines.emplace_back(*added);
    } else if (const auto* replied = std::get_if<ModelReplied>(&entry.event)) {
      ModelReplied reply = *replied;
      for (ProposedCall& call : reply.calls) {
        call.model_id = call.id;
      }
      transcript.lines.emplace_back(std::move(reply));
    } else if (const auto* result = std::get_if<CallFinished>(&entry.event);
               result != nullptr && result->step.empty()) {
      transcript.lines.emplace_back(*result);
    }
    return true;
  });
  return transcript;
}

Transcript read_source(const OpenStore& storage, const std::string& source) {
  std::error_code missing;
  if (!std::filesystem::exists(source, missing) && source.find('/') == std::string::npos) {
    return transcript_of(find_session(storage, source));
  }
  return parse_transcript(read_file(source, max_transcript_bytes), source);
}

Agent agent_for(const TuneRequest& request) {
  Agent agent{.model = ModelSettings(),
              .limits = default_limits,
              .context = default_context(),
              .summary_role = default_summary_role(),
              .tools = runtime_tools(),
              .tool_search = {.tokens = default_tool_tokens}};
  if (!request.agent.empty()) {
    agent = read_definition({.agent_file = request.agent}, {}).agent;
    agent.model = agent.model.value_or(ModelSettings());
  }
  agent.model->context_window = request.window.value_or(agent.model->context_window);
  return agent;
}

void add(Rehearsal& sum, const Rehearsal& one) {
  sum.tokens += one.tokens;
  sum.cost += one.cost;
  sum.calls += one.calls;
  sum.blind_calls += one.blind_calls;
  sum.folds += one.folds;
}

Json::Number ratio(double part, double whole, int decimals) {
  return Json::Number{fmt::format("{:.{}f}", whole > 0 ? part / whole : 0, decimals)};
}

ModeCost cost_of_mode(const std::string& mode, const Rehearsal& sum, double with_summaries,
                      const Rehearsal& whole) {
  return {mode,
          ratio(sum.tokens, whole.tokens, 3),
          ratio(sum.cost, whole.cost, 3),
          ratio(with_summaries, whole.cost, 3),
          ratio(100 * static_cast<double>(sum.blind_calls), static_cast<double>(sum.calls), 2),
          sum.folds};
}

std::size_t percentile(std::vector<std::size_t> values, std::size_t percent) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[((values.size() * percent) + 99) / 100 - 1];
}

std::size_t rounded_up(std::size_t tokens) { return ((tokens / 500) + 1) * 500; }

// Half of the conversations then never fold, and nine requests in ten keep their recent turns.
void add_advice(Tuning& tuning, const std::vector<Rehearsal>& runs) {
  constexpr std::size_t recent = 8;
  std::map<std::string, std::vector<std::size_t>> sizes;
  for (const Rehearsal& run : runs) {
    const std::vector<std::size_t>& turns = run.turn_sizes;
    sizes["turns"].push_back(turns.size());
    sizes["history_tokens"].push_back(std::reduce(turns.begin(), turns.end()));
    for (auto turn = turns.begin(); turn != turns.end(); ++turn) {
      sizes["turn_tokens"].push_back(*turn);
      sizes["recent_tokens"].push_back(
          std::reduce(turn - std::min<std::ptrdiff_t>(turn - turns.begin(), recent - 1), turn + 1));
    }
  }
  for (const auto& [name, values] : sizes) {
    tuning.sizes.push_back({name, percentile(values, 50), percentile(values, 90)});
  }
  const std::size_t recent_tokens = percentile(sizes["recent_tokens"], 90);
  tuning.suggested = {
      std::clamp(percentile(sizes["turns"], 50), recent, 3 * recent),
      rounded_up(std::min(percentile(sizes["history_tokens"], 50), 2 * recent_tokens)),
      // History has half of a budget, and grows to twice its least between folds.
      rounded_up(std::max<std::size_t>(4 * recent_tokens, 3500))};
}

}  // namespace

Tuning tune(const Requester& who, const TuneRequest& request) {
  require_local(who, !request.sources.empty() || !request.agent.empty());
  const bool is_stored = request.sources.empty();
  Agent agent = agent_for(request);
  Agent unlimited = agent;
  unlimited.model->context_window = endless_window;
  unlimited.context = {.mode = "full"};

  Rehearsal whole;
  std::vector<Rehearsal> runs;
  std::map<std::string, Rehearsal> by_mode;
  std::map<std::string, double> with_summaries;
  for (const std::string& source : is_stored ? std::vector{request.session} : request.sources) {
    const Transcript transcript = is_stored ? transcript_of(find_session(who.storage, source))
                                            : read_source(who.storage, source);
    const auto is_reply = [](const Line& line) {
      return std::holds_alternative<ModelReplied>(line);
    };
    if (std::ranges::count_if(transcript.lines, is_reply) > max_turns) {
      throw bad_input(
          fmt::format("{}: tune takes at most {} turns of a conversation", source, max_turns));
    }
    add(whole, runs.emplace_back(rehearse(transcript, unlimited)));
    for (const std::string& mode : policy_names()) {
      who.progress(0, 1);
      agent.context.mode = mode;
      try {
        agent.context.summarizer = Summarizer::extract;
        const Rehearsal played = rehearse(transcript, agent);
        add(by_mode[mode], played);
        agent.context.summarizer = Summarizer::model;
        const bool summarizes = mode == "auto" || mode == "summary" || mode == "hybrid";
        with_summaries[mode] += summarizes ? rehearse(transcript, agent).cost : played.cost;
      } catch (const Error& error) {
        throw error.reworded(source + ": " + error.what());
      }
    }
  }
  Tuning tuning{runs.size(), whole.calls, window_of(*agent.model, {})};
  for (const auto& [mode, sum] : by_mode) {
    tuning.modes.push_back(cost_of_mode(mode, sum, with_summaries[mode], whole));
  }
  add_advice(tuning, runs);
  return tuning;
}

}  // namespace perdure
