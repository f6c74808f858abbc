#include "runtime/models/protocols/pieces.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>

#include "runtime/models/protocols/wire.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A gateway that parses the arguments and writes them again changes their spacing.
bool starts_with_but_for_spaces(std::string_view text, std::string_view start) {
  const auto without_spaces = [](std::string_view spaced) {
    std::string bare(spaced);
    std::erase_if(bare, [](char c) { return c == ' ' || c == '\n'; });
    return bare;
  };
  return without_spaces(text).starts_with(without_spaces(start));
}

// Redacting a secret changes the text after its places were noted. It then stays in one piece.
std::vector<Piece> stored_pieces(const ModelReplied& reply, const Json& layout) {
  const bool intact = count_of(layout["size"]) == reply.text.size();
  std::vector<Piece> pieces;
  bool has_text = false;
  std::size_t calls = 0;
  for (const Json& place : layout["pieces"].items()) {
    if (const Json* kept = place.find("kept")) {
      pieces.push_back({Piece::Kind::kept, *kept});
    } else if (const Json* call = place.find("call")) {
      if (calls < reply.calls.size()) {
        pieces.push_back(
            {.kind = Piece::Kind::call, .fields = *call, .call = reply.calls[calls++]});
      }
    } else if (intact || !has_text) {
      const std::string_view start = head(reply.text, intact ? count_of(place["to"]) : SIZE_MAX);
      const std::size_t from = intact ? character_start(start, count_of(place["from"])) : 0;
      pieces.push_back({Piece::Kind::text, place["text"], std::string(start.substr(from))});
      has_text = true;
    }
  }
  if (!has_text) {
    const auto first_call = std::ranges::find(pieces, Piece::Kind::call, &Piece::kind);
    pieces.insert(first_call, {.kind = Piece::Kind::text, .text = reply.text});
  }
  for (; calls < reply.calls.size(); ++calls) {
    pieces.push_back({.kind = Piece::Kind::call, .call = reply.calls[calls]});
  }
  return pieces;
}

}  // namespace

void StreamedArguments::add(std::string_view fragment) {
  joined_ += fragment;
  // The bound on sizes keeps the work linear in the length of the stream.
  if (trim(fragment).starts_with('{') && latest_.size() <= 4 * fragment.size() &&
      starts_with_but_for_spaces(fragment, latest_)) {
    latest_.clear();
  }
  latest_ += fragment;
}

const std::string& StreamedArguments::text() const {
  return joined_.size() == latest_.size() || parse_json(joined_) ? joined_ : latest_;
}

bool merge_restated(ProposedCall& first, const ProposedCall& again) {
  if (first.tool != again.tool) {
    return false;
  }
  const std::optional<Json> before = parse_json(first.arguments);
  const std::optional<Json> after = parse_json(again.arguments);
  if (before && after) {
    return canonical(*before) == canonical(*after);
  }
  if (starts_with_but_for_spaces(again.arguments, first.arguments)) {
    first.arguments = again.arguments;
    return true;
  }
  return starts_with_but_for_spaces(first.arguments, again.arguments);
}

ModelOutcome with_pieces(ModelReplied reply, const std::vector<Piece>& pieces,
                         std::string_view separator) {
  Json::Array places;
  for (const Piece& piece : pieces) {
    if (piece.kind == Piece::Kind::kept) {
      places.emplace_back(Json::Object{{"kept", piece.fields}});
    } else if (piece.kind == Piece::Kind::call) {
      const auto absorbs = [&](ProposedCall& first) {
        return !first.model_id.empty() && first.model_id == piece.call.model_id &&
               merge_restated(first, piece.call);
      };
      if (std::ranges::none_of(reply.calls, absorbs)) {
        places.emplace_back(Json::Object{{"call", piece.fields}});
        reply.calls.push_back(piece.call);
      }
      if (reply.calls.size() > max_calls) {
        return too_many_calls();
      }
    } else {
      const std::size_t from =
          reply.text.append(reply.text.empty() || piece.text.empty() ? "" : separator).size();
      reply.text += piece.text;
      places.emplace_back(
          Json::Object{{"text", piece.fields}, {"from", from}, {"to", reply.text.size()}});
    }
  }
  if (std::ranges::any_of(pieces, [](const Piece& piece) { return !piece.fields.is_null(); })) {
    reply.opaque = serialize(Json::Object{{"pieces", places}, {"size", reply.text.size()}});
  }
  return reply;
}

std::vector<Piece> pieces_for(const Exchange& exchange, const std::string& origin,
                              std::set<std::string>& ids) {
  const ModelReplied& reply = *exchange.reply;
  const Json layout = reply.origin == origin ? stored_object(reply.opaque) : Json();
  std::vector<Piece> pieces = stored_pieces(reply, layout);
  std::erase_if(pieces, [](const Piece& piece) {
    return piece.kind == Piece::Kind::text && trim(piece.text).empty();
  });
  while (!pieces.empty() && pieces.back().kind == Piece::Kind::kept) {
    pieces.pop_back();  // The reply was cut off there.
  }
  std::size_t index = 0;
  for (Piece& piece : pieces) {
    if (piece.kind == Piece::Kind::call) {
      // Reasoning may be bound to the ids that it came with.
      const std::string& given = piece.call.model_id;
      const bool usable = !layout.is_null() && wire_name(given) == given && !ids.contains(given);
      piece.call.id = usable ? given : wire_id(exchange.turn, index);
      while (!ids.insert(piece.call.id).second) {
        piece.call.id += '_';
      }
      piece.call.tool = wire_name(piece.call.tool);
      ++index;
    }
  }
  return pieces;
}

}  // namespace perdure
