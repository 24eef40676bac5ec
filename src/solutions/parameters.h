#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/python.h"
#include "solutions/dataset.h"
#include "solutions/values.h"

/// Finding out, when a solution is deposited, which strings of its code come from its question.
namespace kvgraft::knowledge {

/// Collects text parameters. Each `take` returns whether the string is one of that kind: it must
/// stand once in the question, and apart from the others.
class ParameterFinder {
 public:
  explicit ParameterFinder(std::string_view question) : question_(question) {}

  /// Whether `text` is worth a look: it is no parameter yet, and there is room for another.
  bool is_open(std::string_view text) const;

  /// As a date, time, quotation or identifier.
  bool take_typed(std::string_view text);
  /// As a value of one of `columns`. Other columns that name the same things are added to them.
  bool take_data(std::string_view text, Dataset& data, std::span<const Column> columns);
  /// As plain words.
  bool take_text(std::string_view text);

  std::vector<TextParameter> parameters() && { return std::move(parameters_); }

 private:
  bool take(TextParameter parameter);

  std::string_view question_;
  std::vector<TextParameter> parameters_;
};

/// The values of `question` that `program` has as strings or dates, and that change the last
/// `lines` lines of its output. It runs the program, on `limits.file` if there is one.
std::vector<TextParameter> program_parameters(std::string_view question, std::string_view program,
                                              size_t lines, const Limits& limits);

/// The edits that give a constant another value. A date's `value` is in ISO form.
std::vector<Edit> edits_for(const TextConstant& constant, std::string_view value);

/// Whether a constant that is no parameter may still depend on `value`, as the day after does.
bool may_derive_from(std::string_view constant, const Value& value);

}  // namespace kvgraft::knowledge
