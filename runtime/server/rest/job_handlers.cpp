// The operations that can take minutes. Each runs the command line's in a process of its own, so
// that the loop goes on meanwhile.

#include <algorithm>

#include <fmt/core.h>
#include <unistd.h>

#include "runtime/server/rest/request_input.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/sessions/session_state.hpp"
#include "support/hash.hpp"
#include "support/os/process.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using Words = std::vector<std::string>;

constexpr int max_jobs = 8;
constexpr std::size_t max_word_bytes = 128'000;  // Linux passes no word of 128 KiB to a program.

std::string path_of(const Descriptor& file) {
  return fmt::format("/proc/{}/fd/{}", getpid(), file.get());
}

// Each word that comes from a client is the value of an option, or the id of a session.
ProcessRequest job(const OpenStore& storage, Words words) {
  if (std::ranges::any_of(words,
                          [](const std::string& word) { return word.size() > max_word_bytes; })) {
    throw bad_input(
        fmt::format("a variable or a pin of a fork holds at most {} bytes", max_word_bytes));
  }
  words.insert(words.begin(), fmt::format("/proc/{}/exe", getpid()));
  Words environment = {"PERDURE_STORE=" + (storage.url.empty() ? storage.directory : storage.url),
                       "PERDURE_LOG=off"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // A job knows an agent's secrets by these, whatever they are called.
    const std::string_view text = *entry;
    if (!text.starts_with("PERDURE_STORE=") && !text.starts_with("PERDURE_LOG=")) {
      environment.emplace_back(*entry);
    }
  }
  return {.words = std::move(words),
          .environment = std::move(environment),
          .directory = workspaces_directory(storage)};
}

// A command that exits with 1 and has printed a report has found damage, and has not failed.
void check_ending(const ProcessResult& result) {
  const std::string_view said = trim(result.errors.bytes);
  const std::string message(said.substr(said.starts_with("perdure: ") ? 9 : 0));
  if (result.ending == ProcessResult::Ending::unstarted) {
    throw bad_input(result.problem);
  }
  if (result.ending == ProcessResult::Ending::cut_off) {
    throw HttpError(500, result.problem);
  }
  if (result.status != 0 && result.output.bytes.empty()) {
    const int refused = result.status == 4 ? 409 : 400;
    throw HttpError(result.status == 1 ? 500 : refused, message);
  }
}

void start(const ApiCall& call, ProcessRequest request,
           const std::function<void(std::string)>& then) {
  int& jobs = call.backend.jobs;
  if (jobs >= max_jobs) {
    throw HttpError(429, fmt::format("{} exports, imports or checks are under way", jobs),
                    {{"Retry-After", "1"}});
  }
  ++jobs;
  call.reply.keep(Handle(nullptr, [&jobs](void*) { --jobs; }));
  call.reply.keep(run_process(call.backend.host.loop, std::move(request),
                              [&reply = call.reply, then](const ProcessResult& result) {
                                answer_errors(reply, [&] {
                                  check_ending(result);
                                  then(result.output.bytes);
                                });
                              }));
}

void send_report(const ApiCall& call, Words words, int status = 200) {
  words.insert(words.begin() + 1, "--json");
  start(call, job(call.backend.storage, std::move(words)),
        [&reply = call.reply, status](std::string report) {
          reply.send({status, std::move(report)});
        });
}

void add_option(Words& words, const char* option, const Json& value) {
  if (value.is_number()) {
    words.push_back(fmt::format("--{}={}", option, *whole_number(value)));
  } else if (!value.text().empty()) {
    words.push_back(fmt::format("--{}={}", option, value.text()));
  } else if (value.is_true()) {
    words.push_back(fmt::format("--{}", option));
  }
}

// A client names no path.
std::string new_workspace(const OpenStore& storage) {
  return fmt::format("--workspace={}/{}", workspaces_directory(storage), random_name(12));
}

const char* extension_of(const std::string& format) {
  if (format == "bundle") {
    return ".perdure";
  }
  return format == "replay" ? ".jsonl" : ".json";
}

// The file has no name, so a crash leaves nothing behind.
void export_session(ApiCall& call) {
  const auto file = std::make_shared<Descriptor>(temporary_file(call.backend.storage.directory));
  const std::string format = call.body["format"].is_null() ? "bundle" : call.body["format"].text();
  Words words = {"export", call.id, "--output=-", "--format=" + format};
  add_option(words, "move", call.body["move"]);
  ProcessRequest request = job(call.backend.storage, std::move(words));
  request.words.insert(request.words.begin(),
                       {"/bin/sh", "-c", R"(exec "$@" >"$0")", path_of(*file)});
  const std::string name = call.id + extension_of(format);
  start(call, std::move(request), [&reply = call.reply, file, name](const std::string&) {
    reply.send_file({200,
                     "",
                     "application/octet-stream",
                     {{"Content-Disposition", "attachment; filename=\"" + name + '"'}}},
                    std::move(*file));
  });
}

// Never with --trust: that would let a client choose commands.
void import_session(ApiCall& call) {
  const auto file = std::make_shared<Descriptor>(std::move(call.request.upload));
  call.reply.keep(file);
  Words words = {"import", path_of(*file), new_workspace(call.backend.storage)};
  add_option(words, "id", call.parameters["id"]);
  send_report(call, std::move(words), 201);
}

void fork(ApiCall& call) {
  const OpenStore& storage = call.backend.storage;
  const bool is_named = call.body["id"].is_string();
  const std::string id = is_named ? call.body["id"].text() : new_session_id(call);
  // Only an id that came from the key shows that this request was made before.
  if (const std::optional<Log> made =
          is_named || call.key.empty() ? std::nullopt : open_log(*storage.store, id);
      made && current_state(*made).provenance.parent == call.id) {
    send_json(call.reply, show_session(*made));
    return;
  }
  Words words = {"fork", call.id, "--id=" + id};
  add_option(words, "turn", call.body["turn"]);
  if (current_state(log_of(call)).config.workspace.named) {
    words.push_back(new_workspace(storage));
  }
  if (call.body["agent"].is_string()) {
    words.push_back("--agent=" + served_agent(call, call.body["agent"].text()).file);
  }
  for (const Variable& variable : variables_in(call.body["variables"])) {
    words.push_back(fmt::format("--json-var={}={}", variable.name, variable.value));
  }
  for (const Json& pin : call.body["pins"].items()) {
    add_option(words, "pin", pin);
  }
  send_report(call, std::move(words), 201);
}

void ask(ApiCall& call) {
  Words words = {"explain", call.id, "--ask"};
  add_option(words, "turn", call.body["turn"]);
  add_option(words, "without", call.body["without"]);
  send_report(call, std::move(words));
}

void tune(ApiCall& call) {
  Words words = {"tune", call.id};
  add_option(words, "window", call.body["window"]);
  send_report(call, std::move(words));
}

void verify(ApiCall& call) { send_report(call, {"verify"}); }

void collect(ApiCall& call) {
  Words words = {"gc"};
  add_option(words, "older-than", call.body["older_than"]);
  add_option(words, "dry-run", call.body["dry_run"]);
  send_report(call, std::move(words));
}

}  // namespace

ApiHandlers job_handlers() {
  return {{"exportSession", export_session},
          {"importSession", import_session},
          {"forkSession", fork},
          {"askAgain", ask},
          {"tuneSession", tune},
          {"verifyStore", verify},
          {"collectGarbage", collect}};
}

}  // namespace perdure
