#pragma once

// Which sessions a server or a worker may run, and how it takes them up. All of this reads files or
// the store, and so blocks.

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/sessions/input.hpp"
#include "runtime/sessions/open_store.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure {

struct ServedAgent {
  std::string name;
  std::string file;  // Absolute.
};

// Each session brings its own variables, so null takes the place of those without a value.
[[nodiscard]] Definition read_served(const std::string& file);

// An outside program's. `settings` has what an agent file would under `schedules`, `notify` and the
// `limits` on sessions at once. Throws bad input.
[[nodiscard]] Definition program_definition(const std::string& name, const Json& settings = {});

// The agent files that a server or a worker was started with, and which sessions are theirs. Any
// thread may call the const methods, and the loop's calls paths(). The store outlives it.
class ServedAgents {
 public:
  // Throws bad input for a file that is not an agent, and for two of one name. A variable without a
  // value passes, as each session can bring its own.
  ServedAgents(const OpenStore& storage, const std::vector<std::string>& files,
               bool is_private = false);

  // Whether their server is one program's own, so that its sessions do not count as served.
  [[nodiscard]] bool is_private() const { return is_private_; }

  [[nodiscard]] const std::vector<ServedAgent>& all() const { return agents_; }
  [[nodiscard]] std::vector<std::string> names() const;

  // As read_served() gives it. The file is read again when it, or one that it names, has changed.
  // If it no longer reads, the last definition stands.
  [[nodiscard]] std::shared_ptr<const Definition> definition(const ServedAgent& agent) const;

  // Those of all agents, and of the workflows.
  [[nodiscard]] std::vector<std::shared_ptr<const Definition>> definitions() const;

  // By those definitions, for the agents that limit their sessions.
  [[nodiscard]] Quotas quotas() const;

  // Null if there is none.
  [[nodiscard]] const ServedAgent* named(std::string_view name) const;

  // The one that the session was begun with. After a move, the one of its name. Null if neither.
  [[nodiscard]] const ServedAgent* of(const Session& session) const;

  // As resume_owned(), with the session's served agent. If that file no longer reads, the session
  // goes on with the agent that it had. `session` is its current_state().
  [[nodiscard]] Journal resume(const Ownership& owner, const Session& session, Input input) const;

  // Notes that one more worker runs an agent's functions, or with null a workflow, or that one no
  // longer does.
  void add_worker(const std::string& name, std::shared_ptr<const Caller> functions);
  void remove_worker(const std::string& name);

  // Stores what a worker has for an agent, for the other servers of the store and for later ones.
  void publish(const ServedAgent& agent, const Caller& functions) const;

  // What the workers here have, or else what the latest of any server published; null if none has.
  // So a session that begins during a deploy, or at a server with no worker, has its functions.
  [[nodiscard]] std::shared_ptr<const Caller> functions_of(const std::string& name) const;

  // The names under which sessions with functions can be claimed now.
  [[nodiscard]] std::vector<std::string> worker_queues() const;

  // A workflow's definition outlasts its worker too. Null if none of that name was registered.
  void define_workflow(Definition definition);
  [[nodiscard]] std::shared_ptr<const Definition> workflow(const std::string& name) const;

  // Whether it needs no program, or one of a kind that has registered.
  [[nodiscard]] bool has_program_for(const Session& session) const;

  // Whether it can run here now, with no request that attends it.
  [[nodiscard]] bool can_run(const Session& session) const;

  // The files, and all that they name. They are read again when one has changed, and no path is
  // ever forgotten.
  [[nodiscard]] std::vector<std::string> paths();

 private:
  struct Registration {
    std::shared_ptr<const Caller> functions;
    std::shared_ptr<const Definition> workflow;
    std::size_t workers = 0;
  };

  [[nodiscard]] std::optional<Registration> registration_of(const std::string& name) const;
  using WriteTimes = std::map<std::string, std::filesystem::file_time_type>;  // By path.
  struct Edition {
    std::shared_ptr<const Definition> definition;
    WriteTimes written_at;
  };

  void note_paths(const std::vector<std::string>& paths);

  const OpenStore* storage_;
  bool is_private_;
  std::vector<std::string> files_;  // As they were given.
  std::vector<ServedAgent> agents_;
  mutable std::mutex registering_;
  mutable std::map<std::string, Registration> registered_;  // By name.
  WriteTimes written_at_;
  mutable std::mutex editions_mutex_;                // Never held while a file is read.
  mutable std::map<std::string, Edition> editions_;  // By file.
};

// What a Fleet asks of the store about a session that it does not run. These block, so they are for
// a pool, and any thread may use them.

// Resumes a session that was claimed, if it can go on. Otherwise it takes in the session's inbox
// and lets it go.
[[nodiscard]] std::optional<Journal> load_claimed(const OpenStore& storage,
                                                  const ServedAgents& agents,
                                                  const Ownership& owner);

// The same for one that nobody has claimed, if it is one of these agents' and has no owner.
[[nodiscard]] std::optional<Journal> load_woken(const OpenStore& storage,
                                                const ServedAgents& agents, const std::string& id);

// After the clock was set back: moves the timers of these agents' stopped sessions with it.
void set_timers_back(Store& store, const ServedAgents& agents, const std::stop_token& stop);

// When it next runs without a person's help: 0 if it does now or is about to, the end of a sleep
// that is short or for an outage, or else nothing. It counts on a process that claims for these
// agents, unless they are null.
[[nodiscard]] std::optional<Milliseconds> next_activity(Store& store, const ServedAgents* claiming,
                                                        const std::string& id);

}  // namespace perdure
