#include "runtime/agent/front_matter.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <yaml.h>

#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using YamlFields = std::map<std::string, std::string>;

// libyaml takes quadratic time over deep nesting, so this bounds that too.
constexpr std::size_t max_front_matter_bytes = 16'384;

std::optional<std::string> scalar_of(const yaml_node_t& node) {
  if (node.type != YAML_SCALAR_NODE) {
    return std::nullopt;
  }
  const auto& scalar = node.data.scalar;  // NOLINT(cppcoreguidelines-pro-type-union-access)
  return std::string(scalar.value, scalar.value + scalar.length);
}

YamlFields parse_yaml_fields(const std::string& yaml, std::string_view file,
                             std::size_t first_line) {
  yaml_parser_t parser;
  PERDURE_CHECK(yaml_parser_initialize(&parser) != 0);
  const std::unique_ptr<yaml_parser_t, decltype(&yaml_parser_delete)> parsing(&parser,
                                                                              yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(yaml.data()),
                               yaml.size());
  yaml_document_t document;
  if (yaml_parser_load(&parser, &document) == 0) {
    throw error_at_line(
        file, first_line + parser.problem_mark.line,
        fmt::format("the front matter is not YAML: {}",
                    parser.problem != nullptr ? parser.problem : "it is too large"));
  }
  const std::unique_ptr<yaml_document_t, decltype(&yaml_document_delete)> loaded(
      &document, yaml_document_delete);
  const yaml_node_t* root = yaml_document_get_root_node(&document);
  YamlFields fields;
  if (root != nullptr && root->type == YAML_MAPPING_NODE) {
    const auto& pairs =
        root->data.mapping.pairs;  // NOLINT(cppcoreguidelines-pro-type-union-access)
    for (const yaml_node_pair_t& pair : std::span(pairs.start, pairs.top)) {
      const auto key = scalar_of(*yaml_document_get_node(&document, pair.key));
      const auto value = scalar_of(*yaml_document_get_node(&document, pair.value));
      if (key && value) {
        fields[*key] = *value;
      }
    }
  }
  return fields;
}

// Other clients take "description: Use when: asked" or "hint: [a] [b]", which are not YAML. This
// makes such a value a block.
std::string with_value_as_block(std::string_view line) {
  const std::size_t colon = line.find(": ");
  if (colon == std::string_view::npos || !is_alphanumeric(line.front())) {
    return std::string(line);
  }
  const std::string_view value = trim(line.substr(colon + 1));
  const bool is_quoted_or_block = value.empty() || value.find_first_of("\"'|>") == 0;
  return is_quoted_or_block ? std::string(line)
                            : fmt::format("{}: >-\n {}", line.substr(0, colon), value);
}

}  // namespace

FrontMatter read_front_matter(std::string_view text, std::string_view file) {
  const std::vector<std::string_view> all = lines(text);
  const auto is_dashes = [](std::string_view line) {
    return line.starts_with("---") && trim(line).size() == 3;
  };
  const auto opening =
      std::ranges::find_if(all, [](std::string_view line) { return !trim(line).empty(); });
  if (opening == all.end() || !is_dashes(trim(*opening))) {
    throw error_at_line(file, 1, "it must start with a line of ---, a name and a description");
  }
  const auto opening_line = static_cast<std::size_t>(opening - all.begin()) + 1;
  const auto closing = std::find_if(opening + 1, all.end(), is_dashes);
  if (closing == all.end() ||
      std::cmp_greater(closing->data() - opening->data(), max_front_matter_bytes)) {
    throw error_at_line(file, opening_line, "no line of --- ends the front matter within 16 KiB");
  }
  std::string strict;
  std::string lenient;
  for (const std::string_view line : std::span(opening + 1, closing)) {
    strict.append(line).append("\n");
    lenient.append(with_value_as_block(line)).append("\n");
  }
  FrontMatter read{.body = std::string(trim(std::string_view(closing->end(), text.end())))};
  try {
    read.fields = parse_yaml_fields(strict, file, opening_line + 1);
  } catch (const Error& as_written) {
    try {
      read.fields = parse_yaml_fields(lenient, file, 0);
    } catch (const Error&) {
      throw Error(as_written);
    }
  }
  return read;
}

}  // namespace perdure
