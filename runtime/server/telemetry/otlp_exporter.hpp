#pragma once

// The exporter of traces. It belongs to the event loop's thread, and never throws once it is made.

#include <string>
#include <vector>

#include "support/json.hpp"
#include "support/net/http.hpp"

namespace perdure {

// The variable OTEL_`name`, or empty.
[[nodiscard]] std::string otel_setting(const std::string& name);

struct OpenSpan {
  std::string trace;
  std::string id;
  std::string parent;
  std::string name;
  int kind = 0;
  Milliseconds start = 0;
  Json attributes;
};

// Sends spans to a collector in batches, as OTLP over HTTP. Spans are lost, and nothing waits, if
// the collector is slow or away.
class OtlpExporter {
 public:
  // Reads the usual OTEL_ variables. Throws bad input for an endpoint or a protocol that it cannot
  // use.
  OtlpExporter(EventLoop& loop, HttpClient& http);

  // Whether those name an endpoint.
  [[nodiscard]] bool is_on() const { return !url_.empty(); }

  // `error` is empty for one that ended well.
  void add(OpenSpan span, Milliseconds end, const std::string& error);

  void flush();
  [[nodiscard]] bool busy() const { return sending_ != nullptr; }

 private:
  void send(const Json& request);

  EventLoop* loop_;
  HttpClient* http_;
  std::string url_;
  std::vector<Header> headers_;
  Json resource_;
  bool sends_json_ = false;  // Or else protobuf.
  Json::Array ended_;
  Handle timer_;
  Handle sending_;
};

}  // namespace perdure
