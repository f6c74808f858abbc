#include "runtime/context/tally.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "runtime/context/prompt.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

constexpr std::size_t assumed_window = 128'000;
constexpr std::size_t tool_framing = 12;
constexpr Weight lightest = 400;
constexpr Weight heaviest = 4000;
// How much text it takes to move the bias half way to what that text showed. Less does at first.
constexpr std::size_t most_inertia = 2000;
constexpr std::size_t inertia_a_turn = 50;

std::size_t weighed(std::size_t tokens, Weight weight) {
  return ((tokens * weight) + (unit_weight / 2)) / unit_weight;
}

Weight with_bias(const Session& session, const Weighing& part) {
  return std::max<Weight>(weighed(part.weight, session.context.accounting.calibration.bias), 1);
}

Weight notes_bias(const Calibration& calibration) {
  return calibration.notes > 0 ? calibration.notes : calibration.bias;
}

Weight notes_weight(const Session& session) {
  const TokenAccounting& accounting = session.context.accounting;
  return std::max<Weight>(weighed(accounting.notes.weight, notes_bias(accounting.calibration)), 1);
}

std::string role_text(const Session& session) {
  std::string text = system_message(session);
  for (const Tool& tool : offered_tools(session.config.agent)) {
    for (const std::string* part : {&tool.name, &tool.description, &tool.parameters}) {
      text.append(1, '\n').append(*part);
    }
  }
  return text;
}

std::size_t role_framing(const Session& session) {
  return tool_framing * (offered_tools(session.config.agent).size() + 1);
}

std::size_t uncorrected_role(const Session& session) {
  return weighed(estimate_tokens(role_text(session)) + role_framing(session),
                 session.context.accounting.role.weight);
}

std::string notes_of(const Window& window) { return notes_text(window.gathered, window.inserts); }

// A turn's reply, its results and the input after them are weighed as one group: as fresh text
// until the next reply, which then carries their weight. That says nothing about a part of the
// group, so a message is loose once its group is broken up, and is weighed with the notes.
using Weights = std::vector<std::optional<Weight>>;

// One for each message; nothing for a loose one.
Weights group_weights(const Session& session, Weight fresh, Weight task) {
  const Window& window = session.context.window;
  std::vector<std::pair<int, Weight>> replies;  // By turn.
  for (const Message& message : window.messages) {
    if (const auto* reply = std::get_if<ModelReplied>(&message.body)) {
      replies.emplace_back(message.turn, reply->weight);
    }
  }
  replies.emplace_back(session.turn + 1, fresh);
  Weights weights;
  weights.reserve(window.messages.size());
  auto own = replies.begin();
  for (const Message& message : window.messages) {
    own = std::find_if(own, replies.end(), [&](const auto& r) { return r.first >= message.turn; });
    const bool has_reply = own->first == message.turn;
    const auto& [next_turn, weight] = has_reply ? own[1] : own[0];
    const bool lost_its_reply = !has_reply && message.seq < window.gathered_at;
    weights.push_back(lost_its_reply || next_turn != message.turn + 1 ? std::nullopt
                                                                      : std::optional(weight));
    if (task > 0 && message.seq == session.conversation.first_user_message) {
      weights.back() = task;
    }
  }
  return weights;
}

// The messages that are weighed as `part`.
std::vector<const Message*> messages_of(const Session& session, Part part) {
  const Weights weights =
      group_weights(session, unit_weight, session.context.accounting.calibration.task);
  std::vector<const Message*> found;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const Message& message = session.context.window.messages[i];
    if (weights[i] ? part == Part::fresh && message.turn == session.turn : part == Part::notes) {
      found.push_back(&message);
    }
  }
  return found;
}

// The estimate of a part's messages, with the notes for that part.
std::size_t estimate_of(const Session& session, Part part) {
  std::size_t tokens = part == Part::notes ? estimate_tokens(notes_of(session.context.window)) : 0;
  for (const Message* message : messages_of(session, part)) {
    tokens += message->tokens;
  }
  return tokens;
}

std::vector<std::size_t> message_tokens(const Session& session, Weight fresh, Weight loose,
                                        Weight task) {
  const Weights weights = group_weights(session, fresh, task);
  std::vector<std::size_t> tokens(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    tokens[i] = weighed(session.context.window.messages[i].tokens, weights[i].value_or(loose));
  }
  return tokens;
}

Weight weight_shown(std::size_t measured, std::size_t guessed) {
  return std::clamp(measured * unit_weight / guessed, lightest, heaviest);
}

// Moves the bias towards what text of `guessed` tokens has shown.
void learn(Calibration& calibration, int turn, std::size_t measured, std::size_t guessed) {
  const std::size_t inertia = std::min(most_inertia, inertia_a_turn * turn);
  const std::size_t evidence = std::min(guessed, most_inertia);
  calibration.bias = ((calibration.bias * inertia) + (weight_shown(measured, guessed) * evidence)) /
                     (inertia + evidence);
}

// The surprise in a report is put down to what is new: the fresh messages, and after a fold the
// notes. An estimate's error grows with its size, so the larger of the two takes most of it.
void weigh_new_text(const Session& session, const Tally& tally, ModelReplied& reply) {
  const TokenAccounting& accounting = session.context.accounting;
  const Window& window = session.context.window;
  const std::size_t fresh = weighed(estimate_of(session, Part::fresh), accounting.fresh.weight);
  const std::size_t notes = window.broke == Break::none ? 0
                                                        : weighed(estimate_of(session, Part::notes),
                                                                  accounting.notes.weight);
  const auto of_fresh = static_cast<double>(weighed(fresh, accounting.calibration.bias));
  const auto of_notes = static_cast<double>(weighed(notes, notes_bias(accounting.calibration)));
  // The error was most likely in the turns that a fold has taken away.
  const double surprise = static_cast<double>(reply.usage.input) -
                          static_cast<double>(total(tally)) +
                          (window.broke >= Break::notes ? static_cast<double>(tally.error) : 0);
  const double measured = of_fresh + of_notes + surprise;
  if (of_fresh + of_notes <= 0 || measured <= 0) {
    return;
  }
  const double notes_part = of_notes * of_notes / ((of_notes * of_notes) + (of_fresh * of_fresh));
  const double in_notes = std::clamp(of_notes + (surprise * notes_part), 0.0, measured);
  learn(reply.calibration, session.turn, std::lround(measured), fresh + notes);
  if (fresh > 0) {
    reply.weight =
        weighed(accounting.fresh.weight, weight_shown(std::lround(measured - in_notes), fresh));
  }
  if (notes > 0 && window.gathered.digest.turns > 0) {
    reply.calibration.notes = weight_shown(std::lround(in_notes), notes);
  }
}

// Only here is the role's count corrected: by its share of all that this model has not counted yet.
void weigh_new_role(const Session& session, const Tally& tally, ModelReplied& reply) {
  const TokenAccounting& accounting = session.context.accounting;
  const std::size_t expected = total(tally);
  const std::size_t reported = reply.usage.input;
  const std::size_t guessed = std::max<std::size_t>(
      accounting.largest_accepted == 0 ? expected : tally.role + tally.knowledge + tally.fresh, 1);
  const std::size_t measured = guessed + reported - std::min(expected, guessed + reported);
  reply.calibration.role = static_cast<std::int64_t>(tally.role * measured / guessed) -
                           static_cast<std::int64_t>(uncorrected_role(session));
  reply.weight = std::max<Weight>(weighed(reply.weight, weight_shown(measured, guessed)), 1);
  if (session.turn == 0) {
    // Until now the task was loose, since the context was gathered after it.
    reply.calibration.task =
        std::max<Weight>(weighed(notes_weight(session), weight_shown(measured, guessed)), 1);
  }
  // A new role's chat template is unknown too, but does not explain this much.
  if (reported > expected + (expected / 2)) {
    const std::size_t unbiased = expected * unit_weight / accounting.calibration.bias;
    learn(reply.calibration, session.turn, reported, std::max<std::size_t>(unbiased, 1));
  }
}

}  // namespace

std::size_t window_of(const ModelSettings& model, std::vector<std::size_t> told) {
  told.push_back(model.context_window);
  std::erase(told, 0);
  if (told.empty()) {
    return model.listed.window > 0 ? model.listed.window : assumed_window;
  }
  return std::ranges::min(told);
}

Budget budget_of(const Session& session, const ContextSettings& settings) {
  const auto at_most = [](std::size_t size, std::size_t bound) {
    return bound > 0 ? std::min(size, bound) : size;
  };
  const ModelSettings& model = session.config.agent.model.value();
  Budget budget{window_of(
      model, {session.context.accounting.server_window, session.context.accounting.stated_window})};
  // Some servers count the output that is asked for against the window.
  const std::size_t reserved = std::max((budget.window + 3) / 4, model.max_output_tokens);
  budget.limit =
      at_most(budget.window - std::min(reserved, budget.window), settings.max_input_tokens);
  budget.target = at_most(budget.limit, session.context.accounting.ceiling);
  return budget;
}

bool always_stays(const Session& session, Seq seq) {
  return seq == session.conversation.first_user_message ||
         seq == session.conversation.last_user_message;
}

Tally tally_of(const Session& session, bool unanswered_may_go) {
  const std::span<const Message> messages = session.context.window.messages;
  const std::vector<std::size_t> tokens =
      message_tokens(session, with_bias(session, session.context.accounting.fresh),
                     notes_weight(session), session.context.accounting.calibration.task);
  Tally tally{.knowledge =
                  counted_notes(session, estimate_tokens(notes_of(session.context.window)))};
  for (const Insert& insert : session.context.window.inserts) {
    tally.lasting += insert.lasting ? counted_notes(session, estimate_tokens(insert.text)) : 0;
  }
  std::size_t start = 0;    // Of the turn that is being read.
  std::size_t pending = 0;  // Its tokens so far.
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const Message& message = messages[i];
    tally.fresh += message.turn == session.turn ? tokens[i] : 0;
    if (message.seq == session.conversation.first_user_message) {
      tally.task += tokens[i];
    } else if (message.seq == session.conversation.last_user_message) {
      tally.input += tokens[i];
    } else {
      pending += tokens[i];
    }
    const Message* next = i + 1 < messages.size() ? &messages[i + 1] : nullptr;
    const bool before_new_input = next != nullptr &&
                                  next->seq == session.conversation.last_user_message &&
                                  next->seq > session.conversation.last_reply;
    const bool ends_turn =
        std::holds_alternative<MessageAdded>(message.body)
            ? unanswered_may_go && pending > 0 && before_new_input
            : next == nullptr || !std::holds_alternative<CallFinished>(next->body);
    if (ends_turn) {
      tally.turns.push_back({message.turn,
                             {messages[start].seq, message.seq},
                             messages.subspan(start, i + 1 - start),
                             std::exchange(pending, 0)});
      start = i + 1;
    }
  }
  tally.input += pending;

  const Calibration& calibration = session.context.accounting.calibration;
  const auto role = static_cast<std::int64_t>(uncorrected_role(session));
  const std::int64_t of_role = std::max(calibration.role, -role);
  tally.role = role + of_role;
  // An error can outweigh a short history. The rest of it is taken from the other zones.
  const auto history = static_cast<std::int64_t>(tally.task + tally.input + tokens_in(tally.turns));
  tally.error = std::max(calibration.correction - of_role, -history);
  std::size_t excess = tally.error - (calibration.correction - of_role);
  for (std::size_t* zone : {&tally.knowledge, &tally.role}) {
    const std::size_t taken = std::min(*zone, excess);
    *zone -= taken;
    excess -= taken;
  }
  return tally;
}

std::size_t tokens_in(std::span<const Turn> turns) {
  return std::transform_reduce(turns.begin(), turns.end(), std::size_t{0}, std::plus(),
                               [](const Turn& turn) { return turn.tokens; });
}

std::size_t total(const Tally& tally) {
  return with_error(
      tally, tally.role + tally.knowledge + tally.task + tally.input + tokens_in(tally.turns));
}

std::size_t with_error(const Tally& tally, std::size_t tokens) {
  return std::max<std::int64_t>(static_cast<std::int64_t>(tokens) + tally.error, 0);
}

std::string notes_text(const Gathered& gathered, std::span<const Insert> inserts) {
  std::string text = gathered.knowledge + gathered.notes;
  for (const Insert& insert : inserts) {
    text += insert.text;
  }
  return text;
}

std::size_t counted_notes(const Session& session, std::size_t estimate) {
  return weighed(estimate, notes_weight(session));
}

std::size_t estimated_notes(const Session& session, std::size_t count) {
  return count * unit_weight / notes_weight(session);
}

std::optional<CountTokens> uncounted_part(const Session& session) {
  const ModelSettings& model = session.config.agent.model.value();
  const TokenAccounting& accounting = session.context.accounting;
  if (model.tokenizer.empty() && model.tokenize_url.empty()) {
    return std::nullopt;
  }
  if (!accounting.role.current) {
    std::string text = role_text(session);
    const std::size_t estimate = estimate_tokens(text) + role_framing(session);
    return CountTokens{Part::role, std::move(text), estimate, role_framing(session)};
  }
  if (accounting.notes.current && accounting.fresh.current) {
    return std::nullopt;
  }
  const Part part = accounting.notes.current ? Part::fresh : Part::notes;
  std::string text = part == Part::notes ? notes_of(session.context.window) : "";
  for (const Message* message : messages_of(session, part)) {
    text += text_of(*message) + "\n";
  }
  const std::size_t of_text = estimate_tokens(text);
  const std::size_t estimate = std::max(estimate_of(session, part), of_text);
  return CountTokens{part, std::move(text), estimate, estimate - of_text};
}

Counted counted(const CountTokens& wanted, std::optional<std::size_t> tokens) {
  if (!tokens || wanted.estimate == 0) {
    return {wanted.part};
  }
  return {wanted.part,
          (((*tokens + wanted.framing) * unit_weight) + wanted.estimate - 1) / wanted.estimate};
}

void calibrate(const Session& session, ModelReplied& reply) {
  const TokenAccounting& accounting = session.context.accounting;
  const Tally tally = tally_of(session);
  const std::size_t reported = reply.usage.input;
  reply.weight = with_bias(session, accounting.fresh);
  reply.calibration = accounting.calibration;
  // Some servers report nothing, and some leave out what they had cached or cut. Earlier reports
  // that were too low must not make the next one credible.
  const std::size_t of_text = total(tally) + std::max<std::int64_t>(-tally.error, 0);
  if (reported * unit_weight < of_text * lightest) {
    return;
  }

  if (session.context.window.broke == Break::role) {
    weigh_new_role(session, tally, reply);
  } else {
    weigh_new_text(session, tally, reply);
  }

  // From here on, the tally of this request is what was reported.
  const Weight notes = weighed(accounting.notes.weight, notes_bias(reply.calibration));
  const std::vector<std::size_t> tokens =
      message_tokens(session, reply.weight, notes, reply.calibration.task);
  reply.calibration.correction = static_cast<std::int64_t>(
      reported - uncorrected_role(session) - std::reduce(tokens.begin(), tokens.end()) -
      weighed(estimate_tokens(notes_of(session.context.window)), notes));
}

}  // namespace perdure
