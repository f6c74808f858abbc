#include "runtime/service/model_trial.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "runtime/host/run.hpp"
#include "runtime/loop/reasons.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// Its model is replaced before it runs. It folds as soon as it can, unless a message has a mode.
constexpr std::string_view trial_agent = R"(
name = "check"
model = { name = "replaced", base_url = "http://127.0.0.1:1" }
role.template = "You look up the codes of cities with your tool, and answer in one short sentence."
context = { mode = "summary", recent_turns = 1, summary_every = 1 }
limits = { turns = 6, outage = 0 }

[tools.look_up]
description = "Gives the code of one city."
parameters = { type = "object", required = ["city"], properties.city.type = "string" }
command = ["cksum"]
effect = "none"
)";

class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (mkdtemp(path_.data()) == nullptr) {
      throw system_failure("cannot create " + path_);
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string operator/(const char* name) const { return path_ + "/" + name; }

 private:
  std::string path_ = fs::temp_directory_path() / "perdure-check-XXXXXX";
};

// What came of one message.
struct Round {
  std::string failure;  // Why it got no answer.
  std::string answer;
  std::size_t most_calls = 0;  // In one reply.
  std::size_t succeeded = 0;
  std::string bad_call;  // What the model was told of a call that could not be run.
  std::optional<Summarized> summary;
  bool has_folded = false;  // Before a reply.
};

void note(Round& round, const Event& event) {
  if (const auto* reply = std::get_if<ModelReplied>(&event)) {
    round.answer = reply->text;
    round.most_calls = std::max(round.most_calls, reply->calls.size());
  } else if (const auto* finished = std::get_if<CallFinished>(&event)) {
    if (finished->outcome == Outcome::succeeded) {
      ++round.succeeded;
    } else {
      round.bad_call = finished->output;
    }
  } else if (const auto* summary = std::get_if<Summarized>(&event)) {
    round.summary = *summary;
  } else if (const auto* folded = std::get_if<Folded>(&event)) {
    round.has_folded = round.has_folded || !folded->spans.empty();
  }
}

class Trial {
 public:
  Trial(const ModelSettings& model, const std::optional<ModelSettings>& summary_model) {
    const std::string file = folder_ / "agent.toml";
    replace_file(file, 0600, [&](int descriptor) { write_all(descriptor, file, trial_agent); });
    definition_ = read_definition({.agent_file = file}, {});
    definition_.agent.model = model;
    // Naming it has a summary asked for apart, in one request, so that a refusal of that shows.
    definition_.agent.summary_model = summary_model.value_or(model);
    definition_.workspace = folder_ / "work";
  }

  Round say(const std::string& message, const std::string& mode = {}) {
    Input input{.id = "check", .message = message};
    input.labels.override.mode = mode;
    if (!has_begun_) {
      input.definition = definition_;
    }
    Host host(storage_);
    Journal journal = std::exchange(has_begun_, true)
                          ? resume_owned(storage_, storage_.store->own(input.id), input)
                          : begin_session(storage_, input);
    Round round;
    RunOptions options;
    options.observer.on_entry = [&](const Session&, const Entry& entry) {
      note(round, entry.event);
    };
    if (drive(host, journal, std::move(options))) {
      throw Error(Error::Kind::failed, "the check was interrupted");
    }
    if (journal.session().lifecycle.run_state.status != Status::done) {
      round.failure = describe_stop(journal.session());
    }
    return round;
  }

 private:
  TemporaryFolder folder_;
  OpenStore storage_ = open_store(folder_ / "store", Intent::create);
  Definition definition_;
  bool has_begun_ = false;
};

CheckFinding judge_calls(const char* what, const Round& round, std::size_t wanted) {
  if (!round.failure.empty()) {
    return {what, false, (round.most_calls > 0 ? "after a call, " : "") + round.failure};
  }
  if (round.most_calls == 0) {
    return {what, false, "it called no tool, and said: " + brief(round.answer, 200)};
  }
  if (round.most_calls < wanted) {
    return {what, false, "it was asked for two calls in one reply, and made them one at a time"};
  }
  if (round.succeeded < wanted) {
    return {what, false, "a call could not be run: " + brief(round.bad_call, 200)};
  }
  return {what, true,
          wanted == 1 ? "it made a call, and answered after the result"
                      : "it made two calls in one reply, and answered after their results"};
}

// A summary is written while the session goes on, so the fold comes with the next message.
CheckFinding judge_fold(const Round& first, const Round& second) {
  const std::optional<Summarized>& summary = first.summary ? first.summary : second.summary;
  if (const std::string& failure = first.failure.empty() ? second.failure : first.failure;
      !failure.empty()) {
    return {"fold", false,
            (first.has_folded || second.has_folded ? "after the fold, " : "") + failure};
  }
  if (!summary || !(first.has_folded || second.has_folded)) {
    return {"fold", false, "the session left nothing to fold"};
  }
  if (summary->failure.empty()) {
    return {"fold", true,
            "it wrote a summary, and answered with that in place of the earlier turns"};
  }
  // A summary that is not good enough costs only detail. A request that fails is a fault.
  return {"fold", summary->usage.output > 0,
          "it answered after a fold, but extracts had to stand in for its summary: " +
              summary->failure};
}

}  // namespace

std::vector<CheckFinding> try_model(const ModelSettings& model,
                                    const std::optional<ModelSettings>& summary_model) {
  Trial trial(model, summary_model);
  const Round single = trial.say("Call look_up for Oslo, and tell me its code.", "full");
  const Round parallel = trial.say(
      "Call look_up for Lima and for Cairo, with both calls in one reply. Then tell me their "
      "codes.",
      "full");
  const Round first = trial.say("Without a call: how many cities have you looked up?");
  const Round second = trial.say("Without a call: name one of them.");
  return {judge_calls("tool call", single, 1), judge_calls("parallel calls", parallel, 2),
          judge_fold(first, second)};
}

}  // namespace perdure
