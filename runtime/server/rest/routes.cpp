// The REST API: a row for each operation of the service, and what HTTP adds to a few of them.

#include "runtime/server/rest/routes.hpp"

#include <memory>
#include <utility>

#include "runtime/service/memory.hpp"
#include "runtime/service/transfer/transfers.hpp"
#include "runtime/service/upkeep/upkeep.hpp"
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

void search(ApiCall& call) {
  const auto done = [&call](const FoundNotes& found) {
    call.answer([&] {
      found.failure ? std::rethrow_exception(found.failure)
                    : call.reply.send({200, serialize(to_json(found))});
    });
  };
  call.reply.keep(
      search_memory(call.backend.host, call.who, from_json<SearchRequest>(call.fields), done));
}

}  // namespace

Routes rest_routes() {
  const std::string session = "/v1/sessions/{id}";
  const std::string call = session + "/calls/{call}";
  const RouteTraits creates{.may_create = true};
  // An upload is too large to compare with one that came before.
  const RouteTraits uploads{.may_create = true, .takes_file = true, .keeps_responses = false};
  const Operation get_request{takes<AskRequest>(), {gives<Json::Object>()}, send_request};
  const Operation export_file{
      takes<ExportRequest>(), {gives_text("application/octet-stream")}, download};
  const Operation import_file{takes<ImportRequest>(), {gives<SessionView>()}, upload};
  const Operation find_notes{takes<SearchRequest>(), {gives<FoundNotes>()}, search};
  return {
      {"GET", "/v1/agents", "listAgents", "List the served agents", operation(list_agents)},
      {"GET", "/v1/sessions", "listSessions", "List sessions, latest first",
       operation(list_sessions)},
      {"POST", "/v1/sessions", "createSession", "Start a session; the same id and task resume it",
       steering(start_session), creates},
      {"GET", session, "getSession", "Show a session, now or after a turn",
       operation(view_session)},
      {"DELETE", session, "deleteSession", "Delete a session and its subagents",
       operation(delete_session, Lane::steering)},
      {"POST", session + "/messages", "sendMessage",
       "Send a message, which is queued if the session is busy", steering(send_message)},
      {"POST", session + "/resume", "resumeSession",
       "Try again, renew a limit, or start a fork or an import", steering(resume_session)},
      {"POST", session + "/cancel", "cancelSession", "Stop a session and its calls",
       steering(decide_call<CancelRequest>)},
      {"POST", call + "/approve", "approveCall", "Let a waiting call run",
       steering(decide_call<ApproveRequest>)},
      {"POST", call + "/deny", "denyCall", "Refuse a waiting call",
       steering(decide_call<DenyRequest>)},
      {"POST", call + "/answer", "answerCall", "Answer the agent's question",
       steering(decide_call<AnswerRequest>)},
      {"POST", call + "/settle", "settleCall", "Say what became of a call in doubt",
       steering(decide_call<SettleRequest>)},
      {"POST", session + "/pin", "addPin", "Have every request carry some text",
       operation(change_context<PinRequest>)},
      {"POST", session + "/unpin", "removePin", "Remove a pin",
       operation(change_context<UnpinRequest>)},
      {"POST", session + "/exclude", "excludeItem", "Keep one item out of all later requests",
       operation(change_context<ExcludeRequest>)},
      {"GET", session + "/turns", "listTurns", "List a short row for each turn",
       operation(list_turns)},
      {"GET", session + "/checkpoints", "listCheckpoints", "List deltas and snapshots",
       operation(list_checkpoints)},
      {"GET", session + "/explain", "explainRequest", "Account for a request to the model",
       operation(explain_request)},
      {"GET", session + "/request", "getRequest", "Get a request exactly as it was sent",
       get_request},
      {"POST", session + "/ask", "askAgain", "Send a past request again, and run no tool",
       operation(ask_again, Lane::lengthy)},
      {"GET", session + "/diff", "diffTurns", "Compare the plan, variables and files of two turns",
       operation(diff_turns)},
      {"GET", session + "/file", "getFile", "Read a checkpointed file as it was after a turn",
       operation(view_file)},
      {"POST", session + "/tune", "tuneSession", "Compare the context modes on this session",
       operation(tune, Lane::lengthy)},
      {"POST", session + "/fork", "forkSession",
       "Make a new session from a past turn; it does not run yet",
       operation(fork_session, Lane::lengthy), creates},
      {"POST", session + "/export", "exportSession", "Download a session", export_file},
      {"POST", "/v1/imports", "importSession",
       "Upload a bundle or a transcript; it runs only with a served agent", import_file, uploads},
      {"GET", "/v1/scopes", "listScopes", "List the scopes of notes", operation(list_scopes)},
      {"GET", "/v1/notes", "listNotes", "List a scope's notes, oldest first",
       operation(list_notes)},
      {"POST", "/v1/notes", "addNotes", "Add notes, all or none", operation(add_notes)},
      {"POST", "/v1/notes/search", "searchNotes",
       "Rank notes; with an agent, by its models and in its scopes", find_notes},
      {"POST", "/v1/notes/forget", "forgetNotes", "Remove notes from every index",
       operation(forget_notes)},
      {"POST", "/v1/verify", "verifyStore", "Check every record",
       operation(verify_store, Lane::lengthy)},
      {"POST", "/v1/gc", "collectGarbage", "Remove leftovers, and finished sessions of some age",
       operation(collect_garbage, Lane::lengthy)}};
}

}  // namespace perdure
