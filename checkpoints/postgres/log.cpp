#include "checkpoints/postgres/log.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "checkpoints/notes/notes.hpp"
#include "checkpoints/postgres/owners.hpp"
#include "checkpoints/records.hpp"

namespace perdure {
namespace {

using enum SqlType;

// In the order of commit_all's parameters.
struct Tables {
  Columns heads{{text, bigint, bigint, bigint, bytea, text, boolean, bigint, bigint, bigint, text}};
  Columns cuts{{text, bigint}};
  Columns batches{{text, bigint, bigint, bytea}};
  Columns snapshots{{text, bigint, bytea}};
  Columns blobs{{text, bytea}};
  Columns holds{{text, text, bigint}};
  std::map<std::string, std::optional<std::string>> keys;
};

void add_events(Tables& tables, const std::string& session, const Commit& commit) {
  std::vector<Batch> batches;
  for (const Batch& batch : commit.batches) {
    std::erase_if(batches, [&](const Batch& old) { return old.span.last >= batch.span.first; });
    batches.push_back(batch);
  }
  if (!batches.empty() && batches.front().span.first <= commit.expected) {
    tables.cuts.add({session, batches.front().span.first});
  }
  for (const auto& [span, bytes] : batches) {
    tables.batches.add(
        {session, span.last, span.first, with_checksum(batch_place(session, span), bytes)});
  }
  for (const auto& [turn, bytes] : commit.snapshots) {
    tables.snapshots.add({session, turn, with_checksum(snapshot_place(session, turn), bytes)});
  }
}

void add_commit(Tables& tables, const Ownership& owner, const Commit& commit) {
  const std::string& session = owner.session;
  if (commit.summary.empty()) {
    tables.heads.add({session, owner.epoch, commit.expected, commit.expected, std::nullopt,
                      std::nullopt, std::nullopt, 0, 0, std::nullopt, std::nullopt});
    return;
  }
  const Seq seq = commit.batches.empty() ? commit.expected : commit.batches.back().span.last;
  tables.heads.add({session, owner.epoch, commit.expected, seq,
                    with_checksum(head_place(session, seq), commit.summary),
                    agent_key(commit.agent), commit.runnable, commit.drained, owner.wake_count,
                    commit.wake_at ? SqlValue(*commit.wake_at) : std::nullopt,
                    lane_of(commit.user)});
  add_events(tables, session, commit);
  if (commit.has_notes) {
    tables.keys[backlog_key(session)] = number_bytes(seq);
  }
}

}  // namespace

// Sessions, blobs and keys are sorted, so that all transactions lock them in one order.
Parameters commit_parameters(std::vector<Write> writes) {
  Tables tables;
  std::vector<SessionListing> listings;
  for (const Write& write : writes) {
    listings.insert(listings.end(), write.commit->listings.begin(), write.commit->listings.end());
    for (const auto& [key, value] : write.commit->index) {
      tables.keys[key] = value;
    }
  }
  std::ranges::sort(writes, {}, [](const Write& write) { return write.owner->session; });
  std::map<std::string, std::string_view> blobs;
  for (const auto& [owner, commit] : writes) {
    add_commit(tables, *owner, *commit);
    std::map<std::string, Seq> needed;
    for (const Blob& blob : commit->blobs) {
      blobs[blob.hash] = blob.bytes;
      Seq& first = needed.try_emplace(blob.hash, blob.seq).first->second;
      first = std::min(first, blob.seq);
    }
    for (const auto& [hash, seq] : needed) {
      tables.holds.add({owner->session, hash, seq});
    }
  }
  for (const auto& [hash, bytes] : blobs) {
    tables.blobs.add({hash, with_checksum(blob_place(hash), bytes)});
  }
  Columns keys({bytea, bytea});
  for (const auto& [key, value] : tables.keys) {
    keys.add({key, value ? SqlValue(with_checksum(key, *value)) : std::nullopt});
  }
  Parameters parameters;
  for (Columns* table : {&tables.heads, &tables.cuts, &tables.batches, &tables.snapshots,
                         &tables.blobs, &tables.holds, &keys}) {
    table->move_to(parameters);
  }
  add_listings(parameters, listings);
  return parameters;
}

void add_listings(Parameters& parameters, const std::vector<SessionListing>& listings) {
  Columns names({text});
  Columns rows({text, bytea, bytea});
  for (const SessionListing& listing : listings) {
    const std::string name = listing.session + '/' + listing.name;
    names.add({name});
    for (const auto& [key, value] : listing.rows) {
      rows.add({name, key, with_checksum(key, value)});
    }
  }
  names.move_to(parameters);
  rows.move_to(parameters);
}

void add_sharing(Parameters& parameters, const Sharing& sharing) {
  Columns holds({text, text, bigint, bigint});
  Columns links = holds;
  for (const auto& [to, from, needed] : sharing.holds) {
    holds.add({to, from, needed.first, needed.last});
  }
  for (const auto& [fork, ancestry] : sharing.links) {
    links.add({fork, ancestry.parent, ancestry.shared, ancestry.shared_turn});
  }
  holds.move_to(parameters);
  links.move_to(parameters);
}

std::string head_place(std::string_view session, Seq seq) {
  return fmt::format("head {} {}", session, seq);
}

std::string batch_place(std::string_view session, Span span) {
  return fmt::format("batch {} {} {}", session, span.first, span.last);
}

std::string snapshot_place(std::string_view session, int turn) {
  return fmt::format("snapshot {} {}", session, turn);
}

std::string inbox_place(std::string_view session, std::uint64_t number) {
  return fmt::format("letter {} {}", session, number);
}

std::string blob_place(const std::string& hash) {
  check_blob_name(hash);
  return "blob " + hash;
}

}  // namespace perdure
