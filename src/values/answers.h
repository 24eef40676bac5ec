#pragma once

#include <optional>
#include <string>
#include <string_view>

/// Reading and comparing answers.
namespace kvgraft::knowledge {

/// A text that is one number and no more: "-1,250.5", "$18", "40%", "1e-3", "3/4", "1 1/2" or
/// "\frac{3}{4}".
std::optional<double> parse_number(std::string_view text);

/// A number with a decimal comma or grouped digits, such as "1.250,5" or "1 200 000", as Python
/// writes it. Nothing for any other text.
std::optional<std::string> with_decimal_point(std::string_view text);

/// Whole numbers must be equal, other numbers within a relative 1e-9, and text the same but for
/// spacing. LaTeX around a number is ignored, one side may lack the unit, and tuples and lists are
/// compared item by item. `expected` may have a decimal comma, if it is no number otherwise.
bool same_answer(std::string_view expected, std::string_view actual);

/// A task's `answer` without the working before "####" or around "\boxed{}".
std::string expected_answer(std::string_view field);

/// What a program answered: the last `lines` lines that it printed, without the noise of floating
/// point, so that 68.99999999999997 reads 69.
std::string printed_answer(std::string_view output, size_t lines = 1);

/// Whether the question is a calculation on the numbers that it gives.
bool asks_for_a_number(std::string_view question);

/// What a reply in prose answered: its last number if the question is a calculation, else itself.
std::optional<std::string> stated_answer(std::string_view question, std::string_view reply);

}  // namespace kvgraft::knowledge
