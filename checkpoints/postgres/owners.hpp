#pragma once

// Takes sessions, and lets them go. Any thread may call. Each Ownership keeps the Owners alive, and
// with it the Client.

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checkpoints/postgres/client.hpp"
#include "checkpoints/store.hpp"

namespace perdure {

// A process as the holder of sessions. The lock tells others on this machine that it is alive.
struct Holder {
  std::shared_ptr<Lease> lease;
  Descriptor lock;
  std::uint64_t first_epoch = UINT64_MAX;  // Of the sessions that it has taken.
};

class Owners : public std::enable_shared_from_this<Owners> {
 public:
  Owners(const Address& address, std::string lock_file, const TermsOf& terms_of);
  Owners(const Owners&) = delete;
  Owners& operator=(const Owners&) = delete;
  ~Owners();

  [[nodiscard]] Client& client() { return client_; }

  // As in Store.
  [[nodiscard]] Ownership own(const std::string& session);
  [[nodiscard]] std::vector<Ownership> claim(const std::vector<std::string>& agents,
                                             const std::set<std::string>& except, std::size_t count,
                                             const Quotas& quotas);
  [[nodiscard]] bool take_place(const Ownership& owner, const Quota& quota,
                                const std::string& user);
  [[nodiscard]] bool is_owned(const std::string& session);

  // Client::write, for a function whose first parameter is the holder.
  Json write_under(Lease& lease, std::string_view function, Parameters parameters);

  // None of the rest waits for the network, or for a thread that does.

  [[nodiscard]] int work_ready_fd();

  // The lease under which `owner` was taken. Throws `unavailable` unless it holds.
  std::shared_ptr<Lease> lease_of(const Ownership& owner);

  // It goes by notifications, and by what it has been told.
  [[nodiscard]] bool may_have_mail(const std::string& session);

  // Take the mail_count() before asking the database, and pass it on with the answer. News of mail
  // that came in between then outweighs an answer that there is none.
  [[nodiscard]] std::uint64_t mail_count() const { return mail_count_; }
  void note_mail(const std::string& session, bool has_mail, std::uint64_t asked_at);

 private:
  LeaseKeeper& keeper();
  std::shared_ptr<Holder> holder();
  void catch_up();
  void release(const std::string& session, const std::shared_ptr<Holder>& holder,
               std::uint64_t epoch) noexcept;

  // For these, the caller has `taking_`.
  std::shared_ptr<Lease> live_lease();
  void evict();
  Ownership admit(const Json& taken, std::uint64_t asked_at);

  Address address_;
  std::string lock_file_;
  Milliseconds length_ = lease_length();
  Client client_;
  std::atomic<std::uint64_t> mail_count_ = 0;
  std::atomic<std::uint64_t> caught_up_at_ = 0;  // As of which connection the database agrees.
  std::atomic<bool> is_in_doubt_ = false;        // Whether a claim or a release took effect.

  // Held while sessions are taken, or the database is told which ones are held.
  std::recursive_mutex taking_;
  std::string site_;  // The same for just those processes that can see each other's locks.
  std::map<std::string, std::string> last_lanes_;  // By agent_key(): the one with the latest turn.

  std::mutex mutex_;  // For the rest. It is never held across a round trip.
  std::optional<LeaseKeeper> keeper_;
  std::shared_ptr<Holder> holder_;
  // The sessions of `holder_`, with the mail_count() at the last news of mail for each, or 0.
  std::map<std::string, std::uint64_t> held_;
};

// How an agent's name is stored: as it is, unless `text` or an index could not hold it.
[[nodiscard]] std::string agent_key(const std::string& name);

}  // namespace perdure
