#include "runtime/service/views/tuning.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>

#include <fmt/core.h>

#include "runtime/agent/sections.hpp"
#include "runtime/context/policy.hpp"
#include "runtime/service/views/rehearsal.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/os/files.hpp"

namespace perdure {
namespace {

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
              .tools = runtime_tools()};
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
  sum.summary_cost += one.summary_cost;
  sum.calls += one.calls;
  sum.blind_calls += one.blind_calls;
  sum.folds += one.folds;
}

Json::Number ratio(double part, double whole, int decimals) {
  return Json::Number{fmt::format("{:.{}f}", whole > 0 ? part / whole : 0, decimals)};
}

ModeCost cost_of_mode(const std::string& mode, const Rehearsal& sum, const Rehearsal& whole) {
  const bool summarizes = mode == "auto" || mode == "summary" || mode == "hybrid";
  return {mode,
          ratio(sum.tokens, whole.tokens, 3),
          ratio(sum.cost, whole.cost, 3),
          ratio(sum.cost + (summarizes ? sum.summary_cost : 0), whole.cost, 3),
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
        add(by_mode[mode], rehearse(transcript, agent));
      } catch (const Error& error) {
        throw error.reworded(source + ": " + error.what());
      }
    }
  }
  Tuning tuning{runs.size(), whole.calls, window_of(*agent.model, {})};
  for (const auto& [mode, sum] : by_mode) {
    tuning.modes.push_back(cost_of_mode(mode, sum, whole));
  }
  add_advice(tuning, runs);
  return tuning;
}

}  // namespace perdure
