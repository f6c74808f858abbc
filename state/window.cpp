#include "state/window.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "support/hash.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

// What chat templates put around a message, and around a call.
constexpr std::size_t framing_tokens = 4;
// About the most that Anthropic and OpenAI count for one; they scale larger ones down.
constexpr std::size_t image_tokens = 1600;
constexpr std::string_view placeholder = "[Excluded by the user.]";

// Servers parse the arguments of past calls, and reject the whole request for one that is broken.
ModelReplied as_shown(ModelReplied reply, bool excluded) {
  for (ProposedCall& call : reply.calls) {
    // Reasoning may be signed together with the arguments as they arrived.
    if (std::string sent = std::exchange(call.undecoded, {}); trim(sent).starts_with('{')) {
      call.arguments = std::move(sent);
    }
    if (call.relayed) {
      call.tool = relay_tool;
    }
    if (excluded || !parse_json(call.arguments).value_or(Json()).is_object()) {
      call.arguments = "{}";
    }
  }
  reply.thoughts = std::string();
  if (excluded) {
    // An empty reply is not shown, and a request must not come to end with one.
    reply.text = reply.calls.empty() && trim(reply.text).empty() ? "" : placeholder;
    reply.opaque.clear();
  }
  return reply;
}

std::vector<Image>* images_in(Message& message) {
  if (auto* added = std::get_if<MessageAdded>(&message.body)) {
    return &added->images;
  }
  auto* result = std::get_if<CallFinished>(&message.body);
  return result != nullptr ? &result->images : nullptr;
}

void add_remark(Message& message, std::string_view remark) {
  auto* added = std::get_if<MessageAdded>(&message.body);
  std::string& text = added != nullptr ? added->text : std::get<CallFinished>(message.body).output;
  text.append(text.empty() ? "" : "\n").append(remark);
}

// One that a provider would reject could fail every later request.
void check_images(Message& message) {
  for (const Image& given : std::exchange(*images_in(message), {})) {
    if (std::optional<Image> image = checked_image(given)) {
      images_in(message)->push_back(std::move(*image));
    } else {
      add_remark(message, fmt::format("[What is labelled as {} is too large, or is no image. It is "
                                      "stored, but cannot be shown.]",
                                      brief(given.media_type, 60)));
    }
  }
}

std::uint64_t checksum_of_images(const std::vector<Image>& images, std::uint64_t sum) {
  for (const Image& image : images) {
    sum = checksum_of_all({image.media_type, image.base64}, sum);
  }
  return sum;
}

// Takes out what the window withholds, and estimates what is left.
void settle(const Window& window, Message& message) {
  message.tokens = framing_tokens;
  if (auto* reply = std::get_if<ModelReplied>(&message.body)) {
    if (contains(window.without_reasoning, message.seq)) {
      reply->opaque.clear();
      std::ranges::for_each(reply->calls, [](ProposedCall& call) { call.opaque.clear(); });
    }
    message.tokens += (framing_tokens * reply->calls.size()) + estimate_tokens(reply->opaque);
  } else if (has_attachment(message, Attachment::images) &&
             contains(window.without_images, message.seq)) {
    images_in(message)->clear();
    add_remark(message, "[An image is stored here, but cannot be shown.]");
  } else {
    message.tokens += image_tokens * images_in(message)->size();
  }
  message.tokens += estimate_tokens(text_of(message));
  message.checksum = checksum_of(message);
}

CallFinished as_shown(const CallFinished& result, Seq ref) {
  CallFinished shown{.call = result.call, .outcome = result.outcome, .images = result.images};
  if (std::optional<Image> image = image_from(result.output)) {
    shown.output =
        fmt::format("[An image: {}, {} bytes.]", image->media_type, result.output.size());
    shown.images.push_back(std::move(*image));
  } else {
    shown.output = clip(result.output, result.shown, ref);
  }
  if (!result.earlier.empty()) {
    shown.output.insert(0,
                        "[Not run again: this call was made earlier. Make it "
                        "again only if it should happen twice. The earlier result:]\n");
  }
  return shown;
}

void note_break(Window& window, Break where, Seq at) {
  if (where >= window.broke) {
    window.broke_at = where == window.broke ? std::min(window.broke_at, at) : at;
    window.broke = where;
  }
}

}  // namespace

std::optional<Message> message_of(const Window& window, const Entry& entry) {
  const bool excluded = std::ranges::count(window.excluded, entry.seq) > 0;
  Message message{.seq = entry.seq, .turn = entry.turn, .time = entry.time};
  const auto* result = std::get_if<CallFinished>(&entry.event);
  if (const auto* added = std::get_if<MessageAdded>(&entry.event)) {
    message.body = excluded ? MessageAdded{.text = std::string(placeholder)} : *added;
    check_images(message);
  } else if (const auto* reply = std::get_if<ModelReplied>(&entry.event)) {
    message.body = as_shown(*reply, excluded);
  } else if (result != nullptr && result->step.empty()) {
    message.body = excluded ? CallFinished{result->call, result->outcome, std::string(placeholder)}
                            : as_shown(*result, entry.seq);
    check_images(message);
  } else {
    return std::nullopt;
  }
  settle(window, message);
  return message;
}

bool has_attachment(const Message& message, Attachment what) {
  return std::visit(
      [&]<class Body>(const Body& body) {
        if constexpr (std::is_same_v<Body, ModelReplied>) {
          const auto is_signed = [](const ProposedCall& call) { return !call.opaque.empty(); };
          return what == Attachment::reasoning &&
                 (!body.opaque.empty() || std::ranges::any_of(body.calls, is_signed));
        } else {
          return what == Attachment::images && !body.images.empty();
        }
      },
      message.body);
}

void withhold(Window& window, const Withheld& withheld) {
  if (withheld.what == Attachment::answer_schema) {
    window.without_answer_schema = true;
    return;
  }
  add_span(withheld.what == Attachment::images ? window.without_images : window.without_reasoning,
           withheld.span);
  for (Message& message : window.messages) {
    settle(window, message);
  }
  note_break(window, Break::history, withheld.span.first);
}

std::string text_of(const Message& message) {
  if (const auto* added = std::get_if<MessageAdded>(&message.body)) {
    return added->text;
  }
  if (const auto* result = std::get_if<CallFinished>(&message.body)) {
    return result->output;
  }
  const auto& reply = std::get<ModelReplied>(message.body);
  std::string text = reply.text;
  for (const ProposedCall& call : reply.calls) {
    text += fmt::format("{}{} {}", text.empty() ? "" : "\n", call.tool, call.arguments);
  }
  return text;
}

std::uint64_t checksum_of(const Message& message) {
  if (const auto* added = std::get_if<MessageAdded>(&message.body)) {
    return checksum_of_images(added->images, checksum(added->text));
  }
  if (const auto* result = std::get_if<CallFinished>(&message.body)) {
    return checksum_of_images(result->images,
                              checksum_of_all({result->call, result->output},
                                              static_cast<std::uint64_t>(result->outcome)));
  }
  const auto& reply = std::get<ModelReplied>(message.body);
  std::uint64_t sum = checksum_of_all({reply.text, reply.origin, reply.opaque}, message.turn);
  for (const ProposedCall& call : reply.calls) {
    sum = checksum_of_all({call.id, call.tool, call.arguments, call.model_id, call.opaque}, sum);
  }
  return sum;
}

std::vector<Span> spans_outside(const std::vector<Span>& gaps, Span whole) {
  std::vector<Span> rest;
  Seq next = whole.first;
  for (const Span gap : gaps) {
    rest.push_back({next, std::min(gap.first - 1, whole.last)});
    next = std::max(next, gap.last + 1);
  }
  rest.push_back({next, whole.last});
  std::erase_if(rest, [](Span span) { return span.last < span.first; });
  return rest;
}

void add_span(std::vector<Span>& spans, Span added) {
  if (added.last < added.first) {
    return;
  }
  std::erase_if(spans, [&](Span span) {
    const bool touches = span.first <= added.last + 1 && added.first <= span.last + 1;
    if (touches) {
      added = {std::min(span.first, added.first), std::max(span.last, added.last)};
    }
    return touches;
  });
  spans.insert(std::ranges::upper_bound(spans, added.first, {}, &Span::first), added);
}

bool contains(const std::vector<Span>& spans, Seq seq) {
  return std::ranges::any_of(spans, [&](Span span) { return contains(span, seq); });
}

void fold(Window& window, const Folded& folded, Seq seq) {
  std::erase_if(window.messages,
                [&](const Message& old) { return contains(folded.spans, old.seq); });
  std::erase_if(window.inserts, [&](const Insert& old) {
    return (!old.lasting && (folded.gathered || contains(folded.spans, old.at))) ||
           (folded.stand_in && folded.stand_in->at == old.at);
  });
  for (const Span span : folded.spans) {
    add_span(window.folded, span);
    if (folded.prunes) {
      add_span(window.pruned, span);
    }
  }
  if (folded.stand_in) {
    insert(window, {folded.stand_in->at, seq, folded.stand_in->text});
    note_break(window, Break::history, folded.stand_in->at);
  }
  if (folded.gathered) {
    note_break(window, folded.unchanged ? Break::notes : Break::knowledge,
               folded.unchanged.value_or(0));
    window.gathered = *folded.gathered;
    window.gathered_at = seq;
    window.gather_due = Refresh::none;
  }
}

void insert(Window& window, Insert added) {
  const auto place = std::ranges::upper_bound(window.inserts, added.at, {}, &Insert::at);
  window.inserts.insert(place, std::move(added));
}

void unfold(Window& window) {
  window.folded = window.pruned;
  std::erase_if(window.inserts, [](const Insert& old) { return !old.lasting; });
  window.gathered = {};
  window.gathered_at = 0;
  window.gather_due = std::exchange(window.unfold_due, {});
}

std::string clip(std::string_view text, std::size_t limit, Seq ref) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> signatures = {
      {{"\x89PNG", "a PNG image"},
       {"\xFF\xD8\xFF", "a JPEG image"},
       {"GIF8", "a GIF image"},
       {"RIFF", "an image or a sound"},
       {"%PDF", "a PDF file"}}};
  std::string whole = to_utf8(text);
  for (const auto& [signature, kind] : signatures) {
    if (text.starts_with(signature) && whole != text) {
      return fmt::format("[{} bytes that look like {}. They are stored, but cannot be shown.]",
                         text.size(), kind);
    }
  }
  if (whole.size() <= limit) {
    return whole;
  }
  const std::string_view start = head(whole, limit - (limit / 3));
  const std::string_view end = tail(whole, limit / 3);
  return fmt::format(
      "{}\n[{} of {} bytes are left out here. To read them, call recall with "
      "{{\"ref\": {}, \"offset\": {}}}]\n{}",
      start, whole.size() - start.size() - end.size(), whole.size(), ref, start.size(), end);
}

}  // namespace perdure
