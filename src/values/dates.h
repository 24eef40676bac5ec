#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "values/folded.h"
#include "values/mention.h"

namespace kvgraft::knowledge {

using Day = std::chrono::year_month_day;

/// From "2024-03-15". Nothing if there is no such day.
std::optional<Day> parse_day(std::string_view text);
std::string to_string(Day day);
Day days_after(Day day, int days);

/// The number of the month that has this name, long or short, in any language and letter case.
std::optional<int> month_called(std::string_view name);

/// The day that `text` names, or the local date if it is empty. Throws InvalidInput.
Day today_or(std::string_view text);

/// The date, month, period or time that starts at `at`. "Last year" is a number.
std::optional<Mention> moment_at(const Folded& text, size_t at, Day today);

}  // namespace kvgraft::knowledge
