#include "solutions/query.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "library/words.h"
#include "solutions/answers.h"
#include "solutions/parameters.h"

namespace kvgraft::knowledge {
namespace {

struct Literal {
  Span span;
  bool is_string = false;
  std::string text;    ///< Without its quotes, and without the % at either end of a LIKE pattern.
  std::string before;  ///< Those % marks.
  std::string after;
};

Literal string_literal(std::string_view sql, size_t begin) {
  Literal literal{.is_string = true};
  size_t at = begin + 1;
  for (; at < sql.size(); ++at) {
    if (sql[at] == '\'' && sql.substr(++at, 1) != "'") break;
    literal.text += sql[at];
  }
  literal.span = {begin, at};
  for (; literal.text.ends_with('%'); literal.text.pop_back()) literal.after += '%';
  for (; literal.text.starts_with('%'); literal.text.erase(0, 1)) literal.before += '%';
  return literal;
}

std::vector<Literal> literals_in(std::string_view sql) {
  constexpr std::pair<std::string_view, std::string_view> kSkipped[] = {
      {"--", "\n"}, {"/*", "*/"}, {"\"", "\""}, {"`", "`"}, {"[", "]"}};
  const auto is_in_a_word = [](char byte) {
    return is_digit(byte) || is_upper(byte) || is_lower(byte) || byte == '_' || byte == '.' ||
           (byte & 0x80) != 0;
  };
  std::vector<Literal> literals;
  for (size_t at = 0; at < sql.size();) {
    const std::string_view rest = sql.substr(at);
    const auto* skipped = std::ranges::find_if(
        kSkipped, [&](const auto& marks) { return rest.starts_with(marks.first); });
    if (skipped != std::end(kSkipped)) {
      at = std::min(sql.find(skipped->second, at + skipped->first.size()), sql.size()) +
           skipped->second.size();
    } else if (rest[0] == '\'') {
      at = literals.emplace_back(string_literal(sql, at)).span.end;
    } else {
      const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_in_a_word));
      if (parse_number(word))
        literals.push_back({.span = {at, at + word.size()}, .text = std::string(word)});
      at += std::max<size_t>(word.size(), 1);
    }
  }
  return literals;
}

/// The columns that a string is compared with: those of the name before it, or else all that the
/// query reads.
std::vector<Column> columns_before(std::string_view sql, const Literal& literal,
                                   const std::set<Column>& read) {
  std::vector<Column> nearest(read.begin(), read.end());
  size_t last = 0;
  for (const Column& column : read) {
    const std::vector<Value> mentions = find_phrase(sql.substr(0, literal.span.begin), column.name);
    if (mentions.empty() || mentions.back().end < last) continue;
    if (std::exchange(last, mentions.back().end) < mentions.back().end) nearest.clear();
    nearest.push_back(column);
  }
  return nearest;
}

Cell number_cell(const std::string& text, bool as_real) {
  int64_t whole = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), whole);
  if (!as_real && error == std::errc() && end == text.data() + text.size()) return whole;
  return parse_number(text).value_or(0);
}

class Binder {
 public:
  Binder(const Solution& solution, const Pairing& pairing)
      : sql_(solution.task.sql), pairing_(pairing), literals_(literals_in(sql_)) {}

  BoundQuery bind() && {
    for (const Replacement& value : pairing_.values) {
      if (value.changed() && bound_.doubt.empty()) bound_.doubt = bind_value(value);
    }
    for (const Change& number : pairing_.numbers) {
      if (number.changed() && bound_.doubt.empty()) bound_.doubt = bind_number(number);
    }
    bound_.sql = edited(sql_, std::move(edits_));
    return std::move(bound_);
  }

 private:
  bool is_a_parameter(const Literal& literal) const {
    return literal.is_string && std::ranges::any_of(pairing_.values, [&](const Replacement& value) {
             return value.value_for(literal.text).has_value();
           });
  }

  void put(const Literal& literal, Cell cell) {
    bound_.values.push_back(std::move(cell));
    edits_.push_back({literal.span, fmt::format("?{}", bound_.values.size())});
  }

  std::string bind_value(const Replacement& value) {
    const size_t before = edits_.size();
    for (const Literal& literal : literals_) {
      if (!literal.is_string) continue;
      if (const auto text = value.value_for(literal.text)) {
        const bool is_pattern = !(literal.before + literal.after).empty();
        if (is_pattern && text->find('%') != std::string::npos)
          return "a % would be read as a wildcard";
        put(literal, literal.before + *text + literal.after);
      } else if (!is_a_parameter(literal) && may_derive_from(literal.text, value.old)) {
        return fmt::format("its '{}' may have been worked out from {}", excerpt(literal.text),
                           excerpt(value.old.written));
      }
    }
    return edits_.size() > before ? ""
                                  : fmt::format("it cannot take '{}'", excerpt(value.now.written));
  }

  std::string bind_number(const Change& change) {
    constexpr double kLargestSmallNumber = 12;
    const Numeral& old = change.old;
    const auto disagrees = [&](const Change& other) {
      return other.old.value == old.value && other.now.value != change.now.value;
    };
    if (std::ranges::any_of(pairing_.numbers, disagrees))
      return fmt::format("its question has {} twice", old.text);
    size_t places = 0;
    for (const Literal& literal : literals_) {
      if (is_a_parameter(literal)) continue;
      const std::optional<double> value = parse_number(literal.text);
      const auto text = value ? change.value_for({.value = *value}) : std::nullopt;
      if (text && (!literal.is_string || literal.text == old.text)) {
        ++places;
        const bool is_real = literal.text.find('.') != std::string::npos;
        put(literal, literal.is_string ? Cell(literal.before + *text + literal.after)
                                       : number_cell(*text, is_real));
        continue;
      }
      // As in year >= 2023 AND year < 2024, or '2023-01-01'.
      for (const Numeral& part : find_digits(literal.text)) {
        const bool is_given =
            !literal.is_string && std::ranges::any_of(pairing_.numbers, [&](const Change& other) {
              return other.old.value == part.value;
            });
        if (!is_given && part.value > 2 && std::abs(part.value - old.value) <= 1) {
          return fmt::format("its {} may have been worked out from {}", excerpt(literal.text),
                             old.text);
        }
      }
    }
    if (places == 0) return fmt::format("{} changed, and is not in its query", old.text);
    if (places > 1 && old.value <= kLargestSmallNumber)
      return fmt::format("its query has {} more than once", old.text);
    return "";
  }

  const std::string& sql_;
  const Pairing& pairing_;
  std::vector<Literal> literals_;
  std::vector<Edit> edits_;
  BoundQuery bound_;
};

std::vector<std::string> sorted_items(std::string_view list) {
  std::string lines(list);
  std::ranges::replace(lines, ',', '\n');
  std::vector<std::string> items;
  for (const std::string_view item : split_lines(lines)) items.emplace_back(trim(item));
  std::ranges::sort(items);
  return items;
}

}  // namespace

std::vector<TextParameter> query_parameters(std::string_view question, std::string_view sql,
                                            Dataset& data) {
  const std::set<Column> read = data.query(sql).read;
  ParameterFinder finder(question);
  for (const Literal& literal : literals_in(sql)) {
    if (!literal.is_string || parse_number(literal.text) || !finder.is_open(literal.text)) continue;
    if (finder.take_typed(literal.text)) continue;
    const bool is_pattern = !(literal.before + literal.after).empty();
    if (!finder.take_data(literal.text, data, columns_before(sql, literal, read)) && is_pattern) {
      finder.take_text(literal.text);
    }
  }
  return std::move(finder).parameters();
}

std::string query_shape(const Solution& solution) {
  std::vector<Edit> edits;
  for (const Literal& literal : literals_in(solution.task.sql)) {
    const auto found = std::ranges::find(solution.parameters, literal.text, &TextParameter::text);
    if (found == solution.parameters.end()) continue;
    edits.push_back({literal.span, fmt::format("?{}", found - solution.parameters.begin())});
  }
  return collapse_spaces(edited(solution.task.sql, std::move(edits)));
}

BoundQuery bind_query(const Solution& solution, const Pairing& pairing) {
  return Binder(solution, pairing).bind();
}

bool same_rows(std::string_view expected, const Rows& rows) {
  const std::string actual = text_of(rows);
  if (same_answer(expected, actual)) return true;
  const bool is_a_list = rows.size() > 1 && rows.front().size() == 1;
  return is_a_list && std::ranges::equal(sorted_items(expected), sorted_items(actual), same_answer);
}

}  // namespace kvgraft::knowledge
