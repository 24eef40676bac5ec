#include "solutions/fit.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "solutions/comparison.h"
#include "solutions/quantities.h"
#include "solutions/query.h"

namespace kvgraft::knowledge {
namespace {

/// Comparing takes time in proportion to the square of this.
constexpr size_t kMaxTerms = 400;
/// With more of a wording kept than this, the question is an edit of it, and not a rewording.
constexpr double kMostKeptByRewording = 0.7;
/// The least similarity at which a text answers a question.
constexpr double kMinTextSimilarity = 0.67;
/// It stands for a text parameter when wordings are compared.
constexpr std::string_view kValueMark = "\uE000";

Fit misfit(std::string objection) { return {.objection = std::move(objection)}; }

Fit fit_in_order(const Question& known, const Question& asked) {
  std::optional<Pairing> pairing = pair_in_order(known, asked);
  return pairing ? Fit{{std::move(*pairing)}} : misfit("it has another count of numbers");
}

/// The first date, time, quotation or identifier of `one` that is no parameter, and not in `other`.
std::optional<Value> value_lacking(const Question& one, const Question& other) {
  const std::vector<Value> theirs = find_values(other.text);
  for (const Value& value : find_values(one.text)) {
    const auto overlaps = [&](const Value& parameter) { return parameter.overlaps(value); };
    if (std::ranges::none_of(one.parameters, overlaps) &&
        std::ranges::count(theirs, value.text, &Value::text) == 0) {
      return value;
    }
  }
  return std::nullopt;
}

/// The keys of the other wordings that have the same code as `candidate`.
std::vector<std::vector<std::string>> sibling_keys(const Candidate& candidate,
                                                   std::span<const Candidate> others) {
  const Solution& ours = candidate.solution;
  const std::string shape = ours.is_query() ? query_shape(ours) : "";
  std::vector<std::vector<std::string>> siblings;
  for (const Candidate& other : others) {
    const Solution& theirs = other.solution;
    const bool is_sibling =
        theirs.key == ours.key || (ours.is_query() && theirs.is_query() &&
                                   theirs.file == ours.file && query_shape(theirs) == shape);
    auto values = is_sibling ? locate(theirs.parameters, other.pattern()) : std::nullopt;
    if (!values) continue;
    Question question(other.pattern(), std::move(*values), false);
    question.drop_labels(theirs.parameters);
    std::vector<std::string>& keys = siblings.emplace_back();
    for (const Term* term : question.significant()) keys.push_back(term->key);
  }
  return siblings;
}

Fit judge_text(Question& known, Question& asked, double cosine, Meanings& meanings) {
  for (const Numeral& numeral : known.numerals) {
    if (numeral.form == Numeral::Form::Digits &&
        std::ranges::count(asked.numerals, numeral.value, &Numeral::value) == 0) {
      return misfit(fmt::format("its answer is about {}", numeral.text));
    }
  }
  Fit fit{{Pairing{.known = known.text, .asked = asked.text}}};
  Comparison comparison(known, asked, meanings);
  if (comparison.objection_as_edit({}).empty()) return fit;
  if (cosine < kMinTextSimilarity) {
    return misfit(
        fmt::format("its similarity is {:.2f}, and {} is needed", cosine, kMinTextSimilarity));
  }
  known.embed(meanings);
  asked.embed(meanings);
  std::string objection = comparison.objection_as_topic();
  return objection.empty() ? fit : misfit(std::move(objection));
}

}  // namespace

Dataset* Judge::dataset_of(const Solution& solution) {
  if (solution.path.empty()) return nullptr;
  const auto [known, is_new] = datasets_.try_emplace(solution.path);
  try {
    if (is_new) known->second = std::make_unique<Dataset>(solution.path, limits_);
  } catch (const Error& error) {
    // Whoever runs the deposit meets the same error, and reports it.
    if (error.kind() == ErrorKind::Cancelled) throw;
  }
  return known->second.get();
}

std::optional<Judge::Pair> Judge::prepare(const Candidate& candidate) {
  const Solution& solution = candidate.solution;
  const std::string& known = candidate.pattern();
  auto old = locate(solution.parameters, known);
  if (!old) return std::nullopt;
  const bool takes_data = std::ranges::count(*old, Value::Type::Data, &Value::type) > 0;
  const bool has_strings = !solution.parameters.empty() || solution.is_text();
  const std::string asked = has_strings ? question_ : with_plain_numbers(question_, known);
  auto now =
      find_arguments(solution, known, *old, asked, takes_data ? dataset_of(solution) : nullptr);
  if (!now) return std::nullopt;
  const bool keep_case = !solution.task.program.empty();
  return Pair{{known, std::move(*old), keep_case}, {asked, std::move(*now), keep_case}};
}

Fit Judge::same_wording(const Candidate& candidate) {
  const std::optional<Pair> pair = candidate.solution.is_text() ? std::nullopt : prepare(candidate);
  if (!pair) return {};
  const std::string known = mask_values(pair->known.text, pair->known.parameters, kValueMark);
  const std::string asked = mask_values(pair->asked.text, pair->asked.parameters, kValueMark);
  const auto order = [](const Question& question) {
    std::string keys;
    for (const Term& term : question.terms)
      keys += term.kind == Term::Kind::Parameter ? term.key : "";
    return keys;
  };
  if (shape_of(known) != shape_of(asked) || order(pair->known) != order(pair->asked) ||
      !differs_in_style_alone(asked, known, candidate.solution.quotes(known))) {
    return {};
  }
  return fit_in_order(pair->known, pair->asked);
}

Fit Judge::other_words(const Candidate& candidate, std::span<const Candidate> others,
                       bool thorough) {
  const Solution& solution = candidate.solution;
  std::optional<Pair> pair = prepare(candidate);
  if (!pair) return misfit("the question lacks a value that it takes");
  auto& [known, asked] = *pair;
  if (std::max(known.terms.size(), asked.terms.size()) > kMaxTerms) {
    return misfit("it is too long to compare");
  }
  if (const auto value = value_lacking(known, asked)) {
    return misfit(fmt::format("it is about '{}'", excerpt(value->written)));
  }
  if (solution.is_text())
    return judge_text(known, asked, thorough ? candidate.cosine : 0, meanings_);
  if (const auto value = value_lacking(asked, known)) {
    return misfit(fmt::format("it has no place for '{}'", excerpt(value->written)));
  }
  if (solution.quotes(mask_values(known.text, known.parameters, " ")) || has_layout(known.text)) {
    return misfit("its answer may depend on how its question is written");
  }

  known.drop_labels(solution.parameters);
  asked.drop_labels(solution.parameters);
  Comparison comparison(known, asked, meanings_);
  const bool is_calculation =
      !solution.is_query() && solution.prints_answer() && solution.file.empty();
  const Tolerance tolerance{
      .siblings = sibling_keys(candidate, others),
      .is_story = is_calculation,
      .may_rename = is_calculation && !has_constants(solution.code(), known.numerals)};
  std::string objection = comparison.objection_as_edit(tolerance);
  if (!objection.empty() && thorough) {
    known.embed(meanings_);
    asked.embed(meanings_);
    objection = comparison.objection_as_edit(tolerance);
  }
  if (objection.empty()) return fit_in_order(known, asked);
  if (!is_calculation || !thorough || comparison.share_kept() > kMostKeptByRewording) {
    return misfit(std::move(objection));
  }
  if (objection = comparison.objection_as_rewording(); !objection.empty()) {
    return misfit(std::move(objection));
  }
  return {pair_by_context(known, asked, solution.code(), meanings_),
          "the question's numbers do not pair with those that it takes"};
}

Fit Judge::confirmed(const Candidate& candidate) {
  if (Fit fit = same_wording(candidate)) return fit;
  std::optional<Pair> pair = prepare(candidate);
  if (!pair) return {};
  pair->known.embed(meanings_);
  pair->asked.embed(meanings_);
  Fit fit{pair_by_context(pair->known, pair->asked, candidate.solution.code(), meanings_)};
  if (!fit && pair->known.numerals.size() <= 1) return fit_in_order(pair->known, pair->asked);
  return fit;
}

bool Judge::is_near_a_rejection(const Candidate& candidate) {
  const Question asked(question_, {}, false);
  const auto similarity_to = [&](const std::string& text) {
    const auto* ours = meanings_.of(question_);
    const auto* theirs = meanings_.of(text);
    if (ours != nullptr && theirs != nullptr) return meanings_.similarity(ours->text, theirs->text);
    const Question other(text, {}, false);
    return Comparison(other, asked, meanings_).share_of_common_terms();
  };
  return std::ranges::any_of(candidate.solution.rejected, [&](const auto& rejection) {
    const std::string& rejected = rejection.second;
    return !rejected.empty() && similarity_to(rejected) > similarity_to(candidate.pattern());
  });
}

}  // namespace kvgraft::knowledge
