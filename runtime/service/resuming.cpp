#include "runtime/service/resuming.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

Journal resume_after_outage(const OpenStore& storage, const std::string& id) {
  constexpr int tries = 600;
  for (int tried = 1;; ++tried) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    try {
      return resume_session(storage, {.id = id});
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unavailable || tried == tries) {
        throw;
      }
    }
  }
}

}  // namespace

std::optional<Journal> try_to_resume(const OpenStore& storage, const Input& input) {
  try {
    return resume_session(storage, input);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::owned || !storage.store->is_owned(input.id)) {
      throw;
    }
    return std::nullopt;
  }
}

Journal resume_or_answer(const OpenStore& storage, Input input) {
  refuse_child(input.id, "resume");
  Ownership owner = storage.store->own(input.id);
  if (post_answer(storage, input)) {
    input.message.clear();
  }
  return resume_owned(storage, std::move(owner), input);
}

Journal resume_or_queue(const OpenStore& storage, Input input) {
  if (input.message.empty()) {
    return resume_session(storage, input);
  }
  const bool answered = post_answer(storage, input);
  if (answered) {
    input.message.clear();
  }
  if (std::optional<Journal> journal = try_to_resume(storage, input)) {
    return std::move(*journal);
  }
  if (answered) {
    throw Error(
        Error::Kind::owned,
        fmt::format("session {} is busy, so the process that is running it takes the answer. "
                    "Do not send it again",
                    input.id));
  }
  if (!input.agent_file.empty() || !input.workspace.empty() || !input.variables.empty() ||
      !input.pins.empty() || input.model != ModelOverride()) {
    throw Error(Error::Kind::owned,
                fmt::format("session {} is busy, so it takes a message alone; nothing was queued",
                            input.id));
  }
  post_message(storage, input);
  // Its owner may have left meanwhile.
  if (std::optional<Journal> journal = try_to_resume(storage, {.id = input.id})) {
    return std::move(*journal);
  }
  throw Error(
      Error::Kind::owned,
      fmt::format("session {} is busy, so the message is queued; the process that is running "
                  "it will deliver it after the current turn. Do not send it again",
                  input.id));
}

bool has_news(const Log& log) {
  return std::ranges::any_of(inbox_events(log), [](const Event& event) {
    return std::holds_alternative<Queued>(event) || std::holds_alternative<Approved>(event) ||
           std::holds_alternative<Denied>(event) || std::holds_alternative<Answered>(event);
  });
}

std::optional<int> drive_through_outages(Host& host, std::optional<Journal>& journal,
                                         const RunOptions& options) {
  const std::string id = journal->id();
  for (Seq input = journal->session().seq;; input = 0) {
    try {
      return drive(host, *journal, options);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unavailable || journal->committed() < input) {
        throw;
      }
      log_warning(fmt::format("{}; waiting for the database", error.what()));
    }
    journal.reset();
    journal = resume_after_outage(*host.storage, id);
  }
}

}  // namespace perdure
