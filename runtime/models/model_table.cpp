#include "runtime/models/model_table.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>
#include <fnmatch.h>

#include "runtime/models/protocols/services.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::string_view table_text() { return find_table_file("models.jsonl").value(); }

Json first_line_of(std::string_view text) {
  return parse_stored_json(text.substr(0, text.find('\n')));
}

// Null if there is none. Each new session asks several times.
Json row_named(std::string_view name) {
  static const std::vector<std::string_view> rows = [] {
    std::vector<std::string_view> all = lines(table_text());
    std::ranges::sort(all);
    return all;
  }();
  const std::string key = fmt::format("[{},", serialize(name));
  const auto found = std::ranges::lower_bound(rows, std::string_view(key));
  return found != rows.end() && found->starts_with(key) ? parse_stored_json(*found) : Json();
}

// Makers write -2026-04-23 or -20260423 after a name, and Vertex writes @20260423.
std::string without_date(const std::string& name) {
  for (const std::string form : {"-20XX-XX-XX", "-20XXXXXX", "@20XXXXXX"}) {
    if (fnmatch(("*" + replace_all(form, "X", "[0-9]")).c_str(), name.c_str(), 0) == 0) {
      return name.substr(0, name.size() - form.size());
    }
  }
  return name;
}

// What the model's settings multiply the listed prices by.
double surcharge(const Json& factors, const ModelSettings& model) {
  Json settings = stored_object(model.extra);
  if (model.base_url.find("/locations/") != std::string::npos &&
      model.base_url.find("/locations/global") == std::string::npos) {
    settings.set("endpoint", "regional");  // Vertex's cost more than its global one.
  }
  double factor = 1;
  for (const auto& [field, value] : settings.members()) {
    factor *= factors[field + "=" + value.text()].number().value_or(1);
  }
  return factor;
}

Prices prices_in(const Json& tiers, double factor, bool caches_for_an_hour) {
  Prices prices;
  for (const Json& tier : tiers.items()) {
    const auto price = [&](std::size_t column) -> Money {
      return std::llround(tier.items().at(column).number().value() * factor * money_unit);
    };
    const PriceTier read{count_of(tier.items().at(0)), price(1), price(2),
                         price(caches_for_an_hour ? 4 : 3), price(5)};
    if (&tier == &tiers.items().front()) {
      prices = {read.input, read.cached, read.cache_write, read.output};
    } else {
      prices.tiers.push_back(read);
    }
  }
  return prices;
}

// A server that is not known may be a proxy, or may run the model itself. So only a model that
// nobody but its maker can run is taken for the maker's. Other hosts use a maker's prefix too, as
// in "deepseek/deepseek-v3.2", so a prefix alone says nothing.
std::string name_behind_proxy(const std::string& name) {
  constexpr auto closed = std::to_array<std::array<const char*, 2>>({{"claude-*", "anthropic/"},
                                                                     {"gpt-[0-9]*", "openai/"},
                                                                     {"o[0-9]*", "openai/"},
                                                                     {"gemini-*", "gemini/"},
                                                                     {"grok-*", "xai/"}});
  for (const auto& [pattern, prefix] : closed) {
    std::string whole = name.starts_with(prefix) ? name : prefix + name;
    if (fnmatch((std::string(prefix) + pattern).c_str(), whole.c_str(), 0) == 0) {
      return whole;
    }
  }
  return "";
}

}  // namespace

std::optional<ListedModel> listed_as(std::string_view name, const ModelSettings& model) {
  Json row = row_named(name);
  if (row.is_null()) {
    row = row_named(without_date(std::string(name)));
  }
  if (row.is_null()) {
    return std::nullopt;
  }
  const Json::Array& columns = row.items();
  ListedModel listed{columns.at(0).text(), count_of(columns.at(1)), count_of(columns.at(2))};
  if (!columns.at(3).items().empty()) {
    listed.prices = prices_in(columns.at(3), surcharge(columns.at(4), model),
                              stored_object(model.extra)["cache_control"]["ttl"].text() == "1h");
  }
  return listed;
}

ListedModel look_up(const ModelSettings& model) {
  if (model.provider == Provider::replay) {
    return {};
  }
  // A service's own host says more than a dialect, which the agent file may borrow from another.
  const ModelService* host = service_at(model.base_url);
  const ModelService& service = host != nullptr && !host->is_local ? *host : dialect_of(model);
  if (service.is_local && !is_in_ollamas_cloud(model)) {
    return {.prices = Prices()};
  }
  std::optional<ListedModel> listed =
      listed_as(fmt::format("{}/{}", service.name, model.name), model);
  // Another service may answer to a maker's name with a model of its own. Clouds resell Claude.
  if (!listed && (host == nullptr || (is_cloud(*host) && model.provider == Provider::anthropic))) {
    listed = listed_as(name_behind_proxy(model.name), model);
  }
  return listed.value_or(ListedModel());
}

Milliseconds usual_cache_lifetime(const ModelSettings& model) {
  constexpr Milliseconds minute = 60'000;
  constexpr Milliseconds hour = 60 * minute;
  const Json extra = stored_object(model.extra);
  // A server on this machine keeps a prefix until another takes its place.
  if (extra["prompt_cache_retention"].text() == "24h" ||
      (dialect_of(model).is_local && !is_in_ollamas_cloud(model))) {
    return 24 * hour;
  }
  if (extra["cache_control"]["ttl"].text() == "1h" || dialect_of(model).name == "deepseek") {
    return hour;
  }
  // Those of OpenAI's models that charge for a write keep it longer.
  const Prices prices = model.listed.prices.value_or(Prices());
  const bool is_gpt = model.listed.name.find("gpt-") != std::string::npos;
  return is_gpt && prices.cache_write > prices.input ? 30 * minute : 5 * minute;
}

std::string model_table_date() { return first_line_of(table_text())["date"].text(); }

}  // namespace perdure
