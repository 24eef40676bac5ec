#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tables/grid.h"

/// What a cell can spell, besides an amount. Each text is given without the white space around it.
namespace kvgraft::knowledge::tables {

/// Whether it stands for no value, as "N/A", "-" and a spreadsheet's "#DIV/0!" do.
bool is_missing(std::string_view text);

std::optional<bool> read_truth(std::string_view text);

/// A date, a time of day, or both; or a month, as "Jan 2026".
struct Moment {
  enum class Order { Any, DayFirst, MonthFirst };

  int year = 0;  ///< 0 for a time alone.
  int month = 0;
  int day = 0;               ///< 0 for a month.
  std::string time;          ///< As ISO writes it, with any zone.
  Order order = Order::Any;  ///< What it shows of its writer's habit.
  bool is_unclear = false;   ///< As 03/04/2026, which `month` and `day` take day first.
  bool has_short_year = false;

  /// As "2026-04-03 14:30:00", which sorts, and which SQL's functions read.
  std::string iso(Order habit) const;
};
std::optional<Moment> read_moment(std::string_view text);

/// Whether it is an amount or a moment.
bool is_a_value(Grid::Field field);

/// Composed, and with a plain space for each other kind, so that what looks the same is the same.
std::string clean_text(std::string_view text);

}  // namespace kvgraft::knowledge::tables
