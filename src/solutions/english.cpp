#include "solutions/english.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "library/words.h"

namespace kvgraft::knowledge::english {
namespace {

constexpr std::string_view kFillers =
    "a all also am an and any are as at be been being by calculate can compute could currently d "
    "determine did do does exactly find for from give given had has have having he hello her hi "
    "him his how i if in into is it its just know like list ll located m may me might much must my "
    "name need of on our please re s shall she should show so some tell thanks that the their them "
    "then there these this those through to us ve want was we were what which who whom whose will "
    "with within would you your";

/// The first word of each group names it.
constexpr std::string_view kOperators[] = {
    "most largest biggest greatest highest longest tallest maximum max top",
    "least smallest lowest shortest fewest minimum min",
    "more greater larger bigger higher longer taller additional extra above >",
    "less fewer smaller lower shorter below under <",
    "not no never without except excluding t cannot",
    "total sum combined altogether together overall",
    "average mean",
    "each every per apiece",
    "left remaining remain remains",
    "before earlier ago",
    "after later",
    "count many number",
    "+ plus",
    "- minus −",
    "* times multiplied product ×",
    "/ divided ÷",
    "^ power",
    "or",
};

constexpr std::string_view kUnits[] = {
    "$ dollar dollars usd",
    "€ euro euros",
    "£",
    "¢ cent cents",
    "% percent percentage",
    "seconds sec secs",
    "minute minutes mins",
    "hour hours hr hrs h hourly",
    "day days daily",
    "week weeks weekly",
    "month months monthly",
    "year years yearly annual annually",
    "mm millimeter millimeters millimetre millimetres",
    "cm centimeter centimeters centimetre centimetres",
    "meter meters metre metres m",
    "km kilometer kilometers kilometre kilometres",
    "inch inches",
    "foot feet ft",
    "yard yards",
    "mile miles",
    "acre acres",
    "mg milligram milligrams",
    "gram grams g",
    "kg kilogram kilograms kilo kilos",
    "ounce ounces oz",
    "pound pounds lb lbs",
    "ton tons tonnes",
    "ml milliliter milliliters millilitre millilitres",
    "liter liters litre litres",
    "cup cups",
    "gallon gallons",
    "degree degrees °",
    "celsius",
    "fahrenheit",
    "calorie calories",
    "hundred hundreds",
    "thousand thousands",
    "million millions",
    "billion billions",
};

constexpr std::pair<std::string_view, std::string_view> kOpposites[] = {
    {"most", "least"},
    {"more", "less"},
    {"before", "after"},
    {"first oldest earliest", "last latest newest youngest"},
    {"increase rise raise gain grow", "decrease fall drop reduce shrink"},
    {"add create insert", "remove delete subtract"},
    {"buy bought purchase", "sell sold"},
    {"win won", "lose lost"},
    {"enable activate", "disable deactivate off"},
    {"start open begin", "stop close end"},
    {"import", "export"},
    {"upload", "download"},
    {"encrypt encode", "decrypt decode"},
    {"even", "odd"},
};

using Names = std::map<std::string_view, std::string_view>;

Names names_of(std::span<const std::string_view> groups) {
  Names names;
  for (std::string_view group : groups) {
    const std::string_view name = group.substr(0, group.find(' '));
    while (!group.empty()) {
      const std::string_view word = group.substr(0, group.find(' '));
      names.emplace(word, name);
      group.remove_prefix(std::min(word.size() + 1, group.size()));
    }
  }
  return names;
}

std::string_view name_in(const Names& names, std::string_view word) {
  const auto found = names.find(word);
  return found == names.end() ? "" : found->second;
}

}  // namespace

bool is_filler(std::string_view word) { return is_one_of(word, kFillers); }

std::string_view operator_name(std::string_view word) {
  static const Names names = names_of(kOperators);
  return name_in(names, word);
}

std::string_view unit_name(std::string_view word) {
  static const Names names = names_of(kUnits);
  return name_in(names, word);
}

bool are_opposites(std::string_view one, std::string_view other) {
  // Opposites are numbered 2n and 2n + 1.
  static const auto sides = [] {
    std::map<std::string, size_t, std::less<>> numbered;
    size_t side = 0;
    for (const auto& [ours, theirs] : kOpposites) {
      for (const std::string_view words : {ours, theirs}) {
        for (const std::string_view word : split_words(words)) {
          numbered.emplace(operator_name(word).empty() ? stem(word) : std::string(word), side);
        }
        ++side;
      }
    }
    return numbered;
  }();
  if (one.size() > other.size()) std::swap(one, other);
  const bool is_negated = one.size() >= 3 && other.ends_with(one) &&
                          is_one_of(other.substr(0, other.size() - one.size()), "de dis non un");
  const auto first = sides.find(one);
  const auto second = sides.find(other);
  return is_negated ||
         (first != sides.end() && second != sides.end() && (first->second ^ 1U) == second->second);
}

std::string stem(std::string_view word) {
  constexpr size_t kShortest = 3;
  for (const std::string_view ending : {"ies", "ing", "ed", "es", "s", "e"}) {
    if (!word.ends_with(ending) || word.size() < ending.size() + kShortest) continue;
    word.remove_suffix(ending.size());
    return std::string(word) + (ending == "ies" ? "y" : "");
  }
  return std::string(word);
}

}  // namespace kvgraft::knowledge::english
