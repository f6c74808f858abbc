// The commands that record something about a session without running it.

#include <functional>

#include "runtime/cli/next_steps.hpp"
#include "runtime/cli/typed_input.hpp"
#include "runtime/sessions/inbox.hpp"

namespace perdure {
namespace {

int record(const Options& options, const std::string& what,
           const std::function<void(const OpenStore&, const std::string& id)>& post) {
  const OpenStore storage = open_store(options.store, Intent::change);
  post(storage, options.input.id);
  return acknowledge(options, find_session(storage, options.input.id), what);
}

int decide(const Options& options, const std::string& what, const Event& decision) {
  return record(options, what, [&](const OpenStore& storage, const std::string& id) {
    post_decision(storage, id, decision);
  });
}

}  // namespace

int approve_command(const Options& options) {
  return decide(options, "Approved.", Approved{options.call, 0, options.arguments});
}

int answer_command(const Options& options) {
  return decide(options, "Answered.", Answered{options.call, options.text});
}

int deny_command(const Options& options) {
  return decide(options, "Denied.", Denied{options.call, options.reason});
}

int settle_command(const Options& options) {
  return decide(options, "Settled.", Settled{options.call, options.happened, options.result});
}

int cancel_command(const Options& options) { return decide(options, "Cancelled.", Cancelled{}); }

int send_command(const Options& options) {
  const Input input = input_of(options);
  if (input.message.empty()) {
    throw bad_input("the message is empty");
  }
  return record(options, "Queued.", [&](const OpenStore& storage, const std::string&) {
    post_message(storage, input);
  });
}

int pin_command(const Options& options) {
  if (options.old_pin.empty()) {
    return decide(options, "Pinned.", Pinned{options.text});
  }
  return record(options, "Pinned.", [&](const OpenStore& storage, const std::string& id) {
    replace_pin(storage, id, options.old_pin, {options.text});
  });
}

int unpin_command(const Options& options) {
  return record(options, "Unpinned.", [&](const OpenStore& storage, const std::string& id) {
    unpin(storage, id, options.old_pin);
  });
}

int exclude_command(const Options& options) {
  return record(options, "Excluded.", [&](const OpenStore& storage, const std::string& id) {
    exclude(storage, id, options.ref);
  });
}

}  // namespace perdure
