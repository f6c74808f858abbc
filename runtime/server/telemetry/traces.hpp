#pragma once

#include <map>
#include <string>

#include "runtime/server/telemetry/otlp_exporter.hpp"
#include "runtime/service/updates.hpp"

namespace perdure {

// Makes spans of runs, requests and calls, by OpenTelemetry's GenAI conventions.
class Traces {
 public:
  explicit Traces(OtlpExporter& exporter);

  void note_entry(const std::string& id, const Session& session, const Entry& entry);

 private:
  using OpenSpans = std::map<std::string, OpenSpan>;  // By call id, or by a name of ours.

  [[nodiscard]] OpenSpan run_span(const std::string& id, const Session& session,
                                  Milliseconds now) const;
  void note_in_run(OpenSpans& spans, ProposedCalls& calls, const Session& session,
                   const Entry& entry);
  void end(OpenSpans& spans, const std::string& key, Milliseconds now, const std::string& error);

  OtlpExporter* exporter_;
  bool with_content_ = false;
  std::map<std::string, OpenSpans> open_;  // By session.
  std::map<std::string, ProposedCalls> calls_;
};

}  // namespace perdure
