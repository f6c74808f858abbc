#pragma once

// All that differs between the wire protocols; sending and retrying are the same for each. Nothing
// here does I/O. The table never changes, so any thread may read it.

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/context/prompt.hpp"
#include "runtime/models/protocols/outcome.hpp"
#include "support/json.hpp"
#include "support/net/http.hpp"
#include "support/secrets.hpp"

namespace perdure {

// Builds one reply from a whole response, or from the events of a stream.
class ReplyReader {
 public:
  virtual ~ReplyReader() = default;

  // Returns the text that the event adds.
  virtual std::string add(const Json& event) = 0;

  [[nodiscard]] virtual bool has_message() const = 0;
  [[nodiscard]] virtual bool has_ending() const = 0;  // A finish reason or an error.
  [[nodiscard]] virtual ModelOutcome finish(const std::string& origin) const = 0;
};

// A stretch of a request's list of messages: a reply, its results, and the input that follows them.
struct Passage {
  const Prompt& prompt;
  const std::string& origin;  // Of the model that it goes to.
  const Exchange* answered;   // Null in the first passage, which has only an input.
  const Exchange* next;       // Null if the prompt ends with the results.
  std::size_t later;          // How many passages come after it.
};

// The calls' ids that a request holds so far.
using WireIds = std::set<std::string>;

// A request is one object: the options, the preamble, and last the list of messages. So it starts
// with the bytes of the request before it.
struct RequestForm {
  Json (*options)(const Prompt&);
  Json (*preamble)(const Prompt&);  // From the role, the tools and the model's settings.
  std::string_view list;            // Its key.
  Json::Array (*messages)(const Passage&, WireIds&);
  std::size_t unsettled = 1;  // How many of the last passages the next request may write otherwise.
};

struct Protocol {
  std::string_view name;     // Stored with each session, so it must never change.
  std::string_view path;     // Under api_url().
  std::string_view version;  // What a base URL is taken to end in, if it does not.
  std::string_view key_header;
  std::string_view key_prefix;
  std::vector<Header> headers;
  std::string_view image_part;  // What a request with an image holds. No JSON string can.
  std::vector<std::string_view> own_fields;  // Those of a request that `extra` must not set.
  std::string_view window_field;             // In GET /models/NAME, if the protocol has one.
  bool takes_stop = true;
  bool binds_reasoning = false;  // To all that came before it, so a change there voids it.
  RequestForm request;
  std::unique_ptr<ReplyReader> (*reader)();
};

[[nodiscard]] const std::vector<Protocol>& protocols();

// A replayed session makes Chat Completions requests, so that they can be explained. Throws bad
// input for a protocol that this release does not have.
[[nodiscard]] const Protocol& protocol_of(const ModelSettings& model);

// `path` under the model's base URL, before any query that it has.
[[nodiscard]] std::string api_url(const ModelSettings& model, std::string_view path);

// Where a request for a reply goes.
[[nodiscard]] std::string request_url(const ModelSettings& model);

[[nodiscard]] Header key_header(const ModelSettings& model, std::string_view key);

// With the key, if it is in a variable. Throws bad input if a variable that they need is not set.
[[nodiscard]] std::vector<Header> request_headers(const ModelSettings& model,
                                                  const Secrets& secrets);

// Names who may be given a reply's opaque fields.
[[nodiscard]] std::string origin_of(const ModelSettings& model);

// What the rows of protocols() are made from.
[[nodiscard]] RequestForm anthropic_request();
[[nodiscard]] std::unique_ptr<ReplyReader> anthropic_reader();

[[nodiscard]] RequestForm responses_request();
[[nodiscard]] std::unique_ptr<ReplyReader> responses_reader();

}  // namespace perdure
