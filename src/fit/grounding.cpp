#include "fit/grounding.h"

#include <fmt/format.h>

#include <ranges>

#include "base/text.h"
#include "values/mentions.h"
#include "values/numbers.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMostGroundingSteps = 200'000;

/// The two dates of a query that bound a range, the earlier first.
std::vector<size_t> range_of(const Candidate& candidate) {
  const std::vector<Parameter>& parameters = candidate.signature.parameters;
  std::vector<size_t> dates;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].type == Parameter::Type::Date) dates.push_back(i);
  }
  if (dates.size() != 2 || !candidate.deposit.is(Body::Kind::Query)) return {};
  std::ranges::sort(dates, {}, [&](size_t i) { return parameters[i].example; });
  return dates;
}

bool is_inside_a_longer(const Mention& name, std::span<const Mention> names) {
  return std::ranges::any_of(names, [&](const Mention& other) {
    return other.span != name.span && other.span.contains(name.span) && !other.is_misspelled;
  });
}

bool can_share(const Option& one, const Option& other) {
  const bool bound_a_period = one.mention.span == other.mention.span && one.value != other.value &&
                              parse_day(one.value) && parse_day(other.value);
  return bound_a_period || !one.mention.span.overlaps(other.mention.span);
}

}  // namespace

Grounding::Grounding(const Candidate& candidate, Question& question,
                     std::span<const Mention> known_names, std::span<const std::string> wanted)
    : candidate_(candidate), text_(question.text()) {
  gather_options(question, known_names);
  gather_debts(question, known_names);
  for (size_t i = 0; i < options_.size(); ++i) {
    if (std::ranges::count(wanted, candidate.signature.parameters[i].name) == 0) continue;
    for (Option& option : options_[i]) option.agreement += 2;
  }
  Way way;
  const auto sought = static_cast<size_t>(std::ranges::count(is_sought_, true));
  for (search(way, 0); ways_.empty() && lacking_ < sought;) search(way, ++lacking_);
  if (steps_ > kMostGroundingSteps) {
    objection_ = "the question has too many values to tell apart";
  } else if (ways_.empty()) {
    // The last one that no parameter could take says most.
    const Mention* spare = &debts_.back();
    for (const Mention& debt : debts_) {
      const auto takes = [&](const Option& option) {
        return option.mention.span.contains(debt.span);
      };
      if (std::ranges::none_of(options_ | std::views::join, takes)) spare = &debt;
    }
    objection_ = fmt::format("it has no place for {}",
                             excerpt(Span{spare->span.begin, spare->end}.in(text_)));
  }
}

void Grounding::gather_options(Question& question, std::span<const Mention> known_names) {
  const std::vector<size_t> range = range_of(candidate_);
  for (const Parameter& parameter : candidate_.signature.parameters) {
    const size_t index = options_.size();
    const Hole* hole = candidate_.wording.hole_of(index);
    const bool has_digits = std::ranges::any_of(parameter.example, is_digit);
    has_numbers_in_text_ |= hole != nullptr && parameter.is_free_text() && has_digits;
    is_sought_.push_back(hole != nullptr && !parameter.is_free_text());
    std::vector<Option>& options =
        options_.emplace_back(question.options(candidate_.deposit, parameter));
    std::erase_if(options, [&](const Option& option) {
      const Mention& one = option.mention;
      return (one.standing == Mention::Standing::Part && !parameter.is_a_part) ||
             (one.type == Mention::Type::Name && is_inside_a_longer(one, known_names));
    });
    for (const Mention& period :
         std::ranges::count(range, index) > 0 ? question.mentions() : std::vector<Mention>()) {
      if (period.last_day.empty()) continue;
      const std::string day =
          index == range[0] ? *spelled(period.value, Place::Spelling::FirstDay) : period.last_day;
      options.push_back({.mention = period, .value = day, .is_ambiguous = !period.rival.empty()});
    }
    // "For 1 hour" may be told as "for an hour".
    if (hole != nullptr && parameter.example == "1" &&
        (!parameter.unit.empty() || !is_digit(candidate_.wording.text[hole->span.begin]))) {
      options.push_back({Mention{.type = Mention::Type::Number, .is_in_words = true}, "1", -1});
    }
  }
}

void Grounding::gather_debts(Question& question, std::span<const Mention> known_names) {
  const Signature& signature = candidate_.signature;
  const std::vector<std::string> blanks(signature.parameters.size(), "_");
  const std::string literal = candidate_.wording.filled(blanks);
  const Folded wording(literal);
  const std::vector<Mention> in_wording = find_mentions(wording, question.today());
  // The "double" that retells the wording's own "twice" is no argument.
  for (std::vector<Option>& options : options_) {
    std::erase_if(options, [&](const Option& option) {
      const Mention& one = option.mention;
      return one.is_in_words && one.span.end > 0 &&
             std::ranges::count(question.mentions(), one.value, &Mention::value) <=
                 std::ranges::count(in_wording, one.value, &Mention::value);
    });
  }
  const bool takes_parts = std::ranges::any_of(signature.parameters, &Parameter::is_a_part);
  // A rewording may give the 60 of an hour or the 50% of a half, but not in another's place.
  const bool drops_a_number = std::ranges::any_of(in_wording, [&](const Mention& one) {
    return one.standing == Mention::Standing::Certain && !one.is_in_words &&
           std::ranges::count(question.mentions(), one.value, &Mention::value) == 0;
  });
  const auto is_known = [&](const Mention& one) {
    const auto is_it = [&](double constant) {
      const auto value = parse_number(one.value);
      return value == constant || (one.unit != nullptr && one.unit->name == "percent" &&
                                   (value == 100 * constant || value == 100 / constant));
    };
    return std::ranges::count(in_wording, one.value, &Mention::value) > 0 ||
           !wording.find(fold(one.span.in(text_))).empty() ||
           (one.type == Mention::Type::Number && !drops_a_number &&
            std::ranges::any_of(signature.constants, is_it));
  };
  const auto has_parts = [&](const Mention& whole) {
    return std::ranges::any_of(question.mentions(), [&](const Mention& one) {
      return one.standing == Mention::Standing::Part && one.span != whole.span &&
             whole.span.contains(one.span);
    });
  };
  for (const Mention& one : question.mentions()) {
    const bool is_certain =
        one.standing == Mention::Standing::Certain && !(takes_parts && has_parts(one));
    const bool dates_a_query =
        one.is_relative && one.rival.empty() && candidate_.deposit.is(Body::Kind::Query);
    if ((is_certain || dates_a_query || (takes_parts && one.standing == Mention::Standing::Part)) &&
        !is_known(one))
      debts_.push_back(one);
  }
  for (const Mention& name : known_names) {
    if (name.standing == Mention::Standing::Certain && !is_inside_a_longer(name, known_names) &&
        !is_known(name))
      debts_.push_back(name);
  }
}

void Grounding::search(Way& way, size_t may_lack) {
  if (++steps_ > kMostGroundingSteps) return;
  const size_t index = way.size();
  if (index == options_.size()) {
    if (!has_numbers_in_text_ && unpaid_debt(way) != nullptr) return;
    int agreement = 0;
    for (const Option* option : way) agreement += option != nullptr ? option->agreement : 0;
    if (agreement > best_agreement_) ways_.clear();
    if (ways_.empty()) best_agreement_ = agreement;
    if (agreement == best_agreement_) ways_.push_back(way);
    return;
  }
  const auto go_on = [&](const Option* option, size_t then_may_lack) {
    way.push_back(option);
    search(way, then_may_lack);
    way.pop_back();
  };
  if (!is_sought_[index]) return go_on(nullptr, may_lack);
  for (const Option& option : options_[index]) {
    const auto is_apart = [&](const Option* other) {
      return other == nullptr || can_share(option, *other);
    };
    if (std::ranges::all_of(way, is_apart)) go_on(&option, may_lack);
  }
  if (may_lack > 0) go_on(nullptr, may_lack - 1);
}

const Mention* Grounding::unpaid_debt(const Way& way) const {
  const auto debt = std::ranges::find_if(debts_, [&](const Mention& one) {
    // A question may repeat a value.
    return std::ranges::none_of(way, [&](const Option* option) {
      return option != nullptr &&
             (option->mention.span.contains(one.span) || option->mention.value == one.value);
    });
  });
  return debt == debts_.end() ? nullptr : &*debt;
}

Reading Grounding::reading() const {
  Reading reading;
  for (const Option* option : ways_.front())
    reading.push_back(option != nullptr ? std::optional(*option) : std::nullopt);
  return reading;
}

std::vector<const Option*> Grounding::choices_for(size_t parameter) const {
  std::vector<const Option*> choices;
  for (const Way& way : ways_) {
    const Option* option = way[parameter];
    if (option != nullptr && std::ranges::count(choices, option->value, &Option::value) == 0)
      choices.push_back(option);
  }
  return choices;
}

void Grounding::choose(size_t parameter, const Option& option) {
  std::erase_if(ways_, [&](const Way& way) {
    return way[parameter] == nullptr || way[parameter]->value != option.value;
  });
}

std::string Grounding::left_over(const Reading& reading) const {
  Way way;
  for (const std::optional<Option>& option : reading) way.push_back(option ? &*option : nullptr);
  const Mention* debt = unpaid_debt(way);
  return debt != nullptr ? std::string(debt->span.in(text_)) : "";
}

}  // namespace kvgraft::knowledge
