// The commands that record something about a session without running it.

#include <functional>

#include "runtime/cli/next_steps.hpp"
#include "runtime/cli/typed_input.hpp"
#include "runtime/operations/inbox.hpp"

namespace perdure {
namespace {

int record(const Options& options, const std::string& what,
           const std::function<void(const Place&, const std::string& id)>& post) {
  const Place place = open_place(options.store, Intent::change);
  post(place, options.input.id);
  return acknowledge(options, find_session(place, options.input.id), what);
}

int decide(const Options& options, const std::string& what, const Event& decision) {
  return record(options, what, [&](const Place& place, const std::string& id) {
    post_decision(place, id, decision);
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
  return record(options, "Queued.",
                [&](const Place& place, const std::string&) { post_message(place, input); });
}

int pin_command(const Options& options) {
  if (options.old_pin.empty()) {
    return decide(options, "Pinned.", Pinned{options.text});
  }
  return record(options, "Pinned.", [&](const Place& place, const std::string& id) {
    replace_pin(place, id, options.old_pin, {options.text});
  });
}

int unpin_command(const Options& options) {
  return record(options, "Unpinned.", [&](const Place& place, const std::string& id) {
    unpin(place, id, options.old_pin);
  });
}

int exclude_command(const Options& options) {
  return record(options, "Excluded.", [&](const Place& place, const std::string& id) {
    exclude(place, id, options.ref);
  });
}

}  // namespace perdure
