#include "runtime/cli/typed_input.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/core.h>
#include <unistd.h>

#include "support/os/files.hpp"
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

Input input_of(const Options& options) {
  Input input = options.input;
  input.keeps_chosen_model = false;  // A command that names the file says all that it wants.
  if (input.message == "-") {
    input.message = as_typed(read_all(STDIN_FILENO, "the message", max_message_bytes));
    input.message.erase(input.message.find_last_not_of('\n') + 1);
    if (trim(input.message).empty()) {
      throw bad_input("standard input holds no message");
    }
  }
  input.message = trim(input.message).empty() ? "" : checked_text(input.message, "a message");
  if (options.assignments.size() > max_variables) {
    throw bad_input(fmt::format("a session holds at most {} variables", max_variables));
  }
  for (const auto& [name, value] : assignments(options.assignments, "--var")) {
    assign(input.variables, {{name, serialize(value)}});
  }
  for (const auto& [name, value] : assignments(options.json_assignments, "--json-var")) {
    if (!parse_json(value.text())) {
      throw bad_input("--json-var takes NAME=JSON");
    }
    assign(input.variables, {{name, value.text()}});
  }
  for (const std::string& pin : input.pins) {
    checked_text(pin, "a pin");
  }
  std::ranges::transform(options.images, std::back_inserter(input.images), read_image);
  input.labels = labels_of(options.type, options.importance);
  input.labels.override = options.input.labels.override;
  if (!options.metadata.empty()) {
    input.labels.metadata = serialize(assignments(options.metadata, "--meta"));
  }
  return input;
}

}  // namespace perdure
