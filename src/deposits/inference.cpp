#include "deposits/inference.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "deposits/body.h"
#include "deposits/declared.h"
#include "deposits/draft.h"
#include "deposits/numbers.h"
#include "deposits/sql.h"
#include "deposits/storage.h"
#include "library/words.h"
#include "values/answers.h"
#include "values/dates.h"
#include "values/names.h"
#include "values/numbers.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMostInferred = 64;

/// The ways in which code may hold a date, a month or a time. A way of several spellings needs each
/// just once; of a way with one, all places count.
std::vector<std::vector<Place::Spelling>> ways_to_hold(Mention::Type type) {
  using enum Place::Spelling;
  if (type == Mention::Type::Time) return {{Plain}, {Hour, Minute}, {WholeHour}};
  if (type == Mention::Type::Month) return {{Plain}, {Year, Month}};
  return {{Plain}, {Year, Month, Day}};
}

std::vector<Place> places_of_moment(const SignatureDraft& draft, const Mention& moment) {
  using enum Place::Spelling;
  std::vector<Place> places;
  const auto take = [&](Place::Spelling spelling) {
    const std::vector<Place> found = draft.places_of(moment.value, spelling);
    places.insert(places.end(), found.begin(), found.end());
    return found.size();
  };
  // A query bounds a month by its days, and ends a range before the day after.
  if (draft.is_query() && moment.type == Mention::Type::Month)
    std::ranges::for_each(std::array{FirstDay, LastDay, DayAfter, Plain}, take);
  if (draft.is_query() && moment.type == Mention::Type::Date && take(Plain) == 0) take(DayAfter);
  for (const std::vector<Place::Spelling>& way : ways_to_hold(moment.type)) {
    if (!places.empty()) break;
    const auto is_there = [&](Place::Spelling spelling) {
      return take(spelling) == 1 || way[0] == Plain;
    };
    const bool is_whole = std::ranges::all_of(way, is_there) &&
                          std::ranges::adjacent_find(places, {}, &Place::span) == places.end();
    if (!is_whole) places.clear();
  }
  return places;
}

std::vector<Mention> free_twins_of(const SignatureDraft& draft, const Mention& mention) {
  std::vector<Mention> twins = draft.mentions;
  std::erase_if(twins, [&](const Mention& other) {
    return other.type != mention.type || other.value != mention.value || !draft.is_free(other.span);
  });
  return twins;
}

void infer_moments(SignatureDraft& draft) {
  using enum Mention::Type;
  const Analysis before = draft.analysis;
  const Mention* first_date = nullptr;
  for (const Mention& moment : draft.mentions) {
    const bool is_a_moment = moment.type == Date || moment.type == Month || moment.type == Time;
    if (!is_a_moment || !moment.rival.empty() || !draft.is_free(moment.span)) continue;
    Parameter parameter{moment.type == Date    ? "date"
                        : moment.type == Month ? "month"
                                               : "time",
                        moment.type == Date    ? Parameter::Type::Date
                        : moment.type == Month ? Parameter::Type::Month
                                               : Parameter::Type::Time,
                        moment.value};
    parameter.places = places_of_moment(draft, moment);
    if (parameter.places.empty()) continue;
    if (moment.type != Time && first_date == nullptr) first_date = &moment;
    draft.add(std::move(parameter), free_twins_of(draft, moment));
  }
  // A date that the question does not have may be the day after one that it has.
  const auto other = std::ranges::find_if(draft.analysis.literals, [](const Literal& literal) {
    return parse_day(literal.text.substr(0, 10)) || parse_day(literal.text + "-01");
  });
  if (first_date == nullptr || other == draft.analysis.literals.end() ||
      (draft.deposit.verifier.by_person && !draft.is_query())) {
    return;
  }
  draft.doubt(*first_date,
              fmt::format("the code's {} may have been worked out from it", excerpt(other->text)));
  draft.analysis = before;
  draft.signature.parameters.clear();
  draft.signature.question.holes.clear();
  std::erase_if(draft.mentions,
                [](const Mention& one) { return one.standing == Mention::Standing::Part; });
}

/// A list may be of any length if the program reads a further item, and nowhere has its length.
void infer_lists(SignatureDraft& draft) {
  for (const Mention& list : draft.mentions) {
    if (list.type != Mention::Type::List || !draft.is_free(list.span)) continue;
    const Parameter parameter{.type = Parameter::Type::List,
                              .example = list.value,
                              .places = draft.places_of(list.value, Place::Spelling::Plain)};
    const auto length = std::ranges::count(list.value, ',') + 1;
    const auto count_of_places = [&](auto number) {
      return draft.places_of(std::to_string(number), Place::Spelling::Plain).size();
    };
    const std::vector<Numeral> items = find_digits(list.value);
    if (parameter.places.size() != 1 || length < 3 ||
        std::cmp_greater(count_of_places(length),
                         std::ranges::count(items, length, &Numeral::value))) {
      continue;
    }
    const auto reads = [&](const char* item) {
      const auto output =
          draft.output({parameter}, {list.value.substr(0, list.value.size() - 1) + item});
      return output && output != draft.usual_output;
    };
    if (std::ranges::any_of(std::array{", 987654]", ", -987654]"}, reads))
      draft.add(parameter, std::span(&list, 1));
  }
}

/// Whether the program does more with a text than to print it. Failing on another counts.
bool is_worked_on(SignatureDraft& draft, const Parameter& text) {
  std::string shifted = text.example;
  for (char& byte : shifted) {
    if (is_digit(byte) || is_upper(byte) || is_lower(byte))
      byte = static_cast<char>(byte == '9' || byte == 'z' || byte == 'Z' ? byte - 1 : byte + 1);
  }
  const std::array<std::string, 3> others = {shifted, text.example + " " + text.example, "a"};
  return std::ranges::any_of(others, [&](const std::string& other) {
    const std::optional<std::string> output = draft.output({text}, {other});
    std::string echoed = draft.usual_output.value_or("");
    if (const size_t at = echoed.find(text.example); at != std::string::npos)
      echoed.replace(at, text.example.size(), other);
    return !draft.has_timed_out && output != draft.usual_output && output != echoed;
  });
}

class TextInference {
 public:
  TextInference(SignatureDraft& draft, const Limits& limits) : draft_(draft) {
    try {
      if (!limits.file.empty()) data_.emplace(limits.file, limits);
    } catch (const Error& error) {
      if (draft.is_query() || !error.is_bad_input()) throw;  // A program can read any file.
    }
    if (!data_) return;
    const std::vector<Column> all =
        draft.is_query() ? std::vector<Column>() : data_->searchable_columns();
    read_ = draft.is_query() ? data_->read_by(draft.deposit.body.code)
                             : std::set(all.begin(), all.end());
  }

  void run() {
    std::vector<Literal> strings = draft_.analysis.literals;
    std::erase_if(strings, [&](const Literal& literal) {
      return literal.kind != Literal::Kind::String || literal.text == draft_.deposit.file ||
             (draft_.is_query() && literal.role != Literal::Role::Named);
    });
    std::ranges::stable_sort(strings, std::greater(),
                             [](const Literal& one) { return one.text.size(); });
    for (const Literal& literal : strings) {
      if (draft_.signature.parameters.size() < kMostInferred) consider(literal);
    }
  }

 private:
  /// A query's pattern without the marks at its ends.
  std::string_view core_of(const Literal& literal) const {
    std::string_view text = literal.text;
    if (!draft_.is_query()) return text;
    text.remove_prefix(std::min(text.find_first_not_of('%'), text.size()));
    return text.substr(0, text.find_last_not_of('%') + 1);
  }

  void consider(const Literal& literal) {
    const std::string_view text = core_of(literal);
    NameFinder finder(draft_.question);
    finder.offer(text);
    std::vector<Mention> holes = std::move(finder).names();
    std::erase_if(
        holes, [&](const Mention& one) { return one.is_misspelled || !draft_.is_free(one.span); });
    const auto typed = std::ranges::find_if(draft_.mentions, [&](const Mention& one) {
      return !holes.empty() && one.span == holes[0].span && one.type != Mention::Type::Number;
    });
    const bool is_typed = typed != draft_.mentions.end();
    if (holes.empty() || (parse_number(text) && !is_typed) || parse_day(text.substr(0, 10))) return;

    Parameter parameter{.type = Parameter::Type::Text, .example = std::string(text)};
    if (is_typed) parameter.looks_like = typed->type;
    if (data_ && text == literal.text)
      parameter.columns =
          columns_holding(*data_, text, draft_.is_query() ? literal.name : "", read_);
    const auto has_it = [&](const Column& column) { return data_->holds(column, text, true); };
    Place::Spelling spelling = Place::Spelling::Plain;
    for (const auto one_case : {Place::Spelling::LowerCase, Place::Spelling::UpperCase}) {
      if (parameter.is_listed() && std::ranges::none_of(parameter.columns, has_it) &&
          spelled(text, one_case) == text)
        spelling = one_case;
    }
    for (const Literal& same : draft_.analysis.literals) {
      const size_t at = same.text.find(text);
      if (same.kind != Literal::Kind::String || core_of(same) != text) continue;
      parameter.places.push_back({same.span, spelling, Place::Syntax::String,
                                  same.text.substr(0, at), same.text.substr(at + text.size())});
    }
    if (parameter.places.empty()) return;
    const bool is_taken = parameter.is_listed() ||
                          (draft_.is_query() ? is_typed || text != literal.text
                                             : is_taken_by_program(parameter, literal, holes));
    if (is_taken) draft_.add(std::move(parameter), holes);
  }

  bool is_taken_by_program(Parameter& parameter, const Literal& literal,
                           std::span<const Mention> holes) {
    // Were it there twice, one might be what the other is compared with.
    if (parameter.places.size() > 1 || holes.size() > 1) return false;
    for (const std::vector<std::string>& keys : draft_.analysis.keys) {
      if (std::ranges::count(keys, literal.text) > 0 && literal.role == Literal::Role::Named)
        parameter.choices = keys;
    }
    const bool is_verbatim = holes[0].span.in(draft_.deposit.question) == literal.text;
    const bool is_marked = literal.role == Literal::Role::Named || !parameter.is_free_text();
    return (is_verbatim || parameter.is_listed()) && is_marked && is_worked_on(draft_, parameter);
  }

  SignatureDraft& draft_;
  std::optional<Dataset> data_;
  std::set<Column> read_;
};

/// 12 // 4 was verified to be 3, and so would 12 / 4 have been. A model is not even trusted to have
/// chosen between 2 + 2 and 2 * 2.
void find_rivals(SignatureDraft& draft) {
  std::vector<std::vector<Edit>> trials;
  trials.reserve(draft.analysis.undo_roundings.size());
  for (const Edit& undoing : draft.analysis.undo_roundings) trials.push_back({undoing});
  // In int(b // a), each rounding covers for the other.
  if (trials.size() > 1) trials.push_back(draft.analysis.undo_roundings);
  for (const Span place : draft.is_ready() ? std::vector<Span>() : draft.analysis.operators) {
    for (const std::string other : {"+", "-", "*", "/"}) {
      if (other != place.in(draft.deposit.body.code)) trials.push_back({{place, other}});
    }
  }
  for (std::vector<Edit>& slips : trials) {
    const std::optional<std::string> output = draft.output({}, {}, slips);
    if (draft.has_timed_out) return;
    if (output && same_answer(draft.usual_output.value_or(""), *output))
      draft.signature.rivals.push_back(std::move(slips));
  }
}

/// Puts the parameters in the order of the question.
Signature finished(SignatureDraft& draft) {
  Signature signature = std::move(draft.signature);
  std::vector<Parameter> parameters = std::exchange(signature.parameters, {});
  std::ranges::sort(signature.question.holes, {}, [](const Hole& hole) { return hole.span.begin; });
  std::map<size_t, size_t> places;
  for (Hole& hole : signature.question.holes) {
    const auto [place, is_new] = places.try_emplace(hole.parameter, places.size());
    if (is_new) signature.parameters.push_back(std::move(parameters[hole.parameter]));
    hole.parameter = place->second;
  }
  for (const Literal& literal : draft.analysis.literals) {
    const auto number =
        literal.kind == Literal::Kind::Number ? parse_number(literal.text) : std::nullopt;
    if (number && std::isfinite(*number) && !draft.is_query())
      signature.constants.push_back(*number);
  }
  return signature;
}

/// A declared text that a query compares with a column takes that column's values.
Signature with_columns(Signature signature, const Deposit& deposit, const Limits& limits) {
  Dataset data(limits.file, limits);
  const Bound bound = bound_body(deposit, signature, signature.example());
  const std::set<Column> read = data.read_by(bound.code, bound.values);
  for (const Literal& literal : literals_of_query(bound.code)) {
    for (Parameter& parameter : signature.parameters) {
      if (literal.text == ':' + parameter.name && literal.role == Literal::Role::Named &&
          parameter.type == Parameter::Type::Text && !parameter.is_listed()) {
        parameter.columns = columns_holding(data, parameter.example, literal.name, read);
      }
    }
  }
  return signature;
}

}  // namespace

Signature infer_signature(const Deposit& deposit, Limits limits) {
  limits.file = deposit.path;
  if (!deposit.body.computes()) return {.question = Template{deposit.question}};
  if (deposit.declared) {
    Signature signature = declared_signature(*deposit.declared);
    return deposit.is(Body::Kind::Query) ? with_columns(std::move(signature), deposit, limits)
                                         : signature;
  }
  SignatureDraft draft(deposit, limits);
  infer_moments(draft);
  TextInference(draft, limits).run();
  if (!draft.is_query()) infer_lists(draft);
  infer_numbers(draft);
  const bool has_parameters = !draft.signature.parameters.empty();
  if (has_parameters && !draft.is_query() && !deposit.verifier.by_person) find_rivals(draft);
  return finished(draft);
}

Signature signature_of(Library& library, const Deposit& deposit, const Limits& limits,
                       bool may_run) {
  if (std::optional<Signature> stored = parse_signature(deposit.settled)) return std::move(*stored);
  const bool needs_a_run = deposit.is(Body::Kind::Program) && !deposit.declared;
  try {
    if (deposit.body.computes() && !deposit.lack_of_file() && (may_run || !needs_a_run)) {
      Signature signature = infer_signature(deposit, limits);
      Deposit settled = deposit;
      settled.settled = to_string(signature);
      deposits::keep_settled(library, settled);
      return signature;
    }
  } catch (const Error& error) {
    if (!error.is_bad_input()) throw;
    log::warn("{} takes no other values: {}", deposit.id, error.what());
  }
  return {.question = Template{deposit.question}};
}

Working working_of(const Deposit& deposit, const Limits& limits) {
  SignatureDraft draft(deposit, limits);
  const std::vector<Numeral> given = find_numerals(deposit.question);
  const std::optional<double> printed = parse_number(deposit.answer);
  size_t probed = 0;
  for (const Literal& literal : draft.analysis.literals) {
    const std::optional<double> value = parse_number(literal.text);
    if (!value || literal.role != Literal::Role::Named || ++probed > kMostInferred) continue;
    const bool is_the_answer = printed && std::abs(*printed) == std::abs(*value) &&
                               std::ranges::count(given, std::abs(*value), &Numeral::value) == 0;
    const auto place = draft.place_of(literal, literal.text, Place::Spelling::Plain);
    if (place && !is_the_answer &&
        affects_output(draft, {.example = literal.text, .places = {*place}}))
      return Working::Method;
  }
  infer_moments(draft);
  TextInference(draft, limits).run();
  if (!draft.signature.parameters.empty()) return Working::Method;
  const auto spells_it = [&](const Literal& one) { return same_answer(deposit.answer, one.text); };
  return std::ranges::any_of(draft.analysis.literals, spells_it) ? Working::WrittenDown
                                                                 : Working::Search;
}

}  // namespace kvgraft::knowledge
