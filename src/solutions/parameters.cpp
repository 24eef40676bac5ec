#include "solutions/parameters.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "library/words.h"
#include "solutions/answers.h"
#include "solutions/english.h"
#include "solutions/wording.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMaxTextParameters = 16;

/// Values to try in place of a constant's own.
std::vector<std::string> variations_of(const TextConstant& constant) {
  if (constant.spans.size() > 1) return {"2011-07-09", "1999-12-28"};
  std::string shifted = constant.value;
  for (char& byte : shifted) {
    if (is_digit(byte) || is_upper(byte) || is_lower(byte)) {
      byte = static_cast<char>(byte == '9' || byte == 'z' || byte == 'Z' ? byte - 1 : byte + 1);
    }
  }
  return {shifted, constant.value + " " + constant.value, "a"};
}

/// Whether the program does more with a string than to print it. Failing on another counts.
bool is_worked_on(Python& python, std::string_view program, const TextConstant& constant,
                  size_t lines) {
  const std::string answer = printed_answer(python.run(program).output, lines);
  return std::ranges::any_of(variations_of(constant), [&](const std::string& other) {
    const Outcome outcome = python.run(edited(program, edits_for(constant, other)));
    const std::string printed = printed_answer(outcome.output, lines);
    std::string echoed = answer;
    if (const size_t at = echoed.find(constant.value); at != std::string::npos) {
      echoed.replace(at, constant.value.size(), other);
    }
    return !outcome.timed_out && (!outcome.ok() || (printed != answer && printed != echoed));
  });
}

}  // namespace

bool ParameterFinder::is_open(std::string_view text) const {
  return has_words(text) && parameters_.size() < kMaxTextParameters &&
         std::ranges::count(parameters_, text, &TextParameter::text) == 0;
}

bool ParameterFinder::take(TextParameter parameter) {
  parameters_.push_back(std::move(parameter));
  if (locate(parameters_, question_)) return true;
  parameters_.pop_back();
  return false;
}

bool ParameterFinder::take_typed(std::string_view text) {
  for (const Value& value : find_values(question_)) {
    if (value.text == text || value.written == text) return take({value.type, value.text});
  }
  return false;
}

bool ParameterFinder::take_data(std::string_view text, Dataset& data,
                                std::span<const Column> columns) {
  if (find_phrase(question_, text).size() != 1) return false;
  std::set<Column> holding;
  for (const Column& column : columns) {
    if (data.holds(column, text)) holding.insert(column);
  }
  // A state that has no lake is still a state, though only another table says so.
  const std::vector<Column> own = holding.empty() ? std::vector(columns.begin(), columns.end())
                                                  : std::vector(holding.begin(), holding.end());
  for (const Column& other : data.columns()) {
    const auto is_part = [&](const Column& column) { return data.includes(other, column); };
    if (!holding.contains(other) && data.holds(other, text) && std::ranges::any_of(own, is_part)) {
      holding.insert(other);
    }
  }
  return !holding.empty() &&
         take({Value::Type::Data, std::string(text), {holding.begin(), holding.end()}});
}

bool ParameterFinder::take_text(std::string_view text) {
  const std::string word = fold_case(text);
  const std::vector<Value> places = find_phrase(question_, text);
  return places.size() == 1 && places.front().written == text && !english::is_filler(word) &&
         english::unit_name(word).empty() && english::operator_name(word).empty() &&
         take({Value::Type::Text, std::string(text)});
}

std::vector<TextParameter> program_parameters(std::string_view question, std::string_view program,
                                              size_t lines, const Limits& limits) {
  Python python(limits);
  const std::vector<TextConstant> constants = python.analyse(program).texts;
  std::optional<Dataset> data;
  try {
    if (!limits.file.empty() && !constants.empty()) data.emplace(limits.file, limits);
  } catch (const Error& error) {
    // A program can read a file that is no table.
    if (!error.is_bad_input()) throw;
  }
  ParameterFinder finder(question);
  for (const TextConstant& constant : constants) {
    const std::string& text = constant.value;
    if (!finder.is_open(text) || text == limits.file.filename()) continue;
    // Were it there twice, one might be what the other is compared with.
    const bool is_alone = std::ranges::count(constants, text, &TextConstant::value) == 1;
    const bool is_in_question = constant.spans.size() > 1 || !find_phrase(question, text).empty() ||
                                !find_values(text).empty();
    if (!is_in_question) continue;
    if (data && (finder.take_typed(text) || finder.take_data(text, *data, data->columns())))
      continue;
    if (!is_alone || !is_worked_on(python, program, constant, lines)) continue;
    if (!finder.take_typed(text) && constant.is_named) finder.take_text(text);
  }
  return std::move(finder).parameters();
}

std::vector<Edit> edits_for(const TextConstant& constant, std::string_view value) {
  // JSON's escapes are Python's too, so no value can end its string.
  if (constant.spans.size() == 1) return {{constant.spans[0], dump_json(value)}};
  std::vector<Edit> edits;
  for (const Numeral& part : find_digits(value)) {
    if (edits.size() < constant.spans.size())
      edits.push_back({constant.spans[edits.size()], part.text});
  }
  return edits;
}

bool may_derive_from(std::string_view constant, const Value& value) {
  if (value.type != Value::Type::Date && value.type != Value::Type::Time) {
    return !find_phrase(constant, value.text).empty();
  }
  const bool has_its_year =
      value.type == Value::Type::Date && constant.starts_with(value.text.substr(0, 4));
  return has_its_year || std::ranges::count(find_values(constant), value.type, &Value::type) > 0;
}

}  // namespace kvgraft::knowledge
