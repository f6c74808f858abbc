#pragma once

// All output passes through here, so that no text of a model, tool or bundle can steer a terminal.

#include <optional>
#include <string>
#include <string_view>

#include "support/json.hpp"
#include "support/os/files.hpp"

namespace perdure {

enum class Stream { in, out, err };
enum class Style { plain, dim, bold, good, bad, attention };

[[nodiscard]] bool is_terminal(Stream stream);

// Whether a person can be asked a question.
[[nodiscard]] bool is_interactive();

// Makes control characters visible. The style applies only at a terminal, and without NO_COLOR.
void print(Stream stream, std::string_view text, Style style = Style::plain);
void print_line(Stream stream, std::string_view text, Style style = Style::plain);

// To standard output: the exact bytes for a program, and made visible for a terminal.
void print_data(std::string_view bytes);
void print_json(const Json& value);

// Draws on standard error, if that is a terminal, and clears its line when the work is complete.
[[nodiscard]] OnProgress progress_bar(std::string title);

// Prompts on standard error if a person is typing. Nothing at the end of input.
[[nodiscard]] std::optional<std::string> read_line(std::string_view prompt);

// Shows `subject`, and reads an answer that was typed after it. Nothing on Ctrl-C.
[[nodiscard]] std::optional<std::string> ask_person(std::string_view subject,
                                                    std::string_view question);

}  // namespace perdure
