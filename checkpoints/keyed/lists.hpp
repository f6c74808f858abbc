#pragma once

// The listings of sessions, and the lists of those that a worker may have to take, now or when they
// wake, as rows. The logs are what counts, so a damaged row stops nothing here.

#include <string>
#include <vector>

#include "checkpoints/keys.hpp"

namespace perdure {

void put_listings(Transaction& transaction, const std::vector<SessionListing>& listings);

// Writes only what has changed, which at most commits is nothing.
void update_lists(Transaction& transaction, const Ownership& owner, const Commit& commit);
void remove_from_lists(Transaction& transaction, const std::string& session);

// Lets workers claim the session until an owner commits that has seen the new count.
void wake(Transaction& transaction, const std::string& session);
[[nodiscard]] std::uint64_t wake_count_of(const Transaction& transaction,
                                          const std::string& session);

// A key in the queue is this prefix, a lane, the time since which the session waits, and its id.
[[nodiscard]] std::string queue_prefix(const std::string& agent);

// Whether any session belongs in the queue and is not there yet: its sleep has ended, or format 1
// listed it. The second function moves some of them there.
[[nodiscard]] bool has_arrivals(const Transaction& transaction);
void enqueue_arrivals(Transaction& transaction);

}  // namespace perdure
