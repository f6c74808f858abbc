#include "runtime/context/policy.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "runtime/context/words/wording.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t summary_turns = 8;
constexpr std::size_t hybrid_turns = 5;
constexpr std::size_t sliding_turns = 20;
constexpr std::size_t retrieval_turns = 3;

std::size_t recent_turns(const Situation& now, std::size_t otherwise) {
  return now.settings.recent_turns > 0 ? now.settings.recent_turns : otherwise;
}

std::size_t tokens_a_turn(std::span<const Turn> turns, std::size_t latest) {
  turns = turns.last(std::min(latest, turns.size()));
  return turns.empty() ? 0 : tokens_in(turns) / turns.size();
}

Selection full(const Situation&) { return {.mode = "full"}; }

Selection sliding(const Situation& now) {
  return {.mode = "sliding", .verbatim = recent_turns(now, sliding_turns), .at_once = true};
}

Selection batched_summary(const Situation& now) {
  return {
      .mode = "summary", .verbatim = recent_turns(now, summary_turns), .remnant = Remnant::summary};
}

Selection summary(const Situation& now) {
  Selection selection = batched_summary(now);
  const std::size_t turns = now.session.turn - now.session.context.synopsis.turn;
  const double redundancy =
      (0.4 * static_cast<double>(tokens_a_turn(now.tally.turns, turns)) / 500) +
      (0.6 * static_cast<double>(turns) / 12);
  if (redundancy > 0.7 && now.settings.summary_every == 0) {
    selection.summarize = fmt::format("the history's redundancy is {:.2f}", redundancy);
  }
  return selection;
}

Selection hybrid(const Situation& now) {
  return {.mode = "hybrid",
          .verbatim = recent_turns(now, hybrid_turns),
          .remnant = Remnant::summary,
          .extracted = now.settings.extract_turns};
}

Selection retrieval_policy(const Situation& now) {
  return {
      .mode = "retrieval",
      .verbatim = recent_turns(now, retrieval_turns),
      .at_once = now.session.conversation.last_user_message > now.session.conversation.last_reply,
      .retrieve = true};
}

Selection stateless(const Situation& now) {
  const auto answers_input = [&](const Turn& turn) {
    return turn.span.last > now.session.conversation.last_user_message;
  };
  return {
      .mode = "stateless",
      .verbatim = static_cast<std::size_t>(std::ranges::count_if(now.tally.turns, answers_input)),
      .at_once = true,
      .remnant = Remnant::nothing};
}

// Once past a threshold, a measure counts as over it until it falls below 80% of it.
bool is_over(std::size_t measure, std::size_t threshold, bool was_over) {
  return was_over ? measure * 5 >= threshold * 4 : measure > threshold;
}

// The modes that `auto` steps through.
enum class Stage { full, summary, hybrid };

// The stage of the mode in a request's account. `auto` starts anew after any other mode.
Stage stage_of(const std::string& mode) {
  static const std::map<std::string, Stage> stages = {{"summary", Stage::summary},
                                                      {"summary+retrieval", Stage::summary},
                                                      {"hybrid", Stage::hybrid},
                                                      {"hybrid+retrieval", Stage::hybrid}};
  const auto found = stages.find(mode);
  return found == stages.end() ? Stage::full : found->second;
}

// Steps through full, summary and hybrid, one at a time. Its measures count folded turns too, so
// that a fold does not send it back.
Selection by_size(const Situation& now) {
  const Digest& folded = now.session.context.window.gathered.digest;
  const Stage last = stage_of(now.session.context.account.mode);
  const bool was_hybrid = last == Stage::hybrid;
  const bool was_long = last != Stage::full;

  const std::size_t turns = folded.turns + now.tally.turns.size();
  const std::size_t tokens = folded.tokens + tokens_in(now.tally.turns);
  const std::size_t most_tokens = std::min(now.settings.full_tokens, now.history_budget / 2);
  const bool is_long =
      is_over(turns, now.settings.full_turns, was_long) || is_over(tokens, most_tokens, was_long);
  // The latest few turns alone vary too much, so the whole history has to agree to a change.
  const std::size_t lately = tokens_a_turn(now.tally.turns, hybrid_turns);
  const std::size_t overall = tokens / std::max<std::size_t>(turns, 1);
  const std::size_t tail = (was_hybrid ? std::max(lately, overall) : std::min(lately, overall)) *
                           recent_turns(now, summary_turns);

  Selection selection;
  if (!is_long && !was_hybrid) {
    selection = full(now);
    selection.remnant = Remnant::summary;
    selection.reason = fmt::format("the history is within {} turns and {} tokens",
                                   now.settings.full_turns, most_tokens);
  } else if (is_long && was_long && is_over(tail, now.history_budget * 3 / 4, was_hybrid)) {
    selection = hybrid(now);
    selection.reason = "recent turns are large for the budget";
  } else {
    selection = batched_summary(now);
    selection.reason = fmt::format("the history has passed {} turns or {} tokens",
                                   now.settings.full_turns, most_tokens);
  }
  return selection;
}

// Retrieval adds to a mode and does not replace it, which leaves the cached prefix whole.
Selection automatic(const Situation& now) {
  Selection selection = by_size(now);
  selection.summary_on_need = now.settings.summary_every == 0;
  const Session& session = now.session;
  const auto input = std::ranges::find(session.context.window.messages,
                                       session.conversation.last_user_message, &Message::seq);
  if (session.context.window.gathered.digest.turns > 0 &&
      input != session.context.window.messages.end() &&
      input->seq > session.conversation.last_reply && asks_for_knowledge(text_of(*input))) {
    selection.retrieve = true;
    selection.mode += "+retrieval";
    selection.reason += ", and the input asks for knowledge";
  }
  return selection;
}

std::map<std::string, Policy>& policies() {
  static std::map<std::string, Policy> all = {{"auto", automatic},  {"full", full},
                                              {"hybrid", hybrid},   {"retrieval", retrieval_policy},
                                              {"sliding", sliding}, {"stateless", stateless},
                                              {"summary", summary}};
  return all;
}

}  // namespace

void register_policy(const std::string& name, Policy policy) {
  policies()[name] = std::move(policy);
}

std::vector<std::string> policy_names() {
  return map_to_vector(policies(), [](const auto& entry) { return entry.first; });
}

Selection select(const Situation& situation) {
  const std::string& mode = situation.settings.mode;
  const auto policy = policies().find(mode);
  if (policy == policies().end()) {
    throw bad_input(fmt::format("there is no mode '{}'; the modes are {}", brief(mode, 80),
                                join(policy_names(), ", ")));
  }
  Selection selection = policy->second(situation);
  if (selection.mode.empty()) {
    selection.mode = mode;
  }
  if (selection.reason.empty()) {
    selection.reason = situation.session.conversation.override == Override()
                           ? "the agent file sets it"
                           : "the message asks for it";
  }
  return selection;
}

}  // namespace perdure
