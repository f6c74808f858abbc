// What is typed in options, as the parts of a request.

#include <algorithm>

#include <fmt/format.h>
#include <unistd.h>

#include "runtime/cli/commands.hpp"
#include "runtime/service/types/json_form.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Json::Object assignments(const std::vector<std::string>& written, std::string_view option) {
  Json::Object members;
  for (const std::string& text : written) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) {
      throw bad_input(fmt::format("{} takes NAME=VALUE, and '{}' has no =", option, text));
    }
    members.push_back({text.substr(0, equals), checked_text(text.substr(equals + 1), option)});
  }
  return members;
}

Image read_image(const std::string& path) {
  std::optional<Image> image = image_from(read_file(path, max_image_bytes));
  if (!image) {
    throw bad_input(path + " is not a PNG, JPEG, GIF or WebP image");
  }
  return std::move(*image);
}

}  // namespace

Settings settings_of(const Options& options) {
  Settings settings = options.settings;
  settings.keeps_chosen_model = false;  // A command that names the file says all that it wants.
  settings.variables = variables_in(assignments(options.assignments, "--var"));
  return settings;
}

UserMessage message_of(const Options& options) {
  UserMessage message = options.message;
  if (std::string& text = message.message; text == "-") {
    text = as_typed(read_all(STDIN_FILENO, "the message", max_message_bytes));
    text.erase(text.find_last_not_of('\n') + 1);
    if (trim(text).empty()) {
      throw bad_input("standard input holds no message");
    }
  }
  std::ranges::transform(options.images, std::back_inserter(message.images), read_image);
  if (!options.type.empty()) {
    message.type = from_json<MessageType>(options.type);
  }
  if (!options.metadata.empty()) {
    message.metadata = assignments(options.metadata, "--meta");
  }
  return message;
}

}  // namespace perdure
