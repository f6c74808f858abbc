#include <algorithm>
#include <memory>
#include <utility>

#include <fmt/format.h>

#include "runtime/host/scheduler.hpp"
#include "runtime/server/rest/functions.hpp"
#include "runtime/server/rest/workers.hpp"
#include "runtime/server/streams/streams.hpp"
#include "runtime/service/upkeep/requeue.hpp"
#include "support/hash.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct OfferedAgent : Functions {
  std::string name;
  static constexpr std::array required = {"name"};
};
BOOST_DESCRIBE_STRUCT(OfferedAgent, (Functions), (name))

struct OfferedWorkflow {
  std::string name;
  Json::Object settings;
  static constexpr std::array required = {"name"};
};
BOOST_DESCRIBE_STRUCT(OfferedWorkflow, (), (name, settings))

struct WorkerRequest {
  std::vector<OfferedAgent> agents;
  std::vector<OfferedWorkflow> workflows;
};
BOOST_DESCRIBE_STRUCT(WorkerRequest, (), (agents, workflows))

// Functions that do not fit their agent are refused now, and not at its first session.
Offer offer_of(const Requester& who, const WorkerRequest& request) {
  Offer offer;
  for (const OfferedAgent& agent : request.agents) {
    const auto functions = std::make_shared<const Caller>(caller_with(agent));
    Agent served = read_served(agent_file_of(who, agent.name)).agent;
    add_caller(served, *functions);
    offer[agent.name] = functions;
  }
  for (const OfferedWorkflow& workflow : request.workflows) {
    offer[workflow.name] = nullptr;
  }
  if (offer.empty()) {
    throw bad_input("a worker needs an agent or a workflow");
  }
  return offer;
}

// No client chooses where a server that others use sends requests, or which secret it signs with.
Definition definition_of(const Requester& who, const OfferedWorkflow& workflow) {
  if (who.served->named(workflow.name) != nullptr) {
    throw bad_input(
        fmt::format("a workflow has the name of the agent {}", brief(workflow.name, 80)));
  }
  Definition definition = program_definition(workflow.name, workflow.settings);
  if (!definition.agent.notify.url.empty() && !who.served->is_private()) {
    throw bad_input("a workflow with 'notify' needs a worker that has the store, and no url");
  }
  return definition;
}

void open_stream(ApiCall& call, Offer offer, const std::vector<Definition>& workflows) {
  for (const Definition& workflow : workflows) {
    call.backend.fleet.agents().define_workflow(workflow);
  }
  Reply& reply = call.reply;
  const std::string id = random_name(24);
  const auto send = [&reply](const char* event, const Json& data) {
    reply.write(server_event(event, data));
  };
  reply.open_stream({}, [] {});
  send("ready", Json::Object{{"worker", id}});
  reply.keep(
      call.backend.workers.enlist(id, std::move(offer), send, [&reply] { reply.end_stream(); }));
}

void enlist(ApiCall& call) {
  call.backend.jobs.run(call, Lane::quick, [&call] {
    const auto request = from_json<WorkerRequest>(call.fields);
    const Offer offer = offer_of(call.who, request);
    const std::vector<Definition> workflows = map_to_vector(
        request.workflows, [&](const OfferedWorkflow& it) { return definition_of(call.who, it); });
    for (const auto& [name, functions] : offer) {
      requeue_sessions_with_functions(*call.who.storage.store, name);
      if (functions) {
        call.who.served->publish(*call.who.served->named(name), *functions);
        // Others may fire the schedules of a private server's agents too.
        call.who.storage.store->write_index({functions_mark(name, *functions)});
      }
    }
    return [&call, offer, workflows] { call.answer([&] { open_stream(call, offer, workflows); }); };
  });
}

struct DrainRequest {
  std::string worker;
};
BOOST_DESCRIBE_STRUCT(DrainRequest, (), (worker))

void drain(ApiCall& call) {
  if (!call.backend.workers.drain(call.fields["worker"].text())) {
    throw HttpError(404, "there is no such worker: its stream has ended");
  }
  call.reply.send({200, "{}"});
}

}  // namespace

Routes worker_routes() {
  return {{"POST", "/v1/workers", "registerWorker",
           "Carry out the functions of all sessions of some agents",
           Operation{takes<WorkerRequest>(), {gives_events()}, enlist}},
          {"POST", "/v1/workers/{worker}/drain", "drainWorker",
           "End a worker's stream once its calls with effects have finished",
           Operation{takes<DrainRequest>(), {gives<Json::Object>()}, drain},
           RouteTraits{.is_open_while_stopping = true}}};
}

}  // namespace perdure
