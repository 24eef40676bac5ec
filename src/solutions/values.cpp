#include "solutions/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "base/text.h"
#include "sandbox/python.h"
#include "solutions/wording.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::array<std::string_view, 12> kMonths = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};

char lower_ascii(char byte) { return is_upper(byte) ? static_cast<char>(byte - 'A' + 'a') : byte; }
bool is_letter(char byte) { return is_lower(lower_ascii(byte)); }

/// Whether a word would go on across `at`. Scripts beyond ASCII may write words without spaces.
bool is_inside_a_word(std::string_view text, size_t at) {
  const auto joins = [](char byte) { return is_letter(byte) || is_digit(byte) || byte == '_'; };
  if (at == 0 || at >= text.size()) return false;
  const bool is_decimal =
      (text[at] == '.' && is_digit(text[at - 1]) && at + 1 < text.size() &&
       is_digit(text[at + 1])) ||
      (at > 1 && text[at - 1] == '.' && is_digit(text[at - 2]) && is_digit(text[at]));
  return is_decimal || (joins(text[at - 1]) && joins(text[at]));
}

/// Reads text against a pattern, in which Y is a year, M a month's name, m and d a month and a day
/// in digits, h an hour, n minutes, s seconds and p "am" or "pm". A space matches spaces, a comma
/// or nothing.
class Pattern {
 public:
  Pattern(std::string_view text, size_t at) : text_(text), at_(at) {}

  bool read(std::string_view pattern) {
    return std::ranges::all_of(pattern, [&](char symbol) { return read(symbol); }) &&
           !is_inside_a_word(text_, at_);
  }
  size_t end() const { return at_; }

  /// Empty if there is no such day or time.
  std::string date() const {
    const bool valid = (std::chrono::year(year_) / month_ / day_).ok();
    return valid ? fmt::format("{:04}-{:02}-{:02}", year_, month_, day_) : "";
  }
  std::string time() const {
    if (hour_ > (half_day_ < 0 ? 23 : 12) || minute_ > 59 || second_ > 59) return "";
    const int hour = half_day_ < 0 ? hour_ : hour_ % 12 + 12 * half_day_;
    return fmt::format("{:02}:{:02}{}", hour, minute_,
                       second_ < 0 ? "" : fmt::format(":{:02}", second_));
  }

 private:
  bool read(char symbol) {
    switch (symbol) {
      case 'Y':
        return digits(4, 4, year_);
      case 'm':
        return digits(1, 2, month_);
      case 'd':
        if (!digits(1, 2, day_)) return false;
        if (take("st") || take("nd") || take("rd") || take("th")) take(" of");
        return true;
      case 'h':
        return digits(1, 2, hour_);
      case 'n':
        return digits(2, 2, minute_);
      case 's':
        return digits(2, 2, second_);
      case 'M':
        return month_name();
      case 'p':
        half_day_ = take("am") || take("a.m") ? 0 : take("pm") || take("p.m") ? 1 : -1;
        return half_day_ >= 0;
      case ' ':
        take(",");
        while (take(" ")) {
        }
        return true;
      default:
        return take({&symbol, 1});
    }
  }

  bool take(std::string_view word) {
    if (!std::ranges::equal(text_.substr(at_, word.size()), word, {}, lower_ascii)) return false;
    at_ += word.size();
    return true;
  }

  bool digits(size_t least, size_t most, int& value) {
    const size_t begin = at_;
    for (value = 0; at_ < text_.size() && is_digit(text_[at_]); ++at_) {
      if (at_ - begin == most) return false;
      value = 10 * value + (text_[at_] - '0');
    }
    return at_ - begin >= least;
  }

  bool month_name() {
    for (month_ = 1; month_ <= 12; ++month_) {
      const std::string_view name = kMonths.at(month_ - 1);
      if (take(name)) return true;
      if (!take(name.substr(0, 3))) continue;
      take(".");
      return true;
    }
    return false;
  }

  std::string_view text_;
  size_t at_;
  int year_ = 0;
  int month_ = 0;
  int day_ = 0;
  int hour_ = 0;
  int minute_ = 0;
  int second_ = -1;
  int half_day_ = -1;
};

Value value_in(std::string_view text, Value::Type type, size_t begin, size_t end,
               std::string plain = "") {
  std::string written(text.substr(begin, end - begin));
  if (plain.empty()) plain = written;
  return {type, begin, end, std::move(written), std::move(plain)};
}

std::optional<Value> date_at(std::string_view text, size_t at) {
  std::optional<Value> found;
  for (const std::string_view format :
       {"Y-m-d", "Y/m/d", "d.m.Y", "M d Y", "d M Y", "d/m/Y", "m/d/Y"}) {
    Pattern pattern(text, at);
    if (!pattern.read(format) || pattern.date().empty()) continue;
    // 03/04/2024 is in March or in April, so it can only be passed on as it is written.
    const bool ambiguous = found && found->text != pattern.date();
    found = value_in(text, Value::Type::Date, at, pattern.end(), ambiguous ? "" : pattern.date());
  }
  return found;
}

std::optional<Value> time_at(std::string_view text, size_t at) {
  for (const std::string_view format : {"h:n:s p", "h:n p", "h p", "h:n:s", "h:n"}) {
    Pattern pattern(text, at);
    if (pattern.read(format) && !pattern.time().empty()) {
      return value_in(text, Value::Type::Time, at, pattern.end(), pattern.time());
    }
  }
  return std::nullopt;
}

/// The quotation whose opening mark is at `at`.
std::optional<Value> quotation_at(std::string_view text, size_t at) {
  constexpr std::pair<std::string_view, std::string_view> kMarks[] = {
      {"\"", "\""}, {"'", "'"}, {"`", "`"}, {"“", "”"}, {"‘", "’"}, {"„", "“"}, {"«", "»"}};
  constexpr size_t kMaxBytes = 4096;
  if (at > 0 && (is_letter(text[at - 1]) || is_digit(text[at - 1]))) return std::nullopt;
  text = text.substr(0, at + kMaxBytes);
  for (const auto& [open, close] : kMarks) {
    if (!text.substr(at).starts_with(open)) continue;
    const size_t begin = at + open.size();
    for (size_t end = begin; (end = text.find(close, end + 1)) != std::string_view::npos;) {
      const size_t after = end + close.size();
      const bool is_apostrophe = after < text.size() && is_letter(text[after]);
      if (!is_apostrophe) return value_in(text, Value::Type::Quoted, begin, end);
    }
  }
  return std::nullopt;
}

std::optional<Value> identifier_at(std::string_view text, size_t at) {
  constexpr size_t kMaxBytes = 256;
  const auto belongs = [](char byte) {
    return is_letter(byte) || is_digit(byte) ||
           std::string_view("-_.@").find(byte) != std::string_view::npos;
  };
  std::string_view word = text.substr(at, kMaxBytes);
  word = word.substr(0, std::ranges::find_if_not(word, belongs) - word.begin());
  word = word.substr(0, word.find_last_not_of("-_.@") + 1);
  if (word.size() < 2) return std::nullopt;
  const bool has_digit = std::ranges::any_of(word, is_digit);
  const bool is_arithmetic = is_lower(word[0]) && word[1] == '-';  // As in "x-3".
  const bool is_a_name = word.find_first_of("@_") != std::string_view::npos ||
                         (has_digit && is_letter(word[0]) && !is_arithmetic) ||
                         (has_digit && std::ranges::count(word, '.') > 1);
  if (!is_a_name) return std::nullopt;
  return value_in(text, Value::Type::Identifier, at, at + word.size());
}

}  // namespace

std::vector<Value> find_values(std::string_view text) {
  const bool has_ratios = mentions_any(text, "odds proportion ratio ratios scale score");
  std::vector<Value> values;
  for (size_t at = 0; at < text.size(); ++at) {
    std::optional<Value> value;
    if (!is_letter(text[at]) && !is_digit(text[at])) {
      value = quotation_at(text, at);
    } else if (!is_inside_a_word(text, at)) {
      value = date_at(text, at);
      if (!value && !has_ratios) value = time_at(text, at);
      if (!value) value = identifier_at(text, at);
    }
    if (!value) continue;
    at = value->end;
    values.push_back(std::move(*value));
  }
  return values;
}

std::vector<Value> find_phrase(std::string_view text, std::string_view phrase) {
  std::vector<Value> found;
  for (size_t at = 0; !phrase.empty() && at + phrase.size() <= text.size(); ++at) {
    const size_t end = at + phrase.size();
    if (std::ranges::equal(text.substr(at, phrase.size()), phrase, {}, lower_ascii, lower_ascii) &&
        !is_inside_a_word(text, at) && !is_inside_a_word(text, end)) {
      found.push_back(value_in(text, Value::Type::Text, at, end, std::string(phrase)));
    }
  }
  return found;
}

std::optional<Value> locate(const TextParameter& parameter, std::string_view question) {
  const bool is_phrase = parameter.type == Value::Type::Text || parameter.type == Value::Type::Data;
  std::vector<Value> found =
      is_phrase ? find_phrase(question, parameter.text) : find_values(question);
  std::erase_if(found, [&](const Value& value) {
    return !is_phrase && (value.type != parameter.type || value.text != parameter.text);
  });
  if (found.size() != 1) return std::nullopt;
  found.front().type = parameter.type;
  return found.front();
}

std::optional<std::vector<Value>> locate(std::span<const TextParameter> parameters,
                                         std::string_view question) {
  std::vector<Value> values;
  for (const TextParameter& parameter : parameters) {
    std::optional<Value> value = locate(parameter, question);
    const auto overlaps = [&](const Value& other) { return other.overlaps(*value); };
    if (!value || std::ranges::any_of(values, overlaps)) return std::nullopt;
    values.push_back(std::move(*value));
  }
  return values;
}

std::string mask_values(std::string_view text, std::span<const Value> values,
                        std::string_view mark) {
  std::vector<Edit> edits;
  for (const Value& value : values) edits.push_back({{value.begin, value.end}, std::string(mark)});
  return edited(text, std::move(edits));
}

}  // namespace kvgraft::knowledge
