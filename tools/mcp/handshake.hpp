#pragma once

// The opening of a transport, on the loop's thread. A failure is a reply, and is not thrown.

#include <memory>

#include "tools/mcp/transport.hpp"

namespace perdure {

// Finds a revision that both sides speak, and makes `transport` ready for requests in it. Only with
// `probe` is the modern one tried first. The reply is `answered` on success.
[[nodiscard]] Handle shake_hands(const McpSite& site, std::shared_ptr<McpTransport> transport,
                                 bool probe, OnReply done);

}  // namespace perdure
