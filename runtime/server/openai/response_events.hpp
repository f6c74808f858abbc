#pragma once

// Words a round as the events of a streamed Response, from any point on.
//
// Text is not stored before its reply is whole, so a count of events could not say where a client
// was once its server has died. A sequence number is therefore a place in the response: the
// message, the bytes of its text so far, and a checksum of those. Numbers rise with gaps, and mean
// the same on every server. If the model was asked again and has begun in the same words, the text
// goes on from that place. If not, or if the number is too short to tell, it starts over in a
// further content part, and the finished item has that part alone.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/server/openai/response_object.hpp"

namespace perdure {

// Each function returns the server-sent events that the client lacks of what it is given.
class ResponseEvents {
 public:
  // `after` is the number of the last event that the client has. One that `may_skip` reads from the
  // start and drops the events up to such a number, so it gets text a character at a time. One that
  // `takes_long_numbers` has more than 32 bits for them, which leaves room for a longer checksum.
  ResponseEvents(std::int64_t after, bool may_skip, bool takes_long_numbers);

  // They end with the last event of the response, if the round has ended.
  [[nodiscard]] std::string of_round(const Requester& who, const Round& round);

  // The reply that the model is writing, after all that `round` has.
  [[nodiscard]] std::string of_draft(const Round& round, std::string_view text);

 private:
  struct Place {
    std::int64_t slot = 0;  // 0 is the opening. Then each message has one, and then the ending.
    std::int64_t part = 0;
    std::int64_t step = 0;
    std::int64_t check = 0;
  };

  [[nodiscard]] Place place() const;
  [[nodiscard]] std::int64_t number_at(const Place& at) const;
  [[nodiscard]] std::int64_t part_in(std::int64_t slot) const;
  [[nodiscard]] std::int64_t check_of(std::string_view text) const;
  void emit(std::int64_t slot, std::int64_t step, std::string_view type, Json::Object fields,
            std::int64_t check = 0);
  void emit_in_part(const Round& round, std::size_t index, std::int64_t step, std::string_view type,
                    Json::Object fields, std::int64_t check = 0);
  void add_text(const Round& round, std::size_t index, std::string_view text, bool is_whole);
  void add_message(const Round& round, const ResponseOutput& output, std::size_t index);
  void add_ending(const Requester& who, const Round& round, const ResponseOutput& output);

  std::int64_t last_;
  std::int64_t checks_;
  std::string sent_;    // What the client has of its latest content part, once that is known.
  std::size_t singly_;  // How many more bytes of text go a character at a time.
  std::string events_;
};

}  // namespace perdure
