#pragma once

#include <string>

#include "base/edits.h"
#include "values/units.h"

namespace kvgraft::knowledge {

/// A value that a text names.
struct Mention {
  enum class Type {
    Name,        ///< Words, such as those that a list or a column holds.
    Number,      ///< "1,250.5", "2,5", "2 1/2", "twenty-one", "last year"
    List,        ///< "3, 4 and 5"
    Date,        ///< "15 March 2024", "yesterday"
    Month,       ///< "March 2024", "last month"
    Period,      ///< "Q2 2024", "last week"
    Time,        ///< "9:30", "2 pm"
    Quotation,   ///< What stands between quotation marks.
    Identifier,  ///< "A-1042", "ann@example.org", "1.2.3"
  };

  enum class Standing {
    Certain,   ///< It is a value, so a deposit that fits must account for it.
    Possible,  ///< It may be a mere word, as "one" and "may" are.
    Part,      ///< It lies in another value, as the 15 of a date does.
  };

  Type type = Type::Name;
  Span span;  ///< Without its unit.
  /// As code takes it: "1250.5", "[3, 4, 5]", "2024-03-15", "2024-03", "09:30". For a period, its
  /// first day.
  std::string value;
  Standing standing = Standing::Certain;

  std::string last_day;  ///< Of a month, a period or a relative year.
  /// Another value that it may mean: "1250" for "1.250", or last year's day for "July 1".
  std::string rival;
  const Unit* unit = nullptr;
  size_t end = span.end;  ///< Of its unit, if that is written right after it.
  bool is_in_words = false;
  bool is_misspelled = false;
  bool is_relative = false;  ///< Its value depends on today's date.
};

}  // namespace kvgraft::knowledge
