#pragma once

// What requests and results are made of. They are plain structs that own their values, each
// described to Boost.Describe, and json_form.hpp derives their JSON from that.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>

#include "state/definition/variables.hpp"
#include "support/image.hpp"
#include "support/json.hpp"

namespace perdure {

// In a result, an empty std::optional is null, and an empty Omittable is left out.
template <class T>
struct Omittable : std::optional<T> {
  using std::optional<T>::optional;
};

// Specialized for a member whose name in JSON is a keyword of C++.
template <auto member>
inline constexpr const char* json_name = nullptr;

// Which part of a list is wanted.
struct Paging {
  std::string after;  // The cursor of the last item of the page before.
  std::size_t limit = 100;
};
BOOST_DESCRIBE_STRUCT(Paging, (), (after, limit))

template <class Item, class Cursor = std::string>
struct Paged {
  std::vector<Item> data;
  std::optional<Cursor> next;  // The `after` of the next page.
  BOOST_DESCRIBE_CLASS(Paged, (), (data, next), (), ())
};

// For items that have a `cursor`. A page that is full may not be the last.
template <class Item>
[[nodiscard]] Paged<Item> page_of(std::vector<Item> items, const Paging& paging) {
  Paged<Item> page{std::move(items)};
  if (page.data.size() == paging.limit) {
    page.next = *page.data.back().cursor;
  }
  return page;
}

[[nodiscard]] std::optional<std::string> unless_empty(const std::string& text);

// A call's arguments as a value, or as the text that a model wrote if that is not JSON.
[[nodiscard]] Json arguments_value(const std::string& arguments);

[[nodiscard]] Json object_of(const Variables& variables);

// Both throw bad input. An image comes in a data: URL, as the server fetches nothing for a client.
[[nodiscard]] Variables variables_in(const Json& object);
[[nodiscard]] Image image_at(const std::string& url);

}  // namespace perdure
