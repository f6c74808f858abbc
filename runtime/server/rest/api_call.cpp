#include "runtime/server/rest/api_call.hpp"

#include <cctype>
#include <future>
#include <stop_token>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "runtime/service/types/access.hpp"
#include "runtime/service/types/json_form.hpp"
#include "runtime/service/views/session_view.hpp"
#include "support/error_codes.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr int max_lengthy_jobs = 8;

void send_session(ApiCall& call, const std::string& id, int status) {
  respond_from_pool(call, Lane::quick, [&call, id, status] {
    return Response{status, serialize(to_json(view_session(call.who, {id})))};
  });
}

void send_session_when_ready(ApiCall& call, const std::string& id, int status) {
  const auto send = [&call, id, status](const std::string& failure) {
    call.answer([&] {
      if (!failure.empty()) {
        throw HttpError(500, failure);
      }
      send_session(call, id, status);
    });
  };
  Fleet& fleet = call.backend.fleet;
  call.reply.keep(call.fields["wait"].is_true()
                      ? fleet.await_rest(id, send)
                      : fleet.when_settled(root_of(id), [send] { send({}); }));
}

}  // namespace

ApiCall::ApiCall(Backend& parts, Request received, Reply& way_back)
    : backend(parts),
      request(std::move(received)),
      reply(way_back),
      who{parts.storage, &parts.fleet.agents()} {
  who.progress = [this](std::uint64_t, std::uint64_t) {
    if (has_left) {
      throw Error(Error::Kind::failed, "the client has left");
    }
  };
}

void ApiCall::answer(const std::function<void()>& respond) {
  try {
    if (!has_left) {
      respond();
    }
  } catch (const std::exception&) {
    Response response = current_error_for(who);
    reply.write("event: error\ndata: " + response.body + "\n\n");  // If a stream has begun.
    reply.end_stream();
    reply.send(std::move(response));
  }
}

std::string as_told(const Requester& who, int status, const std::string& message) {
  if (status >= 500 && !who.user.empty()) {
    return status == 503 ? "the server is not available" : "the server has failed";
  }
  const std::string& store = who.storage.directory;
  const auto is_in_name = [&](std::size_t at) {
    return at < message.size() && std::isalnum(static_cast<unsigned char>(message[at])) != 0;
  };
  std::string told;
  std::size_t from = 0;
  for (std::size_t at = message.find(store); !store.empty() && at != std::string::npos;
       at = message.find(store, from)) {
    told += message.substr(from, at - from);
    from = at + store.size();
    if (is_in_name(at - 1) || is_in_name(from)) {
      told += store;  // It is only a part of another path.
    } else {
      told += message[from] == '/' || message[from] == '-' ? "STORE" : "the store";
    }
  }
  return told + message.substr(from);
}

Response current_error_for(const Requester& who) {
  Response response = current_error();
  Json error = parse_stored_json(response.body)["error"];
  // The service's own message suggests the nearest id, whoever's that is.
  const bool may_hint = !who.user.empty() && error["code"].text() == "no_such_session";
  error.set("message", may_hint ? unknown_session(error["facts"]["session"].text()).what()
                                : as_told(who, response.status, error["message"].text()));
  response.body = serialize(Json::Object{{"error", std::move(error)}});
  return response;
}

std::string user_named(const Json& fields) {
  for (const Json* value : {&fields["user"], &fields["safety_identifier"]}) {
    if (!value->text().empty()) {
      return value->text();
    }
  }
  // A chat has no `variables`, and any other request's `metadata` is about its message.
  const bool is_chat = fields["messages"].is_array() || !fields["input"].is_null();
  const Json& value = fields[is_chat ? "metadata" : "variables"]["user"];
  return value.is_null() ? "" : as_text(value);
}

void Jobs::run(ApiCall& call, Lane lane, std::function<Then()> work) {
  if (lane == Lane::lengthy && lengthy_ >= max_lengthy_jobs) {
    throw HttpError(429, fmt::format("{} exports, imports or checks are under way", lengthy_),
                    {{"Retry-After", "1"}});
  }
  std::string session = root_of(call.fields["session"].text());
  if (lane == Lane::steering && session.empty()) {
    session = new_session_id(call.who, call.fields["id"].text());
  }
  // No session's id has a space, so any other job has a line to itself.
  const std::string line = lane == Lane::steering ? session : fmt::format(" {}", ++begun_);
  lengthy_ += lane == Lane::lengthy ? 1 : 0;
  lines_[line].push_back({call.shared_from_this(), lane, std::move(work), session});
  if (lines_[line].size() == 1) {
    begin_next(line);
  }
}

// The fleet may still be letting go of a session that a client has already seen stop.
void Jobs::begin_next(const std::string& line) {
  Job& job = lines_.at(line).front();
  if (job.lane == Lane::quick) {
    start(line);
  } else {
    job.pending = fleet_->when_settled(job.session, [this, line] { start(line); });
  }
}

void Jobs::start(const std::string& line) {
  Job& job = lines_.at(line).front();
  const auto work = [&job](const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [&] { job.call->has_left = true; });
    // While the job waited, the id may have come to be that of another user's session.
    if (is_anothers(job.call->who, job.session)) {
      throw taken_id(job.session);
    }
    return job.work();
  };
  job.pending = host_->pool.run_borrowing(work, [this, line](std::future<Then> outcome) {
    const std::shared_ptr<ApiCall> call = lines_.at(line).front().call;
    try {
      outcome.get()();
    } catch (const Shortage&) {
      // A request that only reads can begin again, and so takes its turn as sessions do.
      Job& met = lines_.at(line).front();
      if (call->request.method == "GET" && met.lane == Lane::quick && !call->has_left) {
        met.pending = host_->loop.after(shortage_pause, [this, line] { start(line); });
        return;
      }
      call->answer([] { throw; });
    } catch (const std::exception&) {
      call->answer([] { throw; });
    }
    std::deque<Job>& jobs = lines_.at(line);
    lengthy_ -= jobs.front().lane == Lane::lengthy ? 1 : 0;
    jobs.pop_front();
    if (jobs.empty()) {
      lines_.erase(line);
    } else {
      begin_next(line);
    }
  });
}

void respond_from_pool(ApiCall& call, Lane lane, std::function<Response()> make) {
  call.backend.jobs.run(call, lane, [&call, make = std::move(make)] {
    return [&call, response = make()]() mutable {
      call.answer([&] { call.reply.send(std::move(response)); });
    };
  });
}

void hand_to_fleet(ApiCall& call, Accepted& accepted, const std::function<void()>& done,
                   Fleet::Attendance attendance) {
  Fleet& fleet = call.backend.fleet;
  if (!accepted.journal) {
    fleet.wake(root_of(accepted.id));
    call.answer(done);
    return;
  }
  fleet.run(
      std::move(*accepted.journal),
      [kept = call.shared_from_this(), done](const std::exception_ptr& refusal) {
        kept->answer([&] { refusal ? std::rethrow_exception(refusal) : done(); });
      },
      attendance);
}

void require_program(const Requester& who, const Accepted& accepted) {
  if (accepted.journal && !who.served->has_program_for(accepted.journal->session())) {
    throw Error(Error::Kind::owned,
                fmt::format("the tools of session {} are functions in a program", accepted.id),
                ErrorCode::needs_functions, {{"session", accepted.id}});
  }
}

void steer(ApiCall& call, std::function<Accepted()> operation) {
  call.backend.jobs.run(call, Lane::steering, [&call, operation = std::move(operation)] {
    const auto accepted = std::make_shared<Accepted>(operation());
    const std::string id = accepted->id;
    require_program(call.who, *accepted);
    return [&call, accepted, id, status = accepted->created ? 201 : 200] {
      hand_to_fleet(call, *accepted,
                    [&call, id, status] { send_session_when_ready(call, id, status); });
    };
  });
}

}  // namespace perdure
