#include "runtime/server/telemetry/otlp_exporter.hpp"

#include <cstdlib>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "runtime/server/telemetry/otlp_protobuf.hpp"
#include "support/log.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr int error_status = 2;
constexpr std::size_t most_waiting_spans = 10'000;

std::string exporter_setting(const std::string& name) {
  const std::string own = otel_setting("EXPORTER_OTLP_TRACES_" + name);
  return own.empty() ? otel_setting("EXPORTER_OTLP_" + name) : own;
}

// Empty if there is none, or traces are turned off.
std::string endpoint() {
  if (fold_case(otel_setting("SDK_DISABLED")) == "true" ||
      otel_setting("TRACES_EXPORTER") == "none") {
    return "";
  }
  std::string url = otel_setting("EXPORTER_OTLP_TRACES_ENDPOINT");
  if (const std::string base = otel_setting("EXPORTER_OTLP_ENDPOINT");
      url.empty() && !base.empty()) {
    url = base + (base.ends_with('/') ? "" : "/") + "v1/traces";
  }
  return url;
}

// From NAME=VALUE,NAME=VALUE.
std::vector<Header> pairs_in(const std::string& list) {
  std::vector<Header> headers;
  for (const auto part : std::views::split(list, ',')) {
    const std::string pair(part.begin(), part.end());
    if (const std::size_t sign = pair.find('='); sign != std::string::npos) {
      headers.push_back(
          {std::string(trim(pair.substr(0, sign))), percent_decoded(trim(pair.substr(sign + 1)))});
    }
  }
  return headers;
}

Json any_value(const Json& value) {
  if (!value.is_array()) {
    return Json::Object{{value.is_number() ? "intValue" : "stringValue", as_text(value)}};
  }
  Json::Array values = map_to_vector(value.items(), any_value);
  return Json::Object{{"arrayValue", Json::Object{{"values", std::move(values)}}}};
}

Json key_values(const Json& attributes) {
  Json::Array pairs;
  for (const auto& [key, value] : attributes.members()) {
    pairs.emplace_back(Json::Object{{"key", key}, {"value", any_value(value)}});
  }
  return pairs;
}

Json resource() {
  Json attributes = Json::Object{{"service.name", "perdure"}};
  for (const auto& [key, value] : pairs_in(otel_setting("RESOURCE_ATTRIBUTES"))) {
    attributes.set(to_utf8(percent_decoded(key)), to_utf8(value));
  }
  if (const std::string service = otel_setting("SERVICE_NAME"); !service.empty()) {
    attributes.set("service.name", to_utf8(service));
  }
  return Json::Object{{"attributes", key_values(attributes)}};
}

}  // namespace

std::string otel_setting(const std::string& name) {
  const char* value = std::getenv(("OTEL_" + name).c_str());
  return value != nullptr ? value : "";
}

OtlpExporter::OtlpExporter(EventLoop& loop, HttpClient& http)
    : loop_(&loop),
      http_(&http),
      url_(endpoint()),
      headers_(pairs_in(exporter_setting("HEADERS"))),
      resource_(resource()) {
  const std::string protocol = fold_case(trim(exporter_setting("PROTOCOL")));
  sends_json_ = protocol == "http/json";
  if (const Refusal refusal = is_on() ? check_url(url_) : Refusal()) {
    throw bad_input("the OTLP endpoint: " + *refusal);
  }
  if (is_on() && !protocol.empty() && protocol != "http/protobuf" && !sends_json_) {
    throw bad_input(
        "traces are sent over HTTP; name the collector's HTTP port, and set "
        "OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or http/json, or turn them off with "
        "OTEL_TRACES_EXPORTER=none");
  }
}

void OtlpExporter::add(OpenSpan span, Milliseconds end, const std::string& error) {
  constexpr Milliseconds batching = 1000;
  if (ended_.size() >= most_waiting_spans) {
    return;
  }
  if (!error.empty()) {
    span.attributes.set("error.type", error);
  }
  ended_.emplace_back(
      Json::Object{{"traceId", span.trace},
                   {"spanId", span.id},
                   {"parentSpanId", span.parent},
                   {"name", span.name},
                   {"kind", span.kind},
                   {"startTimeUnixNano", fmt::format("{}000000", span.start)},
                   {"endTimeUnixNano", fmt::format("{}000000", end)},
                   {"attributes", key_values(span.attributes)},
                   {"status", Json::Object{{"code", error.empty() ? 0 : error_status}}}});
  if (!timer_) {
    timer_ = loop_->after(batching, [this] { flush(); });
  }
}

void OtlpExporter::flush() {
  timer_.reset();
  if (ended_.empty() || sending_) {
    return;
  }
  const Json scope = Json::Object{{"scope", Json::Object{{"name", "perdure"}}},
                                  {"spans", std::exchange(ended_, {})}};
  send(Json::Object{
      {"resourceSpans",
       Json::Array{Json::Object{{"resource", resource_}, {"scopeSpans", Json::Array{scope}}}}}});
}

void OtlpExporter::send(const Json& request) {
  constexpr Milliseconds patience = 5000;
  HttpRequest post{.url = url_,
                   .headers = headers_,
                   .body = body_of(sends_json_ ? serialize(request) : to_protobuf(request)),
                   .timeout = patience,
                   .ca_variable = otel_setting("EXPORTER_OTLP_TRACES_CERTIFICATE").empty()
                                      ? "OTEL_EXPORTER_OTLP_CERTIFICATE"
                                      : "OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE"};
  post.headers.push_back(
      {"Content-Type", sends_json_ ? "application/json" : "application/x-protobuf"});
  sending_ = http_->send(std::move(post), [this](const HttpResponse& response) {
    if (response.status / 100 != 2) {
      log_warning(
          fmt::format("some spans were lost: status {}. {}", response.status, response.problem));
    }
    sending_.reset();
    flush();
  });
}

}  // namespace perdure
