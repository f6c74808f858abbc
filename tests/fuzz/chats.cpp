// An input is the requests of a chat client to one server: {"path", "headers", "body"} on each
// line. Each is answered or refused as the client's fault, and every session passes `verify`.

#include <fstream>
#include <memory>
#include <string>
#include <vector>

#include "../unit/scratch.hpp"
#include "checkpoints/verify.hpp"
#include "runtime/server/rest/idempotency.hpp"
#include "runtime/server/rest/workers.hpp"
#include "runtime/server/streams/streams.hpp"
#include "support/text.hpp"
#include "target.hpp"

namespace perdure {
namespace {

// It has more replies than an input has room to ask for. Every third calls `lookup`, which a client
// may bring, and every seventh `pay`, which needs an approval.
std::string write_agent(const std::filesystem::path& folder) {
  std::ofstream replies(folder / "replies.jsonl");
  for (int turn = 1; turn <= 300; ++turn) {
    if (turn % 3 == 0 || turn % 7 == 0) {
      replies << R"({"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", )"
              << R"("function": {"arguments": "{}", "name": ")"
              << (turn % 3 == 0 ? "lookup" : "pay") << "\"}}]}\n";
    } else {
      replies << R"({"role": "assistant", "content": "Yes."})" << '\n';
    }
  }
  std::ofstream(folder / "clerk.toml") << R"([role]
template = "Help."
[model]
provider = "replay"
file = "replies.jsonl"
[tools.pay]
description = "Pay."
command = ["true"]
approval = true
)";
  return folder / "clerk.toml";
}

Routes chat_routes() {
  Routes routes = openai_routes();
  for (Route& route : ui_message_routes()) {
    routes.push_back(std::move(route));
  }
  routes.push_back(ag_ui_route());
  return routes;
}

class CheckedReply final : public Reply {
 public:
  void send(Response response) override {
    if (!has_ended_) {
      PERDURE_CHECK(response.status != 500 && parse_json(response.body));
    }
    has_ended_ = true;
  }
  void open_stream(std::vector<Header>, std::function<void()>) override { is_stream_ = true; }
  void write(std::string_view bytes) override { PERDURE_CHECK(is_utf8(bytes)); }
  void end_stream() override { has_ended_ = has_ended_ || is_stream_; }
  [[nodiscard]] std::size_t backlog() const override { return 0; }
  void keep(Handle work) override { kept_.push_back(std::move(work)); }
  void send_file(Response, Descriptor) override { PERDURE_CHECK(false); }
  void upgrade(const Request&) override { PERDURE_CHECK(false); }

  [[nodiscard]] bool has_ended() const { return has_ended_; }

 private:
  bool is_stream_ = false;
  bool has_ended_ = false;
  std::vector<Handle> kept_;
};

void answer(Backend& backend, const Json& line) {
  Request request{"POST", line["path"].text(), {}, serialize(line["body"])};
  request.headers.push_back({"content-type", "application/json"});
  for (const auto& [name, value] : line["headers"].members()) {
    request.headers.push_back({fold_case(name), value.text()});
  }
  CheckedReply reply;
  const auto call = std::make_shared<ApiCall>(backend, std::move(request), reply);
  call->answer([&] {
    const Router::Match match = backend.router.find(call->request);
    call->fields = read_fields(match, call->request);
    match.entry->route.operation.handle(*call);
  });
  backend.host.loop.run_until([&] { return reply.has_ended(); });
  call->has_left = true;
}

void serve_lines(const OpenStore& storage, std::string_view input) {
  static const Scratch folder;
  static const FleetOptions options{.agent_files = {write_agent(folder.path())}};
  static const Router router(chat_routes());
  Host host(storage);
  ClientToolBridge client_tools(host.loop);
  host.functions = &client_tools;
  Metrics metrics;
  Fleet fleet(host, options, [](const std::string&, const Session&, const Entry&) {});
  Workers workers(fleet, client_tools);
  KeptResponses kept;
  Jobs jobs(host, fleet);
  Backend backend{storage, host, fleet, router, jobs, client_tools, workers, metrics, kept};
  for (const std::string_view line : lines(input)) {
    if (const std::optional<Json> request = parse_json(line)) {
      answer(backend, *request);
    }
  }
  host.loop.run_until([&] { return !jobs.has_short_work(); });
}

}  // namespace

void fuzz(std::string_view input) {
  const Scratch scratch;
  const OpenStore storage = open_store(scratch.path() / "store", Intent::create);
  serve_lines(storage, input);
  for (const std::string& id : storage.store->sessions("")) {
    PERDURE_CHECK(verify_session(*storage.store, id).damage.empty());
  }
}

}  // namespace perdure
