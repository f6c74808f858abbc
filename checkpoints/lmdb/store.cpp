#include "checkpoints/lmdb/store.hpp"

#include <cerrno>
#include <filesystem>
#include <utility>

#include <fmt/format.h>
#include <sys/stat.h>

#include "checkpoints/kept_usage.hpp"
#include "checkpoints/keyed/index.hpp"
#include "checkpoints/lmdb/database.hpp"
#include "checkpoints/lmdb/faults.hpp"
#include "checkpoints/lmdb/rescue.hpp"
#include "support/error_codes.hpp"
#include "support/os/lock.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// The locks that all who have the store open share. The second is that of older versions.
constexpr std::string_view in_use = "store 2";
constexpr std::string_view in_use_as_format_1 = "store";

// Syncs each new directory into its parent: a commit is no more durable than the path to it.
void make_private_directory(const std::filesystem::path& directory) {
  if (std::filesystem::is_directory(directory)) {
    return;
  }
  make_private_directory(directory.parent_path());
  if (mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) {
    throw system_failure("cannot create the store in " + directory.string());
  }
  sync_directory(directory.parent_path());
}

// What a killed backup left there may hold what has been deleted since.
void make_room_for_copy(const std::string& directory) {
  make_private_directory(directory);
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    if (entry.path().filename().string().starts_with(lmdb::draft_prefix)) {
      std::filesystem::remove_all(entry.path());
    }
  }
}

}  // namespace

LocalStore::LocalStore(std::string directory, Access access, std::shared_ptr<Database> database)
    : KeyedStore(database),
      directory_(std::move(directory)),
      lock_file_(lock_file_of(directory_)),
      in_use_(shared_lock(lock_file_, in_use)),
      database_(std::move(database)) {
  if (access == Access::read) {
    in_use_as_format_1_ = shared_lock(lock_file_, in_use_as_format_1);
    // A reader goes on, to what is sound.
    static_cast<void>(damage_in([this] { static_cast<void>(has_previous_format()); }));
  } else if (has_previous_format() && is_locked(lock_file_, in_use_as_format_1)) {
    // An older version would go on writing without the rows that format 2 adds.
    throw Error(Error::Kind::owned,
                fmt::format("the store in {} has to be upgraded, and another process has it open; "
                            "stop that one first",
                            directory_));
  }
}

// Throws unless it is that format or the present one.
bool LocalStore::has_previous_format() {
  return database_->query([&](const Transaction& transaction) {
    const std::optional<std::string_view> format = get_if_sound(transaction, format_key);
    if (!format && any_in(transaction, {"\x01", "\xFF"})) {
      throw lmdb::damage(directory_, "it does not say its format");
    }
    if (format && format != format_version && format != previous_format) {
      throw other_format(directory_, brief(*format, 20), format_version);
    }
    return format == previous_format;
  });
}

bool LocalStore::is_owned(const std::string& session) {
  return has_sharded_lock(lock_file_, "session:" + session);
}

std::shared_ptr<void> LocalStore::try_lock(const std::string& session) {
  const auto held =
      std::make_shared<Descriptor>(try_sharded_lock(lock_file_, "session:" + session));
  return *held ? std::shared_ptr<void>(held.get(), [held](void*) { unlock(*held); }) : nullptr;
}

void LocalStore::verify_file() {
  static_cast<void>(has_previous_format());
  database_->verify([&](Row row) {
    if (is_bookkeeping(row.key) && !is_sound(row)) {
      throw lmdb::damage(directory_, fmt::format("the record {:?} is wrong", row.key));
    }
  });
  database_->read([&](const Transaction& transaction) {
    static_cast<void>(index_rows(transaction, under(std::string(ledger_prefix))));
    static_cast<void>(index_rows(transaction, under(std::string(kept_usage_prefix))));
  });
}

void LocalStore::copy_to(const std::string& directory) {
  verify_file();
  database_->copy_to(directory);
}

bool LocalStore::rewrite() {
  const std::scoped_lock rewriting(rewriting_);
  verify_file();  // While there is still a witness to hold it against.
  settle_writes();
  if (!make_exclusive(in_use_, in_use)) {
    return false;
  }
  // The draft of a rewrite or a patch that was killed has what has been deleted since.
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory_, ignored)) {
    if (entry.path().filename().string().starts_with(".perdure-")) {
      std::filesystem::remove_all(entry.path(), ignored);
    }
  }
  database_->compact([&] {
    unlock(in_use_);
    in_use_ = shared_lock(lock_file_, in_use);
  });
  return true;
}

bool LocalStore::has_deleted_bytes() { return database_->has_deleted_bytes(); }

bool store_exists(const std::string& directory) { return Database::exists(directory); }

std::unique_ptr<LocalStore> open_lmdb_store(const std::string& directory, Access access) {
  if (access == Access::write && !store_exists(directory)) {
    make_private_directory(std::filesystem::absolute(directory));
    Database::create(directory);
  }
  return std::make_unique<LocalStore>(
      directory, access, std::make_shared<Database>(directory, access == Access::write));
}

void back_up_lmdb_store(const std::string& source, const std::string& target) {
  const Refusal damage = damage_in([&] {
    in_child_process([&] {
      const std::unique_ptr<LocalStore> store = open_lmdb_store(source, Access::read);
      make_room_for_copy(target);
      store->copy_to(target);
    });
  });
  if (!damage) {
    return;
  }
  const Descriptor alone = try_exclusive_lock(lock_file_of(source), in_use);
  if (!alone || is_locked(lock_file_of(source), in_use_as_format_1)) {
    throw Error(Error::Kind::damaged, *damage + "; first stop the other processes that use it");
  }
  make_room_for_copy(target);
  const Refusal report = damage_in([&] {
    in_child_process([&] { throw Error(Error::Kind::damaged, rescue_store(source, target)); });
  });
  throw Error(Error::Kind::damaged, report.value_or(""),
              store_exists(target) ? ErrorCode::store_rescued : ErrorCode::none,
              {{"copy", shell_quote(target)}});
}

std::string lock_file_of(const std::string& directory) { return directory + "/owners.lock"; }

}  // namespace perdure
