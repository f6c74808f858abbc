#pragma once

// Following the sessions of a Fleet as they run. Nothing is kept for a watcher that comes late.

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "state/session.hpp"
#include "support/os/event_loop.hpp"

namespace perdure {

struct Watcher {
  std::function<void(const Session&, const Entry&)> on_entry = [](const Session&, const Entry&) {};
  std::function<void(std::string_view)> on_text = [](std::string_view) {};
  // Its run here has ended. `failure` is empty unless the store or this machine ended it.
  std::function<void(const std::string& failure)> on_stop = [](const std::string&) {};
  // What a function says of its call while that runs. It is not stored.
  std::function<void(const std::string& call, const std::string& text)> on_progress =
      [](const std::string&, const std::string&) {};
  std::function<void()> on_retry = [] {};
};

// Who follows which session. It is for the loop's thread, and its handles may outlive it.
class Watchers {
 public:
  [[nodiscard]] Handle add(const std::string& id, Watcher watcher);

  // A watcher may drop itself or another meanwhile.
  void tell(const std::string& id, const std::function<void(const Watcher&)>& news) const;

 private:
  using BySession = std::multimap<std::string, std::weak_ptr<Watcher>>;

  std::shared_ptr<BySession> all_ = std::make_shared<BySession>();
};

}  // namespace perdure
