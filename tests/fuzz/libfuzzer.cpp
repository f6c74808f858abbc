// What libFuzzer calls. Every target reads lines that hold JSON, which a change of bytes mostly
// breaks, so most mutations here move whole lines or change one value.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "support/json.hpp"
#include "support/text.hpp"
#include "target.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace perdure {
namespace {

using Lines = std::vector<std::string>;

constexpr std::array edge_numbers = {"0",
                                     "1",
                                     "2",
                                     "3",
                                     "10",
                                     "-1",
                                     "0.5",
                                     "1e400",
                                     "2147483647",
                                     "-2147483648",
                                     "9223372036854775807",
                                     "-9223372036854775808",
                                     "18446744073709551615"};

std::string_view text_at(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

std::size_t put(const std::string& text, std::uint8_t* out, std::size_t max_size) {
  return text.copy(reinterpret_cast<char*>(out), max_size);
}

Lines lines_of(std::string_view text) {
  const std::vector<std::string_view> found = lines(text);
  return {found.begin(), found.end()};
}

std::string mutated_bytes(std::string text) {
  constexpr std::size_t most_growth = 64;
  const std::size_t size = text.size();
  text.resize(size + most_growth);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), size, text.size()));
  return text;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::string mutate(std::string_view input) {
    Lines all = lines_of(input);
    if (all.empty() || one_in(5)) {
      return mutated_bytes(std::string(input));
    }
    const auto chosen = all.begin() + below(all.size());
    if (one_in(12)) {
      all.erase(chosen);
    } else if (one_in(6)) {
      all.insert(chosen, std::string(pick(all)));
    } else {
      *chosen = mutate_line(*chosen, pick(all));
    }
    return join(all, "\n") + '\n';
  }

  // Puts a few lines of `other` somewhere in `input`.
  std::string cross(std::string_view input, std::string_view other) {
    Lines all = lines_of(input);
    const Lines donor = lines_of(other);
    const auto first = donor.begin() + below(donor.size() + 1);
    all.insert(all.begin() + below(all.size() + 1), first,
               first + std::min(1 + below(4), donor.end() - first));
    return join(all, "\n") + '\n';
  }

 private:
  std::ptrdiff_t below(std::size_t end) { return static_cast<std::ptrdiff_t>(random_() % end); }
  bool one_in(std::size_t chances) { return below(chances) == 0; }

  template <class Range>
  const Range::value_type& pick(const Range& range) {
    return range[below(range.size())];
  }

  std::string mutate_line(const std::string& line, std::string_view other) {
    const auto start = [](std::string_view text) {
      return std::min(text.find_first_of("{["), text.size());
    };
    const std::optional<Json> value = parse_json(line.substr(start(line)));
    if (!value) {
      return mutated_bytes(line);
    }
    const Json donor = parse_json(other.substr(start(other))).value_or(*value);
    return line.substr(0, start(line)) + serialize(mutate_part(*value, donor));
  }

  Json some_part(const Json& value) {
    if (!value.members().empty() && !one_in(3)) {
      return some_part(pick(value.members()).value);
    }
    return !value.items().empty() && !one_in(3) ? some_part(pick(value.items())) : value;
  }

  Json mutate_part(const Json& value, const Json& donor) {
    if (one_in(20)) {
      return one_in(10) ? near_depth_limit(value) : some_part(donor);
    }
    if (value.is_object()) {
      return mutate_object(value.members(), donor);
    }
    if (value.is_array()) {
      return mutate_array(value.items(), donor);
    }
    if (value.is_string()) {
      return mutated_bytes(value.text());
    }
    return value.is_number() ? Json(Json::Number{pick(edge_numbers)}) : Json(!value.is_true());
  }

  Json mutate_object(Json::Object members, const Json& donor) {
    if (members.empty() || one_in(6)) {
      const Json part = some_part(donor);
      const Json::Object& others = part.members();
      members.push_back(others.empty() ? Json::Member{mutated_bytes(""), some_part(donor)}
                                       : pick(others));
    } else if (const auto chosen = members.begin() + below(members.size()); one_in(12)) {
      members.erase(chosen);
    } else {
      chosen->value = mutate_part(chosen->value, donor);
    }
    return members;
  }

  Json mutate_array(Json::Array items, const Json& donor) {
    if (items.empty() || one_in(5)) {
      items.push_back(items.empty() ? some_part(donor) : Json(pick(items)));
    } else if (const auto chosen = items.begin() + below(items.size()); one_in(12)) {
      items.erase(chosen);
    } else {
      *chosen = mutate_part(*chosen, donor);
    }
    return items;
  }

  Json near_depth_limit(Json value) {
    for (std::size_t depth = below(8); depth < max_json_depth; ++depth) {
      Json::Array wrapper;
      wrapper.push_back(std::move(value));
      value = std::move(wrapper);
    }
    return value;
  }

  std::minstd_rand random_;
};

}  // namespace
}  // namespace perdure

// NOLINTBEGIN(readability-identifier-naming)

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  perdure::fuzz(perdure::text_at(data, size));
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  using namespace perdure;
  return put(Mutator(seed).mutate(text_at(data, size)), data, max_size);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* data, std::size_t size,
                                                 const std::uint8_t* other, std::size_t other_size,
                                                 std::uint8_t* out, std::size_t max_size,
                                                 unsigned seed) {
  using namespace perdure;
  return put(Mutator(seed).cross(text_at(data, size), text_at(other, other_size)), out, max_size);
}

// NOLINTEND(readability-identifier-naming)
