#include "checkpoints/postgres/owners.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <ranges>

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoints/records.hpp"
#include "support/hash.hpp"
#include "support/os/lock.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::string lock_name(std::int64_t holder) { return fmt::format("holder:{}", holder); }

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return to_utf8(name.data());
}

// A holder keeps the file open, so while it lives no other file of this kernel has these numbers.
std::string site_of(const std::string& lock_file) {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat file{};
  if (boot.empty() || stat(lock_file.c_str(), &file) != 0) {
    return random_name(26);
  }
  return fmt::format("{} {} {}:{}", host_name(), boot, file.st_dev, file.st_ino);
}

}  // namespace

std::string agent_key(const std::string& name) {
  const bool fits = name.size() <= 200 && is_utf8(name) && name.find('\0') == std::string::npos;
  return fits ? name : digest(name);
}

Owners::Owners(const Address& address, std::string lock_file)
    : address_(address), lock_file_(std::move(lock_file)), client_(address) {}

Owners::~Owners() {
  keeper_.reset();
  if (holder_ && holder_->lease->holds()) {
    client_.attempt("select leave($1)", {holder_->lease->holder()});
  }
}

Ownership Owners::own(const std::string& session) {
  Json taken = write_under(live_lease(), "own", {session});
  if (taken.is_null()) {
    evict();
    taken = write_under(live_lease(), "own", {session});
  }
  if (taken.is_null()) {
    throw session_is_busy(session);
  }
  return admit(taken);
}

std::vector<Ownership> Owners::claim(const std::vector<std::string>& agents,
                                     const std::set<std::string>& except, std::size_t count) {
  Lease& lease = live_lease();
  evict();
  std::set<std::string> keys;
  std::ranges::transform(agents, std::inserter(keys, keys.end()), agent_key);
  const Json taken = write_under(
      lease, "claim", {array_of(SqlType::text, keys), array_of(SqlType::text, except), count});
  std::vector<Ownership> owners;
  for (const Json& one : taken.items()) {
    owners.push_back(admit(one));
  }
  return owners;
}

bool Owners::is_owned(const std::string& session) {
  catch_up();
  const Rows rows = client_.retrying(
      "select h.id, h.site from sessions s join holders h on h.id = s.holder "
      "where s.id = $1 and h.expires_at > clock_timestamp()",
      {session});
  return rows.size() > 0 && (rows.bytes(0, 1) != site_of(lock_file_) ||
                             is_locked(lock_file_, lock_name(rows.number(0, 0))));
}

int Owners::bell() {
  keeper().listen();
  return keeper().bell();
}

Lease& Owners::lease_of(const Ownership& owner) {
  client_.require_calm();
  // Epochs only rise, across all sessions, so a lower one was taken under an earlier lease.
  if (!holder_ || owner.epoch < holder_->first_epoch || !holder_->lease->holds()) {
    throw lease_is_over();
  }
  return *holder_->lease;
}

Json Owners::write_under(Lease& lease, const std::string& function, Parameters parameters) {
  catch_up();
  parameters.insert(parameters.begin(), lease.holder());
  try {
    return client_.write(function, std::move(parameters));
  } catch (const SqlError& error) {
    if (error.is(lease_over_state)) {
      lease.end();
      throw lease_is_over();
    }
    if (error.kind() == Error::Kind::unavailable) {
      caught_up_at_ = 0;
    }
    throw;
  }
}

bool Owners::may_have_mail(const std::string& session) {
  keeper().listen();
  const Mail mail = keeper().take_mail();
  for (const std::string& recipient : mail.sessions) {
    note_mail(recipient, true);
  }
  if (mail.for_anyone) {
    std::ranges::fill(held_ | std::views::values, true);
  }
  const auto found = held_.find(session);
  return found == held_.end() || found->second;
}

void Owners::note_mail(const std::string& session, bool may_have) {
  if (const auto found = held_.find(session); found != held_.end()) {
    found->second = may_have;
  }
}

LeaseKeeper& Owners::keeper() { return keeper_ ? *keeper_ : keeper_.emplace(address_, length_); }

// A lease that has ended is never renewed. The process goes on as a new holder, and the old one's
// lock stays for as long as any of its sessions is in use here.
Lease& Owners::live_lease() {
  client_.require_calm();
  if (!holder_ || !holder_->lease->holds()) {
    held_.clear();
    holder_.reset();
    const std::int64_t id = random_id();
    auto holder = std::make_shared<Holder>();
    holder->lock = try_exclusive_lock(lock_file_, lock_name(id));
    site_ = site_of(lock_file_);
    const Milliseconds asked_at = boot_clock();
    client_.retrying("select enrol($1, $2, $3, $4)",
                     {id, site_, fmt::format("{} {}", host_name(), getpid()), length_});
    holder->lease = std::make_shared<Lease>(id, length_, asked_at);
    keeper().keep(holder->lease);
    holder_ = std::move(holder);
    caught_up_at_ = client_.times_connected();
  }
  return *holder_->lease;
}

// A release can be lost with its connection or in the server's crash, and a claim can succeed after
// its caller gave up. Either would leave a session with a live holder that does not know of it.
void Owners::catch_up() {
  if (holder_ && caught_up_at_ != client_.times_connected() && holder_->lease->holds()) {
    const std::uint64_t connection = client_.times_connected();
    client_.write("hold_only",
                  {holder_->lease->holder(), array_of(SqlType::text, held_ | std::views::keys)});
    caught_up_at_ = connection;
  }
}

// Frees the sessions of holders whose leases have run out, and of those here that have died.
void Owners::evict() {
  const Rows rows = client_.retrying(
      "select id, site = $1, expires_at <= clock_timestamp() from holders "
      "where site = $1 or expires_at <= clock_timestamp()",
      {site_});
  std::vector<std::int64_t> dead;
  bool any_expired = false;
  for (int row = 0; row < rows.size(); ++row) {
    any_expired = any_expired || rows.flag(row, 2);
    // If the file has been replaced, a lock that is free in the new one says nothing.
    if (rows.flag(row, 1) && !is_locked(lock_file_, lock_name(rows.number(row, 0))) &&
        site_of(lock_file_) == site_) {
      dead.push_back(rows.number(row, 0));
    }
  }
  if (any_expired || !dead.empty()) {
    client_.write("evict", {array_of(SqlType::bigint, dead)});
  }
}

Ownership Owners::admit(const Json& taken) {
  Ownership owner;
  owner.session = taken["session"].text();
  owner.epoch = static_cast<std::uint64_t>(taken["epoch"].integer().value());
  owner.wake_count = static_cast<std::uint64_t>(taken["pokes"].integer().value());
  owner.takeovers = static_cast<std::uint64_t>(taken["takeovers"].integer().value());
  if (const std::optional<Milliseconds> age = taken["contested_ago"].integer()) {
    owner.contested_at = wall_clock() - *age;
  }
  holder_->first_epoch = std::min(holder_->first_epoch, owner.epoch);
  held_[owner.session] = taken["has_mail"].is_true();
  client_.depend_on(holder_->lease);
  owner.lock = std::shared_ptr<Holder>(
      holder_.get(), [self = shared_from_this(), session = owner.session, holder = holder_,
                      epoch = owner.epoch](Holder*) { self->release(session, holder, epoch); });
  return owner;
}

// After the lease, it is left to whoever evicts the holder, as calls may have outlived it.
void Owners::release(const std::string& session, const std::shared_ptr<Holder>& holder,
                     std::uint64_t epoch) noexcept {
  if (holder != holder_) {
    return;
  }
  held_.erase(session);
  if (!holder->lease->holds()) {
    return;
  }
  if (!client_.attempt("select release($1, $2)", {session, epoch})) {
    caught_up_at_ = 0;
  }
  if (held_.empty()) {
    client_.depend_on(nullptr);
  }
}

}  // namespace perdure
