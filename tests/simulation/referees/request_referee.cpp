#include "referees/request_referee.hpp"

#include <algorithm>
#include <utility>

#include "referees/chronicle.hpp"
#include "request_checks.hpp"
#include "runtime/models/model.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "world/model_server.hpp"

namespace perdure::sim {
namespace {

Json valid_body(const std::string& request) {
  chronicle.fingerprint = checksum(request, chronicle.fingerprint);
  Json body = parse_json(request).value_or(Json());
  const Refusal rule = broken_rule(body);
  require(!rule, "3. a request is valid", rule.value_or(""));
  require(request.find(secret) == std::string::npos, "5. no secret reaches a model");
  return body;
}

void check_size(const Session& stored, const std::string& request) {
  const Account& account = stored.context.account;
  require(account.role + account.knowledge + account.history <= account.window * 3 / 4,
          "3. by its account, a request leaves a quarter of the window free");
  require(tokens_in(request) <= account.window, "3. by the server's count, a request fits");
}

// Goes by the log and its folds, and not by the messages that the session holds.
void check_view(const Session& stored, const std::vector<Entry>& log, const Json& body) {
  std::ptrdiff_t results = 0;
  for (const Span span : spans_outside(stored.context.window.folded, {1, stored.seq})) {
    for (Seq seq = span.first; seq <= span.last; ++seq) {
      const auto* result = std::get_if<CallFinished>(&log[seq - 1].event);
      const auto* added = std::get_if<MessageAdded>(&log[seq - 1].event);
      results += result != nullptr && result->step.empty() ? 1 : 0;
      if (added != nullptr && std::ranges::count(stored.context.window.excluded, seq) == 0) {
        require(carries(body, added->text), "2. only a fold takes a message away", added->text);
      }
    }
  }
  const auto is_result = [](const Json& message) { return message["role"].text() == "tool"; };
  require(std::ranges::count_if(body["messages"].items(), is_result) == results,
          "2. only a fold takes a result away");
  for (const Pinned& pin : stored.work.pins) {
    require(carries(body, pin.text), "2. every request carries each pin", pin.text);
  }
}

// The users' messages that are still queued go with a cancellation.
void drop_queued(std::vector<std::string>& unheard, const std::vector<Entry>& log) {
  for (auto entry = log.rbegin(); entry != log.rend() && !unheard.empty(); ++entry) {
    if (const auto* sent = std::get_if<Queued>(&entry->event);
        sent != nullptr && sent->message.speaker == Speaker::user) {
      std::erase(unheard, sent->message.text);
    }
  }
}

}  // namespace

void RequestReferee::recorded(const std::vector<Entry>& log) {
  const Event& event = log.back().event;
  if (const auto* queued = std::get_if<Queued>(&event)) {
    unheard_.push_back(queued->message.text);
  } else if (std::holds_alternative<Cancelled>(event)) {
    drop_queued(unheard_, log);
  } else if (const auto* withdrawn = std::get_if<Withdrawn>(&event)) {
    std::erase_if(unheard_, [&](const std::string& text) {
      return digest(text).starts_with(withdrawn->message);
    });
  } else if (const auto* asked = std::get_if<ModelAsked>(&event)) {
    recorded_hash_ = asked->request_hash;
  } else if (std::holds_alternative<AgentSet>(event)) {
    prompt_may_change_ = true;
  } else if (const auto* fold = std::get_if<Folded>(&event)) {
    prompt_may_change_ = true;
    // A message that cannot be sent must not block the next, so it is left to `recall`.
    if (fold->reason.ends_with("not fit") || fold->reason.ends_with("too large")) {
      for (const Entry& entry : log) {
        const auto* added = std::get_if<MessageAdded>(&entry.event);
        if (added != nullptr && contains(fold->spans, entry.seq)) {
          std::erase(unheard_, added->text);
        }
      }
    }
  } else if (const auto* summary = std::get_if<Summarized>(&event)) {
    require(summary->span.first > summarized_, "2. no span is summarized twice");
    summarized_ = summary->span.last;
  } else if (const auto* excluded = std::get_if<Excluded>(&event)) {
    summarized_ = 0;  // A summary may tell of the item, and then has to be written again.
    if (const auto* added = std::get_if<MessageAdded>(&log.at(excluded->ref - 1).event)) {
      std::erase(unheard_, added->text);
    }
  }
}

// The requests of its history were the parent's.
void RequestReferee::forked() { unheard_.clear(); }

void RequestReferee::asked_for_summary(const Session& stored, const std::string& request) {
  require(stored.context.summarizing, "3. a summary is begun durably before it is asked for");
  valid_body(request);
}

bool RequestReferee::is_recorded(const Session& stored, const std::string& request) const {
  return stored.conversation.phase == Phase::asking && digest(request) == recorded_hash_;
}

void RequestReferee::asked(const Session& stored, const std::vector<Entry>& log,
                           const std::string& request) {
  require(is_recorded(stored, request), "3. a request's hash is in the commit that it goes with");
  if (request == last_request_ && unheard_.empty()) {
    return;
  }
  const Json body = valid_body(request);
  // A retry sends the recorded bytes, whatever has been excluded since the first attempt.
  if (request != last_request_) {
    require(*request_body(build_prompt(stored)) == request,
            "3. the log rebuilds a request exactly");
    check_size(stored, request);
    check_view(stored, log, body);
  }
  // One that was queued since the request was recorded waits for the next.
  std::erase_if(unheard_, [&](const std::string& message) {
    const bool waits =
        std::ranges::count(stored.conversation.queue, message,
                           [](const QueuedItem& item) { return item.message.text; }) > 0;
    require(waits || carries(body, message), "2. a message reaches the model", message);
    return !waits;
  });
  require(std::exchange(prompt_may_change_, false) || extends(request, last_request_),
          "3. between folds, a request extends the one before");
  last_request_ = request;
}

void RequestReferee::check_reply(const ModelReplied& reply) {
  const auto same = [](const ProposedCall& stored, const ProposedCall& sent) {
    return stored.tool == sent.tool && stored.arguments == sent.arguments;
  };
  const auto served = std::ranges::find_if(served_, [&](const ModelReplied& sent) {
    return std::ranges::equal(reply.calls, sent.calls, same) &&
           (reply.text == sent.text || sent.text.find(secret) != std::string::npos);
  });
  require(served != served_.end(), "2. a reply is stored whole, or not at all");
  served_.erase(served_.begin(), served + 1);
}

}  // namespace perdure::sim
