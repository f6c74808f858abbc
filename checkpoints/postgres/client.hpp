#pragma once

#include <memory>
#include <string>

#include "checkpoints/postgres/connection.hpp"
#include "checkpoints/postgres/lease.hpp"
#include "support/json.hpp"

namespace perdure {

// Positive, and unique among processes.
[[nodiscard]] std::int64_t random_id();

// The store's connection, and how long it keeps trying. Its caller is the event loop, so every call
// is bounded, and then throws `unavailable`:
//
// - While sessions are held, it reconnects until the lease ends. For a second after that every call
//   throws at once, so that the loop is free to stop their tools before anyone takes over.
// - Otherwise it tries for three seconds, and after such a failure just once for each call.
class Client {
 public:
  // Creates or migrates the schema.
  explicit Client(const Address& address);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // For what does no harm when it is repeated.
  Rows retrying(const std::string& statement, const Parameters& parameters);

  // Calls a function of the schema exactly once, and gives its answer. The call has a number, which
  // is stored with the answer in the same transaction, and a retry finds that instead of running.
  Json write(const std::string& function, Parameters parameters);

  // One try, if there is a connection. False if it may not have been carried out.
  bool attempt(const std::string& statement, const Parameters& parameters) noexcept;

  // The lease under which sessions are held, or null while none is.
  void depend_on(std::shared_ptr<Lease> lease) { lease_ = std::move(lease); }

  // Throws `unavailable` in the second after the lease has ended. No I/O.
  void require_calm();

  [[nodiscard]] std::uint64_t times_connected() const { return connection_.times_opened(); }

 private:
  void give_up_lease();
  void persist(const std::function<void(const Deadline&)>& work);

  Connection connection_;
  std::shared_ptr<Lease> lease_;
  Milliseconds calm_at_ = 0;
  bool down_ = false;
  std::int64_t id_ = random_id();
  std::int64_t writes_ = 0;
};

[[nodiscard]] Error lease_is_over();

}  // namespace perdure
