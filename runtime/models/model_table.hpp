#pragma once

// The table of models that is built into the program: windows, output limits and prices.
// scripts/model_table.py makes it, and describes its form. Nothing is parsed but the row that is
// asked for, and only when an agent file is read. Any thread may use this.

#include <optional>
#include <string>
#include <string_view>

#include "state/definition/model_settings.hpp"

namespace perdure {

// The row that `name` has, as in "openai/gpt-5.5", with the prices of requests that have the
// settings of `model`. A dated name that has no row gets that of the name without the date.
[[nodiscard]] std::optional<ListedModel> listed_as(std::string_view name,
                                                   const ModelSettings& model);

// What is known of a model by its name and its service, which may be nothing.
[[nodiscard]] ListedModel look_up(const ModelSettings& model);

// For how long the model's server keeps a cached prefix that is not used, going by its maker's
// documentation and the model's settings. `model` has its `listed` row.
[[nodiscard]] Milliseconds usual_cache_lifetime(const ModelSettings& model);

// As "2027-01-02".
[[nodiscard]] std::string model_table_date();

// A file of runtime/models/table/. The build makes this function.
[[nodiscard]] std::optional<std::string_view> find_table_file(std::string_view name);

}  // namespace perdure
