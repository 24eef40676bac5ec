#include "fit/other_words.h"

#include <fmt/format.h>

#include <list>
#include <set>

#include "base/text.h"
#include "deposits/body.h"
#include "deposits/inference.h"
#include "deposits/search.h"
#include "fit/call.h"
#include "library/terms.h"
#include "values/numbers.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMostReadBytes = 4096;
constexpr size_t kShortQuestionBytes = 120;
constexpr size_t kNominatedWordings = 16;
constexpr size_t kMostJudged = 3;
/// By `Nearness::score`: a deposit is judged if it is this near, unless another is far nearer.
constexpr double kLeastJudged = 0.28;
constexpr double kMostBehind = 0.15;
/// It is named as the nearest, and shown to a model that guesses, if it is this near.
constexpr double kLeastNear = 0.35;
constexpr size_t kMostRejections = 16;

struct Contender {
  deposits::Near near;
  std::optional<Candidate> candidate;
  std::optional<Grounding> grounding;
  std::string objection;

  const Deposit& deposit() const { return near.example.deposit; }
};

/// "Which cities" and "how many cities" are too alike for one verdict, and so are "is it locked"
/// and "lock it".
std::string objection_to_its_kind(const Judge& judge, std::string_view asked, const Fit& fit) {
  const std::string row = fit.deposit.answer.substr(0, fit.deposit.answer.find('\n'));
  const bool is_a_number = parse_number(row).has_value();
  const bool has_one_kind = is_a_number || std::ranges::none_of(row, is_digit);
  if (fit.deposit.is(Body::Kind::Query) && has_one_kind &&
      judge.finds_another_kind(asked, fit.restated, is_a_number))
    return is_a_number ? "it gives a number, and none is asked for" : "it gives no number";
  const bool may_be_an_order =
      fit.deposit.is(Body::Kind::Program) && !is_a_number && !is_digit(row[0]);
  if (may_be_an_order && judge.finds_one_an_order(asked, fit.restated))
    return "one of the two is an order, and the other a question";
  return "";
}

class OtherWords {
 public:
  OtherWords(Session& session, Question& question, const FitOptions& options)
      : session_(session),
        question_(question),
        options_(options),
        search_(session, question.text()) {}

  Fitting run() && {
    for (deposits::Near& near : search_.nearest(kNominatedWordings))
      contenders_.push_back({std::move(near)});
    if (question_.text().size() <= kMostReadBytes && session_.options().judge != "none") {
      ground();
      judge();
    }
    if (fitting_.fits.empty() || !fitting_.fits.front().missing().empty()) name_the_nearest();
    return std::move(fitting_);
  }

 private:
  void ground() {
    std::vector<Mention> known_names;
    for (Contender& one : contenders_) {
      one.candidate = candidate_of(session_, one.near.example, options_);
      for (const Parameter& parameter :
           one.candidate ? one.candidate->signature.parameters : std::vector<Parameter>())
        std::ranges::move(question_.names(one.deposit(), parameter),
                          std::back_inserter(known_names));
    }
    // Another name or date moves a short question far, so each is compared on the question's own.
    std::vector<deposits::Near*> restated;
    for (Contender& one : contenders_) {
      if (!one.candidate) continue;
      one.objection = one.grounding.emplace(*one.candidate, question_, known_names).objection();
      const auto is_a_number = [](const Parameter& parameter) {
        return parameter.type == Parameter::Type::Number;
      };
      if (!one.objection.empty() ||
          std::ranges::all_of(one.candidate->signature.parameters, is_a_number))
        continue;
      one.near.text = texts_to_judge(*one.candidate, one.grounding->reading(), question_).second;
      restated.push_back(&one.near);
    }
    search_.compare_again(restated);
    contenders_.sort(
        [](const Contender& a, const Contender& b) { return a.near.score() > b.near.score(); });
  }

  void judge() {
    std::vector<Contender*> whole;
    Contender* lacking = nullptr;
    for (Contender& one : contenders_) {
      if (!one.grounding || !one.objection.empty() || is_rejected(one)) continue;
      if (one.grounding->lacking() == 0) {
        whole.push_back(&one);
      } else if (lacking == nullptr && whole.empty() && one.near.score() >= kLeastNear) {
        lacking = &one;
      }
    }
    for (Contender* one : whole) {
      if (judged_.size() < kMostJudged && is_worth_judging(*one, *whole.front())) try_to_fit(*one);
    }
    if (fitting_.fits.empty() && lacking != nullptr) try_to_fit(*lacking);
    std::vector<Fit>& fits = fitting_.fits;
    const auto lacks_a_value = [](const Fit& fit) { return !fit.missing().empty(); };
    if (!std::ranges::all_of(fits, lacks_a_value)) {
      std::erase_if(fits, lacks_a_value);
    } else if (!fits.empty()) {
      fits.resize(1);
    }
  }

  bool is_worth_judging(const Contender& one, const Contender& nearest) const {
    const double score = one.near.score();
    const bool is_short = question_.text().size() <= kShortQuestionBytes;
    const double best = (is_short ? nearest : contenders_.front()).near.score();
    if (score >= std::max(kLeastJudged, best - kMostBehind)) return true;
    // Arguments that fit may be all that a short question has in common with its deposit.
    const auto is_read = [](const std::optional<Option>& option) { return option.has_value(); };
    return fitting_.fits.empty() && is_short &&
           std::ranges::any_of(one.grounding->reading(), is_read) &&
           (score >= kLeastNear || &one == &nearest);
  }

  /// Deposits with the same code are wordings of one function, so a rejection holds for them all.
  bool is_rejected(Contender& one) {
    const Deposit& deposit = one.deposit();
    Library& library = session_.library();
    if (deposits::is_rejected(library, deposit, question_.text())) {
      one.objection = "it was rejected for this question";
    } else if (const auto rejected =
                   deposits::rejected_questions(library, deposit, kMostRejections);
               !rejected.empty() && search_.best_score(rejected) > one.near.score()) {
      one.objection = "it was rejected for a question like this";
    }
    if (!one.objection.empty() && one.grounding->lacking() == 0)
      settled_.push_back(first_call_of(one));
    return !one.objection.empty();
  }

  /// The same for two deposits that would run the same code on the same values.
  static Bound call_of(const Fit& fit) {
    if (!fit.deposit.body.computes() || !fit.missing().empty()) return {fit.deposit.key};
    for (size_t i = 0; i < fit.arguments.size(); ++i) {
      if (objection_to(fit.signature.parameters[i], fit.arguments[i])) return {fit.deposit.key};
    }
    return bound_body(fit.deposit, fit.signature, fit.arguments);
  }

  /// On the arguments that grounding gives it, before the judge has chosen any.
  Bound first_call_of(const Contender& one) const {
    return call_of(fit_of(*one.candidate, one.grounding->reading(), question_, Basis::Adapted));
  }

  bool is_settled(const Bound& call) const { return std::ranges::count(settled_, call) > 0; }

  /// Free text that a deposit nearby has in its wording, and none as a value, means something else:
  /// "the timer" is not one that is called "the". Nor is a whole question the name of anything.
  std::string swallowed_by(const Candidate& candidate, const Reading& reading) const {
    for (size_t i = 0; i < reading.size(); ++i) {
      if (!reading[i] || !candidate.signature.parameters[i].is_free_text()) continue;
      const std::string text = fold(reading[i]->value);
      bool is_a_value = false;
      bool is_wording = false;
      for (const Contender& other : contenders_) {
        if (!other.candidate) continue;
        const Arguments examples = other.candidate->signature.example();
        is_a_value |= std::ranges::count(examples, text, fold) > 0;
        const std::string words = other.candidate->wording.filled(Arguments(examples.size(), "_"));
        is_wording |= !Folded(words).find(text).empty();
      }
      const bool is_all = search_words(text) == search_words(fold(question_.text()));
      if ((is_wording || is_all) && !is_a_value) return reading[i]->value;
    }
    return "";
  }

  void try_to_fit(Contender& one) {
    const Candidate& candidate = *one.candidate;
    if (is_settled(first_call_of(one))) return;
    const Judge* judge = options_.judge();
    if (judge == nullptr) return;
    const std::optional<Reading> reading =
        call_on(candidate, *one.grounding, question_, judge->reader);
    if (!reading) {
      judged_.insert(one.deposit().key);
      one.objection = "its arguments were not found";
      return;
    }
    const auto [asked, restated] = texts_to_judge(candidate, *reading, question_);
    // Sibling wordings often restate a question alike, and that costs one verdict.
    judged_.insert(restated);
    if (const std::string left_over = one.grounding->left_over(*reading); !left_over.empty()) {
      one.objection = "it has no place for " + excerpt(left_over);
      return;
    }
    if (const std::string words = swallowed_by(candidate, *reading); !words.empty()) {
      one.objection = fmt::format("\"{}\" is no name or text for it to take", excerpt(words));
      return;
    }
    Fit fit = fit_of(candidate, *reading, question_, Basis::Adapted);
    Bound call = call_of(fit);
    if (is_settled(call)) return;
    if (!judge->finds_the_same(asked, restated, one.deposit().is(Body::Kind::Text))) {
      one.objection =
          fmt::format("it would answer \"{}\", and the judge finds that this asks something else",
                      excerpt(fit.restated, 400));
      return;
    }
    one.objection = objection_to_its_kind(*judge, question_.text(), fit);
    if (!one.objection.empty()) return;
    settled_.push_back(std::move(call));
    fitting_.explanation.push_back(fmt::format("{} asks the same in other words.", fit.deposit.id));
    fitting_.fits.push_back(std::move(fit));
  }

  void name_the_nearest() {
    for (const Contender& one : contenders_) {
      if (one.near.score() < kLeastNear) break;
      if (fitting_.near.empty() && fitting_.fits.empty()) {
        const bool lacks_values =
            one.grounding && one.objection.empty() && one.grounding->lacking() > 0;
        fitting_.explanation.push_back(
            fmt::format("The nearest, {}, does not fit: {}.", one.deposit().id,
                        !one.objection.empty() ? one.objection
                        : lacks_values         ? "the question lacks some of its values"
                                               : "only a judge reads other words"));
        for (const std::string& doubt :
             one.candidate ? one.candidate->signature.doubts : std::vector<std::string>())
          fitting_.explanation.push_back(fmt::format("Its {}.", doubt));
      }
      if (std::ranges::count(fitting_.near, one.deposit().key, &Deposit::key) == 0)
        fitting_.near.push_back(one.deposit());
    }
  }

  Session& session_;
  Question& question_;
  const FitOptions& options_;
  deposits::Search search_;
  std::list<Contender> contenders_;  // Nearest first. A grounding refers to its candidate.
  std::vector<Bound> settled_;       // The calls that fit already, or were rejected.
  std::set<std::string> judged_;
  Fitting fitting_;
};

}  // namespace

std::optional<Candidate> candidate_of(Session& session, const deposits::Example& example,
                                      const FitOptions& options) {
  Signature signature =
      signature_of(session.library(), example.deposit, limits_of(session), options.may_run);
  std::optional<Template> wording =
      example.confirmed ? template_of(signature, example.pattern()) : signature.question;
  if (!wording) return std::nullopt;
  return Candidate{example.deposit, std::move(signature), std::move(*wording)};
}

Fitting fit_other_words(Session& session, Question& question, const FitOptions& options) {
  return OtherWords(session, question, options).run();
}

}  // namespace kvgraft::knowledge
