#pragma once

// One file that holds a session: a tar archive under zstd, with these files in this order.
//
//   manifest.json     {"format": "perdure-bundle", "version": 2, "session": ID, "moved": BOOL}
//   events/N.jsonl    the log from event N on, an entry a line, a few megabytes a file
//   snapshot.json     the state after the last event, with the agent's definition
//   children/CALL/N.jsonl   the log of each subagent; of one of theirs under CALL:CALL
//   ledger.json       the effects of the family's other branches, if there are any
//   workspace.json    the files at that point, each with the hashes of its chunks
//   blobs/SHA256      each chunk that the workspace has ever held
//   git/N/OFFSET      in pieces, a pack of the objects of the workspace's Nth Git repository
//   SHA256SUMS        of all files but the blobs, as sha256sum prints them

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "checkpoints/reader.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "checkpoints/workspace/repositories.hpp"
#include "support/os/files.hpp"

namespace perdure {

// If it `moves` the session, the log must end in the event that bars the source.
void write_bundle(Log log, bool moves, int descriptor, const OnProgress& progress,
                  const GitPacks& packs = {});

struct BundleContents {
  std::string id;
  bool moved = false;
  Session session;  // Without its messages.
  FileHistory workspace;
  std::vector<IndexChange> ledger_rows;
};

struct BundleVisitor {
  std::function<void(const std::string&)> session;
  std::function<void(const Entry&)> entry;
  std::function<void(const std::string&, std::string_view, Seq)>
      chunk;  // And the event that needs it.
  OnProgress progress;
  // Takes what follows the session's own id and a colon in the id of a descendant.
  std::function<void(const std::string&, const Entry&)> child_entry;
  // If set, it takes the next piece of the pack of the checkout in a folder.
  std::function<void(const std::string&, std::string_view)> pack;
};

// Reads a file from its start, and checks all of it: the log by applying it. Anything but a whole
// bundle of a known version is bad input, but the visitor may have seen part of it by then.
BundleContents read_bundle(int descriptor, const std::string& name, const BundleVisitor& visit);

}  // namespace perdure
