#include "runtime/server/streams/thread_stream.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "runtime/server/rest/following.hpp"
#include "runtime/service/types/access.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

// A client sends every result back with each request.
std::string result_for_page(const std::string& output) {
  constexpr std::size_t most_bytes = 16'384;
  const std::string_view start = head(output, most_bytes);
  return start.size() == output.size()
             ? output
             : fmt::format("{}\n[{} more bytes]", start, output.size() - start.size());
}

ThreadEnding ending_for(const SessionView& session, bool is_asking) {
  using Kind = ThreadEnding::Kind;
  const std::string reason = session.reason.value_or("");
  if (is_asking) {
    return {Kind::asking, reason};
  }
  if (session.status == SessionStatus::done) {
    return {Kind::answered};
  }
  if (session.status == SessionStatus::cancelled) {
    return {Kind::cancelled, reason};
  }
  if (session.status == SessionStatus::sleeping || !session.awaits.empty()) {
    return {Kind::paused, reason};
  }
  if (session.status == SessionStatus::running || session.status == SessionStatus::interrupted) {
    return {Kind::left, "this server no longer runs the session; rejoin it for the rest"};
  }
  return {Kind::failed, reason.empty() ? "the session has stopped" : reason};
}

// The session outlasts an outage of its store, so the page has to come back.
ThreadEnding ending_for_failure(const update::Stop& stop) {
  try {
    std::rethrow_exception(stop.cause);
  } catch (const std::exception& cause) {
    const auto* error = dynamic_cast<const Error*>(&cause);
    const bool passes = error != nullptr && error->kind() == Error::Kind::unavailable;
    return {passes ? ThreadEnding::Kind::left : ThreadEnding::Kind::failed, stop.failure};
  }
}

class ThreadStream {
 public:
  ThreadStream(ApiCall& call, std::string session, const ThreadPlace& place, ClientHoldings held,
               std::shared_ptr<ThreadProtocol> protocol)
      : reply_(&call.reply),
        session_(std::move(session)),
        awaited_(place.is_ahead ? place.message : ""),
        held_(std::move(held)),
        protocol_(std::move(protocol)),
        group_(id_at(session_, place.after)) {
    held_.messages.insert(place.message);
    protocol_->begin(place);
    following_ = follow(call, session_, place.after, [this](const Update& next) {
      std::visit([this](const auto& update) { take(update); }, next);
    });
  }

 private:
  struct UntoldCall {
    std::string group;
    update::CallProposed proposed;
  };

  void take(const auto&) {}

  void take(const update::Message& message) {
    const std::string id = id_of_message(session_, message.seq, message.metadata);
    if (id == awaited_) {
      awaited_.clear();
    } else if (awaited_.empty() && !held_.messages.contains(id)) {
      protocol_->user_message(id, message.text);
    }
  }

  void take(const update::ReplyStart& start) { group_ = id_at(session_, start.seq); }

  void take(const update::Text& text) {
    if (!awaited_.empty() || text.text.empty() || held_.messages.contains(group_)) {
      return;
    }
    if (!std::exchange(is_in_text_, true)) {
      protocol_->start_text(group_);
    }
    protocol_->add_text(group_, text.text);
  }

  void take(const update::TextReset& reset) {
    if (std::exchange(is_in_text_, false)) {
      protocol_->take_text_back(group_);
    }
    take(update::Text{reset.text});
  }

  void take(const update::ReplyEnd&) {
    if (std::exchange(is_in_text_, false)) {
      protocol_->end_text(group_);
    }
  }

  // It is told when its turn comes. A client sends a decision only once no other call of the same
  // step is open, and one that waits behind an approval would be.
  void take(const update::CallProposed& call) { untold_[call.call] = {group_, call}; }

  void take(const update::CallStart& start) {
    if (awaited_.empty()) {
      const auto proposed = untold_.extract(start.call);  // No reply proposes a step's call.
      tell_call(proposed ? proposed.mapped().group : start.call + "-call",
                {start.call, start.tool, start.arguments});
    }
  }

  void take(const update::CallProgress& progress) {
    if (is_open(progress.call)) {
      protocol_->progress(progress);
    }
  }

  void take(const update::CallEnd& end) {
    if (const auto untold = untold_.extract(end.call); untold && awaited_.empty()) {
      tell_call(untold.mapped().group, untold.mapped().proposed);
    }
    if (is_open(end.call)) {
      held_.results.insert(end.call);
      protocol_->result({end.call, end.tool, end.outcome, result_for_page(end.output)});
    }
  }

  void take(const update::DecisionNeeded& needed) { decisions_.push_back(needed); }

  void take(const update::Stop& stop) {
    take(update::TextReset{});
    ThreadEnding ending =
        stop.session ? ending_for(*stop.session, !decisions_.empty()) : ending_for_failure(stop);
    // For the same reason, a subagent's approval is kept apart from the call that runs it.
    const bool has_open_call =
        std::ranges::any_of(held_.calls, [this](const std::string& id) { return is_open(id); });
    ending.group = has_open_call ? group_ + "-wait" : group_;
    for (const update::DecisionNeeded& needed : decisions_) {
      if (needed.kind == DecisionKind::approval) {
        tell_call(ending.group, {needed.call, needed.tool, serialize(needed.arguments)});
      }
    }
    ending.decisions = std::move(decisions_);
    protocol_->finish(ending);
    reply_->end_stream();
  }

  void tell_call(const std::string& group, const update::CallProposed& call) {
    if (held_.calls.insert(call.call).second) {
      protocol_->call(group, call);
    }
  }

  [[nodiscard]] bool is_open(const std::string& call) const {
    return held_.calls.contains(call) && !held_.results.contains(call);
  }

  Reply* reply_;
  std::string session_;
  std::string awaited_;  // Until this message comes, what happens is an earlier one's reply.
  ClientHoldings held_;  // With the calls and results that it has been told since.
  std::shared_ptr<ThreadProtocol> protocol_;
  std::string group_;
  bool is_in_text_ = false;
  std::map<std::string, UntoldCall> untold_;
  std::vector<update::DecisionNeeded> decisions_;
  Handle following_;
};

// The route's own gate goes by the names of Perdure's fields, which these protocols do not use.
ThreadRequest authorized_request(const ApiCall& call, const Json& variables,
                                 ThreadRequest request) {
  static const Json start_schema = takes<StartRequest>();
  check_new_id(call.fields["session"].text());
  Json start = Json::Object{{"agent", call.fields["agent"]}, {"id", call.fields["session"]}};
  if (!variables.is_null()) {
    start.set("variables", variables);
  }
  throw_if_refused(validate(start_schema, start, "body"));
  authorize(call.who, start_schema["properties"], start);
  auto settings = from_json<StartRequest>(start);
  request.agent = std::move(settings.agent);
  request.session = std::move(settings.id);
  request.variables = std::move(settings.variables);
  return request;
}

}  // namespace

void write_data(Reply& reply, const Json& data) {
  reply.write("data: " + serialize(data) + "\n\n");
}

Json describe_decision(const update::DecisionNeeded& needed) {
  if (needed.kind == DecisionKind::question) {
    return Json::Object{
        {"question", needed.tool == "ask_user" ? needed.arguments["question"] : needed.reason}};
  }
  return to_json(static_cast<const CallView&>(needed));
}

Json response_schema(DecisionKind kind) {
  constexpr std::string_view approval = R"({"type": "object", "required": ["approved"],
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"},
                   "editedArgs": {"type": "object"}}})";
  constexpr std::string_view question = R"({"type": "object", "required": ["answer"],
    "properties": {"answer": {"type": "string"}}})";
  constexpr std::string_view doubt = R"({"type": "object", "required": ["happened"],
    "properties": {"happened": {"type": "boolean"}, "result": {"type": "string"}}})";
  if (kind == DecisionKind::approval) {
    return parse_stored_json(approval);
  }
  return parse_stored_json(kind == DecisionKind::question ? question : doubt);
}

Verdict read_response(const std::string& id, const Json& response) {
  const std::optional<DecisionKind> kind = kind_of_decision(id);
  if (!kind) {
    throw bad_input(fmt::format("nothing waits for a decision on '{}'", brief(id, 80)));
  }
  throw_if_refused(validate(response_schema(*kind), response, "response"),
                   fmt::format("the response to '{}' does not fit: ", brief(id, 80)));
  if (*kind == DecisionKind::question) {
    return {.call = id, .yes = true, .text = response["answer"].text()};
  }
  if (*kind == DecisionKind::doubt) {
    return {.call = id, .yes = response["happened"].is_true(), .text = response["result"].text()};
  }
  Verdict verdict{.call = id, .yes = response["approved"].is_true()};
  verdict.text = response["reason"].text();
  if (response["editedArgs"].is_object()) {
    verdict.arguments = response["editedArgs"].members();
  }
  return verdict;
}

std::vector<ThreadMessage> last_user_messages(
    const Json::Array& messages, std::size_t end,
    const std::function<void(const Json&, ThreadMessage&)>& read) {
  const auto is_users = [&](std::size_t at) { return messages[at]["role"].text() == "user"; };
  while (end > 0 && !is_users(end - 1)) {
    --end;
  }
  std::vector<ThreadMessage> run;
  for (; end > 0 && is_users(end - 1); --end) {
    read(messages[end - 1], run.emplace_back(ThreadMessage{messages[end - 1]["id"].text()}));
  }
  std::ranges::reverse(run);
  return run;
}

// A repeat is known by its message's id.
RouteTraits thread_traits() { return {.audience = Audience::users, .keeps_responses = false}; }

void answer_in_thread(ApiCall& call, std::string session, Json variables,
                      std::shared_ptr<ThreadProtocol> protocol) {
  call.fields.set("session", std::move(session));  // Jobs take turns by this field.
  const auto work = [&call, variables = std::move(variables),
                     protocol = std::move(protocol)]() -> Jobs::Then {
    ClientHoldings held;
    const ThreadRequest request =
        authorized_request(call, variables, protocol->read(call.fields, held));
    std::optional<ThreadTurn> found = continue_thread(call.who, request);
    if (!found) {
      return [&call, protocol] {
        call.answer([&] {
          protocol->begin({});
          protocol->finish({ThreadEnding::Kind::answered});
          call.reply.end_stream();
        });
      };
    }
    require_program(call.who, found->accepted);
    const auto turn = std::make_shared<ThreadTurn>(std::move(*found));
    return [&call, protocol, turn, held = std::move(held)] {
      hand_to_fleet(call, turn->accepted, [&call, protocol, turn, held] {
        call.reply.keep(
            std::make_shared<ThreadStream>(call, turn->accepted.id, turn->place, held, protocol));
      });
    };
  };
  call.backend.jobs.run(call, Lane::steering, work);
}

void rejoin_thread(ApiCall& call, const std::string& session, const ThreadPlace& place,
                   std::shared_ptr<ThreadProtocol> protocol) {
  call.reply.keep(
      std::make_shared<ThreadStream>(call, session, place, ClientHoldings(), std::move(protocol)));
}

}  // namespace perdure
