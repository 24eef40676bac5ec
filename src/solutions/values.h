#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The values in a question other than its numbers.
namespace kvgraft::knowledge {

struct Value {
  enum class Type {
    Date,
    Time,
    Quoted,      ///< What stands between quotation marks.
    Identifier,  ///< "A-1042", "ann@example.org", "1.2.3"
    Text,        ///< Any words, known only by where they stand.
    Data,        ///< Words that occur in the attached file.
  };

  Type type = Type::Text;
  size_t begin = 0;
  size_t end = 0;
  std::string written;
  /// As a program takes it: "2024-03-15" for any date, "09:30" for any time, data as it is stored.
  std::string text;

  bool overlaps(const Value& other) const { return begin < other.end && other.begin < end; }
};

struct Column {
  std::string table;
  std::string name;

  auto operator<=>(const Column&) const = default;
};

/// A value of a deposit's question that its program or query takes, so that another can be bound.
struct TextParameter {
  Value::Type type = Value::Type::Text;
  std::string text;
  std::vector<Column> columns;  ///< Of Data: where other values are looked for.

  bool operator==(const TextParameter&) const = default;
};

/// The dates, times, quotations and identifiers of `text`, in order.
std::vector<Value> find_values(std::string_view text);

/// Where `phrase` stands in `text` as whole words, in any ASCII letter case.
std::vector<Value> find_phrase(std::string_view text, std::string_view phrase);

/// Where `question` holds the parameter's own value. Nothing unless that is in exactly one place.
std::optional<Value> locate(const TextParameter& parameter, std::string_view question);
/// The same for all of them, or nothing if one is missing or two overlap.
std::optional<std::vector<Value>> locate(std::span<const TextParameter> parameters,
                                         std::string_view question);

/// `text` with `mark` in place of each value.
std::string mask_values(std::string_view text, std::span<const Value> values,
                        std::string_view mark);

}  // namespace kvgraft::knowledge
