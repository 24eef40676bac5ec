#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "sandbox/python.h"
#include "solutions/values.h"
#include "solutions/wording.h"

/// Numbers that cannot be replaced as freely as they seem to.
namespace kvgraft::knowledge {

/// 7, 12, 60, 1000 and the like.
const std::vector<double>& conversion_factors();

/// Whether a formula may well have this number for reasons of its own.
bool is_a_common_constant(double value);

/// Like `days_per_week = 7`, which need not be the 7 of the question.
bool is_a_conversion(const Parameter& parameter);

/// What a parameter's name says of whether it stands for a number of the question that it equals.
enum class Naming { Fits, Unclear, Constant };
Naming naming_of(const Parameter& parameter, std::string_view program, std::string_view question,
                 const Numeral& numeral);

/// Like the 3.10 of "Python 3.10".
bool is_a_version(std::string_view question, const Numeral& numeral);

/// Whether sums on hours and minutes that were right for the `old` times can be for those `now`:
/// they come in the same order, and none has crossed noon on a clock of twelve hours.
bool keeps_clock_arithmetic(std::span<const Value> old, std::span<const Value> now);

}  // namespace kvgraft::knowledge
