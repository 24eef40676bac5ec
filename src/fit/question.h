#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "deposits/deposit.h"
#include "deposits/signature.h"
#include "tables/dataset.h"
#include "values/dates.h"
#include "values/folded.h"

namespace kvgraft::knowledge {

/// A value of a question, as a parameter would take it.
struct Option {
  Mention mention = Mention();
  std::string value;  ///< In the parameter's unit, or as its list or column spells it.
  int agreement = 0;  ///< How much its unit and form speak for this parameter.
  bool is_converted = false;
  bool is_ambiguous = false;  ///< It may as well mean `mention.rival`.
};

/// What each parameter takes from a question, if anything.
using Reading = std::vector<std::optional<Option>>;

/// Words of a question as the value of a parameter that `is_free_text`.
Option free_text(const Parameter& parameter, std::string_view question, Span span);

/// A question, and the values that it has for any deposit's parameters.
class Question {
 public:
  Question(std::string text, Day today, Limits limits);
  Question(const Question&) = delete;
  Question& operator=(const Question&) = delete;

  const std::string& text() const { return text_; }
  const Folded& folded() const { return folded_; }
  Day today() const { return today_; }

  const std::vector<Mention>& mentions();
  /// Where it names values of the parameter's list or columns.
  std::vector<Mention> names(const Deposit& deposit, const Parameter& parameter);
  /// All that the parameter could take.
  std::vector<Option> options(const Deposit& deposit, const Parameter& parameter);
  /// Why the values that the deposit's file holds could not be looked for, if that is so.
  std::optional<std::string> obstacle_to(const Deposit& deposit) const;

 private:
  std::vector<Mention> names_in(const std::filesystem::path& file, const Column& column);

  std::string text_;
  Folded folded_;
  Day today_;
  Limits limits_;
  std::optional<std::vector<Mention>> mentions_;
  std::map<std::filesystem::path, Dataset> files_;
  std::map<std::filesystem::path, std::string> obstacles_;
  std::map<std::pair<std::filesystem::path, Column>, std::vector<Mention>> in_columns_;
};

}  // namespace kvgraft::knowledge
