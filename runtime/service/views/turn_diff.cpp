#include "runtime/service/views/turn_diff.hpp"

#include <map>

#include "checkpoints/packing.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/sessions/session_state.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using Items = std::map<std::string, Json>;

Json differences(const char* key, const Items& before, const Items& after, bool with_values) {
  Items all = before;
  all.insert(after.begin(), after.end());
  Json::Array changes;
  for (const auto& [name, unused] : all) {
    const Json from = before.contains(name) ? before.at(name) : Json();
    const Json to = after.contains(name) ? after.at(name) : Json();
    if (from != to || before.contains(name) != after.contains(name)) {
      const char* later = after.contains(name) ? "changed" : "removed";
      changes.emplace_back(
          Json::Object{{key, name}, {"change", before.contains(name) ? later : "added"}});
      if (with_values) {
        changes.back().set("from", from);
        changes.back().set("to", to);
      }
    }
  }
  return changes;
}

struct Moment {
  Items steps;
  Items variables;
  Items files;
};

Moment moment_after(const Log& log, int turn) {
  const Json shown = show_session(log, turn);
  Moment moment;
  for (const Json& step : shown["steps"].items()) {
    moment.steps[step["id"].text()] = step;
  }
  for (const auto& [name, value] : shown["variables"].members()) {
    moment.variables[name] = value;
  }
  for (auto& [path, entry] : manifest_at(log, shown["seq"].integer().value())) {
    entry.stamp = 0;
    moment.files[path] = encode(entry);
  }
  return moment;
}

}  // namespace

Json diff_turns(const Log& log, int from, int to) {
  const Moment before = moment_after(log, from);
  const Moment after = moment_after(log, to);
  return Json::Object{{"id", log.id},
                      {"from", from},
                      {"to", to},
                      {"steps", differences("id", before.steps, after.steps, true)},
                      {"variables", differences("name", before.variables, after.variables, true)},
                      {"files", differences("path", before.files, after.files, false)}};
}

Json file_at_turn(const Log& log, int turn, const std::string& path) {
  const Manifest files = manifest_at(log, state_after_turn(log, turn).seq);
  const auto file = files.find(path);
  if (file == files.end()) {
    return Json::Object{{"path", path}, {"size", Json()}, {"text", Json()}};
  }
  const std::vector<std::string>& chunks = file->second.chunks;
  const std::string text =
      chunks.size() == 1 ? decompress(log.store->blob(chunks[0])) : file->second.target;
  const bool shown = chunks.size() <= 1 && is_utf8(text) && text.find('\0') == std::string::npos;
  return Json::Object{
      {"path", path}, {"size", file->second.size}, {"text", shown ? Json(text) : Json()}};
}

}  // namespace perdure
