// An input is the state of a repository as a bundle brings it: a JSON object of texts by name.

#include <string>

#include "checkpoints/git/git_state.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "target.hpp"

namespace perdure {

void fuzz(std::string_view input) {
  const Json object = parse_json(input).value_or(Json());
  GitTexts parts;
  for (const auto& [name, value] : object.members()) {
    parts[name] = value.text();
  }
  const GitState state = state_from(parts);

  PERDURE_CHECK(state_from(parts_of(state)) == state);
  PERDURE_CHECK(portable_settings(settings_listing(state.settings)) == state.settings);
  for (const auto& [key, values] : state.settings) {
    const std::string name = fold_case(key.substr(key.rfind('.') + 1));
    PERDURE_CHECK(!is_among(name, {"hookspath", "fsmonitor", "sshcommand", "helper", "uploadpack",
                                   "clean", "smudge", "textconv", "pager", "editor", "path"}));
  }
  for (const auto& [name, text] : state.texts) {
    PERDURE_CHECK(!name.starts_with('/') && name.find("..") == std::string::npos);
    PERDURE_CHECK(!name.ends_with("todo") || ('\n' + text).find("\nexec") == std::string::npos);
  }
  for (const auto& [id, path] : named_objects(state)) {
    PERDURE_CHECK(id.find_first_not_of("0123456789abcdef") == std::string::npos);
  }
}

}  // namespace perdure
