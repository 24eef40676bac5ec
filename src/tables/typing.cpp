#include "tables/typing.h"

#include <unicode/coll.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <unordered_set>

#include "base/cancel.h"
#include "base/text.h"
#include "tables/amounts.h"
#include "tables/survey.h"
#include "values/numerals.h"
#include "values/units.h"

namespace kvgraft::knowledge::tables {
namespace {

using Type = TypedColumn::Type;

/// What the other columns show of how their writer spells numbers and dates.
struct Habits {
  bool points = false;
  bool commas = false;
  bool day_first = false;
  bool month_first = false;
};

bool is_mostly(const Tally& some, const Survey& survey) {
  return some.count() > 0 && 2 * some.count() >= survey.values();
}

bool is_money(const std::string& unit) {
  const Unit* known = unit_called(unit);
  return unit != "%" && (known == nullptr || known->dimension == "money");
}

class ColumnTyper {
 public:
  ColumnTyper(const Grid& grid, const DataRows& data, const Survey& survey, Habits habits)
      : grid_(grid), data_(data), survey_(survey), habits_(habits) {}

  TypedColumn run(std::string name) && {
    typed_.name = std::move(name);
    typed_.has_numbers = survey_.numbers.count() > 0;
    const size_t values = survey_.values();
    if (survey_.formulas.count() > 0) {
      leave_unclear(Use::Shown,
                    "formulas that were saved without their results: {}. Open the workbook in a "
                    "spreadsheet program, and save it",
                    survey_.formulas.places());
    } else if (is_mostly(survey_.numbers, survey_)) {
      type_numbers();
    } else if (is_mostly(survey_.dates, survey_) ||
               (values > 0 && survey_.times.count() == values)) {
      type_moments();
    } else if (survey_.has_sure_truths && survey_.truths.count() == values) {
      settle(Type::Truth, "true and false, as 1 and 0", true);
    } else {
      type_text();
    }
    if (typed_.type >= Type::Figures && survey_.missing.count() > 0)
      note("Read as null in {}: {}.", typed_.name, survey_.missing.places());
    return std::move(typed_);
  }

 private:
  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    typed_.notes.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  void settle(Type type, std::string holds, bool is_respelled) {
    typed_.type = type;
    typed_.holds = std::move(holds);
    typed_.is_respelled = is_respelled;
  }

  /// Keeps the cells as they are written, for the uses that this cannot make wrong.
  template <class... Args>
  void leave_unclear(Use most, fmt::format_string<Args...> format, Args&&... args) {
    settle(Type::Code, "text, for now", false);
    typed_.most = most;
    typed_.is_unclear = true;
    typed_.has_numbers &= survey_.is_plain;
    typed_.doubt = fmt::format(format, std::forward<Args>(args)...);
  }

  /// The cells that are not among `usual`, of which there are some.
  std::string strays(const Tally& usual) const {
    for (const Tally* other :
         {&survey_.words, &survey_.truths, &survey_.dates, &survey_.times, &survey_.numbers}) {
      if (other != &usual && other->count() > 0) return other->places();
    }
    return "";
  }

  void type_numbers() {
    const Survey& seen = survey_;
    if (seen.numbers.count() < seen.values()) {
      return leave_unclear(Use::Matched, "numbers, but also {}. Correct or empty such cells",
                           strays(seen.numbers));
    }
    const bool lacks_its_unit =
        !seen.unit.empty() && seen.without_unit.count() > 0 && !is_money(seen.unit);
    if (seen.in_other_units.count() > 0 || lacks_its_unit) {
      return leave_unclear(Use::Matched, "numbers in {}, but also {}. Give them all one unit",
                           seen.unit,
                           (lacks_its_unit ? seen.without_unit : seen.in_other_units).places());
    }
    const char mark = decimal_mark();
    if (mark == 0) {
      return leave_unclear(
          Use::Matched,
          "numbers whose mark may part either decimals or thousands: {}. Write one "
          "of them with both, or with another number of decimals",
          seen.unclear_numbers.places());
    }
    typed_.decimal_mark = mark;
    typed_.unit = seen.unit;
    const bool is_plain = seen.is_plain && (mark == '.' || seen.unclear_numbers.count() == 0);
    if (is_plain && (seen.padded.count() > 0 || spells_a_number_twice()))
      return settle(Type::Figures, "numbers that keep their spelling, as codes do", false);
    const bool is_real = seen.has_fractions || !seen.unit.empty() ||
                         (mark == '.' ? seen.has_unclear_points : seen.has_unclear_commas);
    std::string holds = is_real ? "numbers" : "whole numbers";
    if (!seen.unit.empty()) holds += " in " + seen.unit;
    if (seen.has_percent_format) holds += ", with 0.05 for 5%";
    if (mark == ',' && !is_plain) holds += ", with a decimal comma";
    settle(is_real ? Type::Real : Type::Whole, std::move(holds), !is_plain);
    if (grid_.delimiter != ',' && seen.points.count() + seen.commas.count() == 0 &&
        (mark == '.' ? seen.has_unclear_commas : seen.has_unclear_points))
      note("Read as thousands in {}: {}.", typed_.name, seen.unclear_numbers.places());
  }

  /// 0 if a cell depends on it, and nothing in the file tells.
  char decimal_mark() const {
    const Survey& seen = survey_;
    const bool points = seen.points.count() > 0;
    const bool commas = seen.commas.count() > 0;
    if (points != commas) return points ? '.' : ',';
    if (seen.unclear_numbers.count() == 0) return '.';
    if (points || (seen.has_unclear_points && seen.has_unclear_commas)) return 0;
    if (habits_.points != habits_.commas)
      return habits_.points ? '.' : grid_.delimiter == ',' ? 0 : ',';
    // Whoever writes 950 without decimals would not write 1.2 as 1.200.
    const bool looks_grouped = seen.has_bare_wholes && seen.has_unclear_zero;
    if (grid_.delimiter == ';' || (seen.has_unclear_points && looks_grouped)) return 0;
    // Spreadsheets save three decimals between tabs, but seldom the marks for thousands.
    return grid_.delimiter == '\t' && seen.has_unclear_commas && !looks_grouped ? 0 : '.';
  }

  /// Whether it has 250.1 and 250.10, which as numbers would be one.
  bool spells_a_number_twice() const {
    if (!survey_.has_trailing_zero || !survey_.has_uneven_decimals) return false;
    std::vector<std::pair<double, size_t>> spellings;
    for (const size_t row : data_.rows) {
      const std::optional<Amount> amount = read_amount(grid_.at(row, survey_.column));
      if (amount && amount->decimals > 0) spellings.emplace_back(amount->value, amount->decimals);
    }
    std::ranges::sort(spellings);
    return std::ranges::adjacent_find(spellings, [](const auto& one, const auto& next) {
             return one.first == next.first && one.second != next.second;
           }) != spellings.end();
  }

  void type_moments() {
    const Survey& seen = survey_;
    const bool has_dates = seen.dates.count() > 0;
    if (has_dates && seen.dates.count() < seen.values()) {
      return leave_unclear(Use::Shown, "dates, but also {}. Correct or empty such cells",
                           strays(seen.dates));
    }
    const bool has_own_order = seen.day_first.count() + seen.month_first.count() > 0;
    const bool day_first = has_own_order ? seen.day_first.count() > 0 : habits_.day_first;
    const bool month_first = has_own_order ? seen.month_first.count() > 0 : habits_.month_first;
    if (seen.unclear_dates.count() > 0 && day_first == month_first) {
      return leave_unclear(Use::Shown,
                           "dates whose day and month cannot be told apart: {}. Write them as "
                           "YYYY-MM-DD",
                           seen.unclear_dates.places());
    }
    // In 26-01-12 to 26-03-30, what hardly changes is more likely the year.
    if (seen.day_first.count() == seen.dates.count() &&
        seen.short_years.size() > 2 * seen.their_days.size() &&
        std::ranges::all_of(seen.short_years, [](int year) { return year % 100 <= 31; })) {
      return leave_unclear(Use::Shown,
                           "dates whose year may come first or last: {}. Write them as YYYY-MM-DD",
                           seen.dates.places());
    }
    std::string holds = has_dates ? "dates" : "times of day";
    if (day_first != month_first && !seen.is_iso && has_dates) {
      typed_.order = day_first ? Moment::Order::DayFirst : Moment::Order::MonthFirst;
      if (has_own_order || seen.unclear_dates.count() > 0)
        holds += day_first ? ", day first" : ", month first";
    }
    if (!seen.short_years.empty()) holds += ", from 1969 to 2068";
    if (!seen.is_iso) holds += has_dates ? ", as YYYY-MM-DD" : ", as HH:MM";
    settle(Type::Moment, std::move(holds), !seen.is_iso);
    typed_.most = Use::Ordered;
    typed_.doubt = has_dates ? "dates, which need julianday() or strftime()" : "times of day";
  }

  void type_text() {
    constexpr size_t kMostCompared = 2000;
    constexpr size_t kMostSamples = 24;
    std::unordered_set<std::string_view> seen;
    std::map<std::string, std::string> spellings;
    size_t codes = 0;
    size_t amounts = 0;
    Tally texts;
    Tally alike;
    Tally apart;
    for (const size_t row : data_.rows) {
      const std::string_view cell = grid_.text(row, survey_.column);
      typed_.is_ascii = typed_.is_ascii && is_ascii(cell);
      typed_.has_numbers |= !cell.empty() && is_digit(cell[0]);
      if (cell.empty() || seen.size() == kMostCompared || !seen.insert(cell).second) continue;
      texts.add(grid_, row, survey_.column);
      codes += cell.find(' ') == cell.npos && std::ranges::any_of(cell, is_digit) &&
               std::ranges::any_of(cell, is_upper) && std::ranges::any_of(cell, is_lower);
      amounts += is_nearly_an_amount(cell) && !read_amount({cell});
      const std::string text = clean_text(cell);
      const auto [first, is_new] =
          spellings.try_emplace(fold(text.substr(0, text.size() - text.ends_with('.'))), text);
      if (is_new && typed_.samples.size() < kMostSamples) typed_.samples.push_back(excerpt(text));
      if (first->second != text)
        (compare_caseless(first->second, text) == 0 ? alike : apart)
            .add(grid_, row, survey_.column);
    }
    if (amounts > 0 && 2 * amounts >= std::min(seen.size(), survey_.words.count())) {
      return leave_unclear(Use::Matched, "amounts that are no plain numbers: {}. Write them out",
                           survey_.words.places());
    }
    if (2 * codes > seen.size()) {
      settle(Type::Code, "codes", false);
    } else {
      settle(Type::Text, seen.empty() ? "empty" : "text", false);
      if (alike.count() > 0)
        note("Counted with another spelling in {}: {}.", typed_.name, alike.places());
      if (apart.count() > 0)
        note("Kept apart from a similar spelling in {}: {}.", typed_.name, apart.places());
    }
    if (survey_.values() == 0) return;
    typed_.most = Use::Ordered;
    typed_.doubt = "text, as in " + (survey_.words.count() > 0 ? survey_.words : texts).places();
  }

  const Grid& grid_;
  const DataRows& data_;
  const Survey& survey_;
  Habits habits_;
  TypedColumn typed_;
};

/// Whether a column only numbers its rows.
bool counts_up(const Grid& grid, const DataRows& data, size_t column) {
  int64_t last = -1;
  return std::ranges::all_of(data.rows, [&](size_t row) {
    const int64_t number = read_amount(grid.at(row, column)).value_or(Amount()).whole.value_or(-1);
    return std::exchange(last, number) < number;
  });
}

/// An address or a title is none.
bool is_a_sentence(std::string_view text) {
  constexpr size_t kLongBytes = 80;
  const auto ends_it = [&](std::string_view mark) { return text.ends_with(mark); };
  return text.size() > kLongBytes ||
         std::ranges::any_of(std::array{"?", "？", "。", "؟"}, ends_it) ||
         ((ends_it(".") || ends_it("!")) && std::ranges::count(text, ' ') >= 4);
}

bool is_prose(const Grid& grid, const DataRows& data, const std::vector<Survey>& surveys) {
  constexpr size_t kSampledRows = 100;
  const auto rows = std::span(data.rows).first(std::min(data.rows.size(), kSampledRows));
  bool has_sentences = false;
  for (const Survey& survey : surveys) {
    const bool is_an_index = &survey == surveys.data() && counts_up(grid, data, survey.column);
    if (is_mostly(survey.numbers, survey) && !is_an_index) return false;
    const auto has_one = [&](size_t row) { return is_a_sentence(grid.text(row, survey.column)); };
    has_sentences |= 2 * std::ranges::count_if(rows, has_one) > std::ssize(rows);
  }
  return has_sentences;
}

}  // namespace

Cell TypedColumn::read(Grid::Field field) const {
  const std::string_view text = trim_cell(field.text);
  if (text.empty()) return {};
  if (type == Type::Text || type == Type::Code) return clean_text(text);
  if (type == Type::Truth) {
    const std::optional<bool> truth = read_truth(text);
    return truth ? Cell(int64_t{*truth}) : Cell();
  }
  if (type == Type::Moment) {
    const std::optional<Moment> moment = read_moment(text);
    const bool is_known = moment && !(moment->is_unclear && order == Moment::Order::Any);
    return is_known ? Cell(moment->iso(order)) : Cell();
  }
  const std::optional<Amount> amount = read_amount(field);
  if (!amount) return {};
  if (type == Type::Figures) return std::string(text);
  if (type == Type::Whole && amount->whole && amount->unclear_mark != decimal_mark)
    return *amount->whole;
  return amount->value_with(decimal_mark);
}

TypedTable type_columns(const Grid& grid, const DataRows& data, const std::stop_token& cancel) {
  std::vector<Survey> surveys;
  Habits habits;
  for (const DataRows::Heading& heading : data.headings) {
    throw_if_cancelled(cancel);
    const Survey& survey = surveys.emplace_back(grid, data, heading.column);
    if (is_mostly(survey.numbers, survey)) {
      habits.points |= survey.points.count() > 0;
      habits.commas |= survey.commas.count() > 0;
    } else if (is_mostly(survey.dates, survey)) {
      habits.day_first |= survey.day_first.count() > 0;
      habits.month_first |= survey.month_first.count() > 0;
    }
  }
  TypedTable table{.name = grid.name,
                   .rows = data.rows.size(),
                   .notes = data.notes,
                   .is_prose = is_prose(grid, data, surveys)};
  if (grid.is_hidden) table.notes.emplace_back("The sheet is hidden in its workbook.");
  for (size_t i = 0; i < surveys.size(); ++i)
    table.columns.push_back(ColumnTyper(grid, data, surveys[i], habits).run(data.headings[i].name));
  return table;
}

int compare_caseless(std::string_view one, std::string_view other) {
  static const std::unique_ptr<icu::Collator> kCollator = [] {
    UErrorCode status = U_ZERO_ERROR;
    std::unique_ptr<icu::Collator> root(
        icu::Collator::createInstance(icu::Locale::getRoot(), status));
    if (!root) throw std::bad_alloc();
    root->setStrength(icu::Collator::SECONDARY);
    return root;
  }();
  UErrorCode status = U_ZERO_ERROR;
  return one == other ? 0 : kCollator->compareUTF8(one, other, status);
}

}  // namespace kvgraft::knowledge::tables
