#include "fit/question.h"

#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "values/answers.h"
#include "values/mentions.h"
#include "values/names.h"

namespace kvgraft::knowledge {
namespace {

std::optional<Option> number_option(const Parameter& parameter, const Mention& number,
                                    std::string_view written) {
  const Unit* wanted = unit_called(parameter.unit);
  const bool wants_a_year = wanted == nullptr && looks_like_a_year(parameter.example);
  if (number.is_relative && !wants_a_year) return std::nullopt;
  if (parameter.name == "year" && parameter.minimum > 0 && objection_to(parameter, number.value))
    return std::nullopt;
  Option option{number, number.value};
  // Nobody writes 1.250 for 1.25, and nobody 3.142 for thousands where the example has decimals.
  option.is_ambiguous =
      !number.rival.empty() && number.value != parameter.example &&
      (written.ends_with('0') || parameter.example.find('.') == std::string::npos);
  if (wanted == number.unit) {
    option.agreement =
        wanted != nullptr || (wants_a_year && looks_like_a_year(number.value)) ? 3 : 1;
  } else if (wanted != nullptr && number.unit != nullptr) {
    option.agreement = 2;
    if (wanted->dimension == "money" && number.unit->dimension == "money") return option;
    if (!parameter.converts || !number.unit->converts_to(*wanted)) return std::nullopt;
    option.value = converted(number.value, *number.unit, *wanted);
    option.is_converted = true;
  } else if (parameter.unit == "percent" && number.value.starts_with("0.")) {
    if (!number.is_in_words) return std::nullopt;
    option.value = scaled(number.value, 100);  // "Half"
  }
  return option;
}

std::optional<Option> option_for(const Parameter& parameter, const Mention& mention,
                                 std::string_view question) {
  using Type = Parameter::Type;
  const std::string_view written = mention.span.in(question);
  if (parameter.type == Type::Text) {
    const bool is_like = mention.type == parameter.looks_like;
    return is_like ? std::optional(Option{mention, std::string(written)}) : std::nullopt;
  }
  if (mention.type == Mention::Type::Number && parameter.type == Type::Number)
    return number_option(parameter, mention, written);
  if (mention.type == Mention::Type::Number && parameter.type == Type::List && !mention.is_relative)
    return Option{mention, '[' + mention.value + ']', -1};
  const bool is_like = (mention.type == Mention::Type::List && parameter.type == Type::List) ||
                       (mention.type == Mention::Type::Date && parameter.type == Type::Date) ||
                       (mention.type == Mention::Type::Month && parameter.type == Type::Month) ||
                       (mention.type == Mention::Type::Time && parameter.type == Type::Time);
  if (!is_like) return std::nullopt;
  return Option{.mention = mention,
                .value = mention.value,
                .agreement = 1,
                .is_ambiguous = !mention.rival.empty()};
}

}  // namespace

Option free_text(const Parameter& parameter, std::string_view question, Span span) {
  const std::string text(span.in(question));
  if (parameter.type != Parameter::Type::List) return {Mention{.span = span}, text};
  std::string items;
  for (const auto item : std::views::split(text, ','))
    items += (items.empty() ? "" : ", ") + dump_json(trim({item.begin(), item.end()}));
  return {Mention{.span = span}, '[' + items + ']'};
}

Question::Question(std::string text, Day today, Limits limits)
    : text_(std::move(text)), folded_(text_), today_(today), limits_(std::move(limits)) {}

const std::vector<Mention>& Question::mentions() {
  if (!mentions_) mentions_ = find_mentions(folded_, today_);
  return *mentions_;
}

std::vector<Mention> Question::names(const Deposit& deposit, const Parameter& parameter) {
  std::vector<Mention> all;
  if (parameter.type != Parameter::Type::Text) return all;
  if (!parameter.choices.empty()) {
    NameFinder finder(folded_);
    for (const std::string& choice : parameter.choices) finder.offer(choice);
    all = std::move(finder).names();
  }
  for (const Column& column : deposit.lack_of_file() ? std::vector<Column>() : parameter.columns) {
    const auto [names, is_new] = in_columns_.try_emplace({deposit.path, column});
    if (is_new) names->second = names_in(deposit.path, column);
    for (const Mention& name : names->second) {
      if (std::ranges::count(all, name.span, &Mention::span) == 0) all.push_back(name);
    }
  }
  return all;
}

std::vector<Mention> Question::names_in(const std::filesystem::path& file,
                                        const Column& column) try {
  // A file that is locked would keep us waiting again.
  if (obstacles_.contains(file) && !files_.contains(file)) return {};
  NameFinder finder(folded_);
  files_.try_emplace(file, file, limits_).first->second.offer_texts(column, finder);
  return std::move(finder).names();
} catch (const Error& error) {
  if (!error.is_bad_input()) throw;
  obstacles_.try_emplace(file, error.what());
  return {};
}

std::optional<std::string> Question::obstacle_to(const Deposit& deposit) const {
  const auto obstacle = obstacles_.find(deposit.path);
  if (obstacle == obstacles_.end()) return std::nullopt;
  return fmt::format("{} gives no answer: {}.", deposit.id, obstacle->second);
}

std::vector<Option> Question::options(const Deposit& deposit, const Parameter& parameter) {
  std::vector<Option> options;
  for (const Mention& name : names(deposit, parameter))
    options.push_back({name, name.value, name.is_misspelled ? 0 : 1});
  const size_t listed = options.size();
  for (const Mention& mention : parameter.is_free_text() ? std::vector<Mention>() : mentions()) {
    const auto is_it = [&](const Option& name) { return name.mention.span == mention.span; };
    if (std::ranges::any_of(std::span(options).first(listed), is_it)) continue;
    if (auto option = option_for(parameter, mention, text_)) options.push_back(std::move(*option));
  }
  return options;
}

}  // namespace kvgraft::knowledge
