#include "runtime/context/words/wording.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "support/json.hpp"
#include "support/regex.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_identifier = 200;

// A colon or a comma binds only in URLs, times and amounts: not in file.py:12 or in a,b.
bool binds(std::string_view text, std::size_t start, std::size_t at) {
  const char c = text[at];
  if (c != ':' && c != ',') {
    return is_alphanumeric(c) || c == '_' || c == '-' || c == '.' || c == '/' || c == '@' ||
           c == '#' || c == '~';
  }
  const std::string_view rest = text.substr(at + 1);
  const auto digits =
      std::ranges::find_if_not(rest.substr(0, 4), is_digit) - rest.substr(0, 4).begin();
  if (at == start) {
    return false;
  }
  return (c == ':' && rest.starts_with("//")) ||
         (is_digit(text[start]) && is_digit(text[at - 1]) && digits == (c == ':' ? 2 : 3));
}

bool has_extension(std::string_view word) {
  const std::size_t dot = word.rfind('.');
  return dot != std::string_view::npos && dot > 0 && word.size() - dot <= 5;
}

bool looks_like_path(std::string_view word) {
  return has_extension(word) || word.find('/') != std::string_view::npos ||
         word.find('@', 1) != std::string_view::npos;
}

bool is_code_name(std::string_view word) {
  const auto hump = [](char a, char b) { return is_lower(a) && is_upper(b); };
  return word.find('_') != std::string_view::npos ||
         std::ranges::adjacent_find(word, hump) != word.end() ||
         (word.size() >= 4 && std::ranges::none_of(word, is_lower));
}

bool is_inside_sentence(std::string_view before) {
  return before.size() >= 2 && before.back() == ' ' &&
         (is_alphanumeric(before[before.size() - 2]) || before[before.size() - 2] == ',');
}

// Whether `word` only looks like an identifier, as in `</output>` and in code's "\nTotal".
bool is_markup(std::string_view before, std::string_view word) {
  const bool closes_tag = before.ends_with('<') && word.starts_with('/') && word.rfind('/') == 0;
  const bool starts_line = before.ends_with('\\') && word.starts_with('n') && is_upper(word[1]) &&
                           std::ranges::all_of(word.substr(2), is_lower);
  return closes_tag || starts_line;
}

void add_values(const Json& value, std::vector<std::string>& found) {
  std::ranges::move(identifiers_in(value.is_number() ? value.digits() : value.text()),
                    std::back_inserter(found));
  for (const Json& item : value.items()) {
    add_values(item, found);
  }
  for (const auto& [key, member] : value.members()) {
    if (std::ranges::any_of(key, is_digit)) {
      add_values(key, found);  // Data, and not the name of a field.
    }
    add_values(member, found);
  }
}

void add_text(const std::string& text, std::vector<std::string>& found) {
  add_values(parse_json(text).value_or(text), found);
}

// Rules and kinds of message.

constexpr std::size_t longest_rule = 400;
constexpr std::size_t examined_bytes = 20'000;

Regex pattern(std::string_view text) { return Regex::trusted(text); }

bool matches(const Regex& regex, std::string_view text) {
  std::int64_t steps = 10'000'000;
  return regex.search(to_utf8(head(text, examined_bytes)), steps) == Regex::Found::yes;
}

// A rule, a limit or the taking back of one. The words only rank a message: a wrong guess changes
// which quotation leaves first, and never what the model is told.
bool is_rule(std::string_view sentence) {
  static const Regex rule = pattern(
      // English
      R"((?i)\b(must(n['’]t)?(?! (have|'ve|be joking|be kidding)\b)|under no circumstances|at most)"
      R"(|(no|not) (more|later) than|not exceed|allowed|forbidden|from now on|going forward)"
      R"(|no longer|any ?more|instead|after all|changed? (of|my) (mind|plans?)|(scratch|cancel) that)"
      R"(|take (that|it) back|disregard|you (may|can now)|rules?)\b|\bbudget\b.*\d|\d.*\bbudget\b)"
      R"(|(^|[,:;] |please |and |but |you |should )(do not|don['’]t|always|never(?! ?mind)) )"
      R"((?!know|worry|think))"
      R"(|(^|[,:;] )(please )?(use|avoid|answer in|reply in|call me|only|make sure|forget|ignore)\b)"
      // German
      R"(|\b(musst?|müssen|darfst|darf|dürfen|keinesfalls|auf keinen fall|höchstens|maximal|verboten)"
      R"(|erlaubt|nicht mehr|ab (jetzt|sofort|heute)|von nun an|(zu)?künftig|bitte (nicht|kein\w*|nur))"
      R"(|vergiss|vergessen sie|stattdessen|(doch|jetzt) (nicht|wieder|lieber)|regel|unbedingt)\b)"
      R"(|^(?!(ich|wir|es|er|das|der|die|mein\w*) ).*\b(nie|niemals|immer|stets)\b)"
      // French, Spanish, Portuguese and Italian
      R"(|\b(jamais|toujours|tu dois|vous devez|interdit|désormais|nunca|siempre|sempre|debes)"
      R"(|prohibido|proibido|a partir de (ahora|agora)|non devi|vietato|d['’]ora in poi)\b)"
      // Chinese
      R"(|必须|务必|(?<!不)一定要|(?<!要)不要(?!紧)|(?<![怪舍记])不得(?![不了])|不许|不准(?!确))"
      R"(|(?<!可)不可以|不能超|不超过|禁止|切勿|请勿|绝不|决不|永远|始终|一律|千万[别不]|最多(?!的))"
      R"(|预算|从现在|从今|以后|今后|不再|不用再|改[为成用]|改主意|取消|作废|允许|现在可以|只[能用]|规[则定])"
      // Japanese, Korean and Russian
      R"(|必ず|絶対|ないで|今後|반드시|절대|지 마|앞으로|никогда|всегда|нельзя|обязательно|отныне)");
  return sentence.size() <= longest_rule && !sentence.ends_with('?') && !sentence.ends_with("？") &&
         matches(rule, sentence);
}

// The length of the first sentence. A full stop ends one only before a space, unlike in 3.5 or
// a.txt.
std::size_t sentence_length(std::string_view line) {
  constexpr std::array<std::string_view, 7> endings = {". ", "! ", "? ", "。", "！", "？", "；"};
  std::size_t length = line.size();
  for (const std::string_view ending : endings) {
    if (const std::size_t at = line.substr(0, length).find(ending); at != std::string_view::npos) {
      length = at + ending.size();
    }
  }
  return length;
}

}  // namespace

std::vector<std::string> identifiers_in(std::string_view text, bool names) {
  std::vector<std::string> found;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    for (end = start; end < text.size() && is_lower(text[end]);) {
      ++end;
    }
    const std::size_t plain_end = end;
    while (end < text.size() && binds(text, start, end)) {
      ++end;
    }
    if (end == plain_end) {
      continue;  // Most words end here, and need none of the tests below.
    }
    std::string_view word = text.substr(start, end - start);
    word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
    word = word.substr(0, word.find_last_not_of("-./#@~") + 1);
    if (word.size() < 3 || word.size() > longest_identifier ||
        std::ranges::none_of(word, is_alphanumeric) || is_markup(text.substr(0, start), word)) {
      continue;
    }
    const bool name = names && is_upper(word[0]) && is_inside_sentence(text.substr(0, start));
    if (name || std::ranges::any_of(word, is_digit) || looks_like_path(word) ||
        is_code_name(word)) {
      found.emplace_back(word);
    }
  }
  return found;
}

std::vector<std::string> identifiers_in(const Message& message) {
  std::vector<std::string> found;
  if (const auto* added = std::get_if<MessageAdded>(&message.body)) {
    found = identifiers_in(added->speaker == Speaker::user ? added->text : "", true);
  } else if (const auto* result = std::get_if<CallFinished>(&message.body)) {
    add_text(result->output, found);
  } else {
    const auto& reply = std::get<ModelReplied>(message.body);
    for (const ProposedCall& call : reply.calls) {
      add_text(call.arguments, found);
    }
    add_text(reply.text, found);
  }
  std::unordered_set<std::string> known;
  std::erase_if(found, [&](const std::string& word) { return !known.insert(word).second; });
  return found;
}

int distinctness(std::string_view identifier) {
  if (std::ranges::none_of(identifier, is_letter)) {
    return identifier.size() > 4 ? 2 : 0;
  }
  const bool code =
      std::ranges::none_of(identifier, is_lower) && identifier.find('_') == std::string_view::npos;
  return code || std::ranges::any_of(identifier, is_digit) || looks_like_path(identifier) ? 2 : 1;
}

std::vector<std::string> rules_in(std::string_view text) {
  std::vector<std::string> rules;
  bool in_code = false;
  for (std::string_view line : lines(head(text, examined_bytes))) {
    in_code = in_code != trim(line).starts_with("```");
    while (!in_code && !line.empty() && !line.starts_with('>')) {
      const std::size_t length = sentence_length(line);
      if (const std::string_view sentence = trim(line.substr(0, length)); is_rule(sentence)) {
        rules.emplace_back(sentence);
      }
      line.remove_prefix(length);
    }
  }
  return rules;
}

MessageKind kind_of(std::string_view text) {
  static const Regex pleasantry = pattern(
      R"((?i)^((hi|hello|hey|thanks?|thank you|thx|ok(ay)?|great|cool|nice|good|perfect|lol|haha|sure)"
      R"(|bye|got it|sounds good|morning|very much|so much|a lot|how are you)\b|[\s\p{P}\p{S}])"
      R"(|你好|您好|谢谢|多谢|好的|好|嗯|哈|收到|再见|明白了?)*$)");
  text = trim(text);
  if (text.size() <= 80 && matches(pleasantry, text)) {
    return MessageKind::chatter;
  }
  // Words after a pasted block are the user's own, and many lines may be a list of their rules.
  const bool pasted = (text.starts_with('{') && text.ends_with('}')) ||
                      (text.starts_with('[') && text.ends_with(']')) ||
                      (text.starts_with("```") && text.ends_with("```")) ||
                      (std::ranges::count(text, '\n') > 40 && rules_in(text).empty());
  return pasted ? MessageKind::data : MessageKind::instruction;
}

bool is_assent(std::string_view text) {
  static const Regex assent = pattern(R"((?i)\b(ok(ay)?|sure|sounds good)\b|(?<![你您])好|嗯)");
  return matches(assent, text) && kind_of(text) == MessageKind::chatter;
}

int importance_of(std::string_view text, MessageKind kind) {
  static const Regex emphasis = pattern(
      R"((?i)\b(important|remember|note that|prefer|wichtig|merke? dir|beachte)|重要|记住|注意|喜欢)");
  static const Regex hint = pattern(
      R"((?i)\b(never|always|must|should|don['’]t|do not|stop|actually|allergic|nie|niemals|immer)"
      R"(|kein\w*|nur|doch|soll\w*|allergisch)\b|(?<![特分区])别|不能|不用|可以|其实|算了|过敏)");
  if (kind != MessageKind::instruction) {
    return kind == MessageKind::data ? 40 : 5;
  }
  // All rules are equal, so that none outlasts a later one.
  if (!rules_in(text).empty() || matches(emphasis, text)) {
    return rule_importance;
  }
  if (matches(hint, text)) {
    return hinted_importance;
  }
  return identifiers_in(head(text, examined_bytes), true).empty() ? 50 : 65;
}

bool asks_for_knowledge(std::string_view text) {
  static const Regex asking = pattern(
      R"((?i)(^|[.!?,:;] +)(what|which|who|whose|when|where|why|how (many|much|long|old|did|was)|did|was)\b)"
      R"(|\b(remind me|remember|recall|earlier|previously|tell me|look up|(i|you|we) (said|told|gave|mentioned))\b)"
      R"(|什么|哪|多少|为何|几[个点号]|之前|刚才|前面|记得|提到|说过)");
  return matches(asking, text);
}

}  // namespace perdure
