#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/error.hpp"
#include "support/header.hpp"
#include "support/os/event_loop.hpp"

namespace perdure {

// For AWS Signature Version 4 with the service S3.
struct AwsSigner {
  std::string region;
  std::string key_id;
  std::string secret;
};

// A model's request can be megabytes, which its writer, its retries and curl all read in place.
using Body = std::shared_ptr<const std::string>;

[[nodiscard]] inline Body body_of(std::string bytes) {
  return std::make_shared<const std::string>(std::move(bytes));
}

struct HttpRequest {
  std::string url;
  std::vector<Header> headers;    // One that holds a line break makes the request `unsent`.
  Body body;                      // POSTed as JSON. Without one, the request is a GET.
  Milliseconds timeout = 0;       // For the whole exchange; 0 for none.
  Milliseconds idle_timeout = 0;  // For a stretch with no bytes; 0 for none.
  // curl silently sends a POST again if a reused connection closes before any reply.
  bool send_at_most_once = false;
  bool may_wait = true;  // For a descriptor. Not if the caller counts on when the request begins.
  std::string method;    // In place of GET or POST.
  std::optional<AwsSigner> signer;
  // An environment variable that may name a file of CA certificates for this kind of request. It
  // comes before CURL_CA_BUNDLE and SSL_CERT_FILE, which hold for all.
  const char* ca_variable = nullptr;
  // In place of `body`: this regular file, which the caller keeps open at its start. Its offset
  // shows how much has been sent. The server is first given a moment to refuse it.
  int file = -1;
};

struct HttpResponse {
  enum class Ending {
    complete,
    unsent,     // No byte of the request left this machine.
    lost,       // It may have arrived: a timeout, or the connection broke.
    too_large,  // The body passed max_response_bytes, and ends there.
  };
  Ending ending = Ending::complete;
  std::string problem;  // Unless complete: what went wrong, for a person.
  int status = 0;
  std::vector<Header> headers;  // With names in lower case.
  std::string body;
  // It is unsent only since descriptors ran out, and it was not to wait.
  bool shortage = false;
};

inline constexpr std::size_t max_response_bytes = std::size_t{32} << 20U;

// Empty if absent. `name` is in lower case.
[[nodiscard]] std::string header_value(const HttpResponse& response, std::string_view name);

// What Retry-After or retry-after-ms asks for, if either is there and readable.
[[nodiscard]] std::optional<Milliseconds> retry_after(const HttpResponse& response);

// Refuses all but http and https URLs with a host and without a user or password.
[[nodiscard]] Refusal check_url(const std::string& url);

// Empty if `url` does not parse.
[[nodiscard]] std::string url_host(const std::string& url);

// Whether a host, as url_host() gives it, is this machine by its name or address alone.
[[nodiscard]] bool is_loopback(const std::string& host);

// A part of a URL with each %XX as the byte that it stands for.
[[nodiscard]] std::string percent_decoded(std::string_view text);

// The reverse, for all but letters, digits and -._~
[[nodiscard]] std::string percent_encoded(std::string_view text);

// libcurl on the event loop. It follows no redirect, since curl would forward key headers, and
// never sends a request for a loopback host through a proxy. It is for the loop's thread, and
// outlives its handles. A request's failure is its response.
class HttpClient {
 public:
  // Sees the response so far, and the bytes just appended to its body.
  using OnBytes = std::function<void(const HttpResponse&, std::string_view)>;

  explicit HttpClient(EventLoop& loop);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Both callbacks run outside libcurl, so they may throw, send, or drop any handle.
  [[nodiscard]] Handle send(HttpRequest request, std::function<void(HttpResponse)> done,
                            OnBytes on_bytes = {});

 private:
  class Transfers;
  std::unique_ptr<Transfers> transfers_;
};

}  // namespace perdure
