#pragma once

// Commits as the parameters of the schema's commit_all, and the places that seed their checksums.
// These are pure functions.

#include <string>
#include <vector>

#include "checkpoints/forks.hpp"
#include "checkpoints/postgres/values.hpp"
#include "checkpoints/store.hpp"

namespace perdure {

// From `ids` to `listing_records`.
[[nodiscard]] Parameters commit_parameters(std::vector<Write> writes);

// These add the parameters of put_listings, and of share.
void add_listings(Parameters& parameters, const std::vector<SessionListing>& listings);
void add_sharing(Parameters& parameters, const Sharing& sharing);

[[nodiscard]] std::string head_place(std::string_view session, Seq seq);
[[nodiscard]] std::string batch_place(std::string_view session, Span span);
[[nodiscard]] std::string snapshot_place(std::string_view session, int turn);
[[nodiscard]] std::string inbox_place(std::string_view session, std::uint64_t number);

// Throws a `damaged` Error if `hash` is none.
[[nodiscard]] std::string blob_place(const std::string& hash);

}  // namespace perdure
