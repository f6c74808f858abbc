#include "runtime/context/digest.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <memory_resource>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runtime/context/quotes.hpp"
#include "runtime/context/words/wording.hpp"
#include "support/json.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

constexpr int routine_turn = 20;
constexpr int notable_turn = 30;
constexpr std::size_t answer_bytes = 300;
// A listing can hold thousands; it must not push out all that came before.
constexpr std::size_t most_identifiers_a_message = 150;
constexpr int turns_per_point = 2;
constexpr int most_age_points = 30;

using Words = std::vector<std::string>;

std::string line_of(const Extract& extract) {
  return fmt::format("- turn {}, {}", extract.turn, extract.text);
}

// Whether it is of a turn that only made calls, which all succeeded.
bool is_routine(const Extract& extract) { return extract.importance <= routine_turn; }

// The prompt has a relayed call in its wrapper, which says nothing of what was done.
std::string call_in_brief(const ProposedCall& call) {
  const Json wrapper = call.relayed ? parse_json(call.arguments).value_or(Json()) : Json();
  const bool is_wrapped = wrapper["name"].is_string();
  const std::string arguments =
      wrapper["arguments"].is_null() ? "{}" : as_text(wrapper["arguments"]);
  return fmt::format("{} {}", brief(is_wrapped ? wrapper["name"].text() : call.tool, 64),
                     brief(is_wrapped ? arguments : call.arguments, 100));
}

Extract extract_reply(const Turn& turn, const Message& message, const ModelReplied& reply) {
  constexpr std::size_t most_calls = 4;
  bool has_failure = false;
  Words parts = {brief(reply.text, reply.calls.empty() ? answer_bytes : 100)};
  for (const ProposedCall& call : reply.calls | std::views::take(most_calls)) {
    for (const Message& other : turn.messages) {
      const auto* result = std::get_if<CallFinished>(&other.body);
      if (result != nullptr && result->call == call.id) {
        const bool fine = result->outcome == Outcome::succeeded;
        has_failure = has_failure || !fine;
        parts.push_back(fmt::format("{} {} (ref {}) {}", call_in_brief(call),
                                    fine ? "->" : "did not succeed", other.seq,
                                    brief(result->output, 80)));
      }
    }
  }
  if (reply.calls.size() > most_calls) {
    parts.push_back(fmt::format("{} more calls", reply.calls.size() - most_calls));
  }
  std::erase(parts, "");
  const int importance = has_failure || reply.calls.empty() ? notable_turn : routine_turn;
  return {message.seq, message.turn, importance, "you: " + join(parts, "; ")};
}

// A result's code names can be read again.
Words worth_keeping(const Message& message) {
  Words words = identifiers_in(message);
  if (std::holds_alternative<CallFinished>(message.body)) {
    std::erase_if(words, [](const std::string& word) { return distinctness(word) == 1; });
  }
  std::ranges::stable_sort(words, std::greater(), distinctness);
  words.resize(std::min(words.size(), most_identifiers_a_message));
  return words;
}

using WordViews = std::vector<std::string_view>;

// Calls `visit` with each part for which the word stands: a whole path for its last parts and its
// folders, and `a.b` for `a`.
template <class Visit>
void visit_parts(std::string_view word, const Visit& visit) {
  for (std::size_t at = 0; at < word.size(); ++at) {
    if (word[at] == '/') {
      visit(word.substr(at + 1));
    }
    if (at > 0 && (word[at] == '/' || word[at] == '.') && !is_digit(word[at - 1])) {
      visit(word.substr(0, at));
    }
  }
}

WordViews words_in(std::string_view text) {
  WordViews words;
  for (const auto word : std::views::split(text, ' ')) {
    words.emplace_back(word.begin(), word.end());
  }
  return words;
}

// The words may be views of the digest's own.
void set_ledger(Digest& digest, const WordViews& ledger, const WordViews& used) {
  std::string all = fmt::to_string(fmt::join(ledger, " "));
  digest.used = fmt::to_string(fmt::join(used, " "));
  digest.ledger = std::move(all);
}

// Every fold goes through the whole ledger, so none of its words is copied.
void add_to_ledger(Digest& digest, const Session& session, std::span<const Turn> turns) {
  WordViews ledger = words_in(digest.ledger);
  WordViews used = words_in(digest.used);
  // The task never leaves, so its identifiers need no place here.
  const Words in_task = identifiers_in(session.context.window.messages.front());
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_set<std::string_view> entered(ledger.begin(), ledger.end(), ledger.size(),
                                                    &arena);
  std::unordered_set<std::string_view> later(in_task.begin(), in_task.end());
  const std::ptrdiff_t old_words = std::ssize(ledger);
  std::deque<Words> fresh;
  for (const Turn& turn : turns) {
    for (const Message& message : turn.messages) {
      for (const std::string& word : fresh.emplace_back(worth_keeping(message))) {
        if (!later.contains(word) && entered.insert(word).second) {
          ledger.emplace_back(word);
        }
        if (!std::holds_alternative<CallFinished>(message.body)) {
          used.emplace_back(word);
        }
      }
    }
  }
  std::pmr::unordered_map<std::string_view, std::string_view> wholes(ledger.size(), &arena);
  for (const std::string_view word : ledger) {
    visit_parts(word, [&](std::string_view part) { wholes.try_emplace(part, word); });
  }
  const auto leaves = [&](std::string_view word) {
    return wholes.contains(word) && entered.erase(word) > 0;
  };
  ledger.erase(std::remove_if(ledger.begin() + old_words, ledger.end(), leaves), ledger.end());
  for (std::string_view& word : used) {
    while (!entered.contains(word) && wholes.contains(word)) {
      word = wholes.at(word);
    }
  }
  std::ranges::reverse(used);
  std::erase_if(used, [&](std::string_view word) { return !later.insert(word).second; });
  std::ranges::reverse(used);
  set_ledger(digest, ledger, used);
}

}  // namespace

void add_to_digest(Digest& digest, const Session& session, std::span<const Turn> turns) {
  add_quotes(digest, session, turns);
  for (const Turn& turn : turns) {
    for (const Message& message : turn.messages) {
      const auto* reply = std::get_if<ModelReplied>(&message.body);
      if (reply == nullptr) {
        continue;
      }
      digest.extracts.push_back(extract_reply(turn, message, *reply));
      // All of an answer matters. Words beside a call mostly announce it.
      if (reply->calls.empty() && message.seq > session.context.synopsis.covers) {
        digest.lost +=
            estimate_tokens(reply->text.substr(std::min(reply->text.size(), answer_bytes)));
      }
    }
  }
  std::ranges::stable_sort(digest.extracts, {}, &Extract::ref);
  add_to_ledger(digest, session, turns);
  digest.turns += turns.size();
  digest.tokens += tokens_in(turns);
}

int aged_importance(const Extract& extract, int latest) {
  return extract.importance - std::min((latest - extract.turn) / turns_per_point, most_age_points);
}

void drop_routine_extracts(Digest& digest, int turns, std::span<const Seq> listed) {
  const int latest = digest.extracts.empty() ? 0 : digest.extracts.back().turn;
  std::erase_if(digest.extracts, [&](const Extract& extract) {
    return is_routine(extract) &&
           (extract.turn <= latest - turns || std::ranges::count(listed, extract.ref) > 0);
  });
}

void trim_extracts(Digest& digest, std::size_t tokens) {
  std::vector<Extract>& extracts = digest.extracts;
  const int latest = extracts.empty() ? 0 : extracts.back().turn;
  std::ranges::sort(extracts, std::greater(), [&](const Extract& extract) {
    return std::pair(aged_importance(extract, latest), extract.ref);
  });
  std::erase_if(extracts, [&](const Extract& extract) {
    const std::size_t size = estimate_tokens(line_of(extract)) + 1;
    if (size <= tokens) {
      tokens -= size;
      return false;
    }
    digest.lost += is_routine(extract) ? 0 : size;
    return true;
  });
  std::ranges::sort(extracts, {}, &Extract::ref);
}

// A word's claim falls with its age and with the room that it takes. It falls faster for a word
// that was only seen, and for a name from code, which a model can look up again.
void trim_ledger(Digest& digest, std::size_t tokens) {
  if (estimate_tokens(digest.ledger) <= tokens) {
    return;
  }
  WordViews ledger = words_in(digest.ledger);
  WordViews used = words_in(digest.used);
  std::vector<std::pair<std::size_t, std::string_view>> ranked;
  std::unordered_set<std::string_view> placed;
  // The space before a number is a token of its own.
  const auto size_in_ledger = [](std::string_view word) {
    return estimate_tokens(fmt::format(" {}", word));
  };
  const auto rank = [&](const WordViews& words, std::size_t decay) {
    std::array<std::size_t, 3> newer = {};
    for (const std::string_view word : words | std::views::reverse) {
      if (const int kind = distinctness(word); placed.insert(word).second) {
        ranked.emplace_back(++newer.at(kind) * decay * (kind == 1 ? 4 : 1) * size_in_ledger(word),
                            word);
      }
    }
  };
  rank(used, 1);
  rank(ledger, 4);
  std::ranges::sort(ranked);

  // Well under the bound, so that the next folds can add to it and leave its start cached.
  std::size_t room = tokens * 3 / 4;
  std::unordered_set<std::string_view> dropped;
  for (const auto& [claim, word] : ranked) {
    if (const std::size_t size = size_in_ledger(word); size <= room) {
      room -= size;
    } else {
      dropped.emplace(word);
    }
  }
  for (WordViews* words : {&ledger, &used}) {
    std::erase_if(*words, [&](std::string_view word) { return dropped.contains(word); });
  }
  set_ledger(digest, ledger, used);
}

std::string describe_extracts(const Digest& digest) {
  const Words out = map_to_vector(digest.extracts, line_of);
  return join(out, "\n");
}

}  // namespace perdure
