#include <map>

#include "checkpoints/packing.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "runtime/service/views/timeline.hpp"
#include "runtime/sessions/session_state.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

template <class Diff, class Value>
std::vector<Diff> differences(const std::map<std::string, Value>& before,
                              const std::map<std::string, Value>& after) {
  std::map<std::string, Diff> by_name;
  for (const auto& [name, value] : before) {
    by_name[name] = {name, ChangeKind::removed, value};
  }
  for (const auto& [name, value] : after) {
    Diff& diff = by_name.try_emplace(name, Diff{name}).first->second;
    diff.change = diff.from ? ChangeKind::changed : ChangeKind::added;
    diff.to.emplace(value);
  }
  std::vector<Diff> changes;
  for (auto& [name, diff] : by_name) {
    if (diff.from != diff.to) {
      changes.push_back(std::move(diff));
    }
  }
  return changes;
}

struct Moment {
  std::map<std::string, StepView> steps;
  std::map<std::string, Json> variables;
  Manifest files;
};

Moment moment_after(const Requester& who, const std::string& id, int turn) {
  const SessionView view = view_session(who, {id, turn});
  Moment moment{.files = manifest_at(find_session(who.storage, id), view.seq)};
  for (const StepView& step : view.steps) {
    moment.steps[step.id] = step;
  }
  for (const Variable& variable : view.variables) {
    moment.variables[variable.name] = parse_stored_json(variable.value);
  }
  for (auto& [path, entry] : moment.files) {
    entry.stamp = 0;
  }
  return moment;
}

}  // namespace

TurnDiff diff_turns(const Requester& who, const DiffRequest& request) {
  const Moment before = moment_after(who, request.session, request.from);
  const Moment after = moment_after(who, request.session, request.to);
  return {request.session,
          request.from,
          request.to,
          differences<StepDiff>(before.steps, after.steps),
          differences<VariableDiff>(before.variables, after.variables),
          differences<FileDiff>(before.files, after.files)};
}

FileView view_file(const Requester& who, const FileRequest& request) {
  const Log log = find_session(who.storage, request.session);
  const Manifest files = manifest_at(log, state_after_turn(log, request.turn).seq);
  const auto file = files.find(request.path);
  if (file == files.end()) {
    return {request.path};
  }
  const std::vector<std::string>& chunks = file->second.chunks;
  const std::string text =
      chunks.size() == 1 ? decompress(log.store->blob(chunks[0])) : file->second.target;
  const bool shown = chunks.size() <= 1 && is_utf8(text) && text.find('\0') == std::string::npos;
  return {request.path, file->second.size, shown ? std::optional(text) : std::nullopt};
}

}  // namespace perdure
