#include <algorithm>
#include <filesystem>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/service/transfer/parts.hpp"
#include "runtime/sessions/transcript_import.hpp"
#include "runtime/sessions/workspace.hpp"
#include "support/net/s3.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t max_source_bytes = std::uint64_t{72} << 30U;

constexpr std::size_t telling_bytes = 512;  // A header of tar.

// Refuses what can be neither that nor a bundle, which starts as zstd does or as tar does.
bool is_transcript(int file, const std::string& name) {
  constexpr std::size_t tar_magic_at = 257;
  std::string start(telling_bytes, '\0');
  start.resize(std::max<ssize_t>(pread(file, start.data(), start.size(), 0), 0));
  const std::string text(trim(as_typed(start)));
  if (!start.empty() && (text.empty() || text.starts_with('[') || text.starts_with('{'))) {
    return true;
  }
  if (!start.starts_with("\x28\xb5\x2f\xfd") && start.find("ustar", tar_magic_at) != tar_magic_at) {
    throw bad_input(fmt::format(
        "{} is {}. Nothing was imported", name,
        start.empty() ? "empty" : "neither a bundle nor a transcript in JSON and UTF-8"));
  }
  return false;
}

// A pipe or a download is copied to a file first.
Descriptor rereadable(const Requester& who, const Endpoint& from) {
  const OpenStore& storage = who.storage;
  const std::string& name = from.name;
  if (is_s3_url(name)) {
    Descriptor copy = temporary_file(storage.directory);
    download_from_s3(name, copy.get(), max_source_bytes, who.progress);
    return copy;
  }
  Descriptor source = from.descriptor < 0 ? open_to_read(name)
                                          : Descriptor(fcntl(from.descriptor, F_DUPFD_CLOEXEC, 0));
  struct stat status{};
  if (fstat(source.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    return source;
  }
  Descriptor copy = temporary_file(storage.directory);
  std::uint64_t copied = 0;
  read_pieces(source.get(), name, max_source_bytes, [&](std::string_view piece) {
    write_all(copy.get(), "a temporary file", piece);
    copied += piece.size();
    // Only a bundle may take up much of the disk.
    if (copied >= telling_bytes && is_transcript(copy.get(), name) &&
        copied > max_transcript_bytes) {
      throw bad_input(
          fmt::format("{} is larger than the limit of {} bytes", name, max_transcript_bytes));
    }
  });
  return copy;
}

}  // namespace

ImportResult import_session(const Requester& who, const ImportRequest& request) {
  require_local(who, request.source.descriptor < 0 || !request.workspace.empty() || request.trust);
  const std::string& name = request.source.name;
  const std::string workspace = who.served != nullptr ? new_workspace_path(who) : request.workspace;
  const Descriptor file = rereadable(who, request.source);
  if (!is_transcript(file.get(), name)) {
    return import_bundle(who, {Endpoint{name, file.get()}, request.id, workspace, request.trust});
  }
  lseek(file.get(), 0, SEEK_SET);
  const Transcript transcript =
      parse_transcript(read_all(file.get(), name, max_transcript_bytes), name);
  Journal journal = new_journal(who.storage, request.id);
  record_transcript(
      journal, transcript,
      workspace.empty() ? WorkspaceSet{fs::current_path()} : named_workspace(workspace));
  create_workspace(journal.session().config.workspace);
  journal.commit();
  return {journal.id(), Arrival::transcript};
}

void trust_session(const Requester& who, const std::string& id) {
  require_local(who, true);
  const OpenStore& storage = who.storage;
  Ownership owner = storage.store->own(id);
  Journal journal(*storage.store, std::move(owner), load(find_session(storage, id)));
  journal.record(Trusted{}, wall_clock());
  journal.commit();
}

}  // namespace perdure
