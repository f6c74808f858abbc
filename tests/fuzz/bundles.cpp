// An input describes a bundle; see bundle_builder.hpp. One that is accepted goes into a store and a
// workspace, and out again.

#include <algorithm>
#include <filesystem>
#include <map>

#include "../unit/scratch.hpp"
#include "bundle_builder.hpp"
#include "checkpoints/bundle/bundle.hpp"
#include "checkpoints/git/git_paths.hpp"
#include "checkpoints/journal.hpp"
#include "checkpoints/lmdb/store.hpp"
#include "checkpoints/verify.hpp"
#include "checkpoints/workspace/file_restorer.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "log_lines.hpp"
#include "target.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

struct Unpacked {
  BundleContents contents;
  std::vector<Entry> log;
  std::map<std::string, std::vector<Entry>> children;
  std::map<std::string, std::pair<std::string, Seq>> chunks;
};

void ignore_progress(std::uint64_t, std::uint64_t) {}

Unpacked unpack(const Descriptor& file) {
  Unpacked found;
  found.contents = read_bundle(
      file.get(), "the bundle",
      {[](const std::string&) {}, [&](const Entry& entry) { found.log.push_back(entry); },
       [&](const std::string& hash, std::string_view chunk, Seq needed_by) {
         found.chunks[hash] = {std::string(chunk), needed_by};
       },
       ignore_progress,
       [&](const std::string& child, const Entry& entry) {
         found.children[child].push_back(entry);
       }});
  return found;
}

// `import` counts on each log to start once and to number its turns as a run does.
void check_log(const std::vector<Entry>& log) {
  Session session;
  for (const Entry& entry : log) {
    PERDURE_CHECK(advance(session, entry.event, entry.time) == entry);
  }
}

bool climbs_out(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return normal.empty() || normal.is_absolute() || *normal.begin() == "..";
}

// Checked before anything is written, so that not even a finding reaches outside the scratch
// folder.
void check_paths(const Manifest& files) {
  for (const auto& [path, entry] : files) {
    PERDURE_CHECK(path == entry.path && path.find('\0') == std::string::npos);
    PERDURE_CHECK(!climbs_out(path) && fs::path(path).lexically_normal().string() == path);
    const fs::path folder = fs::path(path).parent_path();
    PERDURE_CHECK(entry.kind != FileKind::link || entry.tracked ||
                  !climbs_out(folder / entry.target));
    for (fs::path above = folder; !above.empty(); above = above.parent_path()) {
      PERDURE_CHECK(!files.contains(above));
    }
  }
}

// A link that Git tracks may lead anywhere, and so may another that leads to it.
void check_workspace(const fs::path& root, const Manifest& files, Store& store) {
  const auto is_listed = [&](const std::string& path) {
    return files.contains(path) || has_below(files, path);
  };
  const bool has_tracked_link = std::ranges::any_of(files, [](const auto& file) {
    return file.second.tracked && file.second.kind == FileKind::link;
  });
  try {
    FileRestorer restorer(root, files, {});
    restorer.restore(store);
    for (const auto& [path, entry] : files) {
      if (controls_git(path, entry.kind == FileKind::link, is_listed) ||
          path.starts_with(".perdure-restoring")) {
        continue;
      }
      PERDURE_CHECK(same_content(entry_on_disk(root, path).value(), entry));
      std::error_code unresolved;
      const fs::path reached = fs::canonical(root / path, unresolved);
      PERDURE_CHECK(unresolved || has_tracked_link ||
                    !climbs_out(reached.lexically_relative(root)));
    }
  } catch (const fs::filesystem_error& error) {
    PERDURE_CHECK(error.code() == std::errc::filename_too_long);
  }
  PERDURE_CHECK(!fs::exists(root));  // It was not kept.
}

Log store_log(Store& store, const Unpacked& bundle) {
  const std::string id = "session";
  Journal journal(store, store.own(id), {});
  journal.rewrite(0);
  for (const Entry& entry : bundle.log) {
    journal.replay(entry);
  }
  for (const auto& [hash, chunk] : bundle.chunks) {
    journal.add_blob(hash, chunk.first, chunk.second);
  }
  journal.commit();
  PERDURE_CHECK(verify_session(store, id).damage.empty());
  return open_log(store, id).value();
}

}  // namespace

void fuzz(std::string_view input) {
  const Descriptor given = temporary_file(fs::temp_directory_path());
  Unpacked bundle;
  if (is_refused(Error::Kind::failed, [&] { build_bundle(input, given.get()); }) ||
      is_refused(Error::Kind::bad_input, [&] { bundle = unpack(given); })) {
    return;
  }
  check_log(bundle.log);
  for (const auto& [name, log] : bundle.children) {
    check_log(log);
  }
  check_paths(bundle.contents.workspace.files);

  const Scratch scratch;
  const std::unique_ptr<Store> store = open_lmdb_store(scratch.path() / "store", Access::write);
  const Log log = store_log(*store, bundle);
  // As values: a window that has nothing but messages is spelt {}, and an empty one is left out.
  PERDURE_CHECK(decode_session(encode(load(log))) ==
                decode_session(encode(bundle.contents.session)));
  check_workspace(scratch.path() / "workspace", bundle.contents.workspace.files, *store);

  const Descriptor exported = temporary_file(scratch.path());
  write_bundle(log, false, exported.get(), ignore_progress);
  const Unpacked again = unpack(exported);
  PERDURE_CHECK(again.log == bundle.log && again.chunks == bundle.chunks);
}

}  // namespace perdure
