#include "answering/plan.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "answering/guess.h"
#include "answering/label.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "deposits/declared.h"
#include "documents/route.h"
#include "fit/other_words.h"
#include "learning/examples.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

Plan plan_for(Session& session, ModelJudge* judge, std::string_view question,
              const AskOptions& options, Fitting fitting) {
  std::vector<Fit>& fits = fitting.fits;
  std::optional<Bar> bar;
  std::optional<Source> barred;
  std::erase_if(fits, [&](const Fit& fit) {
    std::optional<Bar> its = bar_to(session.library(), fit);
    if (!its) return false;
    bar = std::move(its);
    barred = fit.deposit.source();
    return true;
  });
  if (fits.empty()) {
    const bool goes_on = !bar || (bar->has_lapsed && !question.empty());
    Plan other = goes_on
                     ? plan_without_deposit(session, judge, question, options, std::move(fitting))
                     : Plan{Plan::Decline(), Route{.explanation = std::move(fitting.explanation)}};
    if (!bar) return other;
    other.caution = bar->why;
    other.route.nearest = barred;
    if (std::holds_alternative<Plan::Decline>(other.step)) other.step = Plan::Decline{bar->why};
    return other;
  }
  Plan chosen{.route = Route{.explanation = std::move(fitting.explanation)}};
  std::ranges::copy(fits.front().notes, std::back_inserter(chosen.route.explanation));
  const bool is_whole = fits.front().missing().empty();
  (is_whole ? chosen.route.source : chosen.route.nearest) = fits.front().deposit.source();
  if (is_whole) {
    chosen.step = Plan::Run{std::move(fits)};
  } else {
    chosen.step = Plan::AskBack{std::move(fits.front())};
  }
  return chosen;
}

/// A text is read as it would be in a question, and must be that value and no more.
Option argument_for(const Candidate& candidate, const Parameter& parameter, const Json& given,
                    Question& text) {
  const Span all{0, text.text().size()};
  const auto is_an_item = [&](const Json& item) {
    return parameter.is_free_text() ? item.is_string() : item.is_number();
  };
  if ((given.is_array() && parameter.type == Parameter::Type::List &&
       std::ranges::all_of(given, is_an_item)) ||
      (given.is_number() && parameter.type == Parameter::Type::Number))
    return {.value = argument_text(given)};
  if (given.is_primitive() && parameter.type == Parameter::Type::Text && !parameter.is_listed())
    return {Mention{.span = all}, text.text()};
  if (given.is_string() && parameter.is_free_text()) return free_text(parameter, text.text(), all);
  for (Option& option :
       given.is_primitive() ? text.options(candidate.deposit, parameter) : std::vector<Option>()) {
    const Mention& one = option.mention;
    const bool has_a_sign =
        one.unit != nullptr && currency_before(text.text().substr(0, one.span.begin)) != nullptr;
    if ((one.span.begin == 0 || has_a_sign) && one.end == all.end && !one.is_misspelled)
      return std::move(option);
  }
  if (const auto obstacle = text.obstacle_to(candidate.deposit))
    fail(ErrorKind::InvalidInput, "{}", *obstacle);
  const std::string like = parameter.columns.empty()
                               ? "like " + parameter.example
                               : "a value of " + parameter.columns[0].expression;
  fail(ErrorKind::InvalidInput, "{}",
       (parameter.choices.empty() ? std::nullopt : objection_to(parameter, text.text()))
           .value_or(
               fmt::format("{} must be {}, not {}", parameter.name, like, excerpt(text.text()))));
}

}  // namespace

FitOptions fit_options(const AskOptions& options, ModelJudge& judge) {
  return {.today = today_or(options.today),
          .may_run = options.run_programs,
          .judge = [&judge] { return judge.get(); },
          .history = options.history};
}

Plan plan(Session& session, ModelJudge& judge, std::string_view question, const AskOptions& options,
          bool judges_passages) {
  const FitOptions how = fit_options(options, judge);
  if (options.via == Via::Bare) {
    return options.only_known ? Plan{Plan::Decline{"No deposit answers this question."}} : Plan();
  }
  return plan_for(session, judges_passages ? &judge : nullptr, question, options,
                  options.within.empty() ? fit_question(session, question, how) : Fitting());
}

Plan plan_by_wording(Session& session, std::string_view question, const AskOptions& options) {
  const FitOptions how{
      .today = today_or(options.today), .may_run = options.run_programs, .by_wording_alone = true};
  return plan_for(session, nullptr, question, options, fit_question(session, question, how));
}

Plan plan_without_deposit(Session& session, ModelJudge* judge, std::string_view question,
                          const AskOptions& options, Fitting fitting) {
  std::vector<Deposit>& near = fitting.near;
  Plan chosen{Plan::Decline{"No deposit answers this question."},
              Route{.explanation = std::move(fitting.explanation)}};
  chosen.is_a_miss = true;
  Route& route = chosen.route;
  if (!near.empty()) route.nearest = near.front().source();
  if (!near.empty() && near.front().is(Body::Kind::Query)) chosen.file = near.front().path;
  // Without its file, a deposit cannot even tell which of a question's words are values.
  std::optional<std::string> lack = near.empty() ? std::nullopt : near.front().lack_of_file();
  if (!lack) lack = std::move(fitting.obstacle);
  if (lack) chosen.step = Plan::Decline{*lack};
  if (options.only_known) return chosen;

  documents::Routed found =
      documents::route(session, question, options.history, options.within, options.passages);
  std::ranges::move(found.explanation, std::back_inserter(route.explanation));
  const auto get_judge = [&] { return judge != nullptr ? judge->get() : nullptr; };
  if (found.needs_a_judge && get_judge() == nullptr) found.passages.clear();
  const bool insists = options.via != Via::Auto && options.within.empty();
  const bool may_guess = !near.empty() && options.run_programs;
  const bool may_imitate = may_guess && near.front().is(Body::Kind::Program) &&
                           is_a_worked_example(near.front()) && options.history.empty() &&
                           asks_for_a_number(question);
  std::optional<tables::AddedTable> table;
  Citation citation;
  if (!found.passages.empty()) {
    table =
        added_table_for(session.library(), question, options, &found.passages.front().source, {});
    if (!table) citation = cite(found, get_judge(), options.history, question, route.explanation);
  }
  if (!table && citation.passages.empty() && !lack && !may_imitate) {
    found.passages.clear();
    table = added_table_for(session.library(), question, options, nullptr, chosen.file);
  }
  if (table) {
    if (!found.passages.empty() && found.passages.front().source.id == table->id)
      route.source = found.passages.front().source;
    route.explanation.push_back(fmt::format("{} is a table, so it is queried.", table->name));
    chosen.file = table->path;
    chosen.step = Plan::GuessQuery{std::move(near), table->id, std::move(found)};
  } else if (!citation.passages.empty()) {
    route.source = citation.passages.front().source;
    chosen.step = Plan::Read{std::move(citation)};
  } else if (auto example = insists ? find_example(session, question) : std::nullopt) {
    route.source = example->source();
    chosen.step = Plan::Imitate{std::move(*example), true};
  } else if (lack) {
    return chosen;
  } else if (may_guess && near.front().is(Body::Kind::Query)) {
    chosen.step = Plan::GuessQuery{std::move(near)};
  } else if (may_imitate) {
    chosen.step = Plan::Imitate{std::move(near.front())};
  } else {
    if (near.empty()) route.explanation.emplace_back("Nothing in the library is relevant.");
    chosen.step = Plan::Bare();
  }
  return chosen;
}

Plan plan_call(Session& session, const Deposit& deposit, const Json& arguments,
               const AskOptions& options) {
  if (!arguments.is_object()) fail(ErrorKind::InvalidInput, "the arguments must be a JSON object");
  if (auto lack = deposit.lack_of_file())
    return {Plan::Decline{*lack}, Route{.nearest = deposit.source()}};
  const FitOptions how{.today = today_or(options.today), .may_run = options.run_programs};
  const Candidate candidate = *candidate_of(session, {deposit}, how);
  const Signature& signature = candidate.signature;
  Question nothing("", how.today, {});
  Fit fit = fit_of(candidate, Reading(signature.parameters.size()), nothing, Basis::Rebound);
  for (const auto& [name, given] : arguments.items()) {
    const auto parameter = std::ranges::find(signature.parameters, name, &Parameter::name);
    if (parameter == signature.parameters.end()) {
      fail(ErrorKind::InvalidInput, "{} has no parameter '{}'; it answers \"{}\"", deposit.id,
           excerpt(name), excerpt(signature.with_names(signature.question), 400));
    }
    const std::string written = given.is_string()
                                    ? std::string(trim(given.get_ref<const std::string&>()))
                                    : dump_json(given);
    if (given.is_null() || written.empty()) continue;
    if (written.size() > kMaxQuestionBytes) fail(ErrorKind::InvalidInput, "{} is too long", name);
    Question text(written, how.today, limits_of(session));
    const Option option = argument_for(candidate, *parameter, given, text);
    if (const auto objection = objection_to(*parameter, option.value))
      fail(ErrorKind::InvalidInput, "{}", *objection);
    take_argument(fit, parameter - signature.parameters.begin(), option, written);
  }
  fit.restated = signature.restated(signature.question, fit.arguments);
  if (fit.arguments == signature.example()) fit.basis = Basis::Recalled;
  return plan_for(session, nullptr, "", options, {.fits = {std::move(fit)}});
}

}  // namespace kvgraft::knowledge
