#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/edits.h"
#include "kvgraft/json.h"
#include "tables/backend.h"
#include "values/mention.h"

/// A deposit as a function: which values of its question are parameters, and where its code takes
/// them.
namespace kvgraft::knowledge {

/// Where code holds an inferred parameter.
struct Place {
  /// What it holds of the argument.
  enum class Spelling {
    Plain,
    Hundredths,   ///< 0.2 for 20%.
    Hundredfold,  ///< 20 for $0.20.
    NextYear,
    FirstDay,  ///< Of a month or a year, as are the next two.
    LastDay,
    DayAfter,  ///< Also of a date.
    Year,
    Month,
    Day,
    Hour,
    WholeHour,  ///< Of a time whose minutes have no place.
    Minute,
    LowerCase,
    UpperCase,
  };
  enum class Syntax { Bare, Real, String, DateParts };

  Span span;
  Spelling spelling = Spelling::Plain;
  Syntax syntax = Syntax::Bare;
  std::string before;  ///< What a string holds around it, as the marks of a LIKE pattern.
  std::string after;
};

/// Nothing if the value cannot be spelled so.
std::optional<std::string> spelled(std::string_view value, Place::Spelling spelling);

struct Parameter {
  enum class Type { Number, Text, Date, Month, Time, List };

  std::string name;
  Type type = Type::Number;
  std::string example;  ///< The deposit's own argument, as a `Mention::value`.

  // Of a number.
  std::string unit;
  bool converts = true;  ///< Whether another unit of the same dimension will do.
  bool is_whole = false;
  double minimum = std::numeric_limits<double>::lowest();
  double maximum = std::numeric_limits<double>::max();

  // Of a text. With none of these, it may be any words.
  std::vector<std::string> choices;
  std::vector<Column> columns;
  Mention::Type looks_like = Mention::Type::Name;

  /// Empty if it was declared: the code then has it by name.
  std::vector<Place> places;
  bool is_a_part = false;  ///< It lies in another value, as the 3 of "3/4".

  bool is_listed() const { return !choices.empty() || !columns.empty(); }
  /// Whether it is words that nothing but a model can tell from the rest of a question.
  bool is_free_text() const;
};

/// One value for each parameter, as a `Mention::value`.
using Arguments = std::vector<std::string>;

/// Where a question has an argument. A parameter may have any number of holes.
struct Hole {
  size_t parameter = 0;
  Span span;
  size_t end = span.end;  ///< Of its unit, if that is written right after it.
};

/// A question with its holes, in order.
struct Template {
  std::string text;
  std::vector<Hole> holes;

  /// With a text for each parameter in its holes. Where that is empty, the hole stays as it is.
  std::string filled(std::span<const std::string> texts) const;
  const Hole* hole_of(size_t parameter) const;
};

struct Signature {
  std::vector<Parameter> parameters;
  Template question;
  std::vector<double> constants;  ///< The other numbers of the code.
  /// Edits of the program that its one verified answer could not tell from it, as `/` for `//`.
  std::vector<std::vector<Edit>> rivals;
  std::vector<std::string> doubts;  ///< Why some values of the question are not parameters.

  Arguments example() const;
  /// `wording` with each parameter's name in braces.
  std::string with_names(const Template& wording) const;
  /// `wording` on these arguments. Those of the example stay as they were written.
  std::string restated(const Template& wording, const Arguments& arguments) const;
  /// As an object by name, without the empty ones.
  Json json_of(const Arguments& arguments) const;
  /// The JSON schema of each parameter, by name.
  Json schemas() const;
};

/// Why the parameter cannot take this value, or nothing.
std::optional<std::string> objection_to(const Parameter& parameter, std::string_view value);

/// Where `pattern` has the example's arguments. Nothing if one is missing.
std::optional<Template> template_of(const Signature& signature, std::string pattern);

/// As it is stored, and back. Nothing if another release derived it.
std::string to_string(const Signature& signature);
std::optional<Signature> parse_signature(std::string_view stored);

}  // namespace kvgraft::knowledge
