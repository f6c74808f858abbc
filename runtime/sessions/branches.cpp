#include "runtime/sessions/branches.hpp"

#include <optional>

#include "checkpoints/reader.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_stem = 110;

bool is_named_after(const std::string& id, const std::string& root) {
  const std::string prefix = branch_prefix(root);
  return id.starts_with(prefix) && id.size() == prefix.size() + branch_hash_length &&
         id.find_first_not_of("0123456789abcdef", prefix.size()) == std::string::npos;
}

std::optional<Session> sound_state(Store& store, const std::string& id) {
  std::optional<Session> session;
  static_cast<void>(damage_in([&] {
    if (const std::optional<Log> log = open_log(store, id)) {
      session = load_state(*log);
    }
  }));
  return session;
}

// In format 1, an edit of the very first message began a family of its own.
bool is_branch_of(const Session& branch, const Session& root) {
  return branch.provenance.family == root.provenance.family ||
         (branch.conversation.exchanged_at > 0 && branch.work.user == root.work.user);
}

}  // namespace

std::string branch_prefix(const std::string& root) { return root.substr(0, longest_stem) + '.'; }

std::vector<std::string> branches_of(Store& store, const std::string& root) {
  std::vector<std::string> ids = store.sessions(branch_prefix(root));
  std::erase_if(ids, [&](const std::string& id) { return !is_named_after(id, root); });
  // The branch of a chat with a long id has the same prefix as that chat.
  if (ids.empty() || is_named_after(root, root)) {
    return {};
  }
  const std::optional<Session> first = sound_state(store, root);
  std::erase_if(ids, [&](const std::string& id) {
    const std::optional<Session> branch = first ? sound_state(store, id) : std::nullopt;
    return branch ? !is_branch_of(*branch, *first) : root.size() > longest_stem;
  });
  return ids;
}

}  // namespace perdure
