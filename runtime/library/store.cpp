#include "perdure/store.hpp"

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <set>

#include "runtime/library/conversions.hpp"
#include "runtime/library/embedded_run.hpp"
#include "runtime/service/transfer/transfers.hpp"
#include "runtime/service/upkeep/upkeep.hpp"
#include "runtime/service/views/listing.hpp"
#include "support/os/event_loop.hpp"

namespace perdure {
namespace {

// LMDB's locks belong to a process, so opening a store twice in one would corrupt it.
Handle claim(const std::string& directory) {
  struct Claims {
    std::mutex mutex;
    std::set<std::string> files;
  };
  static const auto all = std::make_shared<Claims>();
  const std::string file =
      std::filesystem::weakly_canonical(lock_file_of(std::filesystem::absolute(directory)));
  const std::scoped_lock claiming(all->mutex);
  if (!all->files.insert(file).second) {
    throw bad_input("the store in " + directory + " is open in this process; share that Store");
  }
  return {nullptr, [claims = all, file](void*) {
            const std::scoped_lock releasing(claims->mutex);
            claims->files.erase(file);
          }};
}

void decide(const OpenStore& storage, const DecideRequest& decision) {
  with_public_errors([&] { record_decision({storage}, decision); });
}

}  // namespace

struct api::Store::Parts {
  Handle claim;
  OpenStore storage;
};

namespace api {

Store::Store(const std::string& location) : parts_(std::make_unique<Parts>()) {
  with_public_errors([&] {
    if (location.empty()) {
      throw bad_input("a store needs a location");
    }
    if (!is_url(location)) {
      parts_->claim = claim(location);
    }
    parts_->storage = open_store(location, Intent::create);
  });
}

Store::Store(Store&& other) noexcept = default;
Store& Store::operator=(Store&& other) noexcept = default;
Store::~Store() = default;

Session Store::run(const Agent& agent, const std::string& id, const std::string& task,
                   const RunOptions& options) {
  return with_public_errors([&] {
    const OpenStore& storage = parts_->storage;
    const StartRequest request{embedded_settings(storage, agent, options), UserMessage{task}, id};
    Journal journal = journal_of(start_session({storage}, request));
    const std::string begun = journal.id();
    run_embedded(storage, std::move(journal), agent, options);
    return show(begun);
  });
}

Session Store::resume(const Agent& agent, const std::string& id, const std::string& message,
                      const RunOptions& options) {
  return with_public_errors([&] {
    const OpenStore& storage = parts_->storage;
    const ResumeRequest request{embedded_settings(storage, agent, options), UserMessage{message},
                                id};
    run_embedded(storage, journal_of(resume_session({storage}, request)), agent, options);
    return show(id);
  });
}

void Store::approve(const std::string& id, const std::string& call, const std::string& new_json) {
  const auto arguments = with_public_errors([&] { return edited_arguments(new_json); });
  decide(parts_->storage, ApproveRequest{id, call, arguments});
}

void Store::deny(const std::string& id, const std::string& call, const std::string& reason) {
  decide(parts_->storage, DenyRequest{id, call, reason});
}

void Store::answer(const std::string& id, const std::string& call, const std::string& text) {
  decide(parts_->storage, AnswerRequest{id, call, text});
}

void Store::settle(const std::string& id, const std::string& call, bool happened,
                   const std::string& result) {
  decide(parts_->storage, SettleRequest{id, call, happened, result});
}

void Store::cancel(const std::string& id) { decide(parts_->storage, CancelRequest{id}); }

void Store::signal(const std::string& id, const std::string& name, const std::string& json,
                   const std::string& key) {
  const Json value = with_public_errors([&] { return signal_value(json); });
  decide(parts_->storage, SignalRequest{id, name, value, key});
}

Session Store::cancel_and_undo(const Agent& agent, const std::string& id,
                               const RunOptions& options) {
  decide(parts_->storage, CancelRequest{id, true});
  try {
    return resume(agent, id, {}, options);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::owned) {
      throw;
    }
    return show(id);
  }
}

Session Store::show(const std::string& id) const {
  return with_public_errors([&] { return public_session(view_session({parts_->storage}, {id})); });
}

std::vector<Summary> Store::list(const Filter& filter) const {
  ListRequest request{{"", SIZE_MAX}, {}, filter.agent, filter.user, filter.since, filter.search};
  if (filter.status) {
    request.status = static_cast<SessionStatus>(*filter.status);  // They have one order.
  }
  const Paged<SessionRow> page =
      with_public_errors([&] { return list_sessions({parts_->storage}, request); });
  std::vector<Summary> summaries;
  std::ranges::transform(page.data, std::back_inserter(summaries), public_summary);
  return summaries;
}

std::vector<Spent> Store::usage(By by, const std::string& user, const std::string& since) const {
  const UsageRequest request{static_cast<UsageGrouping>(by), user, since};
  const UsageReport report =
      with_public_errors([&] { return report_usage({parts_->storage}, request); });
  std::vector<Spent> spent;
  spent.reserve(report.data.size());
  for (const UsageRow& row : report.data) {
    spent.push_back({name_in(row), row.input_tokens, row.cached_tokens, row.output_tokens,
                     row.cost ? Json(*row.cost).number() : std::nullopt});
  }
  return spent;
}

void Store::remove(const std::string& id) {
  with_public_errors([&] { delete_session({parts_->storage}, {id}); });
}

void Store::erase_user(const std::string& user) {
  with_public_errors([&] { perdure::erase_user({parts_->storage}, {user}); });
}

void Store::export_session(const std::string& id, const std::string& target, Export how) {
  with_public_errors([&] {
    perdure::export_session({parts_->storage},
                            {id, Endpoint{target}, ExportFormat::bundle, how == Export::move});
  });
}

Session Store::import_session(const std::string& source, const std::string& id,
                              const std::string& workspace) {
  return with_public_errors([&] {
    return show(perdure::import_session({parts_->storage}, {Endpoint{source}, id, workspace}).id);
  });
}

}  // namespace api
}  // namespace perdure
