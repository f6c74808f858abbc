#include "runtime/service/chat/history.hpp"

#include <utility>

#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Clients change ids, spacing and empty fields as they send a message back.
std::string essence(const Line& line) {
  Json::Array parts = {line.index()};
  if (const auto* added = std::get_if<MessageAdded>(&line)) {
    parts.emplace_back(added->text);
    for (const Image& image : added->images) {
      parts.emplace_back(digest(image.base64));
    }
  } else if (const auto* reply = std::get_if<ModelReplied>(&line)) {
    parts.emplace_back(trim(reply->text));
    for (const ProposedCall& call : reply->calls) {
      parts.emplace_back(call.tool +
                         canonical(parse_json(call.arguments).value_or(call.arguments)));
    }
  } else {
    parts.emplace_back(std::get<CallFinished>(line).output);
  }
  return serialize(parts);
}

std::string short_digest(const std::string& text) { return digest(text).substr(0, 32); }

std::string hash_alone(const Line* line) {
  return line == nullptr ? "" : digest(essence(*line)).substr(0, 16);
}

bool is_dialogue(const Line& line) {
  const auto* reply = std::get_if<ModelReplied>(&line);
  return reply != nullptr ? reply->calls.empty() : std::holds_alternative<MessageAdded>(line);
}

std::string request_hash(const std::string& dialogue, const Settings& settings) {
  const Caller& caller = settings.caller.value();
  Json::Array all = {dialogue, caller.instructions, caller.answer_schema + caller.sampling};
  for (const Tool& tool : caller.tools) {
    all.emplace_back(Json::Array{tool.name, tool.description, tool.parameters});
  }
  for (const Variable& variable : settings.variables) {
    all.emplace_back(Json::Array{variable.name, variable.value});
  }
  return short_digest(serialize(all));
}

}  // namespace

ChatHistory chat_history(std::vector<Line> lines, Settings settings,
                         std::optional<Bookmark> follows) {
  const std::string start = "start";
  std::string dialogue = follows ? follows->proof : "";
  std::string earlier;
  ChatHistory history{std::move(lines), std::move(settings), {dialogue}, {{start, 0}}};
  history.follows = std::move(follows);
  history.places.reserve(history.lines.size() + 1);
  const Line* newest = nullptr;
  const Line* answered = nullptr;
  for (const Line& line : history.lines) {
    const std::string text = essence(line);
    const bool has_had_calls = dialogue != history.hashes.back();
    history.hashes.push_back(short_digest(history.hashes.back() + text));
    // Format 1 stored the hash with the calls.
    history.places.emplace(history.hashes.back(), history.hashes.size() - 1);
    if (!is_dialogue(line)) {
      continue;
    }
    if (std::holds_alternative<ModelReplied>(line)) {
      history.answered.history = dialogue;
      answered = newest;
    }
    earlier = std::exchange(dialogue,
                            has_had_calls ? short_digest(dialogue + text) : history.hashes.back());
    if (has_had_calls) {
      history.places.emplace(dialogue, history.hashes.size() - 1);
    }
    newest = &line;
  }
  history.answered.newest = hash_alone(answered);
  history.exchange = {.messages = history.lines.size(),
                      .history = dialogue.empty() ? start : dialogue,
                      .request = request_hash(dialogue, history.settings),
                      .earlier = earlier.empty() ? start : earlier,
                      .opening = hash_alone(history.lines.empty() ? nullptr : history.lines.data()),
                      .newest = hash_alone(newest)};
  return history;
}

std::size_t next_in_dialogue(const ChatHistory& history, std::size_t place) {
  while (place < history.lines.size() && !is_dialogue(history.lines[place])) {
    ++place;
  }
  return place;
}

std::size_t after_last_reply(const ChatHistory& history) {
  std::size_t place = history.lines.size();
  while (place > 0 && line_at<ModelReplied>(history, place - 1) == nullptr) {
    --place;
  }
  return place;
}

}  // namespace perdure
