#include "checkpoints/postgres/owners.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <ranges>

#include <fmt/format.h>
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

Owners::Owners(const Address& address, std::string lock_file, const TermsOf& terms_of)
    : address_(address), lock_file_(std::move(lock_file)), client_(address, terms_of) {}

Owners::~Owners() {
  keeper_.reset();
  if (holder_ && holder_->lease->holds()) {
    client_.attempt("leave", {holder_->lease->holder()});
  }
}

Ownership Owners::own(const std::string& session) {
  const std::scoped_lock taking(taking_);
  const std::uint64_t asked_at = mail_count();
  Json taken = write_under(*live_lease(), "own", {session});
  if (taken.is_null()) {
    evict();
    taken = write_under(*live_lease(), "own", {session});
  }
  if (taken.is_null()) {
    throw session_is_busy(session);
  }
  return admit(taken, asked_at);
}

std::vector<Ownership> Owners::claim(const std::vector<std::string>& agents,
                                     const std::set<std::string>& except, std::size_t count,
                                     const Quotas& quotas) {
  const std::scoped_lock taking(taking_);
  const std::uint64_t asked_at = mail_count();
  const std::shared_ptr<Lease> lease = live_lease();
  evict();
  using enum SqlType;
  Columns columns({text, text, bigint, bigint, text});
  // One statement counts a quota's places once, so it can serve only one of that quota's names.
  std::set<std::string> counted;
  std::vector<std::string> later;
  for (const std::string& agent : std::set(agents.begin(), agents.end())) {
    const std::string key = agent_key(agent);
    const auto quota = quotas.find(agent);
    if (quota == quotas.end()) {
      columns.add({key, std::nullopt, 0, 0, last_lanes_[key]});
    } else if (const auto& [name, total, per_user] = quota->second; counted.insert(name).second) {
      columns.add({key, agent_key(name), total, per_user, last_lanes_[key]});
    } else {
      later.push_back(agent);
    }
  }
  Parameters parameters;
  columns.move_to(parameters);
  parameters.insert(parameters.end(), {array_of(SqlType::text, except), count, wall_clock()});
  const Json taken = write_under(*lease, "claim", std::move(parameters));
  std::vector<Ownership> owners;
  for (const Json& one : taken.items()) {
    last_lanes_[one["agent"].text()] = one["lane"].text();
    owners.push_back(admit(one, asked_at));
  }
  if (!later.empty() && owners.size() < count) {
    std::ranges::move(claim(later, except, count - owners.size(), quotas),
                      std::back_inserter(owners));
  }
  return owners;
}

// The places may be those of a process that has died. They are then free for the next try.
bool Owners::take_place(const Ownership& owner, const Quota& quota, const std::string& user) {
  const bool has_place = write_under(*lease_of(owner), "take_place",
                                     {owner.session, owner.epoch, agent_key(quota.agent),
                                      lane_of(user), quota.sessions, quota.sessions_per_user})
                             .is_true();
  if (!has_place) {
    const std::scoped_lock taking(taking_);
    evict();
  }
  return has_place;
}

bool Owners::is_owned(const std::string& session) {
  catch_up();
  const Rows rows = client_.read("holder_of", {session});
  return rows.size() > 0 && (rows.bytes(0, 1) != site_of(lock_file_) ||
                             is_locked(lock_file_, lock_name(rows.number(0, 0))));
}

int Owners::work_ready_fd() {
  keeper().listen();
  return keeper().work_ready_fd();
}

std::shared_ptr<Lease> Owners::lease_of(const Ownership& owner) {
  client_.throw_if_lease_just_expired();
  const std::scoped_lock lock(mutex_);
  // Epochs only rise, across all sessions, so a lower one was taken under an earlier lease.
  if (!holder_ || owner.epoch < holder_->first_epoch || !holder_->lease->holds()) {
    throw lease_is_over();
  }
  return holder_->lease;
}

Json Owners::write_under(Lease& lease, std::string_view function, Parameters parameters) {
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
      is_in_doubt_ = true;
    }
    throw;
  }
}

bool Owners::may_have_mail(const std::string& session) {
  LeaseKeeper& listener = keeper();
  listener.listen();
  const std::scoped_lock lock(mutex_);
  const Mail mail = listener.take_mail();
  if (mail.for_anyone) {
    std::ranges::fill(held_ | std::views::values, ++mail_count_);
  }
  for (const std::string& recipient : mail.sessions) {
    ++mail_count_;
    if (held_.contains(recipient)) {
      held_[recipient] = mail_count_;
    }
  }
  const auto found = held_.find(session);
  return found == held_.end() || found->second > 0;
}

void Owners::note_mail(const std::string& session, bool has_mail, std::uint64_t asked_at) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t news = has_mail ? ++mail_count_ : 0;
  if (const auto found = held_.find(session);
      found != held_.end() && (has_mail || found->second <= asked_at)) {
    found->second = news;
  }
}

LeaseKeeper& Owners::keeper() {
  const std::scoped_lock lock(mutex_);
  return keeper_ ? *keeper_ : keeper_.emplace(address_, length_);
}

std::shared_ptr<Holder> Owners::holder() {
  const std::scoped_lock lock(mutex_);
  return holder_;
}

// A lease that has ended is never renewed. The process goes on as a new holder, and the old one's
// lock stays for as long as any of its sessions is in use here.
std::shared_ptr<Lease> Owners::live_lease() {
  client_.throw_if_lease_just_expired();
  if (const std::shared_ptr<Holder> present = holder(); present && present->lease->holds()) {
    return present->lease;
  }
  const auto replace_holder = [&](std::shared_ptr<Holder> next) {
    const std::scoped_lock lock(mutex_);
    held_.clear();
    holder_ = std::move(next);
  };
  replace_holder(nullptr);
  const std::int64_t id = random_id();
  const auto next = std::make_shared<Holder>();
  next->lock = try_exclusive_lock(lock_file_, lock_name(id));
  site_ = site_of(lock_file_);
  const Milliseconds asked_at = boot_clock();
  client_.call("enrol", {id, site_, fmt::format("{} {}", host_name(), getpid()), length_});
  next->lease = std::make_shared<Lease>(id, length_, asked_at);
  keeper().keep(next->lease);
  caught_up_at_ = client_.times_connected();
  is_in_doubt_ = false;
  replace_holder(next);
  return next->lease;
}

// A release can be lost with its connection or in the server's crash, and a claim can succeed after
// its caller gave up. Either would leave a session with a live holder that does not know of it.
void Owners::catch_up() {
  const auto is_due = [&] { return is_in_doubt_ || caught_up_at_ != client_.times_connected(); };
  if (!is_due()) {
    return;
  }
  const std::scoped_lock taking(taking_);
  const std::shared_ptr<Holder> present = holder();
  if (!is_due() || !present || !present->lease->holds()) {
    return;
  }
  const std::uint64_t connections = client_.times_connected();
  caught_up_at_ = 0;  // In case this fails.
  is_in_doubt_ = false;
  std::unique_lock lock(mutex_);
  const SqlValue sessions = array_of(SqlType::text, held_ | std::views::keys);
  lock.unlock();
  client_.write("hold_only", {present->lease->holder(), sessions});
  caught_up_at_ = connections;
}

// Frees the sessions of holders whose leases have run out, and of those here that have died.
void Owners::evict() {
  const Rows rows = client_.read("suspect_holders", {site_});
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

Ownership Owners::admit(const Json& taken, std::uint64_t asked_at) {
  Ownership owner;
  owner.session = taken["session"].text();
  owner.epoch = static_cast<std::uint64_t>(taken["epoch"].integer().value());
  owner.wake_count = static_cast<std::uint64_t>(taken["pokes"].integer().value());
  owner.takeovers = static_cast<std::uint64_t>(taken["takeovers"].integer().value());
  if (const std::optional<Milliseconds> age = taken["contested_ago"].integer()) {
    owner.contested_at = wall_clock() - *age;
  }
  const std::scoped_lock lock(mutex_);
  holder_->first_epoch = std::min(holder_->first_epoch, owner.epoch);
  const bool may_have = taken["has_mail"].is_true() || mail_count_ > asked_at;
  held_[owner.session] = may_have ? ++mail_count_ : 0;
  client_.depend_on(holder_->lease);
  owner.lock = std::shared_ptr<Holder>(
      holder_.get(), [self = shared_from_this(), session = owner.session, holder = holder_,
                      epoch = owner.epoch](Holder*) { self->release(session, holder, epoch); });
  return owner;
}

// After the lease, it is left to whoever evicts the holder, as calls may have outlived it.
void Owners::release(const std::string& session, const std::shared_ptr<Holder>& holder,
                     std::uint64_t epoch) noexcept {
  std::unique_lock lock(mutex_);
  if (holder != holder_) {
    return;
  }
  held_.erase(session);
  if (!holder->lease->holds()) {
    return;
  }
  lock.unlock();
  if (!client_.attempt("release", {session, epoch})) {
    is_in_doubt_ = true;
  }
  lock.lock();
  if (holder == holder_ && held_.empty()) {
    client_.depend_on(nullptr);
  }
}

}  // namespace perdure
