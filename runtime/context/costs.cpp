#include "runtime/context/costs.hpp"

#include <algorithm>

#include "runtime/context/summary.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

constexpr std::size_t brief_turn_tokens = 450;  // The most of a turn that a summary's source has.
constexpr std::size_t tokens_a_ledger_token = 20;

double times(double rate, std::size_t tokens) { return rate * static_cast<double>(tokens); }

bool has_cache_expired(const Session& session) {
  const std::vector<Message>& messages = session.context.window.messages;
  const auto reply = std::ranges::find(messages, session.conversation.last_reply, &Message::seq);
  return reply != messages.end() &&
         session.updated - reply->time > session.config.agent.model.value().cache_lifetime;
}

// The tokens before the first change since the last request.
std::size_t unbroken_tokens(const Packing& p) {
  const Window& window = p.session.context.window;
  const auto count = [&](std::string_view text) {
    return counted_notes(p.session, estimate_tokens(text));
  };
  const bool has_task_notes =
      !window.inserts.empty() && window.inserts[0].at == p.session.conversation.first_user_message;
  const std::size_t task_notes = has_task_notes ? count(window.inserts[0].text) : 0;
  const std::size_t before_notes =
      p.tally.role + count(window.gathered.knowledge) + task_notes + p.tally.task;
  switch (window.broke) {
    case Break::role:
      return 0;
    case Break::knowledge:
      return p.tally.role;
    case Break::notes:
      return before_notes + count(head(window.gathered.notes, window.broke_at));
    case Break::history: {
      const auto broken = std::ranges::find_if(
          p.tally.turns, [&](const Turn& turn) { return turn.span.last >= window.broke_at; });
      return before_notes + count(window.gathered.notes) +
             tokens_in({p.tally.turns.begin(), broken});
    }
    case Break::none:
      break;
  }
  return size_of(p.session.context.account);
}

std::size_t source_tokens(const Packing& p, std::size_t count) {
  return std::min(tokens_in(std::span(p.tally.turns).first(count)), count * brief_turn_tokens);
}

// An input token of the summary's model in those of the agent's, or 1 if that is not known.
double writers_input_price(const Agent& agent) {
  const std::optional<Prices>& own = prices_of(agent.model.value());
  const std::optional<Prices>& writers =
      agent.summary_model ? prices_of(*agent.summary_model) : own;
  return own && writers && own->input > 0
             ? static_cast<double>(writers->input) / static_cast<double>(own->input)
             : 1;
}

// About how much the notes grow when `leaving` goes: by its identifiers and the user's words, and
// at the first fold by the extracts.
std::size_t growth_of_notes(const Packing& p, std::span<const Turn> leaving) {
  const Digest& digest = p.session.context.window.gathered.digest;
  const std::size_t freed = tokens_in(leaving);
  std::size_t growth = freed / tokens_a_ledger_token;
  for (const Turn& turn : leaving) {
    for (const Message& message : turn.messages) {
      const auto* added = std::get_if<MessageAdded>(&message.body);
      if (added != nullptr && added->kind == MessageKind::instruction &&
          !always_stays(p.session, message.seq)) {
        growth += std::min(message.tokens, p.settings.summary_tokens);
      }
    }
  }
  return growth + (digest.turns == 0 ? p.settings.summary_tokens : 0);
}

}  // namespace

Rates rates_of(const ModelSettings& model, std::size_t tokens) {
  const PriceTier tier = tier_for(prices_of(model).value_or(Prices()), tokens);
  if (tier.input <= 0) {
    return {};
  }
  const auto relative = [&](Money price) {
    return static_cast<double>(price) / static_cast<double>(tier.input);
  };
  // Where writing to the cache has no price of its own, new input still has the plain one.
  return {relative(tier.cached), relative(std::max(tier.cache_write, tier.input)),
          relative(tier.output)};
}

double input_cost(const Rates& rates, std::size_t tokens, std::size_t cached) {
  return times(rates.read, cached) + times(rates.write, tokens - std::min(tokens, cached));
}

std::size_t cached_tokens(const Packing& p) {
  return has_cache_expired(p.session)
             ? 0
             : std::min(unbroken_tokens(p), sub_sat(total(p.tally), p.tally.fresh));
}

bool is_cache_warm(const Packing& p) {
  return p.session.context.window.broke == Break::none && !has_cache_expired(p.session);
}

// An answer's schema or a caller's settings would bind the summary too, and a request without them
// may miss the cache.
bool summarizes_on_prefix(const Packing& p, std::size_t count) {
  const Agent& agent = p.session.config.agent;
  const Rates rates = rates_of(agent.model.value(), total(p.tally));
  return !agent.summary_model && agent.sampling.empty() && answer_schema(agent).empty() &&
         is_cache_warm(p) &&
         times(rates.read, cached_tokens(p)) < times(rates.write, source_tokens(p, count));
}

double summary_cost(const Packing& p, std::size_t count, std::size_t folded) {
  const Agent& agent = p.session.config.agent;
  const Rates rates =
      rates_of(agent.summary_model ? *agent.summary_model : agent.model.value(), total(p.tally));
  const double reading = summarizes_on_prefix(p, count)
                             ? times(rates.read, cached_tokens(p))
                             : times(rates.write, source_tokens(p, count));
  const std::size_t asking =
      estimate_tokens(agent.summary_role.text) + estimate_tokens(describe_topics(p.session));
  return writers_input_price(agent) * (reading + times(rates.write, asking + folded) +
                                       times(rates.output, p.settings.summary_tokens));
}

// Rent or buy. Turns that could go cost their read price with every request. A fold costs, once,
// the write price of all that it takes out of the cache. Folding when the rent so far equals that
// is never much worse than knowing when the run will end, and leaves short runs alone. What is not
// in the cache has to be written anyway, so there a fold costs less than nothing.
bool fold_pays(const Packing& p, std::size_t count, bool with_summary) {
  const std::span<const Turn> turns = p.tally.turns;
  const std::size_t freed = tokens_in(turns.first(count));
  const std::size_t saved = sub_sat(freed, growth_of_notes(p, turns.first(count)));
  if (saved == 0) {
    return false;
  }
  const std::size_t size = total(p.tally);
  const Rates rates = rates_of(p.session.config.agent.model.value(), size);
  const std::size_t cached = cached_tokens(p);
  const std::size_t before_notes = p.tally.role + pin_tokens(p.session) + p.tally.task;
  const double price = input_cost(rates, sub_sat(size, saved), std::min(cached, before_notes)) -
                       input_cost(rates, size, cached) +
                       (with_summary ? summary_cost(p, count) : 0);
  if (price <= 0) {
    return true;
  }
  double rent = 0;
  for (std::size_t i = 0; i < count; ++i) {
    rent += times(rates.read, turns[i].tokens * (count - i - 1));
  }
  // After one more turn, the oldest that stays could go too, and the newest would be in the cache.
  const std::size_t spared =
      count < turns.size() ? sub_sat(turns[count].tokens, turns.back().tokens) : 0;
  return times(rent, saved) >= times(price, freed) &&
         times(rates.write - rates.read, spared) <= times(rates.read, saved);
}

}  // namespace perdure
