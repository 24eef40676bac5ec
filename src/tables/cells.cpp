#include "tables/cells.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"
#include "library/words.h"
#include "tables/amounts.h"
#include "values/dates.h"
#include "values/numerals.h"

namespace kvgraft::knowledge::tables {
namespace {

constexpr size_t kMaxWordBytes = 16;
constexpr size_t kMaxMomentBytes = 64;

class MomentReader {
 public:
  explicit MomentReader(std::string_view text) : rest_(text) {}

  std::optional<Moment> read() && {
    const size_t colon = rest_.find(':');
    const bool is_a_time = colon == 1 || colon == 2;
    if (!is_a_time && !read_date()) return std::nullopt;
    if (!is_a_time && !take("T")) skip(", ");
    if (!rest_.empty() && !read_time(!is_a_time)) return std::nullopt;
    return rest_.empty() ? std::optional(std::move(moment_)) : std::nullopt;
  }

 private:
  struct Part {
    int value = 0;
    size_t digits = 0;  ///< 0 for a month's name.
  };

  bool take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  /// Returns the first of the `marks` that it passed, or 0.
  char skip(std::string_view marks) {
    const size_t count = std::min(rest_.find_first_not_of(marks), rest_.size());
    const char first = count > 0 ? rest_[0] : '\0';
    rest_.remove_prefix(count);
    return first;
  }

  Part number() {
    Part part{.digits =
                  static_cast<size_t>(std::ranges::find_if_not(rest_, is_digit) - rest_.begin())};
    std::from_chars(rest_.data(), rest_.data() + part.digits, part.value);
    rest_.remove_prefix(part.digits);
    return part;
  }

  bool read_part(Part& part) {
    if (part = number(); part.digits > 0) {
      if (!rest_.empty() && (is_lower(rest_[0]) || (rest_[0] & 0x80) != 0)) {
        for (const std::string_view end : {"st", "nd", "rd", "th", "年", "月", "日"}) take(end);
      }
      return part.digits <= 2 || part.digits == 4;
    }
    const std::string_view word = rest_.substr(0, rest_.find_first_of("0123456789 .,-/"));
    rest_.remove_prefix(word.size());
    part.value = word.size() < 3 ? 0 : month_called(word).value_or(0);
    return part.value > 0;
  }

  bool read_date() {
    std::array<Part, 3> parts;
    std::array<char, 2> marks{};
    for (size_t i = 0; i < parts.size(); ++i) {
      if (i == 2 && rest_.empty() && parts[0].digits == 0 && parts[1].digits == 4) {
        moment_.year = parts[1].value;
        moment_.month = parts[0].value;
        return moment_.year > 0;
      }
      if (i > 0) marks[i - 1] = skip(" .,-/");
      if (i > 0) take("de ");
      if (!read_part(parts[i])) return false;
    }
    auto [day, month, year] = parts;
    const bool has_a_name = day.digits == 0 || month.digits == 0;
    if (!has_a_name && (marks[0] != marks[1] || marks[0] == ' ' || marks[0] == ',')) return false;
    if (day.digits == 4) {
      std::swap(day, year);
    } else if (day.digits == 0) {
      std::swap(day, month);
    } else if (!has_a_name && marks[0] == '.') {
      if (year.digits == 2 && day.digits + month.digits < 4) return false;  // As a version is.
      moment_.order = Moment::Order::DayFirst;
    } else if (!has_a_name) {
      if (day.value > 12) moment_.order = Moment::Order::DayFirst;
      if (month.value > 12) moment_.order = Moment::Order::MonthFirst;
      moment_.is_unclear = moment_.order == Moment::Order::Any && day.value != month.value;
      if (month.value > 12) std::swap(day, month);
    }
    if (year.digits < 2 || day.digits == 0 || day.digits > 2 || month.digits > 2) return false;
    constexpr int kFirstShortYear = 69;  // As POSIX has it.
    moment_.has_short_year = year.digits == 2;
    if (year.digits == 2) year.value += year.value < kFirstShortYear ? 2000 : 1900;
    moment_.year = year.value;
    moment_.month = month.value;
    moment_.day = day.value;
    return year.value > 0 && (std::chrono::year(year.value) / month.value / day.value).ok();
  }

  bool read_time(bool needs_seconds) {
    Part hour = number();
    const Part minute = take(":") ? number() : Part();
    const bool has_seconds = take(":");
    const Part second = has_seconds ? number() : Part{0, 2};
    const std::string_view before_fraction = rest_;
    if (has_seconds && take(".")) number();
    const std::string_view fraction =
        before_fraction.substr(0, before_fraction.size() - rest_.size());
    skip(" ");
    const bool is_late = take("PM") || take("pm") || take("p.m.");
    if (is_late || take("AM") || take("am") || take("a.m.")) {
      if (hour.value > 12) return false;
      hour.value = hour.value % 12 + (is_late ? 12 : 0);
    }
    if (hour.digits == 0 || hour.digits > 2 || minute.digits != 2 || second.digits != 2 ||
        hour.value > 23 || minute.value > 59 || second.value > 59)
      return false;
    moment_.time = fmt::format("{:02}:{:02}", hour.value, minute.value);
    if (has_seconds || needs_seconds)
      moment_.time += fmt::format(":{:02}{}", second.value, fraction);
    if (take("Z") || take("UTC")) moment_.time += 'Z';
    if (const char sign = needs_seconds ? skip("+-") : '\0') {
      Part zone = number();
      if (zone.digits == 2) zone.value = 100 * zone.value + (take(":") ? number().value : 0);
      moment_.time += fmt::format("{}{:02}:{:02}", sign, zone.value / 100, zone.value % 100);
      return zone.digits == 2 || zone.digits == 4;
    }
    return true;
  }

  std::string_view rest_;
  Moment moment_;
};

}  // namespace

bool is_missing(std::string_view text) {
  if (text.size() > kMaxWordBytes) return false;
  if (!has_words(text)) return true;
  // A spreadsheet's errors, in any language.
  if (text[0] == '#' && (text.ends_with('!') || text.ends_with('?'))) return true;
  return is_one_of(fold(text),
                   "n/a na n.a. n.a n/d nd n.d. k.a. null (null) none nil nan nat <na> \\n missing "
                   "unknown tbd tba #n/a #na #nv #n/d #н/д н/д");
}

std::optional<bool> read_truth(std::string_view text) {
  const std::string word = text.size() > kMaxWordBytes ? "" : fold(text);
  if (is_one_of(word, "true yes wahr ja vrai oui verdadero vero verdadeiro waar истина да"))
    return true;
  if (is_one_of(word, "false no falsch nein nee faux non falso onwaar ложь нет")) return false;
  return std::nullopt;
}

std::string Moment::iso(Order habit) const {
  if (year == 0) return time;
  const bool swaps = is_unclear && habit == Order::MonthFirst;
  std::string text = "0000-00-00";
  const auto write = [&](size_t last, int value) {
    for (; value > 0; value /= 10) text[last--] = static_cast<char>('0' + value % 10);
  };
  write(3, year);
  write(6, swaps ? day : month);
  write(9, swaps ? month : day);
  if (day == 0) return text.substr(0, text.rfind('-'));
  return time.empty() ? text : text + ' ' + time;
}

std::optional<Moment> read_moment(std::string_view text) {
  if (text.size() > kMaxMomentBytes || std::ranges::count_if(text, is_digit) < 3)
    return std::nullopt;
  return is_ascii(text) ? MomentReader(text).read() : MomentReader(with_ascii_figures(text)).read();
}

bool is_a_value(Grid::Field field) {
  return read_amount(field) || read_moment(trim_cell(field.text));
}

std::string clean_text(std::string_view text) {
  // A spreadsheet keeps the zeros of ="007".
  if (text.size() > 3 && text.starts_with("=\"") && text.find('"', 2) == text.size() - 1)
    text = text.substr(2, text.size() - 3);
  if (is_ascii(text)) return std::string(text);
  std::string spaced;
  for (size_t at = 0; at < text.size();) {
    const char32_t character = next_character(text, at);
    append_character(spaced, character >= 0x80 && is_space(character) ? U' ' : character);
  }
  return normalize_unicode(spaced);
}

}  // namespace kvgraft::knowledge::tables
