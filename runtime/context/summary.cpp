#include "runtime/context/summary.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include <fmt/format.h>

#include "runtime/context/blocks.hpp"
#include "runtime/context/folds.hpp"
#include "runtime/context/words/wording.hpp"
#include "state/definition/template.hpp"
#include "support/json.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

constexpr std::size_t result_bytes = 1500;  // The summary wants the gist; the ledger has the rest.
constexpr std::size_t skimmed_bytes = 120;
constexpr std::size_t most_key_identifiers = 10;
constexpr std::size_t most_lifted_variables = 24;
constexpr std::size_t longest_lifted_value = 200;
constexpr int turns_in_full = 10;  // After its topic has ended.
constexpr int turns_by_name = 40;

std::string open_topics(const Synopsis& synopsis) {
  std::string text;
  for (const Topic& topic : synopsis.topics) {
    text += topic.ended == 0 ? fmt::format("{}: {}\n", topic.name, topic.facts) : "";
  }
  return text;
}

int weight_of_mention(const Message& message) {
  if (std::holds_alternative<MessageAdded>(message.body)) {
    return 6;
  }
  return std::holds_alternative<ModelReplied>(message.body) ? 2 : 1;
}

std::string_view speaker_of(const Message& message) {
  if (const auto* added = std::get_if<MessageAdded>(&message.body)) {
    return added->speaker == Speaker::user ? "user" : "runtime";
  }
  return std::holds_alternative<CallFinished>(message.body) ? "result" : "agent";
}

// No line inside a message may pass for the start of another speaker's.
std::string spoken_line(const Message& message, std::string text) {
  for (const std::string_view speaker : {"user", "runtime", "result", "agent"}) {
    text = replace_all(text, fmt::format("\n{}:", speaker), fmt::format("\n> {}:", speaker));
  }
  return fmt::format("{}: {}\n", speaker_of(message), text);
}

// Not as part of a longer word: a summary that says 2500 has lost 250.
bool mentions(std::string_view text, std::string_view word) {
  const auto goes_on = [&](std::size_t at) {
    return at < text.size() && is_alphanumeric(text[at]);
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos;
       at = text.find(word, at + 1)) {
    if ((at == 0 || !goes_on(at - 1)) && !goes_on(at + word.size())) {
      return true;
    }
  }
  return false;
}

// A short summary cannot hold every identifier of its source, so it is held to those that the user
// gave, that calls used, or that kept coming up.
std::vector<std::string> key_identifiers(const Session& session, const SummarySource& source) {
  std::map<std::string, int> weights;
  for (const std::string& word : identifiers_in(open_topics(session.context.synopsis))) {
    weights[word] = distinctness(word) == 2 ? 2 : 0;
  }
  for (const Message& message : source.messages) {
    const bool from_user = std::holds_alternative<MessageAdded>(message.body);
    for (const std::string& word : identifiers_in(message)) {
      if ((from_user || distinctness(word) == 2) && source.text.find(word) != std::string::npos) {
        weights[word] += weight_of_mention(message);
      }
    }
  }
  std::erase_if(weights, [](const auto& entry) { return entry.second == 0; });
  std::vector<std::string> words =
      map_to_vector(weights, [](const auto& entry) { return entry.first; });
  std::ranges::stable_sort(words, std::greater(), [&](const auto& word) { return weights[word]; });
  words.resize(std::min(words.size(), most_key_identifiers));
  return words;
}

std::string whole_text(const Summarized& summary) {
  std::string text;
  for (const Topic& topic : summary.topics) {
    text += fmt::format("{}: {}\n", topic.name, topic.facts);
  }
  return text + summary.recent;
}

// The refs of the user's messages that hold one of these beginnings. A writer can only point at
// what the user said, and so makes no rule of its own.
std::vector<Seq> messages_with(std::vector<std::string> beginnings, const SummarySource& source) {
  for (std::string& words : beginnings) {
    words = replace_all(words, "…", "");
    words.resize(words.find_last_not_of(". ") + 1);
  }
  std::erase(beginnings, "");
  std::vector<Seq> refs;
  for (const Message& message : source.messages) {
    const auto* added = std::get_if<MessageAdded>(&message.body);
    if (added != nullptr && added->speaker == Speaker::user &&
        std::ranges::any_of(beginnings, [&](const std::string& words) {
          return added->text.find(words) != std::string::npos;
        })) {
      refs.push_back(message.seq);
    }
  }
  return refs;
}

// Those that earlier summaries named, while they are in the prompt.
void keep_known_rules(const Session& session, Summarized& summary) {
  const Window& window = session.context.window;
  std::vector<Seq> known = session.context.synopsis.rules;
  std::erase_if(known, [&](Seq ref) {
    return contains(window.folded, ref) &&
           std::ranges::count(window.gathered.digest.quotes, ref, &Extract::ref) == 0;
  });
  summary.rules.insert(summary.rules.begin(), known.begin(), known.end());
}

// Models wrap JSON in fences, and a user's own template may ask for prose, which is then one topic.
Refusal parse_reply(std::string_view text, const SummarySource& source, int turn,
                    SummaryDraft& draft) {
  text = trim(text);
  Summarized& summary = draft.summary;
  const std::size_t open = text.find('{');
  if (open == std::string_view::npos ||
      (open > 0 && text.find("\"topics\"") == std::string_view::npos)) {
    summary.topics = {{"Summary", std::string(text)}};
    return text.empty() ? Refusal("it was empty") : Refusal();
  }
  const Json json = parse_json(text.substr(open, text.rfind('}') + 1 - open)).value_or(Json());
  for (const Json& topic : json["topics"].items()) {
    if (!topic["facts"].is_null() && !trim(as_text(topic["facts"])).empty()) {
      summary.topics.push_back({brief(topic["name"].text(), 80), as_text(topic["facts"]),
                                topic["ended"].is_true() ? turn : 0});
    }
  }
  summary.recent = json["recent"].is_null() ? "" : as_text(json["recent"]);
  summary.rules = messages_with(texts_in(json["rules"]), source);
  for (const auto& [name, value] : json["variables"].members()) {
    draft.facts.push_back({.name = name, .value = serialize(value), .lifted = true});
  }
  return summary.topics.empty() ? Refusal("it was not in the form that was asked for") : Refusal();
}

Refusal check_content(const Session& session, const SummarySource& source,
                      const SummaryDraft& draft) {
  std::string text = whole_text(draft.summary);
  if (estimate_tokens(text) > 3 * context_settings(session).summary_tokens) {
    return "it was over three times too long";
  }
  for (const Variable& fact : draft.facts) {
    text += "\n" + fact.value;
  }
  const std::vector<std::string> wanted = key_identifiers(session, source);
  std::vector<std::string> lost = wanted;
  std::erase_if(lost, [&](const std::string& word) { return mentions(text, word); });
  return lost.size() * 3 > wanted.size() ? Refusal("it lost " + join(lost, ", ")) : Refusal();
}

// A topic that the new summary does not mention has ended too.
void keep_fading_topics(const Session& session, Summarized& summary) {
  for (Topic topic : session.context.synopsis.topics) {
    if (topic.ended == 0) {
      topic.ended = session.turn;
    }
    if (session.turn - topic.ended < turns_by_name &&
        std::ranges::count(summary.topics, topic.name, &Topic::name) == 0) {
      summary.topics.push_back(std::move(topic));
    }
  }
}

std::string input_with(const Session& session, const SummarySource& source,
                       std::string_view turns) {
  const std::string so_far =
      open_topics(session.context.synopsis) + session.context.synopsis.recent;
  const std::string keep = join(key_identifiers(session, source), " ");
  return fmt::format("<summary_so_far>\n{}\n</summary_so_far>\n\n{}\n\n{}Write the new summary.",
                     so_far, tagged_block("turns", "Oldest first.", trim(turns)),
                     keep.empty() ? "" : "It must hold these, exactly: " + keep + "\n");
}

// A summary's guess must never become the argument of a step.
bool feeds_a_step(const Plan& plan, const std::string& name) {
  return std::ranges::any_of(plan.steps, [&](const Step& step) {
    return is_open(step) && (step.save_as == name || uses_variable(step_placeholders(step), name));
  });
}

}  // namespace

bool writes_summaries(const Agent& agent, const ContextSettings& settings) {
  return settings.summarizer == Summarizer::model &&
         (agent.summary_model || agent.model.value().provider != Provider::replay);
}

std::string summary_instructions(const Session& session) {
  return expand(session.config.agent.summary_role.text,
                {{"tokens", std::to_string(context_settings(session).summary_tokens)}})
      .text;
}

SummarySource empty_source(const Session& session, const SummaryBegan& wanted) {
  return {.span = wanted.span,
          .last_turn = wanted.last_turn,
          .folded = session.context.window.folded,
          .skims = packing_of(session).selection.summary_on_need};
}

bool add_to_source(SummarySource& source, Message message, std::size_t room) {
  std::string text = text_of(message);
  const bool is_folded = contains(source.folded, message.seq);
  const auto* reply = std::get_if<ModelReplied>(&message.body);
  const bool is_answer = reply != nullptr && reply->calls.empty();
  const std::size_t bytes = source.skims && is_folded && !is_answer ? skimmed_bytes : result_bytes;
  if (!std::holds_alternative<MessageAdded>(message.body) && text.size() > bytes) {
    text = fmt::format("{} […] {}", head(text, bytes * 2 / 3), tail(text, bytes / 3));
  }
  const std::string line = spoken_line(message, std::move(text));
  const std::size_t tokens = estimate_tokens(line);
  if (!source.messages.empty() &&
      (source.tokens + tokens > room || message.turn > source.last_turn)) {
    source.span.last = message.seq - 1;
    source.last_turn = source.messages.back().turn;
    return false;
  }
  source.text += head_tokens(line, room);
  if (is_folded) {
    source.folded_text += head_tokens(line, room);
  }
  source.tokens += tokens;
  source.messages.push_back(std::move(message));
  return true;
}

std::string summary_input(const Session& session, const SummarySource& source) {
  return input_with(session, source, source.text);
}

std::optional<PrefixRequest> request_on_prefix(const Session& session,
                                               const SummarySource& source) {
  if (session.conversation.in_turn || session.context.window.broke != Break::none) {
    return std::nullopt;
  }
  std::string question = paragraphs(
      {"[Runtime] Set the task aside for this reply, and call no tool.",
       summary_instructions(session),
       input_with(session, source, source.folded_text + "(and then the conversation above)\n")});
  const Packing p = packing_of(session);
  std::size_t tokens = total(p.tally) + counted_notes(session, estimate_tokens(question));
  std::span<const Turn> turns = p.tally.turns;
  for (; !turns.empty() && tokens > p.budget.target; turns = turns.first(turns.size() - 1)) {
    tokens = sub_sat(tokens, turns.back().tokens);
  }
  if (turns.empty() || turns.back().span.last < source.span.last) {
    return std::nullopt;
  }
  PrefixRequest request{build_prompt(session), tokens, session.seq};
  std::vector<Exchange>& exchanges = request.prompt.exchanges;
  std::erase_if(exchanges, [&](const Exchange& exchange) {
    return exchange.reply == nullptr || exchange.turn > turns.back().number;
  });
  if (exchanges.empty()) {
    return std::nullopt;
  }
  exchanges.push_back({std::move(question)});
  return request;
}

// Prose is a summary only if the instructions do not ask for topics.
bool ignores_request(const Session& session, const ModelReplied& reply) {
  const auto has_topics = [](std::string_view text) {
    return text.find("\"topics\"") != std::string_view::npos;
  };
  return !reply.calls.empty() ||
         (has_topics(session.config.agent.summary_role.text) && !has_topics(reply.text));
}

SummaryDraft read_summary(const Session& session, const SummarySource& source,
                          const ModelReplied& reply) {
  SummaryDraft draft{{.span = source.span,
                      .last_turn = source.last_turn,
                      .version = session.config.agent.summary_role.version,
                      .usage = reply.usage}};
  Refusal refusal = reply.finish == Finish::complete && reply.calls.empty()
                        ? parse_reply(reply.text, source, std::max(session.turn, 1), draft)
                        : "it was cut off, refused, or a call";
  if (!refusal) {
    refusal = check_content(session, source, draft);
  }
  draft.summary.failure = refusal.value_or("");
  return draft;
}

std::string scoring_input(const SummarySource& source, const Summarized& summary) {
  return fmt::format(
      "<source>\n{}</source>\n\n<summary>\n{}\n</summary>\n\nThe score, from 0 to 100:",
      source.text, whole_text(summary));
}

// Models repeat the scale, and answer on scales of their own: 0.9, or 9/10.
Refusal check_score(const ModelReplied& reply, int least) {
  const std::string text = replace_all(replace_all(reply.text, "0 to 100", ""), " out of ", "/");
  const std::size_t digit = text.find_first_of("0123456789");
  if (digit == std::string::npos) {
    return "the scorer gave no number";
  }
  const std::size_t end = std::min(text.find_first_not_of("0123456789.", digit), text.size());
  const std::string number = text.substr(digit, end - digit);
  const std::string rest = text.substr(end);
  double score = std::strtod(number.c_str(), nullptr);
  if (const double scale = rest.starts_with('/') ? std::strtod(&rest[1], nullptr) : 0; scale > 0) {
    score *= 100 / scale;
  } else if (score <= 1 && number.size() > 2) {
    score *= 100;
  }
  return score < least ? Refusal(fmt::format("it scored {:.0f} of 100", score)) : Refusal();
}

std::vector<Event> summary_events(const Session& session, SummaryDraft draft) {
  Summarized& summary = draft.summary;
  if (!summary.failure.empty()) {
    return {Summarized{.span = summary.span,
                       .last_turn = summary.last_turn,
                       .failure = summary.failure,
                       .usage = summary.usage}};
  }
  keep_fading_topics(session, summary);
  keep_known_rules(session, summary);
  std::size_t lifted = std::ranges::count(session.work.variables, true, &Variable::lifted);
  std::erase_if(draft.facts, [&](const Variable& fact) {
    const Variable* known = find_variable(session.work.variables, fact.name);
    return check_assignment(session.work.variables, {fact}) ||
           fact.value.size() > longest_lifted_value || feeds_a_step(session.work.plan, fact.name) ||
           (known != nullptr ? !known->lifted : ++lifted > most_lifted_variables);
  });
  std::vector<Event> events = {std::move(summary)};
  if (!draft.facts.empty() && !check_assignment({}, draft.facts)) {
    events.emplace_back(VariablesSet{std::move(draft.facts), Setter::run});
  }
  return events;
}

std::string describe_topics(const Session& session) {
  std::vector<std::string> out;
  std::vector<std::string> ended;
  for (const Topic& topic : session.context.synopsis.topics) {
    const int age = topic.ended == 0 ? 0 : session.turn - topic.ended;
    if (age < turns_in_full) {
      out.push_back(
          fmt::format("{}{}: {}", topic.name, topic.ended == 0 ? "" : " (ended)", topic.facts));
    } else if (age < turns_by_name) {
      ended.push_back(topic.name);
    }
  }
  if (!ended.empty()) {
    out.push_back("Ended topics: " + join(ended, "; "));
  }
  return join(out, "\n");
}

}  // namespace perdure
