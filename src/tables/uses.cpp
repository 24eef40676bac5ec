#include "tables/uses.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/edits.h"
#include "base/error.h"
#include "base/text.h"
#include "library/words.h"
#include "tables/amounts.h"

namespace kvgraft::knowledge::tables {
namespace {

/// A column of one of these names must be quoted, so the bare word is no mention of it.
constexpr std::string_view kReserved =
    "select from where group order having limit join on using in is not and or as case when then "
    "else all distinct null to values";

/// A query's tokens, each with what surrounds it.
class Query {
 public:
  struct Context {
    std::string clause;  ///< As "where" or "order".
    std::string
        function;  ///< The word before the brackets that it is in, unless they are a SELECT.
    int item = 1;  ///< Its place in a list.
  };

  explicit Query(std::string_view sql) : sql_(sql), tokens_(tokens_of(sql)) {
    std::vector<Context> open(1);
    for (const std::string_view token : tokens_) {
      const std::string lowered = fold_case(token);
      if (lowered == "(") open.push_back({open.back().clause, words_.empty() ? "" : words_.back()});
      if (lowered == ")" && open.size() > 1) open.pop_back();
      if (is_one_of(lowered, "select from on where group having order limit partition"))
        open.back() = {lowered};
      open.back().item += lowered == ",";
      if (open.back().clause == "order" && open.back().function.empty() && is_digit(token[0]))
        ordinals_.insert(lowered);
      contexts_.push_back(open.back());
      words_.push_back(lowered);
    }
  }

  size_t size() const { return tokens_.size(); }
  std::string_view token(size_t at) const { return at < size() ? tokens_[at] : ""; }
  /// In lower case. An index that has passed either end gives nothing.
  std::string_view word(size_t at) const { return at < size() ? std::string_view(words_[at]) : ""; }
  bool is(size_t at, std::string_view words) const { return is_one_of(word(at), words); }
  const Context& context(size_t at) const { return contexts_[at]; }
  bool is_ordered_by(int item) const { return ordinals_.contains(std::to_string(item)); }

  Span span(size_t first, size_t last) const {
    return {static_cast<size_t>(tokens_[first].begin() - sql_.begin()),
            static_cast<size_t>(tokens_[last].end() - sql_.begin())};
  }

 private:
  std::string_view sql_;
  std::vector<std::string_view> tokens_;
  std::vector<std::string> words_;
  std::vector<Context> contexts_;
  std::set<std::string> ordinals_;
};

/// How one mention of a column is compared, if it is.
struct Comparison {
  enum class Kind { None, Equal, Unequal, Pattern, Range };

  Kind kind = Kind::None;
  std::vector<size_t> with;  ///< The tokens that open the other side.

  /// `first` and `last` are the mention's tokens.
  Comparison(const Query& query, size_t first, size_t last) {
    if (read_onwards(query, last + 1)) return;
    size_t at = first - 1;
    while (query.is(at, "= ! < >")) --at;
    if (at + 1 < first && read_onwards(query, at + 1)) with = {at};
  }

 private:
  bool read_onwards(const Query& query, size_t at) {
    if (query.word(at) == "collate") at += 2;
    std::string sign;
    while (query.is(at, "= ! < > is not")) sign += query.word(at++);
    const bool is_negated = is_one_of(sign, "!= <> not isnot");
    with = {at + query.is(at, "in between like glob")};
    if (query.word(at) == "between") {
      kind = Kind::Range;
      if (query.word(at + 2) == "and") with.push_back(at + 3);
    } else if (query.is(at, "like glob")) {
      kind = Kind::Pattern;
    } else if (query.word(at) == "in") {
      kind = is_negated ? Kind::Unequal : Kind::Equal;
      for (with = {at += 2}; query.word(at + 1) == ",";) with.push_back(at += 2);
    } else if (!sign.empty()) {
      kind = is_negated ? Kind::Unequal : is_one_of(sign, "= == is") ? Kind::Equal : Kind::Range;
    }
    return kind != Kind::None;
  }
};

class Adapter {
 public:
  Adapter(std::string_view sql, const Bindings& values, std::span<const TypedColumn* const> columns)
      : sql_(sql), query_(sql), values_(values) {
    for (const TypedColumn* column : columns) columns_.emplace(fold_case(column->name), column);
  }

  std::string run() && {
    follow_aliases();
    for (size_t at = 0; at < query_.size(); ++at) {
      const std::string_view token = query_.token(at);
      if (token[0] == '"' && !may_be_a_string(at))
        edits_.try_emplace(at, in_quotes(unquoted(token), '`'));
      if (token[0] != '\'' && !query_.is(at, kReserved) && !query_.is(at - 1, "as from join") &&
          !query_.is(at + 1, ". ("))
        look_at(at);
    }
    std::vector<Edit> edits;
    for (const auto& [first, last] : casts_) {
      text_at(first).insert(0, "CAST(");
      text_at(last) += " AS REAL)";
    }
    edits.reserve(edits_.size());
    for (auto& [at, text] : edits_) edits.push_back({query_.span(at, at), std::move(text)});
    return edited(sql_, std::move(edits));
  }

 private:
  using Type = TypedColumn::Type;

  std::string& text_at(size_t at) { return edits_.try_emplace(at, query_.token(at)).first->second; }

  /// A column stays what it is under another name.
  void follow_aliases() {
    for (size_t at = 0; at < query_.size(); ++at) {
      const auto column = columns_.find(unquoted(query_.word(at)));
      const size_t alias = at + 1 + (query_.word(at + 1) == "as");
      const std::string name = unquoted(query_.word(alias));
      if (column != columns_.end() && query_.context(at).clause == "select" &&
          query_.context(at).function.empty() && query_.is(at - 1, "select distinct , .") &&
          query_.is(alias + 1, ", from") && has_words(name) && !columns_.contains(name))
        columns_.emplace(name, column->second);
      renames_by_place_ |=
          query_.word(at) == "as" && query_.word(at - 1) == ")" && query_.word(at + 1) == "(";
    }
  }

  bool may_be_a_string(size_t at) const {
    if (query_.is(at + 1, ". * / + -")) return false;
    return query_.is(at - 1, "like glob") ||
           (query_.is(at - 1, "( ,") && query_.context(at).function == "in") ||
           (query_.word(at - 1) == "=" && !query_.is(at - 2, "< >")) ||
           (query_.word(at - 1) == ">" && query_.word(at - 2) == "<");
  }

  /// The literal or the placeholder's value at a token, if it is all of its side.
  Cell value_at(size_t at) const {
    const std::string_view token = query_.token(at);
    if (token.empty() || query_.is(at + 1, "| * / + - %") || query_.word(at - 1) == "|") return {};
    if (token[0] == ':') return value_for(token, values_);
    if (token[0] == '\'' ||
        (token[0] == '"' && may_be_a_string(at) && !columns_.contains(unquoted(query_.word(at)))))
      return unquoted(token);
    return is_digit(token[0]) || query_.is(at, "true false - .") ? Cell(0.0) : Cell();
  }

  Use use_of(size_t first, size_t last, const Comparison& comparison) const {
    const Query::Context& context = query_.context(last);
    const bool is_alone =
        query_.is(first - 1, "( , distinct select by") && comparison.kind == Comparison::Kind::None;
    if (query_.is(first - 1, "+ - * / %") ||
        (query_.is(last + 1, "+ - * / %") && query_.word(last + 2) != ">") ||
        (is_alone && is_one_of(context.function, "sum total avg round abs")))
      return Use::Computed;
    if (comparison.kind == Comparison::Kind::Range) return Use::Ordered;
    if (comparison.kind != Comparison::Kind::None)
      return query_.word(comparison.with[0]) == "null" ? Use::Shown : Use::Matched;
    if (is_one_of(context.function, "count lower upper trim length using")) return Use::Shown;
    const bool is_listed = context.clause == "select"
                               ? !query_.is_ordered_by(context.item) && !renames_by_place_
                               : is_one_of(context.clause, "group partition");
    return is_alone && is_listed && context.function.empty() ? Use::Shown : Use::Ordered;
  }

  void look_at(size_t last) {
    const auto [begin, end] = columns_.equal_range(unquoted(query_.word(last)));
    if (begin == end) return;
    const size_t first = last > 1 && query_.word(last - 1) == "." ? last - 2 : last;
    const Comparison comparison(query_, first, last);
    const Use use = use_of(first, last, comparison);
    const bool meets_a_number = std::ranges::any_of(comparison.with, [&](size_t at) {
      const Cell value = comparison.kind == Comparison::Kind::None ? Cell() : value_at(at);
      return std::holds_alternative<double>(value) || std::holds_alternative<int64_t>(value);
    });
    const TypedColumn& column = *begin->second;
    bool is_one_type = true;  // Two tables may have columns of one name.
    for (const auto& [name, one] : std::ranges::subrange(begin, end)) {
      const bool is_numeric = meets_a_number && (use == Use::Ordered || !one->has_numbers);
      if ((is_numeric ? Use::Computed : use) > one->most)
        fail(ErrorKind::InvalidInput, "the column {} has {}", one->name, one->doubt);
      is_one_type &= one->type == column.type;
    }
    if (is_one_type && column.type == Type::Figures && (use == Use::Computed || meets_a_number))
      casts_.emplace_back(first, last);
    if (!is_one_type || comparison.kind == Comparison::Kind::None) return;
    for (const size_t at : comparison.with) {
      const Cell value = value_at(at);
      const auto* text = std::get_if<std::string>(&value);
      if (text != nullptr &&
          !(column.type > Type::Figures ? respell(at, *text, column, comparison.kind)
                                        : can_order(*text, column, comparison.kind))) {
        fail(ErrorKind::InvalidInput, "the column {} has {}, so it cannot be compared with '{}'",
             column.name, column.holds, excerpt(*text));
      }
    }
  }

  /// Dates in a spelling that we do not know are text, and are not in the order of ISO's.
  static bool can_order(const std::string& text, const TypedColumn& column, Comparison::Kind kind) {
    const auto opens_with_a_year = [](std::string_view one) {
      return one.find_first_not_of("0123456789") == 4 && one[4] == '-';
    };
    return kind != Comparison::Kind::Range || column.samples.empty() || !opens_with_a_year(text) ||
           std::ranges::any_of(column.samples, opens_with_a_year);
  }

  /// Reads the text at a token as the column's cells were read. False if it is none of its values.
  bool respell(size_t at, const std::string& text, const TypedColumn& column,
               Comparison::Kind kind) {
    const bool is_a_pattern = kind == Comparison::Kind::Pattern;
    const std::string unit = read_amount({text}).value_or(Amount()).unit;
    const Cell read = is_a_pattern && column.type != Type::Truth ? Cell() : column.read({text});
    if (read != Cell() && (unit.empty() || unit == column.unit)) {
      edits_[at] = std::visit(
          []<class T>(const T& cell) -> std::string {
            if constexpr (std::is_arithmetic_v<T>) return fmt::format("({})", cell);
            if constexpr (std::is_same_v<T, std::string>) return in_quotes(cell, '\'');
            return "NULL";
          },
          read);
      return true;
    }
    if (kind == Comparison::Kind::Unequal || text.empty()) return true;
    if (column.type != Type::Moment) return is_a_pattern && !column.is_respelled;
    // A year, a month or a pattern of them is a part of an ISO date.
    return text.find_first_not_of("0123456789-: %_*?") == text.npos &&
           !read_moment(text).value_or(Moment()).is_unclear;
  }

  std::string_view sql_;
  Query query_;
  const Bindings& values_;
  std::multimap<std::string, const TypedColumn*> columns_;  // By name in lower case.
  std::map<size_t, std::string> edits_;                     // By token.
  std::vector<std::pair<size_t, size_t>> casts_;
  bool renames_by_place_ = false;  // As in "WITH t(a, b) AS (".
};

}  // namespace

std::string adapted(std::string_view sql, const Bindings& values,
                    std::span<const TypedColumn* const> columns) {
  return Adapter(sql, values, columns).run();
}

}  // namespace kvgraft::knowledge::tables
