#include "runtime/host/served_agents.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/catalog.hpp"
#include "checkpoints/codec.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/keys.hpp"
#include "checkpoints/note_store.hpp"
#include "runtime/agent/sections.hpp"
#include "runtime/agent/table.hpp"
#include "runtime/context/policy.hpp"
#include "runtime/host/place.hpp"
#include "runtime/loop/items.hpp"
#include "runtime/memory/user_scopes.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/move_marks.hpp"
#include "runtime/sessions/own_workspaces.hpp"
#include "runtime/sessions/scripts.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/os/files.hpp"
#include "support/ranges.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

Definition read_with(const std::string& file, const ProgramTools& functions) {
  for (Variables stand_ins;;) {
    try {
      return read_agent_file(file, {}, stand_ins, policy_names(), functions);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::missing_variable) {
        throw;
      }
      assign(stand_ins, {{error.facts().at("variable"), "null"}});
    }
  }
}

// The file and all that it names.
std::vector<std::string> paths_in(const std::string& file) {
  return original_paths(read_served(file).agent);
}

fs::file_time_type last_written(const std::string& path) {
  std::error_code absent;
  return fs::last_write_time(path, absent);
}

bool has_same_text(const std::string& file, const std::string& other) {
  constexpr std::size_t limit = std::size_t{4} << 20U;
  try {
    return read_file(file, limit) == read_file(other, limit);
  } catch (const Error&) {
    return false;
  }
}

// On one machine, agents in different folders often share a name. Machines that share a store have
// one agent in different folders.
std::string functions_key(const Store& store, const ServedAgent& agent) {
  const std::string file = store.is_shared() ? "" : agent.file;
  return "functions/" + digest(serialize(Json::Array{agent.name, file}));
}

std::shared_ptr<const Caller> read_functions(Store& store, const ServedAgent& served) {
  const std::vector<IndexRow> rows = store.read_index({only(functions_key(store, served))});
  if (rows.empty()) {
    return nullptr;
  }
  Agent agent = std::get<AgentSet>(decode_event(parse_stored_json(rows.front().value))).agent;
  const auto functions = std::make_shared<Caller>();
  functions->tools = std::move(agent.tools);
  functions->answer_schema = agent.caller_schema;
  functions->reviews_answer = agent.reviews_answer;
  return functions;
}

// A pin or an exclusion changes what the next request holds, but is no reason to make one, nor is a
// move. The state tells whether a signal is one.
bool has_mail(const Log& log, const Session& session) {
  const auto moves_it_on = [](const Log& member) {
    return std::ranges::any_of(inbox_events(member), [](const Event& event) {
      return !std::holds_alternative<Pinned>(event) && !std::holds_alternative<Unpinned>(event) &&
             !std::holds_alternative<Excluded>(event) &&
             !std::holds_alternative<Signalled>(event) && !std::holds_alternative<MoveAsked>(event);
    });
  };
  // A subagent whose own call waits for approval cannot read its inbox yet.
  const auto can_go_on_below = [&](const Member& child) {
    return std::ranges::any_of(
               session.calls.open,
               [&](const Call& call) {
                 return !awaits_person(call) &&
                        (child.id + ':').starts_with(child_id(log.id, call.id) + ':');
               }) &&
           moves_it_on(open_log(*log.store, child.id).value());
  };
  return moves_it_on(log) || std::ranges::any_of(open_descendants(log, session), can_go_on_below);
}

// A caller who waits for a session waits through a sleep this short, and through an outage.
constexpr Milliseconds longest_awaited_sleep = 10'000;

bool has_outage(const Log& log, const Session& session) {
  const auto is_out = [](const Session& member) {
    return member.lifecycle.run_state.cause == StopCause::outage;
  };
  return is_out(session) ||
         std::ranges::any_of(open_descendants(log, session), is_out, &Member::session);
}

bool has_word_from_person(const Log& log, const Session& session) {
  const Stopped& run_state = session.lifecycle.run_state;
  return run_state.decided || (awaits_decision(run_state) && has_mail(log, session));
}

bool can_go_on(const Log& log, const Session& session) {
  return runs_unattended(session) && (is_runnable(session) || is_due(session, wall_clock()) ||
                                      has_word_from_person(log, session));
}

}  // namespace

Definition read_served(const std::string& file) { return read_with(file, std::nullopt); }

Definition program_definition(const std::string& name, const Json& settings) {
  Definition definition;
  Agent& agent = definition.agent;
  agent.name = name;
  agent.source = "program";
  agent.is_program = true;
  agent.share_workspace = true;  // Its subagents choose their own workspaces.
  const Table root(std::make_shared<TomlFile>(TomlFile{"the workflow " + name, settings}));
  root.allow({"schedules", "limits", "notify"});
  const Table limits = root.table("limits");
  limits.allow({"sessions", "sessions_per_user"});
  agent.limits.sessions = static_cast<std::size_t>(limits.integer("sessions", 1, 0));
  agent.limits.sessions_per_user =
      static_cast<std::size_t>(limits.integer("sessions_per_user", 1, 0));
  agent.notify = read_notify(root.table("notify"));
  definition.schedules = read_schedules(root, definition);
  return definition;
}

ServedAgents::ServedAgents(const OpenStore& storage, const std::vector<std::string>& files,
                           bool is_private)
    : storage_(&storage), is_private_(is_private), files_(files) {
  for (const std::string& file : files) {
    // The program of a private server hears of a misspelt tool as soon as it starts a session.
    const Definition definition =
        is_private ? read_served(file) : read_with(file, declared_functions(file));
    const Agent& agent = definition.agent;
    note_user_folders(storage, definition.workspace);
    note_paths(original_paths(agent));
    // Clients can add notes to a user's scope before that user has a session.
    if (const std::vector<std::string> templates = user_templates_of(agent); !templates.empty()) {
      storage.store->notes().add_user_templates(templates);
    }
    const std::string name = Table(read_toml(file)).text("name", fs::path(file).stem().string());
    if (named(name) != nullptr) {
      throw bad_input(
          fmt::format("two agents are named {}; give {} a 'name' of its own", name, file));
    }
    agents_.push_back({name, fs::weakly_canonical(fs::absolute(file))});
    Edition& edition = editions_[agents_.back().file] = {std::make_shared<Definition>(definition)};
    for (const std::string& path : original_paths(agent)) {
      edition.written_at[path] = written_at_.at(path);
    }
    static_cast<void>(functions_of(name));  // For of(), which does not read the store.
  }
}

std::vector<std::string> ServedAgents::names() const {
  return map_to_vector(agents_, &ServedAgent::name);
}

// The times are taken before the reading, so that a change during it is noticed the next time.
std::shared_ptr<const Definition> ServedAgents::definition(const ServedAgent& agent) const {
  std::unique_lock lock(editions_mutex_);
  Edition edition = editions_.at(agent.file);
  lock.unlock();
  bool changed = false;
  for (auto& [path, time] : edition.written_at) {
    const fs::file_time_type now = last_written(path);
    changed = std::exchange(time, now) != now || changed;
  }
  if (!changed) {
    return edition.definition;
  }
  try {
    edition.definition = std::make_shared<Definition>(read_served(agent.file));
    for (const std::string& path : original_paths(edition.definition->agent)) {
      edition.written_at.try_emplace(path, last_written(path));
    }
  } catch (const Error& error) {
    log_debug(error.what());
    edition.written_at[agent.file] = {};  // It may lack a file whose name is not known here.
  }
  lock.lock();
  editions_[agent.file] = edition;
  return edition.definition;
}

std::vector<std::shared_ptr<const Definition>> ServedAgents::definitions() const {
  std::vector<std::shared_ptr<const Definition>> all =
      map_to_vector(agents_, [this](const ServedAgent& agent) { return definition(agent); });
  const std::scoped_lock lock(registering_);
  for (const auto& [name, registration] : registered_) {
    if (registration.workflow) {
      all.push_back(registration.workflow);
    }
  }
  return all;
}

Quotas ServedAgents::quotas() const {
  Quotas quotas;
  for (const std::shared_ptr<const Definition>& each : definitions()) {
    if (const std::optional<Quota> quota = quota_of(each->agent)) {
      quotas[quota->agent] = quotas[with_functions(quota->agent)] = *quota;
    }
  }
  return quotas;
}

const ServedAgent* ServedAgents::named(std::string_view name) const {
  const auto found = std::ranges::find(agents_, name, &ServedAgent::name);
  return found == agents_.end() ? nullptr : &*found;
}

// Agents in different folders often share a name, so that alone is not enough.
const ServedAgent* ServedAgents::of(const Session& session) const {
  if (session.config.agent.is_program) {
    return nullptr;
  }
  const auto same_file =
      std::ranges::find(agents_, session.config.agent.source, &ServedAgent::file);
  if (same_file != agents_.end()) {
    return &*same_file;
  }
  std::error_code absent;
  const ServedAgent* namesake = named(session.config.agent.name);
  // A deploy leaves the old file behind: in another folder, or beside the new one if a program
  // wrote both.
  if (namesake != nullptr && registration_of(namesake->name) &&
      (has_functions(session.config.agent) || fs::path(session.config.agent.source).parent_path() ==
                                                  fs::path(namesake->file).parent_path())) {
    return namesake;
  }
  const bool is_another =
      namesake != nullptr && fs::is_regular_file(session.config.agent.source, absent) &&
      !(storage_->store->is_shared() && has_same_text(session.config.agent.source, namesake->file));
  return is_another ? nullptr : namesake;
}

Journal ServedAgents::resume(const Ownership& owner, const Session& session, Input input) const {
  if (!input.reclaim) {
    refuse_if_moved(session, input.id);
  }
  if (session.config.agent.is_program && is_trusted(session)) {
    return resume_owned(*storage_, owner, input);
  }
  const ServedAgent* agent = of(session);
  if (agent == nullptr || !is_trusted(session)) {
    throw bad_input(
        fmt::format("session {} {}, so it needs one of the served agents", input.id,
                    is_trusted(session)
                        ? "was begun with an agent file that is not served here"
                        : "came from a bundle or a damaged session, and is not trusted"),
        ErrorCode::needs_agent, {{"session", input.id}});
  }
  try {
    input.agent_file = agent->file;
    if (!brings_functions(input.caller) && session.config.agent.supplier.empty()) {
      input.functions = functions_of(agent->name);
    }
    return resume_owned(*storage_, owner, input);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::bad_input) {
      throw;
    }
    input.agent_file.clear();
    if (input.caller) {
      input.definition = Definition{session.config.agent};
    } else {
      input.functions.reset();
    }
    Journal journal = resume_owned(*storage_, owner, input);
    log_warning(
        fmt::format("session {} goes on with the agent that it had: {}", input.id, error.what()));
    return journal;
  }
}

void ServedAgents::add_worker(const std::string& name, std::shared_ptr<const Caller> functions) {
  const std::scoped_lock lock(registering_);
  registered_[name].functions = std::move(functions);
  ++registered_[name].workers;
}

void ServedAgents::remove_worker(const std::string& name) {
  const std::scoped_lock lock(registering_);
  --registered_.at(name).workers;
}

std::optional<ServedAgents::Registration> ServedAgents::registration_of(
    const std::string& name) const {
  const std::scoped_lock lock(registering_);
  const auto found = registered_.find(name);
  return found == registered_.end() ? std::nullopt : std::optional(found->second);
}

// A private server runs nothing before its worker has registered, and its agents are its own.
void ServedAgents::publish(const ServedAgent& agent, const Caller& functions) const {
  if (is_private_) {
    return;
  }
  AgentSet row;
  row.agent.tools = functions.tools;
  row.agent.caller_schema = functions.answer_schema;
  row.agent.reviews_answer = functions.reviews_answer;
  Store& store = *storage_->store;
  store.write_index({{functions_key(store, agent), serialize(encode(Event(std::move(row))))}});
}

std::shared_ptr<const Caller> ServedAgents::functions_of(const std::string& name) const {
  const Registration known = registration_of(name).value_or(Registration());
  const ServedAgent* agent = named(name);
  if (known.workers > 0 || is_private_ || agent == nullptr) {
    return known.functions;
  }
  std::shared_ptr<const Caller> published = read_functions(*storage_->store, *agent);
  if (published) {
    const std::scoped_lock lock(registering_);
    registered_.try_emplace(name, Registration{published});
  }
  return published;
}

std::vector<std::string> ServedAgents::worker_queues() const {
  const std::scoped_lock lock(registering_);
  std::vector<std::string> queues;
  for (const auto& [name, registration] : registered_) {
    if (registration.workers > 0) {
      queues.push_back(with_functions(name));
    }
  }
  return queues;
}

void ServedAgents::define_workflow(Definition definition) {
  const auto kept = std::make_shared<const Definition>(std::move(definition));
  const std::scoped_lock lock(registering_);
  registered_[kept->agent.name].workflow = kept;
}

std::shared_ptr<const Definition> ServedAgents::workflow(const std::string& name) const {
  return registration_of(name).value_or(Registration()).workflow;
}

bool ServedAgents::has_program_for(const Session& session) const {
  const Agent& agent = session.config.agent;
  return !has_functions(agent) ||
         (agent.supplier.empty() && (registration_of(agent.name) || functions_of(agent.name)));
}

bool ServedAgents::can_run(const Session& session) const {
  const Agent& agent = session.config.agent;
  return runs_unattended(session) && (agent.is_program || of(session) != nullptr) &&
         (!has_functions(agent) ||
          registration_of(agent.name).value_or(Registration()).workers > 0);
}

std::vector<std::string> ServedAgents::paths() {
  bool changed = false;
  for (auto& [path, time] : written_at_) {
    const fs::file_time_type now = last_written(path);
    changed = std::exchange(time, now) != now || changed;
  }
  for (const std::string& file : changed ? files_ : std::vector<std::string>()) {
    try {
      note_paths(paths_in(file));
    } catch (const Error& error) {
      log_debug(error.what());  // Its sessions go on with what it named before.
    }
  }
  std::vector<std::string> paths;
  paths.reserve(written_at_.size());
  for (const auto& [path, time] : written_at_) {
    paths.push_back(path);
  }
  return paths;
}

void ServedAgents::note_paths(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    written_at_.try_emplace(path, last_written(path));
  }
}

std::optional<Journal> load_claimed(const OpenStore& storage, const ServedAgents& agents,
                                    const Ownership& owner) {
  const Log log = find_session(storage, owner.session);
  const Session session = current_state(log);
  if (!is_leaving(*log.store, log.id, session.lifecycle) && can_go_on(log, session)) {
    // Taking over from a process that has died gives a failed step no new try either.
    const bool is_woken = status_of(session) == Status::interrupted
                              ? has_stuck_steps(session) && !has_mail(log, session)
                              : !has_word_from_person(log, session);
    return agents.resume(owner, session, {.id = log.id, .is_woken = is_woken});
  }
  // A commit shows that its inbox has been seen.
  Journal journal(*log.store, owner, load_state(log));
  take_in_inbox(journal);
  Journal::commit_all({&journal});
  return std::nullopt;
}

std::optional<Journal> load_woken(const OpenStore& storage, const ServedAgents& agents,
                                  const std::string& id) {
  std::optional<Ownership> owner;
  try {
    const Log log = find_session(storage, id);
    if (const Session session = current_state(log);
        can_go_on(log, session) && agents.can_run(session)) {
      owner = log.store->own(id);
    }
  } catch (const Error& error) {
    log_debug(error.what());  // Its owner will read the inbox, or the next claim will.
  }
  return owner ? load_claimed(storage, agents, *owner) : std::nullopt;
}

void set_timers_back(Store& store, const ServedAgents& agents, const std::stop_token& stop) {
  const auto set_back = [&](const Listed& listed) {
    try {
      const std::optional<Log> before = open_log(store, listed.session);
      const Session seen = before ? load_state(*before) : Session();
      if (is_ahead_of_clock(seen, wall_clock()) &&
          (agents.of(seen) != nullptr || agents.can_run(seen))) {
        Ownership owner = store.own(listed.session);
        if (const std::optional<Log> log = open_log(store, listed.session)) {
          Journal journal(store, std::move(owner), load_state(*log));
          record_checked(journal, ClockSetBack{});
          journal.commit();
        }
      }
    } catch (const Error& error) {
      log_debug(error.what());  // An owner sees the clock for itself.
    }
    return !stop.stop_requested();
  };
  for (const Status status : {Status::sleeping, Status::waiting}) {
    find_sessions(store, {.status = status, .since = wall_clock() + clock_slack}, {}, set_back);
  }
}

std::optional<Milliseconds> next_activity(Store& store, const ServedAgents* claiming,
                                          const std::string& id) {
  const std::optional<Log> log = open_log(store, id);
  if (!log || (log->summary.status == Status::done && log->head.inbox.empty())) {
    return std::nullopt;
  }
  const Session session = current_state(*log);
  const bool is_served = claiming != nullptr && claiming->can_run(session);
  if (status_of(session) == Status::running || (is_served && can_go_on(*log, session))) {
    return 0;
  }
  const std::optional<Milliseconds> wake_at = wake_time(session);
  if (status_of(session) != Status::sleeping || !wake_at || (!is_served && is_abandoned(*log))) {
    return std::nullopt;
  }
  return *wake_at <= wall_clock() + longest_awaited_sleep || has_outage(*log, session)
             ? wake_at
             : std::nullopt;
}

}  // namespace perdure
