#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

/// Reading and comparing answers.
namespace kvgraft::knowledge {

struct Comparison {
  std::string_view question;  ///< What it counts may stand behind a number, as a unit may.
  /// Compares mathematics that is more than a number, such as "6 \sqrt{3}". Without it, such an
  /// answer equals only its own text.
  std::function<bool(std::string_view expected, std::string_view actual)> equal;
};

/// Whether two answers are equal in value, or as text but for spacing. LaTeX around a number is
/// ignored, one side may lack the unit, and tuples and lists are compared item by item.
bool same_answer(std::string_view expected, std::string_view actual, const Comparison& how = {});

/// What "\boxed{}" holds in `text`. Different boxes make a list, so that no hedge is right.
std::optional<std::string> boxed_answer(std::string_view text);

/// What a box holds, without its typesetting. A lone number is written as Python would write it.
std::string plain_answer(std::string_view box);

/// A task's `answer` without the working before "####" or around "\boxed{}".
std::string expected_answer(std::string_view field);

/// What a program answered: the last `lines` lines that it printed, without the noise of floating
/// point, so that 68.99999999999997 reads 69.
std::string printed_answer(std::string_view output, size_t lines = 1);

/// Whether the question is a calculation on the numbers that it gives.
bool asks_for_a_number(std::string_view question);

/// What a reply in prose answered: what it boxed; else its last number if the question is a
/// calculation; else itself.
std::optional<std::string> stated_answer(std::string_view question, std::string_view reply);

}  // namespace kvgraft::knowledge
