// The REST API: a row for each operation of the service, and what HTTP adds to a few of them.

#include "runtime/server/rest/routes.hpp"

#include <memory>
#include <utility>

#include "runtime/server/rest/idempotency.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/service/transfer/moves.hpp"
#include "runtime/service/upkeep/undelivered.hpp"
#include "runtime/service/upkeep/upkeep.hpp"
#include "runtime/service/users.hpp"
#include "runtime/service/views/comparison.hpp"
#include "runtime/service/views/listing.hpp"
#include "runtime/service/views/overviews.hpp"
#include "runtime/service/views/past_requests.hpp"
#include "runtime/service/views/timeline.hpp"
#include "runtime/service/views/tuning.hpp"

namespace perdure {
namespace {

template <class Fields>
Operation steering(Accepted (*work)(const Requester&, const Fields&)) {
  return {takes<Awaitable<Fields>>(), {gives<SessionView>()}, [work](ApiCall& call) {
            steer(call, [work, &call] { return work(call.who, from_json<Fields>(call.fields)); });
          }};
}

template <class Fields>
Accepted decide_call(const Requester& who, const Fields& request) {
  record_decision(who, request);
  return {request.session};
}

// It changes what the next request holds, and is no reason to make one.
template <class Fields>
SessionView change_context(const Requester& who, const Fields& request) {
  record_decision(who, request);
  return view_session(who, {request.session});
}

struct AgentRow {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(AgentRow, (), (name))

Paged<AgentRow> list_agents(const Requester& who, const NoFields&) {
  Paged<AgentRow> page;
  for (const ServedAgent& agent : who.served->all()) {
    page.data.push_back({agent.name});
  }
  return page;
}

struct FitRequest {
  std::string session;
};
BOOST_DESCRIBE_STRUCT(FitRequest, (), (session))

Paged<AgentRow> list_agents_by_fit(const Requester& who, const FitRequest& request) {
  Paged<AgentRow> page;
  for (std::string& name : agents_by_fit(who, request.session)) {
    page.data.push_back({std::move(name)});
  }
  return page;
}

Paged<ScheduleRow> list_schedules(const Requester& who, const NoFields&) {
  return {schedules_of(who)};
}

void send_request(ApiCall& call) {
  respond_from_pool(call, Lane::quick, [&call] {
    return Response{200, rebuild_request(call.who, from_json<AskRequest>(call.fields))};
  });
}

// The file has no name, so a crash leaves nothing behind.
void download(ApiCall& call) {
  call.backend.jobs.run(call, Lane::lengthy, [&call] {
    const auto file = std::make_shared<Descriptor>(temporary_file(call.who.storage.directory));
    auto request = from_json<ExportRequest>(call.fields);
    request.target = {"the download", file->get()};
    export_session(call.who, request);
    constexpr std::array endings = {".perdure", ".json", ".json", ".jsonl"};
    const std::string name = request.session + endings.at(static_cast<int>(request.format));
    Response head{.type = "application/octet-stream"};
    head.headers.push_back({"Content-Disposition", "attachment; filename=\"" + name + '"'});
    return
        [&call, file, head] { call.answer([&] { call.reply.send_file(head, std::move(*file)); }); };
  });
}

void upload(ApiCall& call) {
  respond_from_pool(call, Lane::lengthy, [&call] {
    auto request = from_json<ImportRequest>(call.fields);
    request.source = {"the upload", call.request.upload.get()};
    const std::string id = import_session(call.who, request).id;
    return Response{201, serialize(to_json(view_session(call.who, {id})))};
  });
}

void receive(ApiCall& call) {
  respond_from_pool(call, Lane::lengthy, [&call] {
    auto request = from_json<ReceiveRequest>(call.fields);
    request.source = {"the upload", call.request.upload.get()};
    return Response{200, serialize(to_json(receive_move(call.who, request)))};
  });
}

// The kept responses go even if it fails, since the user's sessions may have gone by then.
void erase(ApiCall& call) {
  call.backend.jobs.run(call, Lane::lengthy, [&call] {
    const auto request = from_json<EraseRequest>(call.fields);
    Response response;
    try {
      response = {200, serialize(to_json(erase_user(call.who, request)))};
    } catch (const std::exception&) {
      response = current_error_for(call.who);
    }
    return [&call, user = request.user, response] {
      call.backend.kept.forget(user);
      call.answer([&] { call.reply.send(response); });
    };
  });
}

void search(ApiCall& call) {
  const auto done = [&call](const FoundNotes& found) {
    call.answer([&] {
      found.failure ? std::rethrow_exception(found.failure)
                    : call.reply.send({200, serialize(to_json(found))});
    });
  };
  call.backend.jobs.run(call, Lane::quick, [&call, done] {
    return
        [&call, done, prepared = prepare_search(call.who, from_json<SearchRequest>(call.fields))] {
          call.answer([&] { call.reply.keep(search_memory(call.backend.host, prepared, done)); });
        };
  });
}

}  // namespace

Routes rest_routes() {
  const std::string session = "/v1/sessions/{id}";
  const std::string call = session + "/calls/{call}";
  const RouteTraits for_users{.audience = Audience::users};
  const RouteTraits creates{.audience = Audience::users, .may_create = true};
  // An upload is too large to compare with one that came before.
  const RouteTraits uploads{.may_create = true, .takes_file = true, .keeps_responses = false};
  const Operation get_request{takes<AskRequest>(), {gives<Json::Object>()}, send_request};
  const Operation export_file{
      takes<ExportRequest>(), {gives_text("application/octet-stream")}, download};
  const Operation import_file{takes<ImportRequest>(), {gives<SessionView>()}, upload};
  const Operation find_notes{takes<SearchRequest>(), {gives<FoundNotes>()}, search};
  return {
      {"GET", "/v1/agents", "listAgents", "List the served agents", operation(list_agents),
       for_users},
      {"GET", "/v1/sessions", "listSessions", "List sessions, latest first",
       operation(list_sessions), for_users},
      {"GET", "/v1/waiting", "listWaiting",
       "List the sessions that need a person, with their calls", operation(list_waiting),
       for_users},
      {"GET", "/v1/schedules", "listSchedules", "List the served schedules, the next to fire first",
       operation(list_schedules)},
      {"GET", "/v1/usage", "getUsage", "Add up tokens and cost by agent, user or day",
       operation(report_usage), for_users},
      {"POST", "/v1/sessions", "createSession", "Start a session; the same id and task resume it",
       steering(start_session), creates},
      {"GET", session, "getSession", "Show a session, now or after a turn", operation(view_session),
       for_users},
      {"DELETE", session, "deleteSession", "Delete a session, its subagents and a chat's branches",
       operation(delete_session, Lane::steering), for_users},
      {"POST", session + "/messages", "sendMessage",
       "Send a message, which is queued if the session is busy", steering(send_message), for_users},
      {"POST", session + "/withdraw", "withdrawMessage", "Take back a queued message",
       operation(change_context<WithdrawRequest>), for_users},
      {"GET", session + "/agents", "listAgentsByFit",
       "List the served agents, the best match for a session first", operation(list_agents_by_fit),
       for_users},
      {"POST", session + "/resume", "resumeSession",
       "Try again, renew a limit, or start a fork or an import", steering(resume_session),
       for_users},
      {"POST", session + "/cancel", "cancelSession",
       "Stop a session and its calls, and with `undo` undo its steps",
       steering(decide_call<CancelRequest>), for_users},
      {"POST", session + "/signals", "sendSignal",
       "Send an event, which is kept until the session waits for it",
       steering(decide_call<SignalRequest>), for_users},
      {"POST", call + "/approve", "approveCall", "Let a waiting call run",
       steering(decide_call<ApproveRequest>), for_users},
      {"POST", call + "/deny", "denyCall", "Refuse a waiting call",
       steering(decide_call<DenyRequest>), for_users},
      {"POST", call + "/answer", "answerCall", "Answer the agent's question",
       steering(decide_call<AnswerRequest>), for_users},
      {"POST", call + "/settle", "settleCall", "Say what became of a call in doubt",
       steering(decide_call<SettleRequest>), for_users},
      {"POST", session + "/pin", "addPin", "Have every request carry some text",
       operation(change_context<PinRequest>), for_users},
      {"POST", session + "/unpin", "removePin", "Remove a pin",
       operation(change_context<UnpinRequest>), for_users},
      {"POST", session + "/exclude", "excludeItem", "Keep one item out of all later requests",
       operation(change_context<ExcludeRequest>), for_users},
      {"GET", session + "/turns", "listTurns", "List a short row for each turn",
       operation(list_turns), for_users},
      {"GET", session + "/search", "findTurns", "Find the turns that hold some text",
       operation(find_turns, Lane::lengthy), for_users},
      {"GET", session + "/checkpoints", "listCheckpoints", "List deltas and snapshots",
       operation(list_checkpoints), for_users},
      {"GET", session + "/explain", "explainRequest", "Account for a request to the model",
       operation(explain_request), for_users},
      {"GET", session + "/request", "getRequest", "Get a request exactly as it was sent",
       get_request, for_users},
      {"POST", session + "/ask", "askAgain", "Send a past request again, and run no tool",
       operation(ask_again, Lane::lengthy)},
      {"GET", session + "/diff", "diffTurns", "Compare the plan, variables and files of two turns",
       operation(diff_turns, Lane::lengthy), for_users},
      {"GET", session + "/file", "getFile", "Read a checkpointed file as it was after a turn",
       operation(view_file), for_users},
      {"POST", session + "/compare", "compareSession",
       "Play its turns against a served agent, and run no tool",
       operation(compare_session, Lane::lengthy)},
      {"POST", session + "/tune", "tuneSession", "Compare the context modes on this session",
       operation(tune, Lane::lengthy)},
      {"POST", session + "/fork", "forkSession",
       "Make a new session from a past turn; it does not run yet",
       operation(fork_session, Lane::lengthy), creates},
      {"POST", session + "/export", "exportSession", "Download a session", export_file, for_users},
      {"POST", "/v1/imports", "importSession",
       "Upload a bundle or a transcript; it runs only with a served agent", import_file, uploads},
      {"POST", "/v1/moves", "openMove", "Get the ticket for one session to move here",
       operation(open_move)},
      {"POST", "/v1/moves/{ticket}/bundle", "receiveMove",
       "Upload the session that was barred for this move; it goes on with a served agent",
       Operation{takes<ReceiveRequest>(), {gives<MoveOutcome>()}, receive},
       RouteTraits{.takes_file = true, .keeps_responses = false}},
      {"POST", "/v1/moves/{ticket}/close", "closeMove",
       "Tell whether the session has arrived; if it has not, it never will", operation(close_move),
       RouteTraits{.keeps_responses = false}},
      {"GET", "/v1/scopes", "listScopes", "List the scopes of notes", operation(list_scopes),
       for_users},
      {"GET", "/v1/notes", "listNotes", "List a scope's notes, oldest first", operation(list_notes),
       for_users},
      {"POST", "/v1/notes", "addNotes", "Add notes, all or none", operation(add_notes), for_users},
      {"POST", "/v1/notes/search", "searchNotes",
       "Rank notes; with an agent, by its models and in its scopes", find_notes, for_users},
      {"POST", "/v1/notes/forget", "forgetNotes", "Remove notes from every index",
       operation(forget_notes), for_users},
      {"POST", "/v1/tokens", "createToken", "Make an expiring token for one user",
       operation(create_token), RouteTraits{.keeps_responses = false}},
      {"DELETE", "/v1/users/{user}", "eraseUser", "Remove all that the store has of a user",
       Operation{takes<EraseRequest>(), {gives<Erasure>()}, erase}},
      {"GET", "/v1/webhooks", "listWebhooks", "List the webhooks that are not delivered yet",
       operation(list_webhooks)},
      {"POST", "/v1/webhooks/drop", "dropWebhooks", "Give up the webhooks that wait for a URL",
       operation(drop_webhooks, Lane::lengthy)},
      {"POST", "/v1/verify", "verifyStore", "Check every record",
       operation(verify_store, Lane::lengthy)},
      {"POST", "/v1/gc", "collectGarbage",
       "Remove leftovers, deleted bytes, and finished sessions of some age",
       operation(collect_garbage, Lane::lengthy)}};
}

}  // namespace perdure
