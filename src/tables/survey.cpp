#include "tables/survey.h"

#include <optional>

#include "tables/amounts.h"
#include "tables/cells.h"
#include "values/units.h"

namespace kvgraft::knowledge::tables {
namespace {

/// "1 day" and "2 days" have one unit, and so have "$5" and "5 USD". "5 mg" and "5 Mg" have not.
bool is_the_same_unit(const std::string& one, const std::string& other) {
  if (one == other) return true;
  const Unit* unit = unit_called(one);
  return unit != nullptr && unit == unit_called(other) && fold(one) != fold(other);
}

class Surveyor {
 public:
  Surveyor(const Grid& grid, Survey& survey) : grid_(grid), found_(survey) {}

  void look_at(size_t row) {
    row_ = row;
    const Grid::Field field = grid_.at(row, found_.column);
    const std::string_view text = trim_cell(field.text);
    if (text.empty()) return;
    if (field.kind == Grid::Kind::Formula) return count(found_.formulas);
    if (const std::optional<Amount> amount = read_amount(field)) {
      found_.has_percent_format |= field.kind == Grid::Kind::Fraction;
      return add(*amount, text);
    }
    if (const std::optional<Moment> moment = read_moment(text)) return add(*moment, text);
    if (text == last_word_) return count(found_.words);
    if (const std::optional<bool> truth = read_truth(text)) {
      found_.has_sure_truths |= last_truth_.value_or(*truth) != *truth || text.size() > 3;
      last_truth_ = truth;
      return count(found_.truths);
    }
    if (is_missing(text)) return count(found_.missing);
    last_word_ = text;
    count(found_.words);
  }

 private:
  void count(Tally& tally) const { tally.add(grid_, row_, found_.column); }

  void add(const Amount& amount, std::string_view text) {
    count(found_.numbers);
    if (amount.decimal_mark != 0) count(amount.decimal_mark == '.' ? found_.points : found_.commas);
    if (amount.unclear_mark != 0) {
      count(found_.unclear_numbers);
      (amount.unclear_mark == '.' ? found_.has_unclear_points : found_.has_unclear_commas) = true;
      found_.has_unclear_zero |= *amount.whole % 10 == 0;
    }
    found_.has_bare_wholes |= amount.whole && amount.unclear_mark == 0;
    found_.has_fractions |= !amount.whole;
    found_.has_trailing_zero |= amount.decimals > 0 && text.ends_with('0');
    if (amount.decimals > 0) {
      found_.has_uneven_decimals |= decimals_ > 0 && decimals_ != amount.decimals;
      decimals_ = amount.decimals;
    }
    found_.is_plain &= amount.is_plain;
    if (amount.is_padded) count(found_.padded);
    if (found_.unit.empty()) found_.unit = amount.unit;
    if (!amount.unit.empty()) {
      count(is_the_same_unit(amount.unit, found_.unit) ? found_.in_unit : found_.in_other_units);
    } else if (amount.value != 0) {
      count(found_.without_unit);
    }
  }

  void add(const Moment& moment, std::string_view text) {
    count(moment.year == 0 ? found_.times : found_.dates);
    if (moment.order == Moment::Order::DayFirst) count(found_.day_first);
    if (moment.order == Moment::Order::MonthFirst) count(found_.month_first);
    if (moment.is_unclear) count(found_.unclear_dates);
    if (moment.has_short_year) found_.short_years.insert(moment.year);
    if (moment.has_short_year) found_.their_days.insert(moment.day);
    found_.is_iso = found_.is_iso && moment.iso(Moment::Order::Any) == text;
  }

  const Grid& grid_;
  Survey& found_;
  size_t row_ = 0;
  size_t decimals_ = 0;
  std::optional<bool> last_truth_;
  std::string_view last_word_;
};

}  // namespace

Survey::Survey(const Grid& grid, const DataRows& data, size_t column) : column(column) {
  Surveyor surveyor(grid, *this);
  for (const size_t row : data.rows) {
    surveyor.look_at(row);
    if (2 * words.count() > data.rows.size()) break;
  }
}

}  // namespace kvgraft::knowledge::tables
