#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/session.hpp"
#include "perdure/tool.hpp"

namespace perdure::api {

// Give either `file` or `toml`.
struct Agent {
  std::string file;
  std::string toml;         // An agent file's text, with absolute paths and no secret values.
  std::vector<Tool> tools;  // Besides those that it defines.
};

struct RunOptions {
  std::map<std::string, std::string> variables;
  std::vector<std::string> pins;
  std::string workspace;  // In place of the agent's.
  // Gets the model's text as it is written. An exception leaves the run as a crash would.
  std::function<void(std::string_view)> on_text;
  // Any thread may request the stop. Calls with effects finish, and the session is `interrupted`.
  std::stop_token stop;
};

// The sessions in one store, which other processes may use meanwhile, `perdure` among them.
//
// One thread at a time may use a Store, and a process can have only one open for each location. A
// tool may call the Store that runs it. No argument is kept after a function has returned.
//
// Every function throws Error if it cannot be done. Whatever ends a run, be it an exception or the
// process's death, running it again goes on from the last commit.
class Store {
 public:
  // `location` is what `perdure --store` takes. The store is created if need be.
  explicit Store(const std::string& location);
  Store(Store&& other) noexcept;  // `other` can then only be assigned to or destroyed.
  Store& operator=(Store&& other) noexcept;
  ~Store();

  // Runs until the session is done, fails, waits for a person or an event, or is stopped. It stays
  // through a sleep. If `id` exists with
  // the same agent name, task and variables, this resumes it. An empty one gets a random one.
  Session run(const Agent& agent, const std::string& id, const std::string& task,
              const RunOptions& options = {});

  // The same for a session that exists, with `agent` in place of the one that it had.
  Session resume(const Agent& agent, const std::string& id, const std::string& message = {},
                 const RunOptions& options = {});

  // These record a decision durably. The session's present or next run acts on it.
  void approve(const std::string& id, const std::string& call, const std::string& new_json = {});
  void deny(const std::string& id, const std::string& call, const std::string& reason = {});
  void answer(const std::string& id, const std::string& call, const std::string& text);
  void settle(const std::string& id, const std::string& call, bool happened,
              const std::string& result = {});
  void cancel(const std::string& id);

  // Cancels it, and undoes what its steps have done, latest first. This makes those calls, unless
  // another run has the session and so makes them.
  Session cancel_and_undo(const Agent& agent, const std::string& id,
                          const RunOptions& options = {});

  // Sends an event, which is kept until the session waits for it. Sent again with the same name and
  // key, it counts once.
  void signal(const std::string& id, const std::string& name, const std::string& json = {},
              const std::string& key = {});

  [[nodiscard]] Session show(const std::string& id) const;
  [[nodiscard]] std::vector<Summary> list(const Filter& filter = {}) const;  // Latest first.

  enum class By { agent, user, day };
  [[nodiscard]] std::vector<Spent> usage(By by = By::agent, const std::string& user = {},
                                         const std::string& since = {}) const;
  void remove(const std::string& id);

  // As `perdure erase`: removes the user's sessions, notes and files, and their bytes on the disk.
  // It throws if those remain, since another process has the store open.
  void erase_user(const std::string& user);

  enum class Export { copy, move };  // After a move, the session no longer runs in this store.

  // Writes a bundle, whole or not at all, to a file or to s3://BUCKET/KEY.
  void export_session(const std::string& id, const std::string& target, Export how = Export::copy);

  // Runs nothing, and nothing that the bundle names ever runs: `resume` brings your own agent.
  // An empty `id` keeps the bundle's, and an empty `workspace` has one chosen for its files.
  Session import_session(const std::string& source, const std::string& id = {},
                         const std::string& workspace = {});

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace perdure::api
