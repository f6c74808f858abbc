#include "runtime/transcripts/builder.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "runtime/models/protocols/chat_completions.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

void append_paragraph(std::string& text, std::string_view more) {
  text.append(text.empty() || more.empty() ? "" : "\n\n").append(more);
}

// An export gives the lines of any format back as OpenAI's chat messages.
Json as_chat_message(const Line& line) {
  if (const auto* added = std::get_if<MessageAdded>(&line)) {
    return Json::Object{{"role", "user"}, {"content", added->text}};
  }
  if (const auto* result = std::get_if<CallFinished>(&line)) {
    return Json::Object{
        {"role", "tool"}, {"tool_call_id", result->call}, {"content", result->output}};
  }
  return assistant_message(std::get<ModelReplied>(line));
}

}  // namespace

void Content::add_text(std::string_view part) {
  text.append(text.empty() || part.empty() ? "" : "\n").append(part);
}

void Content::add_image(std::string_view data) {
  if (data.starts_with("data:")) {
    data.remove_prefix(data.find(',') + 1);
  }
  std::optional<Image> image = checked_image({.base64 = std::string(data)});
  if (!image) {
    throw bad_input(
        "it has an image that cannot be read: only a PNG, JPEG, GIF or WebP of at most 3.75 MiB "
        "is taken, in base64 and not by a link");
  }
  images.push_back(std::move(*image));
}

void TranscriptBuilder::add_instructions(const std::string& text) {
  if (items_.empty()) {
    append_paragraph(transcript_.role, text);
  } else {
    add_note({.text = text});
  }
}

void TranscriptBuilder::add_user(Content content) { add_spoken(Speaker::user, std::move(content)); }

void TranscriptBuilder::add_note(Content content) {
  add_spoken(Speaker::runtime, std::move(content));
}

void TranscriptBuilder::add_spoken(Speaker speaker, Content content) {
  if (!trim(content.text).empty() || !content.images.empty()) {
    end_reply();
    MessageAdded added{.speaker = speaker, .text = std::move(content.text)};
    added.images = std::move(content.images);
    items_.emplace_back(std::move(added));
  }
}

TranscriptBuilder::Turn& TranscriptBuilder::open_turn() {
  if (!std::exchange(is_replying_, true)) {
    items_.emplace_back(Turn());
  }
  has_reply_ = true;
  return std::get<Turn>(items_.back());
}

void TranscriptBuilder::add_reply_text(std::string_view text) {
  append_paragraph(open_turn().reply.text, text);
}

void TranscriptBuilder::add_thoughts(std::string_view text) {
  append_paragraph(open_turn().reply.thoughts, text);
}

void TranscriptBuilder::add_call(const std::string& id, const std::string& tool,
                                 const Json& arguments) {
  if (tool.empty()) {
    throw bad_input("it has a call that names no tool");
  }
  // Some tools take free text, but every provider wants an object in the history.
  Json value = arguments.is_string() ? parse_json(arguments.text()).value_or(Json()) : arguments;
  if (!value.is_object()) {
    value = arguments.is_null() ? Json::Object() : Json::Object{{"input", arguments}};
  }
  if (open_turn().reply.calls.size() == max_calls) {
    end_reply();
  }
  open_turn().reply.calls.push_back({.tool = tool, .arguments = serialize(value), .model_id = id});
  item_of_call_[id] = items_.size() - 1;
}

void TranscriptBuilder::add_result(const std::string& id, Content content, Outcome outcome) {
  end_reply();
  const auto item = item_of_call_.find(id);
  if (item == item_of_call_.end()) {
    content.text.insert(0, "The result of a call that the transcript does not have:\n");
    add_note(std::move(content));
    return;
  }
  auto& [reply, results] = std::get<Turn>(items_[item->second]);
  if (std::ranges::count(results, id, &CallFinished::call) <
      std::ranges::count(reply.calls, id, &ProposedCall::model_id)) {
    results.push_back(
        {.call = id,
         .outcome = outcome == Outcome::succeeded ? outcome_told_by(content.text) : outcome});
  }
  // A call that goes on in the background can report more than once.
  CallFinished& result = *std::ranges::find_if(
      results | std::views::reverse, [&](const CallFinished& each) { return each.call == id; });
  append_paragraph(result.output, content.text);
  std::ranges::move(content.images, std::back_inserter(result.images));
}

void TranscriptBuilder::add_message(std::string_view role, Content content) {
  if (role == "user") {
    add_user(std::move(content));
  } else if (!is_among(role, {"system", "developer", "assistant"})) {
    throw bad_input(fmt::format("its role '{}' is unknown", brief(role, 40)));
  } else if (!content.images.empty()) {
    throw bad_input("it has an image, which only a user's message or a result can have");
  } else if (role == "assistant") {
    add_reply_text(content.text);
  } else {
    add_instructions(content.text);
  }
}

void TranscriptBuilder::declare_tool(const Json& name, const Json& description,
                                     const Json& parameters) {
  if (!name.text().empty()) {
    transcript_.tools.push_back(
        {name.text(), description.text(), parameters.is_object() ? serialize(parameters) : "{}"});
  }
}

Transcript TranscriptBuilder::finish() && {
  for (auto& item : items_) {
    if (auto* added = std::get_if<MessageAdded>(&item)) {
      transcript_.lines.emplace_back(std::move(*added));
      continue;
    }
    auto& [reply, results] = std::get<Turn>(item);
    if (!trim(reply.text).empty() || !reply.calls.empty()) {
      reply.origin = transcript_origin;
      transcript_.lines.emplace_back(std::move(reply));
      std::ranges::move(results, std::back_inserter(transcript_.lines));
    }
  }
  if (!transcript_.role.empty()) {
    transcript_.originals.emplace_back(
        Json::Object{{"role", "system"}, {"content", transcript_.role}});
  }
  std::ranges::transform(transcript_.lines, std::back_inserter(transcript_.originals),
                         as_chat_message);
  return std::move(transcript_);
}

void read_each(const Json::Array& items, std::string_view noun,
               const std::function<void(const Json&)>& read) {
  for (std::size_t index = 0; index < items.size(); ++index) {
    try {
      read(items[index]);
    } catch (const Error& error) {
      throw error.reworded(fmt::format("{} {}: {}", noun, index + 1, error.what()));
    }
  }
}

const Json::Array& list_in(const Json& document, std::string_view key) {
  return (document.is_array() ? document : document[key]).items();
}

Json::Array content_parts(const Json& content) {
  if (content.is_string()) {
    return Json::Array(1, Json::Object{{"type", "text"}, {"text", content}});
  }
  if (!content.is_array()) {
    throw bad_input("its content must be a string or a list of parts");
  }
  return content.items();
}

const std::string& required_text(const Json& object, std::string_view key) {
  if (!object[key].is_string()) {
    throw bad_input(fmt::format(R"(it lacks the string "{}")", key));
  }
  return object[key].text();
}

Error unreadable_part(const Json& part) {
  std::vector<std::string> keys;
  for (const Json::Member& member : part.members()) {
    keys.push_back(member.key);
  }
  const std::string name = part["type"].is_string() ? part["type"].text() : join(keys, ", ");
  return bad_input(
      name.empty()
          ? "it has content that is neither text nor a part"
          : fmt::format("it has content of the kind '{}', which cannot be read", brief(name, 60)));
}

bool has_part(const Json::Array& messages, const std::function<bool(const Json&)>& holds) {
  return std::ranges::any_of(messages, [&](const Json& message) {
    return std::ranges::any_of(message["content"].items(), holds);
  });
}

Outcome outcome_told_by(std::string_view output) {
  if (output.starts_with(unknown_outcome)) {
    return Outcome::unknown;
  }
  return output.starts_with(not_run_outcome) ? Outcome::not_run : Outcome::succeeded;
}

}  // namespace perdure
