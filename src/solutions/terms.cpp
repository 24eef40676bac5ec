#include "solutions/terms.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>

#include "base/text.h"
#include "library/words.h"
#include "solutions/english.h"

namespace kvgraft::knowledge {
namespace {

/// Whether the character at `at` only punctuates, as a hyphen does and a minus sign does not.
bool is_punctuation(std::string_view text, size_t at, char32_t character) {
  const auto digit_at = [&](size_t place) { return place < text.size() && is_digit(text[place]); };
  if (character == '-') {
    const bool spaced = at > 0 && text[at - 1] == ' ';
    return !digit_at(at + 1) && !(spaced && text.substr(at, 2) == "- " && digit_at(at + 2));
  }
  if (character == '!') return at == 0 || !digit_at(at - 1);
  return is_space(character) || std::u32string_view(U".,;:?'\"`’‘“”–—…¿¡。，？").find(character) !=
                                    std::u32string_view::npos;
}

Term word_term(std::string_view written, bool after_number, bool keep_case) {
  Term term{.word = fold_case(written)};
  // "m" is a unit after a number, and else the end of "I'm".
  const bool may_be_a_unit = after_number || !english::is_filler(term.word);
  if (const auto unit = english::unit_name(term.word); !unit.empty() && may_be_a_unit) {
    term.kind = Term::Kind::Unit;
    term.key = unit;
  } else if (const auto name = english::operator_name(term.word); !name.empty()) {
    term.kind = Term::Kind::Operator;
    term.key = name;
  } else {
    if (english::is_filler(term.word)) term.kind = Term::Kind::Filler;
    term.key = english::stem(term.word);
  }
  const bool is_a_code =
      std::ranges::any_of(written.substr(1), is_upper) || (after_number && is_upper(written[0]));
  if (keep_case && is_a_code && term.kind != Term::Kind::Filler) term.key = written;
  return term;
}

/// The clause that asks starts at the last question word, and ends with that sentence.
void mark_what_is_asked(std::vector<Term>& terms) {
  size_t first = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const bool opens_sentence = i > 0 && terms[i].sentence != terms[i - 1].sentence;
    const bool has_asked =
        is_one_of(terms[first].word, "calculate compute determine find how what");
    if (is_one_of(terms[i].word, "calculate compute determine find how what") ||
        (opens_sentence && !has_asked)) {
      first = i;
    }
  }
  for (size_t i = first; i < terms.size() && terms[i].sentence == terms[first].sentence; ++i) {
    terms[i].is_asked = true;
  }
}

/// What the columns are the names of: "state" for `state_name`, or for `states.name`.
std::set<std::string> labels_of(std::span<const Column> columns) {
  std::set<std::string> labels;
  for (const Column& column : columns) {
    const std::string name = fold_case(column.name);
    const std::string table = fold_case(column.table);
    if (!name.ends_with("name")) continue;
    const auto words = split_words(std::string_view(name).substr(0, name.size() - 4));
    for (const std::string_view word : words.empty() ? split_words(table) : words) {
      labels.insert(english::stem(word));
    }
  }
  return labels;
}

}  // namespace

Question::Question(std::string_view question, std::vector<Value> values, bool keep_case)
    : text(question), parameters(std::move(values)), numerals(find_numerals(text)) {
  std::erase_if(numerals, [&](const Numeral& numeral) {
    return std::ranges::any_of(parameters, [&](const Value& value) {
      return value.overlaps({.begin = numeral.begin, .end = numeral.end});
    });
  });
  keep_case = keep_case && std::ranges::any_of(text, is_lower);
  size_t sentence = 0;
  std::string preposition;
  for (size_t at = 0; at < text.size();) {
    const size_t begin = at;
    const bool after_number = !terms.empty() && terms.back().kind == Term::Kind::Number &&
                              terms.back().sentence == sentence;
    const auto parameter = std::ranges::find(parameters, begin, &Value::begin);
    const auto numeral = std::ranges::find(numerals, begin, &Numeral::begin);
    const char32_t character = next_character(text, at);
    Term term;
    if (parameter != parameters.end()) {
      at = parameter->end;
      term = {.kind = Term::Kind::Parameter,
              .word = parameter->written,
              .key = fmt::format("#{}", parameter - parameters.begin())};
    } else if (numeral != numerals.end()) {
      at = numeral->end;
      const bool is_implied = numeral->form == Numeral::Form::Implied;
      const std::string word = fold_case(text.substr(begin, at - begin));
      term = {
          .kind = Term::Kind::Number, .word = word, .key = is_implied ? english::stem(word) : "#"};
    } else if (is_punctuation(text, begin, character)) {
      const bool is_title = !terms.empty() && is_one_of(terms.back().word, "dr mr mrs ms st");
      sentence += character == '?' || character == '!' || (character == '.' && !is_title);
      continue;
    } else {
      for (size_t next = at; is_word_character(character) && next < text.size() &&
                             is_word_character(next_character(text, next));) {
        at = next;
      }
      term = word_term(std::string_view(text).substr(begin, at - begin), after_number, keep_case);
    }
    // "When" asks for a time only at the start of a sentence.
    const bool is_inside = !terms.empty() && terms.back().sentence == sentence;
    if (term.word == "when" && is_inside && terms.back().kind != Term::Kind::Filler)
      term.kind = Term::Kind::Filler;
    term.begin = begin;
    term.end = at;
    term.sentence = sentence;
    term.is_name = is_upper(text[begin]) && is_inside;
    term.preposition = preposition;
    if (is_one_of(term.word, "by from into than to")) {
      preposition = term.word;
    } else if (!is_one_of(term.word, "$ € £ a an my the")) {
      preposition.clear();
    }
    terms.push_back(std::move(term));
  }
  mark_what_is_asked(terms);
}

void Question::embed(Meanings& meanings) {
  const auto* vectors = terms.empty() || !terms[0].vector.empty() ? nullptr : meanings.of(text);
  if (vectors == nullptr) return;
  for (Term& term : terms) {
    Meanings::Vector& sum = term.vector;
    for (size_t i = 0; i < vectors->spans.size(); ++i) {
      if (vectors->spans[i].end <= term.begin || vectors->spans[i].begin >= term.end) continue;
      sum.resize(vectors->tokens[i].size());
      std::ranges::transform(sum, vectors->tokens[i], sum.begin(), std::plus());
    }
    const float length = std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0F));
    for (float& part : sum) part /= length;
  }
}

void Question::drop_labels(std::span<const TextParameter> taken) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::set<std::string> labels = labels_of(taken[i].columns);
    const auto value = std::ranges::find(terms, parameters[i].begin, &Term::begin);
    if (value == terms.end()) continue;
    if (value + 1 != terms.end() && labels.contains(value[1].key)) {
      value[1].kind = Term::Kind::Filler;
    }
    if (value - terms.begin() >= 2 && is_one_of(value[-1].word, "called named of") &&
        labels.contains(value[-2].key)) {
      value[-1].kind = Term::Kind::Filler;
      if (value[-1].word == "of") value[-2].kind = Term::Kind::Filler;
    }
  }
}

std::vector<const Term*> Question::significant() const {
  std::vector<const Term*> kept;
  for (size_t i = 0; i < terms.size(); ++i) {
    const bool repeats_a_sign = i > 1 && terms[i].kind == Term::Kind::Unit &&
                                terms[i].key == terms[i - 2].word;  // As in "$8 dollars".
    if (terms[i].kind != Term::Kind::Filler && !repeats_a_sign) kept.push_back(&terms[i]);
  }
  return kept;
}

bool Question::has(std::string_view key) const {
  return std::ranges::find(terms, key, &Term::key) != terms.end();
}

size_t Question::term_of(size_t index) const {
  const auto covers = [&](const Term& term) { return term.end > numerals[index].begin; };
  return std::ranges::find_if(terms, covers) - terms.begin();
}

std::string Question::unit_of(size_t index) const {
  const size_t at = term_of(index);
  if (at > 0 && is_one_of(terms[at - 1].word, "$ € £")) return terms[at - 1].key;
  // As in "60 more dollars".
  const size_t next = at + 1 + (at + 1 < terms.size() && is_one_of(terms[at + 1].key, "less more"));
  const bool has_unit = next < terms.size() && terms[next].kind == Term::Kind::Unit &&
                        terms[next].begin <= terms[next - 1].end + 1;
  return has_unit ? terms[next].key : "";
}

}  // namespace kvgraft::knowledge
