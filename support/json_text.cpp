// Reads and writes Json as text. The only file that includes Boost.JSON.

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/serializer.hpp>

#include "support/error.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using boost::system::error_code;
using Piece = boost::json::string_view;

struct ParseLimits {
  std::size_t depth;
  std::size_t values;
};

// Two bytes of text can take a hundred of memory, and a bundle packs megabytes of them into one.
constexpr ParseLimits foreign_limits{max_json_depth, 8'000'000};
// What we store wraps and combines foreign values, and has to read back all the same.
constexpr ParseLimits stored_limits{4 * max_json_depth, SIZE_MAX};

// Receives the parser's callbacks. Keys and values wait on stacks until their container ends.
class Builder {
 public:
  static constexpr std::size_t max_object_size = SIZE_MAX;
  static constexpr std::size_t max_array_size = SIZE_MAX;
  static constexpr std::size_t max_key_size = SIZE_MAX;
  static constexpr std::size_t max_string_size = SIZE_MAX;

  explicit Builder(std::size_t max_values) : max_values_(max_values) {
    values_.reserve(usual_stack);
    keys_.reserve(usual_stack);
  }

  Json take() { return std::move(values_.back()); }

  static bool on_document_begin(error_code&) { return true; }
  static bool on_document_end(error_code&) { return true; }
  static bool on_comment_part(Piece, error_code&) { return true; }
  static bool on_comment(Piece, error_code&) { return true; }

  bool on_array_begin(error_code&) { return push(Json()); }
  bool on_object_begin(error_code&) { return push(Json()); }

  bool on_array_end(std::size_t size, error_code&) {
    const auto first = std::make_move_iterator(values_.end() - static_cast<std::ptrdiff_t>(size));
    Json::Array items(first, std::make_move_iterator(values_.end()));
    values_.resize(values_.size() - size);
    values_.back() = std::move(items);
    return true;
  }

  bool on_object_end(std::size_t size, error_code&) {
    Json::Object members;
    members.reserve(size);
    for (std::size_t left = size; left > 0; --left) {
      members.push_back(
          {std::move(keys_[keys_.size() - left]), std::move(values_[values_.size() - left])});
    }
    keys_.resize(keys_.size() - size);
    values_.resize(values_.size() - size);
    values_.back() = std::move(members);
    return true;
  }

  bool on_key_part(Piece part, std::size_t, error_code&) { return gather(part); }
  bool on_key(Piece last, std::size_t, error_code&) {
    keys_.push_back(finish(last));
    return true;
  }
  bool on_string_part(Piece part, std::size_t, error_code&) { return gather(part); }
  bool on_string(Piece last, std::size_t, error_code&) { return push(finish(last)); }
  bool on_number_part(Piece part, error_code&) { return gather(part); }
  bool on_int64(std::int64_t, Piece last, error_code&) { return push_number(last); }
  bool on_uint64(std::uint64_t, Piece last, error_code&) { return push_number(last); }
  bool on_double(double, Piece last, error_code&) { return push_number(last); }
  bool on_bool(bool value, error_code&) { return push(value); }
  bool on_null(error_code&) { return push(Json()); }

 private:
  static constexpr std::size_t usual_stack = 14;  // As much as malloc's fast path holds.

  bool gather(Piece part) {
    text_.append(part.data(), part.size());
    return true;
  }

  std::string finish(Piece last) {
    if (text_.empty()) {
      return {last.data(), last.size()};
    }
    gather(last);
    return std::exchange(text_, {});
  }

  bool push_number(Piece last) { return push(Json::Number{finish(last)}); }

  bool push(Json&& value) {
    if (++count_ > max_values_) {
      throw std::length_error("more than " + std::to_string(max_values_) + " values");
    }
    values_.push_back(std::move(value));
    return true;
  }

  std::size_t max_values_;
  std::size_t count_ = 0;
  Json::Array values_;
  std::vector<std::string> keys_;
  std::string text_;
};

bool needs_no_escape(char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }

void write_string(std::string& out, std::string_view text) {
  // Most strings are keys and names, for which setting a serializer up takes longer than its work.
  if (constexpr std::size_t short_text = 80;
      text.size() <= short_text && std::ranges::all_of(text, needs_no_escape)) {
    out.append(1, '"').append(text).append(1, '"');
    return;
  }
  if (!is_utf8(text)) {
    write_string(out, to_utf8(text));
    return;
  }
  boost::json::serializer serializer;
  serializer.reset(Piece(text.data(), text.size()));
  char buffer[4096];
  while (!serializer.done()) {
    const Piece part = serializer.read(buffer);
    out.append(part.data(), part.size());
  }
}

void write(std::string& out, const Json& value) {
  const char* separator = "";
  if (value.is_string()) {
    write_string(out, value.text());
  } else if (value.is_number()) {
    out += value.digits();
  } else if (value.is_array()) {
    out += '[';
    for (const Json& item : value.items()) {
      out += std::exchange(separator, ",");
      write(out, item);
    }
    out += ']';
  } else if (value.is_object()) {
    out += '{';
    for (const auto& [key, member] : value.members()) {
      out += std::exchange(separator, ",");
      write_string(out, key);
      out += ':';
      write(out, member);
    }
    out += '}';
  } else if (value.is_bool()) {
    out += value.is_true() ? "true" : "false";
  } else {
    out += "null";
  }
}

std::optional<Json> parse(std::string_view text, ParseLimits limits, JsonFault& fault,
                          boost::json::parse_options options = {}) {
  options.max_depth = limits.depth;
  boost::json::basic_parser<Builder> parser(options, limits.values);
  try {
    error_code error;
    const std::size_t used = parser.write_some(false, text.data(), text.size(), error);
    if (!error && used == text.size()) {
      return parser.handler().take();
    }
    fault = {error ? error.message() : "extra data", used};
  } catch (const std::length_error& error) {
    fault = {error.what()};
  }
  return std::nullopt;
}

constexpr std::size_t escape_size = 6;

// Which half of a surrogate pair the escape at the start of `text` is: 1, 2, or 0 for neither.
int surrogate_half(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= escape_size && text.starts_with("\\u")) {
    std::from_chars(text.data() + 2, text.data() + escape_size, unit, 16);
  }
  if (unit < 0xD800 || unit > 0xDFFF) {
    return 0;
  }
  return unit < 0xDC00 ? 1 : 2;
}

}  // namespace

std::string describe(const JsonFault& fault) {
  return fault.offset ? fault.what + " at byte " + std::to_string(*fault.offset) : fault.what;
}

std::optional<Json> parse_json(std::string_view text, JsonFault* fault) {
  JsonFault unwanted;
  return parse(text, foreign_limits, fault != nullptr ? *fault : unwanted);
}

std::optional<Json> parse_json_with_comments(std::string_view text, JsonFault* fault) {
  JsonFault unwanted;
  boost::json::parse_options options;
  options.allow_comments = true;
  options.allow_trailing_commas = true;
  return parse(text, foreign_limits, fault != nullptr ? *fault : unwanted, options);
}

Json parse_stored_json(std::string_view text) {
  JsonFault fault;
  std::optional<Json> value = parse(text, stored_limits, fault);
  if (!value) {
    throw Error(Error::Kind::damaged, "stored JSON does not parse: " + describe(fault));
  }
  return std::move(*value);
}

std::string serialize(const Json& value) {
  std::string out;
  write(out, value);
  return out;
}

std::string mend_json(std::string_view json, LoneSurrogate how) {
  const std::string valid = to_utf8(json);
  std::string_view rest = valid;
  std::string mended;
  for (std::size_t at = rest.find('\\'); at != std::string_view::npos; at = rest.find('\\')) {
    const int half = surrogate_half(rest.substr(at));
    const bool pair = half == 1 && surrogate_half(rest.substr(at + escape_size)) == 2;
    const std::string_view escape = rest.substr(at, half == 0 ? 2 : escape_size * (pair ? 2 : 1));
    mended.append(rest.substr(0, at));
    if (half == 0 || pair) {
      mended.append(escape);
    } else if (how == LoneSurrogate::replaced) {
      mended.append("\\uFFFD");
    } else {
      mended.append("\\").append(escape);
    }
    rest.remove_prefix(at + escape.size());
  }
  return mended.append(rest);
}

}  // namespace perdure
