#include "checkpoints/ledger_rows.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/reader.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

using Changes = std::vector<IndexChange>;

constexpr const char* complete_key = "l/";
constexpr std::size_t max_key_bytes = 100;
constexpr std::size_t hex_digits = 16;

std::string hex(std::uint64_t sum) { return fmt::format("{:016x}", sum); }
std::string member_key(const std::string& id) { return 'm' + hex(checksum(id)); }

// Keys are ASCII, so this is past all that start with `prefix`.
KeyRange range_of(const std::string& prefix) { return {prefix, prefix + '~'}; }

std::string open_key(const std::string& id, const Call& call) {
  return 'o' + hex(checksum(call.tool)) + hex(checksum_of_all({id, call.id}, 0));
}

std::string declaration_prefix(std::uint64_t tool_name, const Tool& tool) {
  std::uint64_t names = 0;
  for (const std::string& name : tool.key) {
    names += checksum(name);
  }
  return 'd' + hex(tool_name) + hex(names).substr(8);
}

std::string identity_prefix(std::uint64_t tool_name, const Tool& tool,
                            const Fingerprint& arguments) {
  std::uint64_t identity = 0;
  for (const auto& [name, value] : identity_of(tool, arguments)) {
    identity += checksum(hex(value), name);
  }
  return declaration_prefix(tool_name, tool) + hex(identity);
}

std::string row_value(const LedgerEntry& entry) {
  std::string sums;
  for (const auto& [name, value] : entry.arguments) {
    sums += hex(name) + hex(value);
  }
  return serialize(Json::Array{entry.session, entry.call, static_cast<int>(entry.state), entry.ref,
                               sums, hex(entry.implementation)});
}

IndexChange open_row(const std::string& id, const Session& session, const Call& call) {
  const Tool* tool = find_tool(session.config.agent, call.tool);
  return {open_key(id, call),
          row_value({id, call.id, EntryState::running, fingerprint_of(tool, call.arguments)})};
}

std::string tools_prefix(const std::string& id, const Agent& agent) {
  return 't' + hex(checksum(is_child(id) ? agent.name : ""));
}

std::string doubt_key(std::string_view call) { return 'u' + hex(checksum(call)); }
std::string undoing_key(std::string_view call) { return 'v' + hex(checksum(call)); }

std::string_view call_above(std::string_view child) { return child.substr(child.rfind(':') + 1); }

// The agent's other tools are not this one under a later name. One that is left out may be, which
// is the safe side. A session that has used the tool lately has written the row already.
void add_tool(Changes& changes, const std::string& id, const Session& session, const Call& call) {
  constexpr std::size_t most_others = 64;
  const Agent& agent = session.config.agent;
  const auto is_its_call = [start = call.tool + ' '](const CompletedEffect& made) {
    return made.summary.starts_with(start);
  };
  if (is_built_in(find_tool(agent, call.tool)) ||
      std::ranges::any_of(session.calls.recent_effects, is_its_call)) {
    return;
  }
  std::string others;
  for (const Tool& tool : agent.tools) {
    if (tool.effect == Effect::once && others.size() < most_others * hex_digits) {
      others += hex(checksum(tool.name));
    }
  }
  changes.push_back({tools_prefix(id, agent) + hex(checksum(call.tool)), std::move(others)});
}

// A tool that is not `once` today may be tomorrow, and a transcript may not describe its tools.
void add_result(Changes& changes, const std::string& id, const Session& session, const Call& call,
                EntryState state) {
  const Tool* known = find_tool(session.config.agent, call.tool);
  if (is_built_in(known) || (known != nullptr && effect_of(session, call) == Effect::none)) {
    return;
  }
  const LedgerEntry entry{id,
                          call.id,
                          state,
                          fingerprint_of(known, call.arguments),
                          session.seq + 1,
                          implementation_of(session.config.agent, known)};
  const std::string slot =
      identity_prefix(checksum(call.tool), known != nullptr ? *known : Tool{call.tool},
                      entry.arguments) +
      hex(checksum_of_all({id, call.id.substr(0, call.id.rfind('-'))}, 0)).substr(8);
  const auto key = [&](EntryState of) { return slot + std::to_string(static_cast<int>(of)); };
  if (state == EntryState::succeeded) {
    changes.push_back({key(EntryState::failed)});
  }
  changes.push_back({key(state), row_value(entry)});
}

Changes changes_on(const std::string& id, const Session& session, const Call& call,
                   const CallFinished& finished) {
  if (finished.outcome == Outcome::unknown) {
    Changes changes = {open_row(id, session, call)};
    if (find_subagent(session.config.agent, call.tool) != nullptr) {
      changes.push_back({doubt_key(call.id), ""});
    }
    return changes;
  }
  Changes changes;
  if (effect_of(session, call) == Effect::once) {
    changes.push_back({open_key(id, call)});
  }
  if (finished.outcome == Outcome::failed) {
    add_result(changes, id, session, call, EntryState::failed);
  } else if (finished.outcome == Outcome::succeeded) {
    // A check that found an effect is a success too. The result of an earlier success is none, as
    // it says nothing about a later call that failed.
    if (finished.earlier.empty() ||
        std::ranges::count(call.checks, finished.earlier, &CheckEnded::earlier) > 0) {
      add_result(changes, id, session, call, EntryState::succeeded);
    }
    if (!finished.earlier.empty()) {
      add_result(changes, id, session, call, EntryState::reused);
    }
  }
  return changes;
}

// An interrupted call that is said to have happened finishes by an event of its own.
Changes changes_on(const std::string& id, const Session& session, const Call& call,
                   const Settled& settled) {
  Changes changes;
  if (call.state == CallState::in_doubt || !settled.happened) {
    changes.push_back({open_key(id, call)});
  }
  if (call.state == CallState::in_doubt && settled.happened) {
    add_result(changes, id, session, call, EntryState::succeeded);
  }
  return changes;
}

// A call is open from when it starts or is handed out, until it is known not to have acted.
template <class E>
Changes changes_on(const std::string& id, const Session& session, const Call& call,
                   const E& event) {
  bool opens = std::is_same_v<E, CallStarted>;
  if constexpr (std::is_same_v<E, ApprovalAsked>) {
    opens = event.hold == Hold::answer;
  }
  const bool closes =
      std::is_same_v<E, CallCleared> || (std::is_same_v<E, CallWithdrawn> && !is_half_done(call));
  if ((!opens && !closes) || effect_of(session, call) != Effect::once) {
    return {};
  }
  Changes changes = {opens ? open_row(id, session, call) : IndexChange{open_key(id, call)}};
  if (opens) {
    add_tool(changes, id, session, call);
  }
  return changes;
}

template <class E>
constexpr bool bears_on_key = std::is_same_v<E, ProgramAsked> || std::is_same_v<E, CallFinished> ||
                              std::is_same_v<E, Settled>;

IndexChange key_row(const Session& session, const std::string& key) {
  return {call_key_prefix(key) + hex(session.seq + 1), ""};
}

// For an event that names a call.
template <class E>
Changes changes_for_call(const std::string& id, const Session& session, const E& event) {
  const Call* call = find_call(session, event.call);
  if (call == nullptr) {
    call = find_in_doubt(session, event.call);
  }
  if (call == nullptr) {
    return {};
  }
  Changes changes = changes_on(id, session, *call, event);
  if (std::is_same_v<E, CallStarted> && call->undoes && is_child(id)) {
    changes.push_back({undoing_key(call_above(id)), ""});
  }
  if (bears_on_key<E> && call->origin == Origin::program) {
    changes.push_back(key_row(session, call->step));
  }
  return changes;
}

IndexChange request_row(const std::string& id, const Session& session, const std::string& key) {
  const std::string child = id.substr(root_of(id).size());
  return {request_key_prefix(key) + hex(session.seq + 1) + hex(checksum(child)), child};
}

// What can be read of a damaged log still counts.
void index_log(Store& store, const std::string& id, std::string& family,
               std::map<std::string, std::optional<std::string>>& rows) {
  Session session;
  const auto index = [&](const Entry& entry, std::size_t) {
    Changes changes = ledger_changes(id, session, entry.event);
    apply_without_messages(session, entry);
    if (!is_child(id)) {
      family = session.provenance.family;
    }
    for (auto& [key, value] : changes) {
      rows[family_prefix(family) + key] = std::move(value);
    }
    return true;
  };
  Log log{&store, id, {.seq = UINT64_MAX}};
  static_cast<void>(damage_in([&] { log = open_log(store, id).value_or(Log()); }));
  static_cast<void>(damage_in([&] { scan(log, {1, log.head.seq}, index); }));
}

}  // namespace

std::string family_prefix(const std::string& family) {
  return complete_key + hex(checksum(family)) + '/';
}

std::string call_key_prefix(const std::string& key) { return 'k' + hex(checksum(key)); }

std::string request_key_prefix(const std::string& key) { return 'r' + hex(checksum(key)); }

Changes ledger_changes(const std::string& id, const Session& session, const Event& event) {
  return std::visit(
      [&]<class E>(const E& e) {
        Changes changes;
        if constexpr (std::is_same_v<E, ProgramCalled>) {
          changes = {key_row(session, e.call_key)};
        } else if constexpr (requires { e.call; }) {
          changes = changes_for_call(id, session, e);
        } else if constexpr (requires { e.nonce; }) {
          if (!is_child(id)) {
            changes.push_back({member_key(id), id});
          }
        }
        if constexpr (requires { e.key; }) {
          if (!e.key.empty()) {
            changes.push_back(request_row(id, session, e.key));
          }
        }
        return changes;
      },
      event);
}

std::vector<KeyRange> ledger_ranges(const std::string& family, std::uint64_t name, const Tool& tool,
                                    const Fingerprint& arguments) {
  const std::string prefix = family_prefix(family);
  const KeyRange results = range_of(prefix + 'd' + hex(name));
  const KeyRange declared = range_of(prefix + declaration_prefix(name, tool));
  return {{results.first, declared.first},
          range_of(prefix + identity_prefix(name, tool, arguments)),
          {declared.end, results.end},
          range_of(prefix + 'o' + hex(name))};
}

KeyRange remarks_of(const std::string& family) {
  return {family_prefix(family) + 't', family_prefix(family) + 'w'};
}

std::vector<std::uint64_t> former_names(const std::vector<IndexRow>& remarks, const std::string& id,
                                        const Agent& agent, const Tool& tool) {
  const std::string start = '/' + tools_prefix(id, agent);
  const std::string present = hex(checksum(tool.name));
  std::vector<std::uint64_t> names;
  for (const auto& [key, others] : remarks) {
    const std::size_t at = key.find(start);
    if (at == std::string::npos || others.find(present) != std::string::npos) {
      continue;
    }
    const std::string_view digits = std::string_view(key).substr(at + start.size());
    std::uint64_t name = 0;
    std::from_chars(digits.begin(), digits.end(), name, 16);
    if (std::ranges::none_of(agent.tools,
                             [&](const Tool& kept) { return checksum(kept.name) == name; })) {
      names.push_back(name);
    }
  }
  return names;
}

void add_remarks(LedgerEntry& entry, const std::vector<IndexRow>& remarks) {
  const auto has = [&](const std::string& key) {
    return std::ranges::any_of(remarks,
                               [&](const IndexRow& row) { return row.key.ends_with(key); });
  };
  for (std::string_view id = entry.session; is_child(id); id = id.substr(0, id.rfind(':'))) {
    entry.is_cut_short = entry.is_cut_short || has(doubt_key(call_above(id)));
    entry.may_be_undone = entry.may_be_undone || has(undoing_key(call_above(id)));
  }
}

LedgerEntry entry_in(std::string_view row_value) {
  const Json row = parse_json(row_value).value_or(Json());
  const Json::Array& fields = row.items();
  const std::int64_t state = fields.size() == 6 ? fields[2].integer().value_or(-1) : -1;
  if (state < 0 || state > static_cast<int>(EntryState::failed)) {
    throw Error(Error::Kind::damaged, "a row of the effect ledger cannot be read");
  }
  LedgerEntry entry{fields[0].text(),
                    fields[1].text(),
                    static_cast<EntryState>(state),
                    {},
                    static_cast<Seq>(fields[3].integer().value_or(0))};
  for (std::string_view sums = fields[4].text(); sums.size() >= 2 * hex_digits;
       sums.remove_prefix(2 * hex_digits)) {
    ArgumentSum& argument = entry.arguments.emplace_back();
    std::from_chars(sums.begin(), sums.begin() + hex_digits, argument.name, 16);
    std::from_chars(sums.begin() + hex_digits, sums.begin() + (2 * hex_digits), argument.value, 16);
  }
  const std::string_view implementation = fields[5].text();
  std::from_chars(implementation.begin(), implementation.end(), entry.implementation, 16);
  return entry;
}

std::string root_call_of(const LedgerEntry& entry) {
  return is_child(entry.session) ? root_of(entry.session.substr(entry.session.find(':') + 1))
                                 : entry.call;
}

void ensure_ledger(Store& store) {
  if (!store.read_index({{complete_key, complete_key + std::string(1, '\0')}}).empty()) {
    return;
  }
  std::map<std::string, std::optional<std::string>> rows = {{complete_key, ""}};
  std::map<std::string, std::string> families;  // By root, which sorts before its subagents.
  for (const std::string& id : store.sessions("")) {
    index_log(store, id, families[root_of(id)], rows);
  }
  Changes changes;
  for (auto& [key, value] : rows) {
    if (value) {
      changes.push_back({key, std::move(value)});
    }
  }
  store.write_index(changes, complete_key);
}

Json foreign_rows(Store& store, const std::string& id, const Provenance& provenance) {
  ensure_ledger(store);
  const std::string prefix = family_prefix(provenance.family);
  Json::Object rows;
  for (const auto& [key, value] :
       store.read_index({range_of(prefix + 'd'), range_of(prefix + 'o')})) {
    LedgerEntry entry = entry_in(value);
    const bool is_in_logs = is_own_call(provenance, root_call_of(entry)) &&
                            (!is_child(entry.session) || root_of(entry.session) == id);
    if (!is_in_logs) {
      entry.session.erase(0, root_of(entry.session).size());
      rows.push_back({key.substr(prefix.size()), row_value(entry)});
    }
  }
  if (!rows.empty()) {
    for (const auto& [key, others] : store.read_index({range_of(prefix + 't')})) {
      rows.push_back({key.substr(prefix.size()), others});
    }
  }
  return rows;
}

Changes ledger_rows_in(const Json& rows) {
  Changes changes;
  for (const auto& [key, value] : rows.members()) {
    if (key.size() > max_key_bytes ||
        key.find_first_not_of("0123456789abcdefot") != std::string::npos ||
        (!key.starts_with('t') && !root_of(entry_in(value.text()).session).empty())) {
      throw Error(Error::Kind::damaged, "a row of the effect ledger cannot be read");
    }
    changes.push_back({key, value.text()});
  }
  return changes;
}

Changes new_rows(Store& store, const std::string& family, Changes rows) {
  const std::string prefix = family_prefix(family);
  const std::vector<IndexRow> known = store.read_index({range_of(prefix)});
  for (IndexChange& row : rows) {
    row.key.insert(0, prefix);
  }
  std::erase_if(rows, [&](const IndexChange& row) {
    return std::ranges::binary_search(known, row.key, {}, &IndexRow::key);
  });
  return rows;
}

std::optional<std::string> family_name(Store& store, const std::string& id) {
  std::optional<std::string> family;
  static_cast<void>(damage_in([&] {
    ensure_ledger(store);
    if (const std::optional<Log> log = is_child(id) ? std::nullopt : open_log(store, id)) {
      family = load_state(*log, 1, 0).provenance.family;
    }
  }));
  return family;
}

void disown_calls(Store& store, const std::string& id) {
  if (const std::optional<std::string> family = family_name(store, id)) {
    store.write_index({{family_prefix(*family) + 'x' + hex(checksum(id)), id}});
  }
}

void forget_ended_families(Store& store, const std::optional<std::string>& family) {
  const std::size_t prefix_bytes = family_prefix({}).size();
  const std::vector<IndexRow> rows = store.read_index(
      {family ? range_of(family_prefix(*family))
              : KeyRange{complete_key + std::string("0"), range_of(complete_key).end}});
  std::set<std::string> living;
  std::set<std::string> departed;
  std::set<std::string> disowned;  // Each is a family's prefix and a session's id.
  for (const auto& [key, id] : rows) {
    const char kind = key[prefix_bytes];
    if (kind != 'm' && kind != 'x') {
      continue;
    }
    if (std::ranges::count(store.sessions(id), id) > 0) {
      living.insert(key.substr(0, prefix_bytes));
      continue;
    }
    departed.insert(key);
    if (kind == 'x') {
      disowned.insert(key.substr(0, prefix_bytes) + id);
    }
  }
  Changes changes;
  for (const auto& [key, value] : rows) {
    const std::string prefix = key.substr(0, prefix_bytes);
    const bool is_call = key[prefix_bytes] == 'd' || key[prefix_bytes] == 'o';
    if (!living.contains(prefix) || departed.contains(key) ||
        (is_call && !disowned.empty() &&
         disowned.contains(prefix + root_of(entry_in(value).session)))) {
      changes.push_back({key});
    }
  }
  if (!changes.empty()) {
    store.write_index(changes);
  }
}

}  // namespace perdure
