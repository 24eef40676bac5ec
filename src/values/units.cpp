#include "values/units.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unicode/measunit.h>

#include <cmath>
#include <ranges>

#include "base/text.h"
#include "library/words.h"
#include "values/languages.h"
#include "values/numbers.h"

namespace kvgraft::knowledge {
namespace {

constexpr const char* kUnitNames = "ICUDATA-unit";
constexpr const char* kKindsOfUnit[] = {"area",   "digital", "duration",    "energy",
                                        "length", "mass",    "power",       "pressure",
                                        "speed",  "volume",  "temperature", "concentr"};
/// ICU knows only full names, such as "US dollars". The first word here is the code.
constexpr std::string_view kCurrencies[] = {
    "USD $ dollar dollars", "EUR € euro euros", "GBP £", "JPY ¥", "CHF", "cent ¢ cents"};

class UnitTable {
 public:
  UnitTable() {
    for (const char* table : {"unitConstants", "convertUnits"}) {
      for_each_text(nullptr, "units", {table}, [&](auto keys, std::string text) {
        definitions_[fmt::format("{}", fmt::join(keys, "."))] = std::move(text);
      });
    }
    for (const char* kind : kKindsOfUnit) add_names("en", "unitsShort", kind);
    add_names("root", "unitsShort", "duration");
    for (const char* language : kLanguages) {
      for (const char* kind : kKindsOfUnit) add_names(language, "units", kind);
    }
    // Their full names are the short ones, which ICU keeps only once.
    for (const char* language : {"zh", "ja"}) {
      for (const char* kind : kKindsOfUnit) add_names(language, "unitsShort", kind);
    }
    for (const std::string_view names : kCurrencies) {
      const std::string code(names.substr(0, names.find(' ')));
      const Unit& unit = units_[code] = {code, code == "cent" ? code : "money"};
      for (const auto name : std::views::split(names, ' '))
        add_name({name.begin(), name.end()}, unit);
    }
  }

  WrittenUnit at(const Folded& text, size_t at) const {
    const auto [spellings, end] = names_.at(text, at);
    if (spellings == nullptr) return {};
    // "MB" is not "Mb", but "KG" is "kg".
    const auto exact = std::ranges::find(*spellings, Span{at, end}.in(text.original()),
                                         &Spellings::value_type::first);
    return {(exact == spellings->end() ? spellings->front() : *exact).second, end};
  }

  const Unit* identified(std::string_view name) const {
    const auto found = units_.find(name);
    return found == units_.end() || found->second.dimension.empty() ? nullptr : &found->second;
  }

 private:
  using Spellings = std::vector<std::pair<std::string, const Unit*>>;

  void add_names(const char* locale, const char* width, const char* kind) {
    for_each_text(kUnitNames, locale, {width, kind}, [&](auto keys, const std::string& pattern) {
      if (!pattern.starts_with("{0}") || keys.back() == "per") return;
      const auto [unit, is_new] = units_.try_emplace(std::string(keys.front()));
      if (is_new) unit->second = defined(unit->first);
      if (unit->second.dimension.empty()) return;
      const std::string name = collapse_spaces(pattern.substr(3));
      add_name(name, unit->second);
      if (width == std::string_view("unitsShort") && name.size() > 1)
        add_name(name + 's', unit->second);
    });
  }

  void add_name(const std::string& name, const Unit& unit) {
    Spellings& spellings = names_.add(name);
    if (std::ranges::count(spellings, name, &Spellings::value_type::first) == 0)
      spellings.emplace_back(name, &unit);
  }

  /// ICU writes a factor as products on either side of one slash.
  double evaluate(std::string_view formula) const {
    double value = 1;
    bool divides = false;
    for (size_t at = 0, end = 0; at < formula.size(); at = end + 1) {
      end = std::min(formula.find_first_of("*/", at), formula.size());
      const std::string_view term = trim(formula.substr(at, end - at));
      const double factor = parse_number(term).value_or(evaluate_named(term));
      value = divides ? value / factor : value * factor;
      divides |= formula.substr(end).starts_with('/');
    }
    return formula.empty() ? 0 : value;
  }

  std::string_view definition(std::string_view name) const {
    const auto found = definitions_.find(name);
    return found == definitions_.end() ? std::string_view() : found->second;
  }
  double evaluate_named(std::string_view name) const { return evaluate(definition(name)); }

  /// Its dimension is empty if ICU cannot convert it.
  Unit defined(const std::string& name) const {
    UErrorCode status = U_ZERO_ERROR;
    const auto [parts, count] =
        icu::MeasureUnit::forIdentifier(name, status).splitToSingleUnits(status);
    Unit unit{.name = name, .factor = 1};
    icu::MeasureUnit base;
    for (int32_t i = 0; i < count; ++i) {
      const int32_t power = parts[i].getDimensionality(status);
      const auto prefix = parts[i].getPrefix(status);
      const std::string simple = parts[i]
                                     .withPrefix(icu::UMEASURE_PREFIX_ONE, status)
                                     .withDimensionality(1, status)
                                     .getIdentifier();
      const double scale = std::pow(umeas_getPrefixBase(prefix), umeas_getPrefixPower(prefix));
      unit.factor *= std::pow(scale * evaluate_named(simple + ".factor"), power);
      unit.offset = evaluate_named(simple + ".offset");
      const auto target = icu::MeasureUnit::forIdentifier(definition(simple + ".target"), status);
      for (int32_t times = 0; times < std::abs(power); ++times)
        base = base.product(power > 0 ? target : target.reciprocal(status), status);
    }
    if (U_SUCCESS(status) && std::isnormal(unit.factor)) unit.dimension = base.getIdentifier();
    return unit;
  }

  std::map<std::string, std::string, std::less<>> definitions_;
  std::map<std::string, Unit, std::less<>> units_;
  Lexicon<Spellings> names_;
};

const UnitTable& unit_table() {
  static const UnitTable kTable;
  return kTable;
}

}  // namespace

WrittenUnit unit_at(const Folded& text, size_t at) {
  if (text.from(at).starts_with(' ') || text.from(at).starts_with('-')) at = text.advance(at, 1);
  // Before another word, "in" is seldom an inch.
  if (text.from(at).starts_with("in ")) return {};
  return unit_table().at(text, at);
}

const Unit* unit_called(std::string_view name) {
  const auto [unit, end] = unit_table().at(Folded(name), 0);
  return end == name.size() ? unit : unit_table().identified(name);
}

bool names_a_unit(std::string_view name) {
  // After a number, these more often mean thousands, millions or the afternoon.
  if (name.empty() || is_one_of(name, "K M B G T mil pm")) return false;
  // A symbol must have its own case, as "Mg" is not "mg".
  bool is_known =
      (name.size() > 2 || name == "$" || (name[0] & 0x80) != 0) && unit_called(name) != nullptr;
  for (const char* width : {"unitsShort", "units"}) {
    for (const char* locale : {"root", "en"}) {
      if (is_known) return true;
      for_each_text(kUnitNames, locale, {width}, [&](auto keys, const std::string& pattern) {
        is_known |= keys.size() == 3 && keys[0] != "compound" && keys[0] != "coordinate" &&
                    pattern.starts_with("{0}") && collapse_spaces(pattern.substr(3)) == name;
      });
    }
  }
  return is_known;
}

const Unit* currency_before(std::string_view text) {
  for (const std::string_view sign : kCurrencySigns) {
    if (text.ends_with(sign)) return unit_called(sign);
  }
  return nullptr;
}

std::string converted(std::string_view number, const Unit& from, const Unit& to) {
  const double base = parse_number(number).value_or(0) * from.factor + from.offset;
  const double rounded = std::round((base - to.offset) / to.factor * 1e12) / 1e12 + 0.0;
  return fmt::format("{:.10g}", rounded);
}

}  // namespace kvgraft::knowledge
