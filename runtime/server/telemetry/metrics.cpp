#include "runtime/server/telemetry/metrics.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "checkpoints/codec.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr auto buckets = std::to_array<Milliseconds>(
    {100, 250, 500, 1000, 2500, 5000, 10'000, 30'000, 60'000, 300'000, INT64_MAX});

const std::map<std::string, const char*> helps = {
    {"calls", "Finished calls."},         {"cost", "What requests cost, at the agent's prices."},
    {"folds", "Folds of the prompt."},    {"http_responses", "Responses of this server."},
    {"stops", "Runs that have stopped."}, {"tokens", "Tokens that models reported."},
    {"turns", "Replies of models."}};

std::string label(const char* name, const std::string& value) {
  return fmt::format(R"({}="{}")", name,
                     replace_all(replace_all(brief(value, 100), "\\", "\\\\"), "\"", "\\\""));
}

std::string heading(const std::string& name, const char* type, const char* help) {
  return fmt::format("# HELP perdure_{0} {1}\n# TYPE perdure_{0} {2}\n", name, help, type);
}

}  // namespace

void Metrics::note_response(int status) {
  ++counters_["http_responses"][label("code", std::to_string(status))];
}

void Metrics::note_entry(const std::string& id, const Session& session, const Entry& entry) {
  const auto add = [&](const char* name, const std::string& more, auto amount) {
    counters_[name][label("agent", session.config.agent.name) + (more.empty() ? "" : "," + more)] +=
        static_cast<double>(amount);
  };
  const auto spend = [&](const Usage& usage) {
    add("tokens", label("kind", "input"), usage.input);
    add("tokens", label("kind", "cached"), usage.cached);
    add("tokens", label("kind", "output"), usage.output);
    add("cost", {}, static_cast<double>(usage.cost) / money_unit);
  };
  const Event& event = entry.event;
  if (std::holds_alternative<ModelAsked>(event)) {
    asked_at_[id] = entry.time;
  } else if (const auto* reply = std::get_if<ModelReplied>(&event)) {
    add("turns", {}, 1);
    spend(reply->usage);
    if (const auto asked = asked_at_.extract(id)) {
      ++waits_[*std::ranges::lower_bound(buckets, entry.time - asked.mapped())];
      waited_ += entry.time - asked.mapped();
    }
  } else if (const auto* billed = std::get_if<Billed>(&event)) {
    spend(billed->usage);
  } else if (const auto* summary = std::get_if<Summarized>(&event)) {
    spend(summary->usage);
  } else if (const auto* consulted = std::get_if<Consulted>(&event)) {
    spend(consulted->usage);
  } else if (const auto* finished = std::get_if<CallFinished>(&event)) {
    add("calls", label("outcome", name_of(finished->outcome)), 1);
  } else if (std::holds_alternative<Folded>(event)) {
    add("folds", {}, 1);
  } else if (const auto* stopped = std::get_if<Stopped>(&event)) {
    add("stops", label("status", name_of(stopped->status)), 1);
    asked_at_.erase(id);
  }
}

std::string Metrics::text(std::size_t running) const {
  std::string text = heading("sessions_running", "gauge", "Sessions that run here.") +
                     fmt::format("perdure_sessions_running {}\n", running);
  for (const auto& [name, series] : counters_) {
    text += heading(name + "_total", "counter", helps.at(name));
    for (const auto& [labels, value] : series) {
      text += fmt::format("perdure_{}_total{{{}}} {}\n", name, labels, value);
    }
  }
  text += heading("model_seconds", "histogram", "From a request to its reply, retries included.");
  std::size_t count = 0;
  for (const Milliseconds bound : buckets) {
    count += waits_.contains(bound) ? waits_.at(bound) : 0;
    text += fmt::format(
        "perdure_model_seconds_bucket{{le=\"{}\"}} {}\n",
        bound == INT64_MAX ? "+Inf" : fmt::format("{}", static_cast<double>(bound) / 1000), count);
  }
  return text + fmt::format("perdure_model_seconds_sum {}\nperdure_model_seconds_count {}\n",
                            static_cast<double>(waited_) / 1000, count);
}

}  // namespace perdure
