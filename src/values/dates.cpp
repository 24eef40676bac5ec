#include "values/dates.h"

#include <fmt/format.h>
#include <unicode/dtfmtsym.h>

#include <charconv>
#include <ctime>

#include "base/error.h"
#include "base/text.h"
#include "library/words.h"
#include "values/languages.h"

namespace kvgraft::knowledge {
namespace {

namespace chrono = std::chrono;

/// In the order of `chrono::weekday`, as ICU calls them.
constexpr std::string_view kWeekdays = "sun mon tue wed thu fri sat";

struct CalendarWords {
  struct Relative {
    std::string field;  ///< "day", "week", "month", "quarter", "year" or a weekday.
    int offset = 0;
  };

  CalendarWords() {
    for (const char* language : kLanguages) {
      add_months(language);
      for (const char* field : {"day", "week", "month", "quarter", "year", "sun", "mon", "tue",
                                "wed", "thu", "fri", "sat"}) {
        for_each_text(nullptr, language, {"fields", field},
                      [&](auto keys, const std::string& text) {
                        if (keys.front() == "relative")
                          relatives.add(text, {field, std::stoi(std::string(keys.back()))});
                        if (keys.size() == 3 && keys[1] == "past" && text.starts_with("{0}") &&
                            !is_one_of(field, kWeekdays))
                          ago.add(text.substr(3), field);
                      });
      }
    }
  }

  void add_months(const char* language) {
    using Symbols = icu::DateFormatSymbols;
    UErrorCode status = U_ZERO_ERROR;
    const Symbols symbols(icu::Locale(language), "gregorian", status);
    const auto add = [&](Lexicon<int>& lexicon, auto get, auto context, auto width) {
      int32_t count = 0;
      const icu::UnicodeString* names = (symbols.*get)(count, context, width);
      int number = 0;
      for (const icu::UnicodeString& name : std::span(names, static_cast<size_t>(count))) {
        std::string utf8;
        lexicon.add(name.toUTF8String(utf8), ++number);
      }
    };
    using Get = const icu::UnicodeString* (Symbols::*)(int32_t&, Symbols::DtContextType,
                                                       Symbols::DtWidthType) const;
    const Get month_names = &Symbols::getMonths;
    add(months, month_names, Symbols::FORMAT, Symbols::WIDE);
    add(months, month_names, Symbols::STANDALONE, Symbols::WIDE);
    add(quarters, &Symbols::getQuarters, Symbols::FORMAT, Symbols::WIDE);
    for (const auto width : {Symbols::WIDE, Symbols::ABBREVIATED})
      add(all_months, month_names, Symbols::FORMAT, width);
    // The short names of other languages are English words, as "set" and "out" are.
    if (!std::string_view(language).starts_with("en")) return;
    add(months, month_names, Symbols::FORMAT, Symbols::ABBREVIATED);
    add(quarters, &Symbols::getQuarters, Symbols::FORMAT, Symbols::ABBREVIATED);
  }

  Lexicon<int> months;
  Lexicon<int> all_months;
  Lexicon<int> quarters;
  Lexicon<Relative> relatives;
  Lexicon<std::string> ago;  ///< What follows the number in "3 days ago", with its field.
};

const CalendarWords& calendar_words() {
  static const CalendarWords kWords;
  return kWords;
}

/// Reads text against a pattern. Y is a year; M and Q are the names of a month and a quarter; m and
/// d a month and a day in digits; o a month of two digits; h, n and s an hour, minutes and seconds;
/// and p "am" or "pm". A space matches what people put between such parts, or nothing.
class Pattern {
 public:
  Pattern(const Folded& text, size_t at) : text_(text), at_(at) {}

  bool read(std::string_view pattern) {
    return std::ranges::all_of(pattern, [&](char symbol) { return read(symbol); }) &&
           text_.is_boundary(end());
  }
  size_t end() const { return text_.advance(at_, done_); }

  int year = 0;
  int month = 0;
  int quarter = 0;
  int day = 0;
  int hour = 0;
  int minute = 0;
  int second = -1;
  int half_day = -1;

 private:
  bool read(char symbol) {
    switch (symbol) {
      case 'Y':
        return digits(4, 4, year);
      case 'm':
        return digits(1, 2, month);
      case 'o':
        return digits(2, 2, month) && !rest().starts_with('-');
      case 'd':
        if (!digits(1, 2, day)) return false;
        for (const std::string_view ordinal : {"st", "nd", "rd", "th"}) take(ordinal);
        return day > 0;
      case 'h':
        return digits(1, 2, hour);
      case 'n':
        return digits(2, 2, minute);
      case 's':
        return digits(2, 2, second);
      case 'M':
        return name(calendar_words().months, month);
      case 'Q':
        return name(calendar_words().quarters, quarter);
      case 'p':
        half_day = take("am") || take("a.m") ? 0 : take("pm") || take("p.m") ? 1 : -1;
        return half_day >= 0;
      case ' ':
        for (const std::string_view filler : {".", ",", " ", "of ", "de "}) take(filler);
        return true;
      default:
        return take({&symbol, 1});
    }
  }

  std::string_view rest() const { return text_.from(at_).substr(done_); }

  bool take(std::string_view word) {
    if (!rest().starts_with(word)) return false;
    done_ += word.size();
    return true;
  }

  bool digits(size_t least, size_t most, int& value) {
    const std::string_view text = rest().substr(0, most + 1);
    const size_t count = std::ranges::find_if_not(text, is_digit) - text.begin();
    std::from_chars(text.data(), text.data() + count, value);
    done_ += count;
    return count >= least && count <= most;
  }

  bool name(const Lexicon<int>& names, int& value) {
    const auto [meaning, name_end] = names.at(text_, end());
    if (meaning == nullptr) return false;
    value = *meaning;
    done_ = text_.from(at_).size() - text_.from(name_end).size();
    return true;
  }

  const Folded& text_;
  size_t at_;
  size_t done_ = 0;  // Folded bytes.
};

Mention months_from(chrono::year_month first, int count, Span span) {
  const std::string day = to_string(first / 1);
  return {.type = count == 1 ? Mention::Type::Month : Mention::Type::Period,
          .span = span,
          .value = count == 1 ? day.substr(0, day.size() - 3) : day,
          .last_day = to_string(Day((first + chrono::months(count - 1)) / chrono::last))};
}

Mention reckoned(std::string_view field, int offset, Span span, Day today) {
  const chrono::year_month month = today.year() / today.month();
  const auto weekday = static_cast<int>(chrono::weekday(chrono::sys_days(today)).iso_encoding());
  const auto day = [&](int days) { return to_string(days_after(today, days)); };
  if (field == "day") return {Mention::Type::Date, span, day(offset)};
  if (field == "month") return months_from(month + chrono::months(offset), 1, span);
  if (field == "quarter") {
    const int into = static_cast<int>(static_cast<unsigned>(today.month()) - 1) % 3;
    return months_from(month + chrono::months(3 * offset - into), 3, span);
  }
  if (field == "year") {
    const std::string year = std::to_string(static_cast<int>(today.year()) + offset);
    return {
        .type = Mention::Type::Number, .span = span, .value = year, .last_day = year + "-12-31"};
  }
  if (field == "week") {
    return {.type = Mention::Type::Period,
            .span = span,
            .value = day(7 * offset + 1 - weekday),
            .last_day = day(7 * offset + 7 - weekday)};
  }
  const int ahead = (static_cast<int>(kWeekdays.find(field)) / 4 - weekday + 7) % 7;
  return {Mention::Type::Date, span, day(offset < 0 ? ahead - 7 : ahead == 0 ? 7 * offset : ahead)};
}

std::optional<Mention> relative_at(const Folded& text, size_t at, Day today) {
  std::optional<Mention> found;
  if (const auto [relative, end] = calendar_words().relatives.at(text, at); relative != nullptr) {
    found = reckoned(relative->field, relative->offset, {at, end}, today);
  } else if (Pattern count(text, at); count.read("d")) {
    const auto [field, ago_end] = calendar_words().ago.at(text, count.end());
    if (field != nullptr) found = reckoned(*field, -count.day, {at, ago_end}, today);
  }
  if (found) found->standing = Mention::Standing::Possible;
  if (found) found->is_relative = true;
  return found;
}

std::optional<Mention> date_in(const Pattern& read, int year, Span span) {
  const chrono::year_month month =
      chrono::year(year) / (read.quarter > 0 ? 3 * read.quarter - 2 : read.month);
  if (!(month / std::max(read.day, 1)).ok()) return std::nullopt;
  if (read.day == 0) return months_from(month, read.quarter > 0 ? 3 : 1, span);
  return Mention{Mention::Type::Date, span, to_string(month / read.day)};
}

std::optional<Mention> date_at(const Folded& text, size_t at, Day today) {
  const auto dated = [&](std::string_view format, int default_year) {
    Pattern pattern(text, at);
    if (!pattern.read(format)) return std::optional<Mention>();
    return date_in(pattern, pattern.year > 0 ? pattern.year : default_year, {at, pattern.end()});
  };
  for (const std::string_view format : {"Y-m-d", "Y/m/d", "d.m.Y", "M d Y", "d M Y", "d/m/Y",
                                        "m/d/Y", "Y年m月d日", "M Y", "Y年m月", "Q Y", "Y-o"}) {
    std::optional<Mention> found = dated(format, 0);
    if (!found) continue;
    // 03/04/2024 is in March or in April.
    const auto other = format == "d/m/Y" ? dated("m/d/Y", 0) : std::nullopt;
    if (other && other->value != found->value) found->rival = other->value;
    return found;
  }
  const auto year = static_cast<int>(today.year());
  for (const std::string_view format : {"M d", "d M", "M", "Q"}) {
    std::optional<Mention> found = dated(format, year);
    if (!found) continue;
    found->rival = dated(format, year - 1).value_or(Mention()).value;
    found->standing = Mention::Standing::Possible;
    found->is_relative = true;
    return found;
  }
  return std::nullopt;
}

std::optional<Mention> time_at(const Folded& text, size_t at) {
  for (const std::string_view format : {"h:n:s p", "h:n p", "h p", "h:n:s", "h:n"}) {
    Pattern read(text, at);
    if (!read.read(format) || read.hour > (read.half_day < 0 ? 23 : 12) || read.minute > 59 ||
        read.second > 59) {
      continue;
    }
    const int hour = read.half_day < 0 ? read.hour : read.hour % 12 + 12 * read.half_day;
    return Mention{Mention::Type::Time,
                   {at, read.end()},
                   fmt::format("{:02}:{:02}{}", hour, read.minute,
                               read.second < 0 ? "" : fmt::format(":{:02}", read.second))};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Day> parse_day(std::string_view text) {
  const Folded folded(text);
  Pattern read(folded, 0);
  if (!read.read("Y-m-d") || read.end() != text.size()) return std::nullopt;
  const Day day = chrono::year(read.year) / read.month / read.day;
  return day.ok() ? std::optional(day) : std::nullopt;
}

std::string to_string(Day day) {
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(day.year()),
                     static_cast<unsigned>(day.month()), static_cast<unsigned>(day.day()));
}

Day days_after(Day day, int days) { return chrono::sys_days(day) + chrono::days(days); }

std::optional<int> month_called(std::string_view name) {
  const std::string folded = fold(name);
  const CalendarWords& words = calendar_words();
  for (const int* month : {words.months.find(folded), words.all_months.find(folded),
                           words.all_months.find(folded + '.')}) {
    if (month != nullptr) return *month;
  }
  return std::nullopt;
}

Day today_or(std::string_view text) {
  if (const std::optional<Day> day = parse_day(text)) return *day;
  if (!text.empty())
    fail(ErrorKind::InvalidInput, "today must be a date like 2027-03-15, not '{}'", excerpt(text));
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return chrono::year(local.tm_year + 1900) / (local.tm_mon + 1) / local.tm_mday;
}

std::optional<Mention> moment_at(const Folded& text, size_t at, Day today) {
  if (auto date = date_at(text, at, today)) return date;
  if (auto time = time_at(text, at)) return time;
  return relative_at(text, at, today);
}

}  // namespace kvgraft::knowledge
