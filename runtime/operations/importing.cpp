#include "runtime/operations/importing.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/operations/bundle_import.hpp"
#include "runtime/operations/transcript_import.hpp"
#include "runtime/operations/workspace.hpp"
#include "support/s3.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t max_source_bytes = std::uint64_t{72} << 30U;

// A pipe or a download is copied to a file first.
Descriptor rereadable(const Place& place, const ImportOptions& options, const std::string& name) {
  if (is_s3_url(options.source)) {
    Descriptor copy = temporary_file(place.directory);
    download_from_s3(options.source, copy.get(), max_source_bytes, options.progress);
    return copy;
  }
  Descriptor source =
      options.source == "-" ? Descriptor(dup(STDIN_FILENO)) : open_to_read(options.source);
  struct stat status{};
  if (fstat(source.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    return source;
  }
  Descriptor copy = temporary_file(place.directory);
  read_pieces(source.get(), name, max_source_bytes,
              [&](std::string_view piece) { write_all(copy.get(), "a temporary file", piece); });
  return copy;
}

// Refuses what can be neither that nor a bundle, which starts as zstd does or as tar does.
bool is_transcript(int file, const std::string& name) {
  std::array<char, 256> start{};
  const ssize_t count = pread(file, start.data(), start.size(), 0);
  const std::string text =
      as_typed({start.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))});
  if (trim(text).starts_with('[') || trim(text).starts_with('{')) {
    return true;
  }
  if (!text.starts_with("\x28\xb5\x2f\xfd") && text.find('\0') == std::string::npos) {
    throw bad_input(
        fmt::format("{} is {}. Nothing was imported", name,
                    text.empty() ? "empty" : "neither a bundle nor a transcript in JSON"));
  }
  return false;
}

}  // namespace

ImportResult import_session(const Place& place, const ImportOptions& options) {
  const std::string name = options.source == "-" ? "standard input" : options.source;
  const Descriptor file = rereadable(place, options, name);
  if (!is_transcript(file.get(), name)) {
    return import_bundle(place, options, {file.get(), name});
  }
  lseek(file.get(), 0, SEEK_SET);
  const Transcript transcript =
      parse_transcript(read_all(file.get(), name, max_transcript_bytes), name);
  Journal journal = new_journal(place, options.id);
  record_transcript(journal, transcript,
                    options.workspace.empty() ? WorkspaceSet{fs::current_path()}
                                              : named_workspace(options.workspace));
  create_workspace(journal.session().workspace);
  journal.commit();
  return {journal.id(), Arrival::transcript};
}

void trust_session(const Place& place, const std::string& id) {
  Ownership owner = place.store->own(id);
  Journal journal(*place.store, std::move(owner), load(find_session(place, id)));
  journal.record(Trusted{}, wall_clock());
  journal.commit();
}

}  // namespace perdure
