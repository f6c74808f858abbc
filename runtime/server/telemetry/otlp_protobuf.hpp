#pragma once

// OTLP's binary encoding, made from its JSON encoding. It knows only the fields that the exporter
// writes, which spares the program a protobuf library.

#include <string>

#include "support/json.hpp"

namespace perdure {

// `request` is an ExportTraceServiceRequest. A field that is not known fails a check.
[[nodiscard]] std::string to_protobuf(const Json& request);

}  // namespace perdure
