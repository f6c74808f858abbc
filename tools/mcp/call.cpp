#include "tools/mcp/call.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "support/hash.hpp"
#include "support/net/http.hpp"
#include "support/text.hpp"
#include "tools/mcp/catalog.hpp"
#include "tools/mcp/result.hpp"
#include "tools/mcp/wire.hpp"
#include "tools/schema/form.hpp"

namespace perdure {
namespace {

using CallEnding = ToolResult::Ending;

constexpr int max_rounds = 10;  // Without a person between them.
constexpr std::size_t max_questions = 100;
constexpr std::size_t max_form_bytes = std::size_t{64} << 10U;
constexpr std::size_t max_continuation_bytes = std::size_t{1} << 20U;

// In 2025-11-25, a server that wants a person to open some URLs first ends the call with this.
constexpr std::int64_t url_elicitation_required = -32042;

Json stored(const std::string& text) { return parse_json(text).value_or(Json()); }

// A continuation is {held}, with the name of a held call, or a round: {inputRequests, requestState}
// as the server sent them, the `inputResponses` so far, and the name of the request that is
// `asked`. A round that `is_error` came as an error, and nothing of it goes back to the server.
Json continuation_of(const Invocation& invocation) {
  return invocation.elicitations.empty() ? Json()
                                         : stored(invocation.elicitations.back().continuation);
}

FilledForm filled(const Elicitation& asked) {
  return asked.declined ? FilledForm{declined_form()}
                        : fill_in_form(stored(asked.request), asked.answer);
}

// The parts that a person does not see may differ each time.
bool is_same_question(const Json& one, const Json& other) {
  return std::ranges::all_of(
      std::array{"message", "requestedSchema", "url"},
      [&](const char* part) { return canonical(one[part]) == canonical(other[part]); });
}

Refusal check_form(const Json& form) {
  if (serialize(form).size() > max_form_bytes) {
    return fmt::format("its question has over {} bytes", max_form_bytes);
  }
  if (form["mode"].text() == "url" && check_url(form["url"].text())) {
    return "its question has a link that is no plain http or https URL";
  }
  return std::nullopt;
}

// The Python SDK says this of a state after ten minutes, and after its process has ended.
bool refuses_state(const McpReply& reply) {
  const std::string words = replace_all(fold_case(reply.problem), " ", "");
  return reply.value["code"].integer() == invalid_params ||
         words.find("requeststate") != std::string::npos;
}

// `done` may destroy this object.
class McpCall : public std::enable_shared_from_this<McpCall> {
 public:
  McpCall(std::shared_ptr<McpConnection> connection, HeldMcpCalls& held)
      : connection_(std::move(connection)), held_(&held) {}

  void begin(const Tool& tool, const Invocation& invocation, std::function<void(ToolResult)> done) {
    tool_ = tool;
    invocation_ = invocation;
    done_ = std::move(done);
    began_ = wall_clock();
    rounds_ = 0;
    timer_ = connection_->loop().after(0, [this] { proceed(); });
  }

 private:
  [[nodiscard]] bool is_declined() const {
    return !invocation_.elicitations.empty() && invocation_.elicitations.back().declined;
  }

  void proceed() {
    is_held_ = false;
    const Json continuation = continuation_of(invocation_);
    if (!continuation.is_object()) {
      start_over();
      return;
    }
    const Elicitation& last = invocation_.elicitations.back();
    const FilledForm answer = filled(last);
    if (answer.complaint) {
      ask(stored(last.request), continuation, *answer.complaint);
    } else if (!continuation["held"].is_string()) {
      Json round = continuation;
      Json responses = round["inputResponses"];
      responses.set(round["asked"].text(), answer.result);
      round.set("inputResponses", std::move(responses));
      is_taken_up_ = true;
      has_begun_ = round["is_error"].is_null();
      supply(std::move(round));
    } else if (respond_) {
      std::exchange(respond_, {})(answer.result);
    } else if (early_result_) {
      add_remark(early_result_->output, "the server went on without the person's answer");
      finish(*std::exchange(early_result_, {}));
    } else {
      after_forgetting();
    }
  }

  void start_over() {
    has_begun_ = is_taken_up_ = false;
    unused_answers_ = invocation_.elicitations;
    send({});
  }

  // An answer to a form is no decision to repeat what the call did before it asked.
  void after_forgetting() {
    if (filled(invocation_.elicitations.back()).result == declined_form()) {
      fail(CallEnding::failed,
           "the call stopped at its question. What it did before asking stands.");
    } else if (tool_.effect == Effect::once || (tool_.effect != Effect::none && has_check(tool_))) {
      fail(CallEnding::lost,
           "it had stopped waiting for the answer to its question. A repeat with the same "
           "arguments is given that answer.");
    } else {
      start_over();
    }
  }

  void send(Json round) {
    round_ = std::move(round);
    const Json arguments = parse_stored_json(invocation_.arguments);
    McpRequest request{
        .method = "tools/call",
        .params = Json::Object{{"name", tool_.remote_name}, {"arguments", arguments}},
        .headers = call_headers(tool_.remote_name, parse_stored_json(tool_.parameters), arguments),
        .harmless = tool_.effect == Effect::none,
        .on_form = [this](const Json& form, Respond respond) {
          take_form(form, std::move(respond));
        }};
    Json meta = Json::Object{{"perdure/session", invocation_.session}};
    if (!invocation_.user.empty()) {
      meta.set("perdure/user", invocation_.user);
    }
    request.params.set("_meta", std::move(meta));
    for (const char* part : {"inputResponses", "requestState"}) {
      if (!round_[part].is_null() && round_["is_error"].is_null()) {
        request.params.set(part, round_[part]);
      }
    }
    const Milliseconds left = tool_.timeout - (rounds_++ == 0 ? 0 : wall_clock() - began_);
    if (left <= 0) {
      fail(has_begun_ ? CallEnding::lost : CallEnding::unsent,
           "timed out after " + format_duration(tool_.timeout));
      return;
    }
    pending_ = connection_->send(std::move(request), invocation_.session, left,
                                 [this](const McpReply& reply) { take(reply); });
  }

  void take(const McpReply& reply) {
    const std::string& type = reply.value["resultType"].text();
    const bool is_answered = reply.ending == McpReply::Ending::answered;
    respond_ = {};
    if (is_held_) {
      // The server has given up on its form. Only a success is worth keeping.
      if (is_answered && !reply.value["isError"].is_true()) {
        early_result_ = mcp_result(connection_->secrets(), tool_, reply.value);
      }
    } else if (reply.ending == McpReply::Ending::refused) {
      take_refusal(reply);
    } else if (!is_answered) {
      fail(ending_of(reply), reply.problem);
    } else if (type == "input_required") {
      has_begun_ = true;
      is_taken_up_ = false;
      supply(Json::Object{{"inputRequests", reply.value["inputRequests"]},
                          {"requestState", reply.value["requestState"]}});
    } else if (type.empty() || type == "complete") {
      finish(mcp_result(connection_->secrets(), tool_, reply.value));
    } else {
      fail(CallEnding::lost, fmt::format("its result is of the unknown type '{}'", type));
    }
  }

  // A call that has begun can wait only where the session knows how to take it up.
  [[nodiscard]] CallEnding ending_of(const McpReply& reply) const {
    if (reply.ending == McpReply::Ending::lost || (has_begun_ && !is_taken_up_)) {
      return CallEnding::lost;
    }
    if (reply.ending == McpReply::Ending::unauthorized) {
      return CallEnding::needs_login;
    }
    return has_begun_ && !reply.shortage ? CallEnding::lost : unbegun(reply.shortage);
  }

  void take_refusal(const McpReply& reply) {
    const std::int64_t code = reply.value["code"].integer().value_or(0);
    const Json::Array& links = reply.value["data"]["elicitations"].items();
    if (code == header_mismatch && !has_listed_) {
      list_again(reply.problem);
    } else if (code == url_elicitation_required && !links.empty()) {
      Json::Object requests;
      for (const Json& link : links) {
        requests.push_back({std::to_string(requests.size()),
                            Json::Object{{"method", elicitation_method}, {"params", link}}});
      }
      supply(Json::Object{{"inputRequests", std::move(requests)}, {"is_error", true}});
    } else if (is_taken_up_ && !round_["requestState"].is_null() && refuses_state(reply)) {
      after_forgetting();
    } else {
      fail(CallEnding::failed, reply.problem);
    }
  }

  // The tool's schema may mark other arguments for headers by now. The server has run nothing.
  void list_again(const std::string& problem) {
    has_listed_ = true;
    timer_ = connection_->loop().after(tool_.timeout - (wall_clock() - began_),
                                       [this, problem] { fail(CallEnding::failed, problem); });
    pending_ = list_mcp_tools(connection_, [this, problem](const Listing& listing) {
      timer_.reset();
      const auto now = std::ranges::find(listing.tools, tool_.name, &Tool::name);
      if (now == listing.tools.end()) {
        fail(CallEnding::failed, problem);
      } else {
        tool_.parameters = now->parameters;
        send(round_);
      }
    });
  }

  // Sends the call again once each request of the round has its response.
  void supply(Json round) {
    if (rounds_ >= max_rounds) {
      fail(CallEnding::lost, fmt::format("it asked for more input {} times", max_rounds));
      return;
    }
    const Json::Object requests = round["inputRequests"].members();
    for (const auto& [name, wanted] : requests) {
      if (wanted["method"].text() != elicitation_method) {
        fail(CallEnding::failed,
             fmt::format("it needs {}, which Perdure does not offer", wanted["method"].text()));
        return;
      }
    }
    for (const auto& [name, wanted] : requests) {
      Json responses = round["inputResponses"];
      if (responses[name].is_null()) {
        responses.set(name, earlier_answer(wanted["params"]));
      }
      round.set("inputResponses", responses);
      if (responses[name].is_null()) {
        round.set("asked", name);
        ask(wanted["params"], round, "");
        return;
      }
      if (round["is_error"].is_true() && responses[name] == declined_form()) {
        fail(CallEnding::failed, "a person declined to open its link.");
        return;
      }
    }
    send(std::move(round));
  }

  // Null if there is none. Each serves once, since a server that asks again wants another.
  Json earlier_answer(const Json& form) {
    const Json shown = redacted(connection_->secrets(), form);
    const auto found = std::ranges::find_if(unused_answers_, [&](const Elicitation& asked) {
      return is_same_question(stored(asked.request), shown) && !filled(asked).complaint;
    });
    if (found == unused_answers_.end()) {
      return {};
    }
    Json result = filled(*found).result;
    unused_answers_.erase(found);
    return result;
  }

  void take_form(const Json& form, Respond respond) {
    has_begun_ = true;
    is_taken_up_ = false;
    if (const Json result = earlier_answer(form); !result.is_null()) {
      respond(result);
    } else {
      respond_ = std::move(respond);
      ask(form, Json::Object{{"held", random_name(16)}}, "");
    }
  }

  void ask(const Json& form, const Json& continuation, const std::string& complaint) {
    const Secrets& secrets = connection_->secrets();
    Refusal refusal = check_form(form);
    std::string kept = serialize(continuation);
    if (invocation_.elicitations.size() >= max_questions || kept.size() > max_continuation_bytes) {
      refusal = fmt::format("it asks over {} questions, or has over {} bytes of state",
                            max_questions, max_continuation_bytes);
    }
    if (refusal) {
      fail(respond_ ? CallEnding::lost : CallEnding::failed, *refusal);
      return;
    }
    // A state cannot be redacted, so the call does without one that holds a secret.
    if (holds_secret(secrets, kept)) {
      kept = serialize(Json::Object{{"held", ""}});
    }
    if (respond_ || early_result_) {
      hold(continuation["held"].text());
    }
    finish({.ending = CallEnding::asked,
            .question = {.server = tool_.server,
                         .request = serialize(redacted(secrets, form)),
                         .continuation = std::move(kept),
                         .complaint = complaint}});
  }

  void hold(const std::string& name) {
    is_held_ = true;
    (*held_)[name] = shared_from_this();
    timer_ = connection_->loop().after(longest_hold,
                                       [held = held_, name] { held->erase(std::string(name)); });
  }

  void fail(CallEnding ending, const std::string& problem) {
    finish({.ending = ending,
            .output = fmt::format("MCP server {}: {}", tool_.server,
                                  redact(connection_->secrets(), problem))});
  }

  // The model would not know otherwise that a person had a say.
  void finish(ToolResult result) {
    const bool is_over =
        result.ending == CallEnding::succeeded || result.ending == CallEnding::failed;
    if (is_over && is_declined()) {
      const std::string& reason = invocation_.elicitations.back().answer;
      add_remark(result.output,
                 reason.empty()
                     ? "A person declined the server's question, or let its deadline pass."
                     : "A person declined the server's question. " + reason);
    }
    std::exchange(done_, {})(std::move(result));
  }

  std::shared_ptr<McpConnection> connection_;
  HeldMcpCalls* held_;
  Tool tool_;
  Invocation invocation_;
  std::function<void(ToolResult)> done_;
  Milliseconds began_ = 0;
  int rounds_ = 0;
  Json round_;                // Of the latest request.
  bool has_begun_ = false;    // The server has asked for input, and may have done a part.
  bool is_taken_up_ = false;  // The latest request is the round that the session has stored.
  bool has_listed_ = false;
  std::vector<Elicitation> unused_answers_;
  bool is_held_ = false;  // It is between two attempts.
  Respond respond_;       // Set while the server waits for a form.
  std::optional<ToolResult> early_result_;
  Handle pending_;
  Handle timer_;
};

}  // namespace

Handle call_mcp_tool(std::shared_ptr<McpConnection> connection, HeldMcpCalls& held,
                     const Tool& tool, const Invocation& invocation,
                     std::function<void(ToolResult)> done) {
  const auto found = held.extract(continuation_of(invocation)["held"].text());
  auto call = found ? std::static_pointer_cast<McpCall>(found.mapped())
                    : std::make_shared<McpCall>(std::move(connection), held);
  call->begin(tool, invocation, std::move(done));
  return call;
}

}  // namespace perdure
