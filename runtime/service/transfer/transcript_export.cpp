#include "runtime/service/transfer/transcript_export.hpp"

#include <utility>

#include "runtime/models/protocols/chat_completions.hpp"
#include "runtime/models/transcript.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Writes the items of a JSON array, a line each, and holds the last back so that it can be changed.
class ItemWriter {
 public:
  explicit ItemWriter(const TextSink& out) : out_(&out) {}

  Json last;

  // printable() spells characters as JSON escapes, so the text is also safe at a terminal.
  void add(Json next) {
    if (!last.is_null()) {
      (*out_)(std::exchange(separator_, ",\n") + printable(serialize(last)));
    }
    last = std::move(next);
  }

 private:
  const TextSink* out_;
  const char* separator_ = "\n";
};

Json arguments_object(const std::string& text) {
  const Json value = parse_json(text).value_or(text);
  return value.is_object() ? value : Json::Object{{"unparsed", text}};
}

Json atif_call(const std::string& id, const std::string& tool, const std::string& arguments) {
  return Json::Object{
      {"tool_call_id", id}, {"function_name", tool}, {"arguments", arguments_object(arguments)}};
}

void add_reply(Json& step, const ModelReplied& reply) {
  const Json opaque = parse_json(reply.opaque).value_or(Json());
  if (const std::string reasoning = opaque["reasoning_content"].text() + opaque["reasoning"].text();
      !reasoning.empty()) {
    step.set("reasoning_content", reasoning);
  }
  Json::Array calls;
  for (const ProposedCall& call : reply.calls) {
    calls.push_back(atif_call(call.id, call.tool, call.arguments));
  }
  if (!calls.empty()) {
    step.set("tool_calls", std::move(calls));
  }
  if (reply.usage != Usage()) {
    step.set("metrics", Json::Object{{"prompt_tokens", reply.usage.input},
                                     {"completion_tokens", reply.usage.output},
                                     {"cached_tokens", reply.usage.cached}});
  }
}

class AtifSteps {
 public:
  explicit AtifSteps(const TextSink& out) : steps_(out) {}

  void add(const Entry& entry) {
    const Event& event = entry.event;
    if (const auto* set = std::get_if<AgentSet>(&event);
        set != nullptr && !set->role.empty() && std::exchange(role_, set->role) != set->role) {
      untold_roles_.emplace_back(entry.time, role_);
    } else if (const auto* added = std::get_if<MessageAdded>(&event)) {
      begin(entry, added->speaker == Speaker::user ? "user" : "system", added->text);
    } else if (const auto* reply = std::get_if<ModelReplied>(&event)) {
      begin(entry, "agent", reply->text);
      add_reply(steps_.last, *reply);
    } else if (const auto* planned = std::get_if<StepsPlanned>(&event)) {
      for (const Step& step : planned->steps) {
        tools_[step.id] = step.tool;
      }
    } else if (const auto* called = std::get_if<StepCalled>(&event)) {
      calls_[called->call] =
          atif_call(called->call, called->undo.empty() ? tools_[called->step] : called->undo,
                    called->arguments);
    } else if (const auto* made = std::get_if<ProgramCalled>(&event)) {
      calls_[made->call] = atif_call(made->call, made->tool, made->arguments);
    } else if (const auto* result = std::get_if<CallFinished>(&event)) {
      observe(entry, *result);
    }
  }

  int finish() {
    tell_roles();
    steps_.add(Json());
    return count_;
  }

 private:
  // Only before another step, as the results of calls that are open belong to the last.
  void tell_roles() {
    for (const auto& [time, role] : std::exchange(untold_roles_, {})) {
      add_step(time, "system", role);
    }
  }

  void begin(const Entry& entry, const char* source, const std::string& message) {
    tell_roles();
    add_step(entry.time, source, message);
  }

  void add_step(Milliseconds time, const char* source, const std::string& message) {
    steps_.add(Json::Object{{"step_id", ++count_},
                            {"timestamp", format_time(time)},
                            {"source", source},
                            {"message", message}});
  }

  // A step's call becomes a step of its own once it has ended, as several may run at once.
  void observe(const Entry& entry, const CallFinished& result) {
    if (!result.step.empty()) {
      begin(entry, "agent", "");
      steps_.last.set("tool_calls", Json::Array(1, calls_[result.call]));
      calls_.erase(result.call);
    }
    Json::Array results = steps_.last["observation"]["results"].items();
    results.emplace_back(Json::Object{{"source_call_id", result.call}, {"content", result.output}});
    steps_.last.set("observation", Json::Object{{"results", std::move(results)}});
  }

  ItemWriter steps_;
  int count_ = 0;
  std::string role_;
  std::vector<std::pair<Milliseconds, std::string>> untold_roles_;
  std::map<std::string, std::string> tools_;  // By step.
  std::map<std::string, Json> calls_;         // Those of steps that are open.
};

void write_messages(const Log& log, const TextSink& out) {
  const Session session = load_state(log);
  out(R"({"tools":)" + printable(serialize(tool_definitions(session.config.agent))) +
      R"(,"messages":[)");
  ItemWriter messages(out);
  MessageSpeller speller;
  // An imported role is quoted. It stands unless an agent file has replaced it since.
  const bool quotes_role = session.config.agent.source.empty();
  if (!quotes_role && !session.config.role.empty()) {
    messages.add(Json::Object{{"role", "system"}, {"content", session.config.role}});
  }
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    const auto* quoted = std::get_if<Quoted>(&entry.event);
    Json message = quoted != nullptr ? parse_json(quoted->json).value_or(Json())
                                     : speller.message_for(entry.event);
    if (quoted != nullptr && quoted->replaces) {
      messages.last = std::move(message);
    } else if (!message.is_null() && (quoted == nullptr || quotes_role)) {
      messages.add(std::move(message));
    }
    return true;
  });
  messages.add(Json());
  out("\n]}\n");
}

void write_atif(const Log& log, const TextSink& out) {
  const Session session = load_state(log);
  Json agent = Json::Object{
      {"name", session.config.agent.name},
      {"version", session.config.agent.role.version.empty() ? "unversioned"
                                                            : session.config.agent.role.version},
      {"tool_definitions", tool_definitions(session.config.agent)}};
  if (session.config.agent.model && !session.config.agent.model->name.empty()) {
    agent.set("model_name", session.config.agent.model->name);
  }
  out(R"({"schema_version":"ATIF-v1.7","session_id":)" + serialize(log.id) + R"(,"agent":)" +
      printable(serialize(agent)) + R"(,"steps":[)");
  AtifSteps steps(out);
  scan(log, {1, log.head.seq},
       [&](const Entry& entry, std::size_t) { return steps.add(entry), true; });
  const Json totals = Json::Object{{"total_prompt_tokens", session.usage.total.input},
                                   {"total_completion_tokens", session.usage.total.output},
                                   {"total_cached_tokens", session.usage.total.cached},
                                   {"total_steps", steps.finish()}};
  out("\n],\"final_metrics\":" + serialize(totals) + "}\n");
}

void write_recording(const Log& log, const TextSink& out) {
  const auto write = [&](const Entry& entry, std::size_t) {
    out(recording_line(std::get<ModelReplied>(entry.event)));
    return true;
  };
  scan(log, {1, log.head.seq}, write, {ModelReplied::type});
}

}  // namespace

void write_transcript(const Log& log, ExportFormat format, const TextSink& out) {
  if (format == ExportFormat::messages) {
    write_messages(log, out);
  } else if (format == ExportFormat::atif) {
    write_atif(log, out);
  } else {
    write_recording(log, out);
  }
}

}  // namespace perdure
