#include "runtime/server/openai/response_events.hpp"

#include <algorithm>
#include <utility>

#include "runtime/server/http/exchange.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A number's digits, from the lowest: the check, the step, the content part and the slot. With the
// short check, 29 messages fit in a signed 32-bit integer. With the long one, 1,021 fit in the 53
// bits that JavaScript has.
constexpr std::int64_t short_checks = 1 << 8;
constexpr std::int64_t long_checks = 1 << 25;
constexpr std::int64_t steps = 1 << 16;
constexpr std::int64_t most_parts = 1 << 2;

// The steps of a message. Its text has those in between, one for each byte.
constexpr std::int64_t item_added = 0;
constexpr std::int64_t part_added = 1;
constexpr std::int64_t rest_of_text = steps - 4;  // All that is past the last of those bytes.
constexpr std::int64_t text_done = steps - 3;
constexpr std::int64_t part_done = steps - 2;
constexpr std::int64_t item_done = steps - 1;
constexpr std::size_t longest_streamed = rest_of_text - part_added - 1;

constexpr std::size_t most_sent_singly = 32'768;

std::int64_t slot_of(std::size_t index) { return static_cast<std::int64_t>(index) + 1; }

// A number past the opening shows its own form, and that is kept whoever brings it.
std::int64_t checks_for(std::int64_t after, bool takes_long_numbers) {
  const bool is_long = after > 1 ? after >= long_checks * steps * most_parts : takes_long_numbers;
  return is_long ? long_checks : short_checks;
}

std::size_t character_end(std::string_view text, std::size_t start) {
  std::size_t end = start + 1;
  while (character_start(text, end) < end) {
    ++end;
  }
  return end;
}

}  // namespace

ResponseEvents::ResponseEvents(std::int64_t after, bool may_skip, bool takes_long_numbers)
    : last_(after),
      checks_(checks_for(after, takes_long_numbers)),
      singly_(may_skip ? most_sent_singly : 0) {}

ResponseEvents::Place ResponseEvents::place() const {
  const std::int64_t number = std::max<std::int64_t>(last_, 0);
  return {number / checks_ / steps / most_parts, number / checks_ / steps % most_parts,
          number / checks_ % steps, number % checks_};
}

std::int64_t ResponseEvents::number_at(const Place& at) const {
  return (((((at.slot * most_parts) + at.part) * steps) + at.step) * checks_) + at.check;
}

std::int64_t ResponseEvents::part_in(std::int64_t slot) const {
  return place().slot == slot ? place().part : 0;
}

std::int64_t ResponseEvents::check_of(std::string_view text) const {
  return text.empty() ? 0 : static_cast<std::int64_t>(checksum(text) >> 1) % checks_;
}

void ResponseEvents::emit(std::int64_t slot, std::int64_t step, std::string_view type,
                          Json::Object fields, std::int64_t check) {
  const std::int64_t number = number_at({slot, part_in(slot), step, check});
  if (number > last_) {
    last_ = number;
    fields.insert(fields.begin(), {{"type", type}, {"sequence_number", number}});
    events_ += server_event(type, std::move(fields));
  }
}

void ResponseEvents::emit_in_part(const Round& round, std::size_t index, std::int64_t step,
                                  std::string_view type, Json::Object fields, std::int64_t check) {
  fields.insert(fields.begin(), {{"item_id", message_id(round, index)},
                                 {"output_index", index},
                                 {"content_index", part_in(slot_of(index))}});
  emit(slot_of(index), step, type, std::move(fields), check);
}

void ResponseEvents::add_text(const Round& round, std::size_t index, std::string_view text,
                              bool is_whole) {
  const std::int64_t slot = slot_of(index);
  const auto add_part = [&] {
    emit_in_part(round, index, part_added, "response.content_part.added",
                 {{"part", text_part("")}});
  };
  const auto add_delta = [&](std::int64_t step, std::size_t start, std::size_t end) {
    emit_in_part(round, index, step, "response.output_text.delta",
                 {{"delta", text.substr(start, end - start)}, {"logprobs", Json::Array()}},
                 check_of(text.substr(0, end)));
  };
  if (place().slot < slot || (place().slot == slot && place().step < part_added)) {
    emit(slot, item_added, "response.output_item.added",
         {{"output_index", index}, {"item", message_item(round, index, "in_progress")}});
    add_part();
  }
  const Place at = place();
  auto sent = static_cast<std::size_t>(at.step - part_added);
  // A draft that is shorter than what the client has may yet turn out to start the same.
  if (at.slot != slot || at.step >= rest_of_text || (text.size() < sent && !is_whole)) {
    return;
  }
  // Only text from before the client joined again is known by its checksum alone. A short one
  // proves too little, so the log has to show that there was no other text, which it can only once
  // the reply is whole. The last part never had another.
  const bool is_known = sent == 0 || sent_.size() == sent;
  const bool is_unproven = !is_known && checks_ == short_checks && at.part + 1 < most_parts;
  if (is_unproven && !is_whole) {
    return;
  }
  const bool goes_on = is_known
                           ? text.starts_with(std::string_view(sent_).substr(0, sent))
                           : text.size() >= sent && check_of(text.substr(0, sent)) == at.check &&
                                 !(is_unproven && round.rewritten.contains(index));
  if (!goes_on) {
    // The last part is kept for the text that stands.
    if (at.part + (is_whole ? 1 : 2) >= most_parts) {
      return;
    }
    last_ = number_at({slot, at.part + 1});
    sent = 0;
    add_part();
  }
  for (const std::string_view streamed = head(text, longest_streamed); sent < streamed.size();) {
    const std::size_t end = singly_ > 0 ? character_end(streamed, sent) : streamed.size();
    add_delta(part_added + static_cast<std::int64_t>(end), sent, end);
    singly_ -= std::min(singly_, end - sent);
    sent = end;
  }
  sent_ = text.substr(0, sent);
  if (is_whole && sent < text.size()) {
    add_delta(rest_of_text, sent, text.size());
  }
}

void ResponseEvents::add_message(const Round& round, const ResponseOutput& output,
                                 std::size_t index) {
  if (place().slot > slot_of(index)) {
    return;
  }
  const std::string& text = output.texts[index];
  add_text(round, index, text, true);
  emit_in_part(round, index, text_done, "response.output_text.done",
               {{"text", text}, {"logprobs", Json::Array()}});
  emit_in_part(round, index, part_done, "response.content_part.done", {{"part", text_part(text)}});
  emit(slot_of(index), item_done, "response.output_item.done",
       {{"output_index", index}, {"item", message_item(round, output, index)}});
}

// The slot after the last message is left to a draft that the client has, and that came to nothing.
void ResponseEvents::add_ending(const Requester& who, const Round& round,
                                const ResponseOutput& output) {
  std::size_t index = output.texts.size();
  const std::int64_t slot = slot_of(index + 1);
  if (place().slot == slot_of(index)) {
    emit(slot_of(index), item_done, "response.output_item.done",
         {{"output_index", index}, {"item", message_item(round, index, "incomplete")}});
    ++index;
  }
  std::int64_t step = 0;
  for (const Json& item : output.requests) {
    const bool is_call = item["type"].text() == "function_call";
    Json begun = item;
    if (is_call) {
      begun.set("arguments", "");
      begun.set("status", "in_progress");
    }
    emit(slot, step++, "response.output_item.added", {{"output_index", index}, {"item", begun}});
    if (is_call) {
      emit(slot, step++, "response.function_call_arguments.delta",
           {{"item_id", item["id"]}, {"output_index", index}, {"delta", item["arguments"]}});
      emit(slot, step++, "response.function_call_arguments.done",
           {{"item_id", item["id"]},
            {"output_index", index},
            {"name", item["name"]},
            {"arguments", item["arguments"]}});
    }
    emit(slot, step++, "response.output_item.done", {{"output_index", index++}, {"item", item}});
  }
  // There is no event for a response that was cancelled.
  const Json response = response_object(who, round);
  const std::string& status = response["status"].text();
  emit(slot, step, "response." + (status == "cancelled" ? "incomplete" : status),
       {{"response", response}});
}

std::string ResponseEvents::of_round(const Requester& who, const Round& round) {
  if (last_ < 1) {
    const Json begun = begun_response(round);
    emit(0, 0, "response.created", {{"response", begun}});
    emit(0, 0, "response.in_progress", {{"response", begun}}, 1);
  }
  const ResponseOutput output = output_of(round);
  for (std::size_t index = 0; index < output.texts.size(); ++index) {
    add_message(round, output, index);
  }
  if (round.state != Round::State::open) {
    add_ending(who, round, output);
  }
  return std::exchange(events_, {});
}

std::string ResponseEvents::of_draft(const Round& round, std::string_view text) {
  if (!text.empty()) {
    add_text(round, round.remarks.size(), text, false);
  }
  return std::exchange(events_, {});
}

}  // namespace perdure
