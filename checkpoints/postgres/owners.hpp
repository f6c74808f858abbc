#pragma once

#include <map>
#include <memory>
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

// Takes sessions, and lets them go. Each Ownership keeps this alive, and this the Client.
class Owners : public std::enable_shared_from_this<Owners> {
 public:
  Owners(const Address& address, std::string lock_file);
  Owners(const Owners&) = delete;
  Owners& operator=(const Owners&) = delete;
  ~Owners();

  [[nodiscard]] Client& client() { return client_; }

  // As in Store.
  [[nodiscard]] Ownership own(const std::string& session);
  [[nodiscard]] std::vector<Ownership> claim(const std::vector<std::string>& agents,
                                             const std::set<std::string>& except,
                                             std::size_t count);
  [[nodiscard]] bool is_owned(const std::string& session);
  [[nodiscard]] int bell();

  // The lease under which `owner` was taken. Throws `unavailable` unless it holds. No I/O.
  Lease& lease_of(const Ownership& owner);

  // Client::write, for a function whose first parameter is the holder.
  Json write_under(Lease& lease, const std::string& function, Parameters parameters);

  // Asks the database nothing: it goes by notifications, and by what it has been told.
  [[nodiscard]] bool may_have_mail(const std::string& session);
  void note_mail(const std::string& session, bool may_have);

 private:
  LeaseKeeper& keeper();
  Lease& live_lease();
  void catch_up();
  void evict();
  Ownership admit(const Json& taken);
  void release(const std::string& session, const std::shared_ptr<Holder>& holder,
               std::uint64_t epoch) noexcept;

  Address address_;
  std::string lock_file_;
  Milliseconds length_ = lease_length();
  Client client_;
  std::string site_;  // The same for just those processes that can see each other's locks.
  std::optional<LeaseKeeper> keeper_;
  std::shared_ptr<Holder> holder_;
  std::map<std::string, bool> held_;  // The sessions of `holder_`, and whether each may have mail.
  std::uint64_t caught_up_at_ = 0;    // As of which connection the database agrees with those.
};

// How an agent's name is stored: as it is, unless `text` or an index could not hold it.
[[nodiscard]] std::string agent_key(const std::string& name);

}  // namespace perdure
