#pragma once

// The store's connections, and how long they keep trying. Any thread may call, and waits while all
// connections are taken. Every call is bounded, and then throws `unavailable`:
//
// - While sessions are held, it reconnects until the lease ends. For a second after that every call
//   throws at once, so that their tools are stopped before anything else is tried.
// - Otherwise it tries for three seconds, or for a minute if the server may be waking from a pause.
//   After such a failure it tries just once for each call.

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "checkpoints/postgres/connection.hpp"
#include "checkpoints/postgres/lease.hpp"
#include "checkpoints/postgres/store.hpp"
#include "support/json.hpp"

namespace perdure {

// Positive, and unique among processes.
[[nodiscard]] std::int64_t random_id();

class Client {
 public:
  // Creates or migrates the schema.
  Client(const Address& address, const TermsOf& terms_of);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Runs the statement() of this name.
  Rows read(std::string_view name, const Parameters& parameters);

  // These three call a function of the schema. This one is for what does no harm when repeated.
  void call(std::string_view function, const Parameters& parameters);

  // Exactly once, and gives its answer. The call has a number, which is stored with the answer in
  // the same transaction, and a retry finds that instead of running.
  Json write(std::string_view function, Parameters parameters);

  // One try, if there is a connection. False if it may not have been carried out.
  bool attempt(std::string_view function, const Parameters& parameters) noexcept;

  // The lease under which sessions are held, or null while none is. These two never wait.
  void depend_on(std::shared_ptr<Lease> lease);
  void throw_if_lease_just_expired();

  // It rises with each connection that is made, after which the server may have lost what it had
  // not synced.
  [[nodiscard]] std::uint64_t times_connected() const { return times_connected_; }

 private:
  // A connection, and the numbering of its writes.
  struct Channel {
    explicit Channel(const Address& address) : connection(address) {}
    Connection connection;
    std::int64_t id = random_id();
    std::int64_t writes = 0;
  };
  using Loan = std::unique_ptr<Channel, std::function<void(Channel*)>>;
  using Work = std::function<void(Connection&, const Deadline&)>;

  [[nodiscard]] Loan borrow(const Deadline& deadline);
  [[nodiscard]] Loan borrow();
  [[nodiscard]] std::shared_ptr<Lease> lease();
  [[nodiscard]] Deadline within(Milliseconds time);
  void give_up(const std::shared_ptr<Lease>& lease);
  Rows run(Channel& channel, const std::string& text, const Parameters& parameters);
  void persist(Connection& connection, const Work& work);

  std::list<Channel> channels_;
  std::atomic<bool> is_down_ = false;
  std::atomic<std::uint64_t> times_connected_ = 0;
  std::atomic<Milliseconds> refusing_until_ = 0;

  std::mutex mutex_;  // For the rest. It is never held across a round trip.
  std::condition_variable returned_;
  std::vector<Channel*> idle_;  // The last is lent first, so a lone thread opens only one.
  std::shared_ptr<Lease> lease_;
};

[[nodiscard]] Error lease_is_over();

}  // namespace perdure
