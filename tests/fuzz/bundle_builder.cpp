#include "bundle_builder.hpp"

#include <filesystem>
#include <map>

#include "checkpoints/bundle/archive.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "log_lines.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "target.hpp"

namespace perdure {
namespace {

class Builder {
 public:
  explicit Builder(int descriptor) : archive_(descriptor) {}

  void add(const std::string& name, const std::string& written) {
    if (name == "blobs/" && written.empty()) {
      for (const auto& [hash, chunk] : chunks_) {
        archive_.add(name + hash, chunk);
      }
      return;
    }
    const std::string content = content_of(name, written);
    archive_.add(name, content);
    sums_ += digest(content) + "  " + name + '\n';
  }

  void finish() { archive_.finish(); }

 private:
  std::string content_of(const std::string& name, const std::string& written) {
    if (name.starts_with("events/") || name.starts_with("children/")) {
      return log_text(sessions_[std::filesystem::path(name).parent_path()], written);
    }
    if (!written.empty()) {
      return written;
    }
    if (name == "snapshot.json") {
      return serialize(encode(sessions_["events"]));
    }
    return name == "workspace.json" ? workspace_text() : sums_;
  }

  // A line that does not decode or apply goes in all the same.
  std::string log_text(Session& session, const std::string& written) {
    std::string text;
    for (const std::string_view line : lines(written)) {
      const std::optional<Json> event = parse_json(line);
      Json json = as_next_entry(session, event.value_or(Json()));
      static_cast<void>(is_refused(Error::Kind::damaged, [&] {
        Entry entry = decode_entry(json);
        if (auto* recorded = std::get_if<FilesRecorded>(&entry.event)) {
          take_files(*recorded);
          json = encode(entry);
        }
        apply(session, entry);
      }));
      text.append(event ? serialize(json) : std::string(line)).push_back('\n');
    }
    return text;
  }

  void take_files(FilesRecorded& recorded) {
    for (FileEntry& file : recorded.changed) {
      for (std::string& chunk : file.chunks) {
        file.size = file.size == 0 ? chunk.size() : file.size;
        chunk = chunks_.emplace(digest(chunk), chunk).first->first;
      }
    }
    apply_changes(files_, recorded);
  }

  [[nodiscard]] std::string workspace_text() const {
    std::vector<std::string> entries;
    for (const auto& [path, entry] : files_.files) {
      entries.push_back('\n' + serialize(encode(entry)));
    }
    return '[' + join(entries, ",") + "\n]\n";
  }

  ArchiveWriter archive_;
  std::map<std::string, Session> sessions_;    // By folder.
  std::map<std::string, std::string> chunks_;  // By hash.
  FileHistory files_;
  std::string sums_;
};

}  // namespace

void build_bundle(std::string_view description, int descriptor) {
  constexpr std::string_view heading = "== ";
  std::vector<ArchiveReader::File> members;
  for (const std::string_view line : lines(description)) {
    if (line.starts_with(heading)) {
      members.push_back({std::string(line.substr(heading.size()))});
    } else if (!members.empty()) {
      members.back().content.append(line).push_back('\n');
    }
  }
  Builder builder(descriptor);
  for (const auto& [name, content] : members) {
    builder.add(name, content);
  }
  builder.finish();
}

}  // namespace perdure
