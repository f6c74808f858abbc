#include "runtime/models/protocols/request_writer.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime/models/protocols/protocol.hpp"
#include "runtime/models/protocols/wire.hpp"

namespace perdure {
namespace {

void add_exchanges(std::uint64_t& sum, std::span<const Exchange> exchanges) {
  for (const Exchange& exchange : exchanges) {
    sum = checksum(exchange.input, sum + exchange.checksum);
  }
}

std::uint64_t checksum_of_preamble(const Prompt& prompt) {
  std::uint64_t sum = checksum(prompt.role, prompt.lasting);
  for (const Tool& tool : offered_tools(*prompt.agent)) {
    sum = checksum_of_all({tool.name, tool.description, tool.parameters}, sum);
  }
  return sum;
}

std::size_t count_passages(const Prompt& prompt) {
  return prompt.exchanges.size() + (prompt.exchanges.back().reply != nullptr ? 1 : 0);
}

// From the options up to the bracket that opens the list of messages.
std::string opening_of(const RequestForm& form, const Prompt& prompt, Json request) {
  add_members(request, form.preamble(prompt));
  request.set(form.list, Json::Array());
  std::string text = serialize(request);
  text.resize(text.size() - std::string_view("]}").size());
  return text;
}

// With a comma after each message.
std::string write_passages(const Prompt& prompt, std::size_t first, std::size_t end, WireIds& ids) {
  const ModelSettings& model = prompt.agent->model.value();
  const std::string origin = origin_of(model);
  std::string text;
  for (std::size_t index = first; index < end; ++index) {
    const Passage passage{
        .prompt = prompt,
        .origin = origin,
        .answered = index > 0 ? &prompt.exchanges[index - 1] : nullptr,
        .next = index < prompt.exchanges.size() ? &prompt.exchanges[index] : nullptr,
        .later = count_passages(prompt) - index - 1};
    for (const Json& message : protocol_of(model).request.messages(passage, ids)) {
      text.append(serialize(message)).append(",");
    }
  }
  return text;
}

}  // namespace

WrittenRequest RequestWriter::write(const Prompt& prompt) {
  const ModelSettings& model = prompt.agent->model.value();
  const RequestForm& form = protocol_of(model).request;
  const std::size_t passages = count_passages(prompt);
  const std::size_t settled = passages - std::min(passages, form.unsettled);

  // Whether the prompt extends the last is checked, and not taken from what the events say.
  const std::span<const Exchange> exchanges = std::span(prompt.exchanges).first(settled);
  const std::size_t known = std::min(settled_.passages, settled);
  std::uint64_t source = checksum_of_preamble(prompt);
  add_exchanges(source, exchanges.first(known));
  Json options = form.options(prompt);
  if (known == 0 || settled_.source != source || settled_.model != model ||
      settled_.options != options) {
    body_ = std::make_shared<std::string>(opening_of(form, prompt, options));
    settled_ = {.model = model, .options = std::move(options), .size = body_->size()};
    settled_.hash.add(*body_);
  } else if (body_.use_count() > 1) {
    body_ = std::make_shared<std::string>(*body_);  // Someone still reads the last request.
  }

  const std::string added = write_passages(prompt, settled_.passages, settled, settled_.ids);
  body_->resize(settled_.size);
  settled_.size = body_->append(added).size();
  settled_.hash.add(added);
  settled_.passages = settled;
  add_exchanges(source, exchanges.subspan(known));
  settled_.source = source;

  WireIds ids = settled_.ids;
  std::string rest = write_passages(prompt, settled, passages, ids);
  rest.resize(rest.size() - (rest.ends_with(',') ? 1 : 0));
  rest += "]}";
  Sha256 hash = settled_.hash;
  hash.add(rest);
  body_->append(rest);
  return {body_, hash.digest()};
}

Body request_body(const Prompt& prompt) { return RequestWriter().write(prompt).body; }

}  // namespace perdure
