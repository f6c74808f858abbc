// The operations on notes.

#include "runtime/server/rest/request_input.hpp"
#include "runtime/service/memory.hpp"

namespace perdure {
namespace {

// The agent lends its models, and keeps its secrets out of the notes.
Agent agent_in(const ApiCall& call) {
  const Json& name = call.body["agent"];
  return memory_agent(name.is_null() ? "" : served_agent(call, name.text()).file,
                      variables_in(call.body["variables"]));
}

void scopes(ApiCall& call) {
  send_listed(call, [&](const Page& page) { return list_scopes(call.backend.storage, page); });
}

void list(ApiCall& call) {
  send_listed(call, [&](const Page& page) {
    return list_notes(call.backend.storage, call.parameters["scope"].text(), {}, page);
  });
}

void add(ApiCall& call) {
  const Addition addition{call.body["scope"].text(), texts_in(call.body["tags"])};
  send_json(call.reply,
            add_notes(call.backend.storage, agent_in(call), addition, call.body["notes"]));
}

void search(ApiCall& call) {
  NoteSearch wanted;
  wanted.query = call.body["query"].text();
  wanted.scopes = texts_in(call.body["scopes"]);
  wanted.variables = variables_in(call.body["variables"]);
  wanted.tags = texts_in(call.body["tags"]);
  wanted.top = whole_number(call.body["top"]).value_or(0);
  const auto agent = std::make_shared<Agent>(agent_in(call));
  const auto done = [&reply = call.reply, agent](const Json& report,
                                                 const std::exception_ptr& failure) {
    answer_errors(reply, [&] {
      if (failure) {
        std::rethrow_exception(failure);
      }
      send_json(reply, report);
    });
  };
  call.reply.keep(search_memory(call.backend.host, *agent, wanted, done));
}

void forget(ApiCall& call) {
  const Forgetting wanted{
      call.body["scope"].text(), texts_in(call.body["ids"]), {}, call.body["all"].is_true()};
  send_json(call.reply, forget_notes(call.backend.storage, wanted));
}

}  // namespace

ApiHandlers memory_handlers() {
  return {{"listScopes", scopes},
          {"listNotes", list},
          {"addNotes", add},
          {"searchNotes", search},
          {"forgetNotes", forget}};
}

}  // namespace perdure
