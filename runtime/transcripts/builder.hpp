#pragma once

// What the readers of other programs' formats share. Whatever cannot be read is thrown as bad input
// that names it. Nothing here does I/O.

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/models/transcript.hpp"

namespace perdure {

// Of a message or a result.
struct Content {
  std::string text;
  std::vector<Image> images;

  // A line end comes between two parts.
  void add_text(std::string_view part);

  // Takes base64, or a data: URL.
  void add_image(std::string_view data);
};

// Takes what was said in the order of the file, and makes a transcript of it.
class TranscriptBuilder {
 public:
  // Before the first message these make up the role, and later they are notes.
  void add_instructions(const std::string& text);
  void add_user(Content content);
  void add_note(Content content);  // From the program that ran the agent.

  // These three add to one reply, until something else is added or end_reply() is called.
  void add_reply_text(std::string_view text);
  void add_thoughts(std::string_view text);
  void add_call(const std::string& id, const std::string& tool, const Json& arguments);
  void end_reply() { is_replying_ = false; }

  // It goes behind its call, however much later it comes. Without one, it becomes a note.
  void add_result(const std::string& id, Content content, Outcome outcome = Outcome::succeeded);

  // `role` is system, developer, user or assistant.
  void add_message(std::string_view role, Content content);

  void declare_tool(const Json& name, const Json& description, const Json& parameters);

  [[nodiscard]] bool has_reply() const { return has_reply_; }
  [[nodiscard]] Transcript finish() &&;

 private:
  struct Turn {
    ModelReplied reply;
    std::vector<CallFinished> results;
  };
  Turn& open_turn();
  void add_spoken(Speaker speaker, Content content);

  Transcript transcript_;  // Without its lines.
  std::vector<std::variant<MessageAdded, Turn>> items_;
  std::map<std::string, std::size_t> item_of_call_;
  bool is_replying_ = false;
  bool has_reply_ = false;
};

// Calls `read` for each, and puts "`noun` N: " before the message of what it throws.
void read_each(const Json::Array& items, std::string_view noun,
               const std::function<void(const Json&)>& read);

// The document if it is a list, or else its member `key`.
[[nodiscard]] const Json::Array& list_in(const Json& document, std::string_view key);

// The parts of a message's content, of which a string is one of the type `text`.
[[nodiscard]] Json::Array content_parts(const Json& content);

// The member, which has to be a string.
[[nodiscard]] const std::string& required_text(const Json& object, std::string_view key);

// Names a part by its `type`, or else by its keys.
[[nodiscard]] Error unreadable_part(const Json& part);

// Whether `holds` for a part of the content of one of the messages.
[[nodiscard]] bool has_part(const Json::Array& messages,
                            const std::function<bool(const Json&)>& holds);

// What a result says of itself, if Perdure wrote it.
[[nodiscard]] Outcome outcome_told_by(std::string_view output);

}  // namespace perdure
