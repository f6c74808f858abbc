#pragma once

// From a URL to a connection of libpq. A Dialing belongs to one thread at a time.

#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "support/time.hpp"

struct pg_conn;

namespace perdure {

// libpq's keywords and their values. It may hold a password, so no message is made from it.
using Address = std::map<std::string, std::string>;

// Adds the keepalives that the URL does not set. Throws bad input, without quoting it.
[[nodiscard]] Address parse_address(const std::string& url);

using Link = std::unique_ptr<pg_conn, void (*)(pg_conn*)>;

struct Dialed {
  Link link{nullptr, nullptr};
  std::string failure;   // If there is no link.
  bool refused = false;  // The server is up, and will not have this user or database.
  bool is_slow = false;  // It did not answer in time, or it is starting.
};

// Connects on a thread of its own. libpq cannot look a name up without blocking, and a caller that
// hangs there for longer than its lease could not stop its tools.
class Dialing {
 public:
  explicit Dialing(const Address& address);
  Dialing(const Dialing&) = delete;
  Dialing& operator=(const Dialing&) = delete;

  // A process should not end while a thread is inside its TLS or Kerberos library, and neither
  // should a hung server hold it up. So this waits for a second, and then leaves the thread behind.
  ~Dialing();

  // Nothing if it takes longer. The outcome is given once.
  [[nodiscard]] std::optional<Dialed> await(Milliseconds patience);

 private:
  std::future<Dialed> outcome_;
  std::thread thread_;
};

// The first line of libpq's last complaint.
[[nodiscard]] std::string complaint_of(const pg_conn* link);

}  // namespace perdure
