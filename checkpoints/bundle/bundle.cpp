#include "checkpoints/bundle/bundle.hpp"

#include <filesystem>
#include <map>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "checkpoints/bundle/archive.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/ledger_rows.hpp"
#include "checkpoints/packing.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view format_name = "perdure-bundle";
constexpr int format_version = 2;
constexpr std::size_t events_file_bytes = std::size_t{4} << 20U;
// One event can hold 32 MiB of output, at up to six bytes each once escaped.
constexpr std::size_t max_file_bytes = std::size_t{256} << 20U;
constexpr std::uint64_t max_log_bytes = std::uint64_t{8} << 30U;
constexpr std::uint64_t max_chunk_bytes = std::uint64_t{64} << 30U;
constexpr std::uint64_t max_git_state_bytes = std::uint64_t{1} << 30U;  // It is held in memory.
constexpr std::size_t max_children = 100'000;

struct Chunk {
  std::size_t size = 0;
  Seq first_needed = 0;
};

// What the log says of the workspace.
struct Holdings {
  FileHistory history;
  std::map<std::string, Chunk> chunks;
  std::uint64_t bytes = 0;
};

void note_chunks(Holdings& holdings, const std::vector<FileEntry>& files, Seq seq) {
  for (const FileEntry& file : files) {
    for (std::size_t i = 0; i < file.chunks.size(); ++i) {
      const std::size_t size = std::min<std::uint64_t>(chunk_bytes, file.size - (i * chunk_bytes));
      const auto [known, is_new] = holdings.chunks.try_emplace(file.chunks[i], size, seq);
      holdings.bytes += is_new ? size : 0;
      if (known->second.size != size) {
        throw Error(Error::Kind::damaged, "one chunk is listed with two sizes");
      }
    }
  }
}

void note_files(Holdings& holdings, const Entry& entry) {
  if (const auto* recorded = std::get_if<FilesRecorded>(&entry.event)) {
    apply_changes(holdings.history, *recorded);
    note_chunks(holdings, recorded->changed, entry.seq);
    note_chunks(holdings, recorded->repositories, entry.seq);
  }
}

std::string pack_folder(std::size_t place) { return fmt::format("git/{}/", place); }

std::string workspace_text(const Manifest& files) {
  std::string text;
  for (const auto& [path, entry] : files) {
    text += (text.empty() ? "\n" : ",\n") + serialize(encode(entry));
  }
  return "[" + text + "\n]\n";
}

std::string sum_line(const std::string& name, std::string_view content) {
  return digest(content) + "  " + name + "\n";
}

void expect(bool holds, const std::string& otherwise) {
  if (!holds) {
    throw Error(Error::Kind::damaged, otherwise);
  }
}

Json parse_foreign(std::string_view text) {
  JsonFault fault;
  std::optional<Json> value = parse_json(text, &fault);
  expect(value.has_value(), "it holds JSON that cannot be read: " + describe(fault));
  return std::move(*value);
}

class BundleReader {
 public:
  BundleReader(int descriptor, const BundleVisitor& visit) : archive_(descriptor), visit_(&visit) {}

  BundleContents read() {
    read_manifest(next(chunk_bytes));
    ArchiveReader::File file = next(max_file_bytes);
    for (; file.name.starts_with("events/"); file = next(max_file_bytes)) {
      read_events(file.content);
    }
    expect(file.name == "snapshot.json",
           "it holds " + brief(file.name, 80) + " where its snapshot should be");
    expect(contents_.session.seq > 0 && (!is_current_snapshot(file.content) ||
                                         decode_session(parse_foreign(file.content)) ==
                                             decode_session(encode(contents_.session))),
           "its snapshot does not follow from its events");
    expect(contents_.session.lifecycle.moved || !contents_.moved,
           "its events do not end in the move that it claims");
    for (file = next(max_file_bytes); file.name.starts_with("children/");
         file = next(max_file_bytes)) {
      read_child(file);
    }
    if (file.name == "ledger.json") {
      contents_.ledger_rows = ledger_rows_in(parse_foreign(file.content));
      file = next(max_file_bytes);
    }
    expect(file.name == "workspace.json" && file.content == workspace_text(holdings_.history.files),
           "its list of files does not follow from its events");
    check_files();
    read_chunks();
    file = read_packs();
    expect(file.name == "SHA256SUMS", "it holds the unknown file " + brief(file.name, 80));
    expect(file.content == sums_, "its content does not match its checksums");
    expect(!archive_.next(0), "it goes on after its checksums");
    contents_.workspace = std::move(holdings_.history);
    return std::move(contents_);
  }

 private:
  ArchiveReader::File next(std::size_t limit) {
    std::optional<ArchiveReader::File> file = archive_.next(limit);
    expect(file.has_value(), "it ends before its checksums");
    if (!file->name.starts_with("blobs/") && file->name != "SHA256SUMS") {
      sums_ += sum_line(file->name, file->content);
    }
    return std::move(*file);
  }

  void read_manifest(const ArchiveReader::File& file) {
    const Json manifest = parse_json(file.content).value_or(Json());
    expect(file.name == "manifest.json" && manifest["format"].text() == format_name,
           "it does not start with a bundle's manifest");
    if (const std::int64_t version = manifest["version"].integer().value_or(0);
        version < 1 || version > format_version) {
      throw bad_input(fmt::format(
          "the bundle has format {}, and this Perdure reads up to format {}; upgrade Perdure",
          brief(serialize(manifest["version"]), 20), format_version));
    }
    contents_.id = manifest["session"].text();
    contents_.moved = manifest["moved"].is_true();
    visit_->session(contents_.id);
  }

  void read_log(const std::string& text, Session& session,
                const std::function<void(const Entry&)>& visit) {
    event_bytes_ += text.size();
    expect(!trim(text).empty() && event_bytes_ <= max_log_bytes,
           "its events are empty, or unpack to over 8 GiB");
    // One at a time: a list of the lines could take many times the memory of the text.
    for (const auto line : std::views::split(trim(text), '\n')) {
      const Entry entry = decode_entry(parse_foreign({line.begin(), line.end()}));
      apply_without_messages(session, entry);
      // Snapshots are looked up by it.
      expect(entry.turn == session.turn + (std::holds_alternative<ModelAsked>(entry.event) ? 1 : 0),
             "its turns are out of order");
      visit(entry);
    }
  }

  void read_events(const std::string& text) {
    read_log(text, contents_.session, [&](const Entry& entry) {
      note_files(holdings_, entry);
      visit_->entry(entry);
    });
  }

  void read_child(const ArchiveReader::File& file) {
    const std::string name = std::filesystem::path(file.name).parent_path().filename();
    expect(name >= child_name_ && !name.empty(), "its subagents are out of order");
    if (std::exchange(child_name_, name) != name) {
      child_ = {};
      expect(++children_ <= max_children, "it holds over 100,000 subagents");
    }
    read_log(file.content, child_, [&](const Entry& entry) {
      expect(!std::holds_alternative<FilesRecorded>(entry.event),
             "a subagent has files of its own");
      visit_->child_entry(name, entry);
    });
  }

  void check_files() const {
    const Refusal refusal = check_manifest(holdings_.history.files);
    expect(!refusal, refusal.value_or(""));
    expect(holdings_.bytes <= max_chunk_bytes, "its files unpack to over 64 GiB");
    const Manifest& parts = holdings_.history.repositories;
    std::uint64_t bytes = 0;
    for (const auto& [path, part] : parts) {
      bytes += part.size;
    }
    expect(checkouts_in(parts).size() <= max_repositories && bytes <= max_git_state_bytes,
           "its Git repositories are too many, or their refs and indexes too large");
  }

  // Returns the file after them.
  ArchiveReader::File read_packs() {
    const std::vector<std::string> checkouts = checkouts_in(holdings_.history.repositories);
    std::uint64_t bytes = holdings_.bytes;
    ArchiveReader::File file = next(max_file_bytes);
    for (std::size_t place = 0; place < checkouts.size(); ++place) {
      for (; file.name.starts_with(pack_folder(place)); file = next(max_file_bytes)) {
        bytes += file.content.size();
        expect(bytes <= max_chunk_bytes, "its files unpack to over 64 GiB");
        if (visit_->pack) {
          visit_->pack(checkouts[place], file.content);
        }
      }
    }
    return file;
  }

  // In the order of their hashes, so that one too many or too few shows at once.
  void read_chunks() {
    std::uint64_t done = 0;
    for (const auto& [hash, chunk] : holdings_.chunks) {
      const ArchiveReader::File file = next(chunk_bytes);
      expect(file.name == "blobs/" + hash,
             "it holds " + brief(file.name, 80) + " where a chunk of a file should be");
      expect(file.content.size() == chunk.size && digest(file.content) == hash,
             "a file's content does not match its hash");
      visit_->chunk(hash, file.content, chunk.first_needed);
      visit_->progress(done += chunk.size, holdings_.bytes);
    }
  }

  ArchiveReader archive_;
  const BundleVisitor* visit_;
  BundleContents contents_;
  Holdings holdings_;
  std::string sums_;
  std::uint64_t event_bytes_ = 0;
  std::string child_name_;
  Session child_;
  std::size_t children_ = 0;
};

// Brings `root` up to the same instant. A child's files are in the root's log, so a child that was
// read later could have a result without them.
std::vector<Log> open_children(Log& root) {
  for (;;) {
    std::vector<Log> children;
    for (const std::string& id : descendants(*root.store, root.id)) {
      children.push_back(open_log(*root.store, id).value());
    }
    const Seq before = std::exchange(root, open_log(*root.store, root.id).value()).head.seq;
    if (children.empty() || root.head.seq == before) {
      return children;
    }
  }
}

// Passes each piece to `add` with its offset.
void cut_pack(int pack, const std::function<void(std::uint64_t, std::string_view)>& add) {
  std::string piece(std::size_t{8} << 20U, '\0');
  for (off_t offset = 0;;) {
    const ssize_t count = pread(pack, piece.data(), piece.size(), offset);
    if (count < 0) {
      throw system_failure("cannot read a Git pack");
    }
    if (count == 0) {
      return;
    }
    add(offset, std::string_view(piece).substr(0, count));
    offset += count;
  }
}

}  // namespace

void write_bundle(Log log, bool moves, int descriptor, const OnProgress& progress,
                  const GitPacks& packs) {
  const std::vector<Log> children = open_children(log);
  ArchiveWriter archive(descriptor);
  std::string sums;
  const auto add = [&](const std::string& name, std::string_view content) {
    archive.add(name, content);
    sums += sum_line(name, content);
  };
  add("manifest.json", serialize(Json::Object{{"format", format_name},
                                              {"version", format_version},
                                              {"session", log.id},
                                              {"moved", moves}}) +
                           '\n');

  const Session session = load_state(log);
  Holdings holdings;
  const auto add_log = [&](const Log& source, const std::string& folder) {
    std::string events;
    Seq first = 1;
    const auto add_entry = [&](const Entry& entry, std::size_t) {
      note_files(holdings, entry);
      events += serialize(encode(entry)) + '\n';
      if (events.size() >= events_file_bytes || entry.seq == source.head.seq) {
        add(fmt::format("{}/{:010}.jsonl", folder, first), std::exchange(events, {}));
        first = entry.seq + 1;
      }
      return true;
    };
    scan(source, {1, source.head.seq}, add_entry);
  };
  add_log(log, "events");
  add("snapshot.json", serialize(encode(session)) + '\n');
  for (const Log& child : children) {
    add_log(child, "children/" + child.id.substr(log.id.size() + 1));
  }
  if (const Json rows = foreign_rows(*log.store, log.id, session.provenance);
      !rows.members().empty()) {
    add("ledger.json", serialize(rows) + '\n');
  }
  add("workspace.json", workspace_text(holdings.history.files));

  std::uint64_t done = 0;
  for (const auto& [hash, chunk] : holdings.chunks) {
    archive.add("blobs/" + hash, decompress(log.store->blob(hash)));
    progress(done += chunk.size, holdings.bytes);
  }
  const std::vector<std::string> checkouts = checkouts_in(holdings.history.repositories);
  for (std::size_t place = 0; place < checkouts.size(); ++place) {
    if (const auto pack = packs.find(checkouts[place]); pack != packs.end()) {
      cut_pack(pack->second.get(), [&](std::uint64_t offset, std::string_view piece) {
        add(fmt::format("{}{:012}", pack_folder(place), offset), piece);
        progress(done, holdings.bytes);
      });
    }
  }
  archive.add("SHA256SUMS", sums);
  archive.finish();
}

BundleContents read_bundle(int descriptor, const std::string& name, const BundleVisitor& visit) {
  if (lseek(descriptor, 0, SEEK_SET) != 0) {
    throw system_failure("cannot read " + name);
  }
  BundleContents contents;
  if (const Refusal damage =
          damage_in([&] { contents = BundleReader(descriptor, visit).read(); })) {
    throw bad_input(
        fmt::format("{} is not a whole, unaltered Perdure bundle: {}. Nothing was imported; export "
                    "the session again",
                    name, *damage));
  }
  return contents;
}

}  // namespace perdure
