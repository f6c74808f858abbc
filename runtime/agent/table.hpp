#pragma once

// Typed access to a TOML file, with errors that name a line. Each Table shares ownership of the
// parsed file, which never changes.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "state/usage.hpp"
#include "support/error.hpp"
#include "support/json.hpp"
#include "support/time.hpp"

namespace perdure {

struct TomlFile {
  std::string path;
  Json root;
  std::map<const Json*, int> lines;  // For each value under `root`.
};

// Throws bad input that names the line.
[[nodiscard]] std::shared_ptr<const TomlFile> read_toml(const std::string& path);

// One table of a TOML file, possibly absent. A value of the wrong kind throws bad input that names
// its line, and so does a table or list with more entries than any agent needs. A missing value
// gives the default.
class Table {
 public:
  explicit Table(std::shared_ptr<const TomlFile> file);

  [[nodiscard]] bool exists() const { return !value_->is_null(); }
  [[nodiscard]] bool has(std::string_view key) const { return value_->find(key) != nullptr; }
  [[nodiscard]] const Json& value(std::string_view key) const { return (*value_)[key]; }
  [[nodiscard]] std::vector<std::string> keys() const;

  // Refuses any other key, and suggests the nearest.
  void allow(const std::vector<std::string>& known) const;

  [[nodiscard]] std::string text(std::string_view key, std::string_view otherwise = {}) const;
  // Refuses a placeholder, for a value that someone might take for a template.
  [[nodiscard]] std::string literal(std::string_view key) const;
  [[nodiscard]] std::string required_text(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
  [[nodiscard]] bool flag(std::string_view key, bool otherwise) const;
  [[nodiscard]] int integer(std::string_view key, int least, int otherwise) const;
  [[nodiscard]] Milliseconds seconds(std::string_view key, Milliseconds otherwise) const;
  // Above zero, as seconds or as a text such as "3d".
  [[nodiscard]] Milliseconds duration(std::string_view key, Milliseconds otherwise) const;
  // A number from 0 to 1, in hundredths.
  [[nodiscard]] int share(std::string_view key, int otherwise) const;
  [[nodiscard]] Money money(std::string_view key, Money otherwise) const;

  // `names` spells the enumerators in their order.
  template <class Enum>
  [[nodiscard]] Enum choice(std::string_view key, const std::vector<std::string>& names,
                            Enum otherwise) const {
    return has(key) ? static_cast<Enum>(index_among(key, text(key), names)) : otherwise;
  }
  [[nodiscard]] std::string one_of(std::string_view key, const std::vector<std::string>& names,
                                   const std::string& otherwise) const {
    return has(key) ? names[index_among(key, text(key), names)] : otherwise;
  }
  [[nodiscard]] std::size_t index_among(std::string_view key, const std::string& name,
                                        const std::vector<std::string>& names) const;

  // A JSON object, written as a table or as a string of JSON. Null if absent.
  [[nodiscard]] Json object(std::string_view key) const;

  [[nodiscard]] Table table(std::string_view key) const;
  [[nodiscard]] std::vector<Table> tables(std::string_view key) const;

  // Returns what `read` does, and gives an Error that it throws the line of `key`.
  template <class Read>
  auto at_line(  // NOLINT(modernize-use-nodiscard): `read` may return nothing.
      std::string_view key, Read read) const {
    try {
      return read();
    } catch (const Error& thrown) {
      throw error(key, thrown.what());
    }
  }

  // Throws a refusal as an error(), with `prefix` before it.
  void throw_if_refused(std::string_view key, const Refusal& refusal,
                        const std::string& prefix = {}) const {
    if (refusal) {
      throw error(key, prefix + *refusal);
    }
  }

  // At the line of `key`, or of this table if it has no such key.
  [[nodiscard]] Error error(std::string_view key, const std::string& message) const;

 private:
  [[nodiscard]] Table child(const Json& value, std::string name) const;
  [[nodiscard]] std::string path_to(std::string_view key) const;
  void expect(std::string_view key, bool fits, std::string_view kind) const;
  void expect_few(std::string_view key, std::size_t entries) const;

  std::shared_ptr<const TomlFile> file_;
  const Json* value_;
  std::string name_;
};

// These three refuse braces that look like a placeholder and would never be filled, with bad input
// that names no line. The check is made as a file is read, so what a session has stored still
// opens. A template takes a path, but no filter or expression.
void check_template(std::string_view text);

// For each string in a value.
void check_templates(const Json& value);

// For text that is no template, such as a URL. Returns it with each \{{ as {{.
[[nodiscard]] std::string literal_text(std::string_view text);

}  // namespace perdure
