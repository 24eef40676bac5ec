#include "deposits/signature.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "values/mentions.h"
#include "values/numbers.h"
#include "values/numerals.h"

namespace kvgraft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Span, begin, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Edit, span, text)

namespace knowledge {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Column, table, expression)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Place, span, spelling, syntax, before, after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, name, type, example, unit, converts, is_whole,
                                   minimum, maximum, choices, columns, looks_like, places,
                                   is_a_part)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hole, parameter, span, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Template, text, holes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Signature, parameters, question, constants, rivals, doubts)

namespace {

/// Raise it whenever signatures are derived or stored in another way.
constexpr std::string_view kSignatureVersion = "2 ";

std::optional<std::string> day_of_period(std::string_view value, Place::Spelling spelling) {
  constexpr std::string_view kFirstDay = "0000-01-01";
  const auto first = parse_day(
      fmt::format("{}{}", value, kFirstDay.substr(std::min(value.size(), kFirstDay.size()))));
  if (!first) return std::nullopt;
  if (spelling == Place::Spelling::FirstDay) return to_string(*first);
  const Day last = value.size() == 4   ? Day(first->year() / 12 / 31)
                   : value.size() == 7 ? Day(first->year() / first->month() / std::chrono::last)
                                       : *first;
  return to_string(days_after(last, spelling == Place::Spelling::DayAfter ? 1 : 0));
}

}  // namespace

std::optional<std::string> spelled(std::string_view value, Place::Spelling spelling) {
  using enum Place::Spelling;
  std::string text(value);
  switch (spelling) {
    case Plain:
      return text;
    case Hundredths:
    case Hundredfold:
      return scaled(value, spelling == Hundredths ? 0.01 : 100);
    case NextYear:
      return fmt::format("{}", parse_number(value).value_or(0) + 1);
    case Year:
      return text.substr(0, 4);
    case Month:
    case Day:
      return text.substr(spelling == Month ? 5 : 8, 2);
    case Hour:
    case Minute:
      return text.size() == 5 ? std::optional(text.substr(spelling == Hour ? 0 : 3, 2))
                              : std::nullopt;
    case WholeHour:
      return text.substr(2) == ":00" ? std::optional(text.substr(0, 2)) : std::nullopt;
    case LowerCase:
    case UpperCase:
      // As SQLite's own `lower` and `upper` do, this leaves other letters alone.
      for (char& byte : text) {
        if (spelling == LowerCase ? is_upper(byte) : is_lower(byte)) byte ^= 'a' ^ 'A';
      }
      return text;
    default:
      return day_of_period(value, spelling);
  }
}

bool Parameter::is_free_text() const {
  return (type == Type::Text && !is_listed() && looks_like == Mention::Type::Name) ||
         (type == Type::List && example.starts_with("[\""));
}

std::string Template::filled(std::span<const std::string> texts) const {
  std::vector<Edit> edits;
  for (const Hole& hole : holes) {
    if (!texts[hole.parameter].empty()) edits.push_back({hole.span, texts[hole.parameter]});
  }
  return edited(text, std::move(edits));
}

const Hole* Template::hole_of(size_t parameter) const {
  const auto found = std::ranges::find(holes, parameter, &Hole::parameter);
  return found == holes.end() ? nullptr : &*found;
}

Arguments Signature::example() const {
  Arguments arguments;
  for (const Parameter& parameter : parameters) arguments.push_back(parameter.example);
  return arguments;
}

std::string Signature::with_names(const Template& wording) const {
  return restated(wording, Arguments(parameters.size()));
}

std::string Signature::restated(const Template& wording, const Arguments& arguments) const {
  std::vector<std::string> texts;
  for (size_t i = 0; i < parameters.size(); ++i) {
    std::string& text = texts.emplace_back(arguments[i]);
    if (text == parameters[i].example) {
      text.clear();
    } else if (text.empty()) {
      text = '{' + parameters[i].name + '}';
    } else if (parameters[i].type == Parameter::Type::List) {
      std::erase_if(text, [](char byte) { return byte == '[' || byte == ']' || byte == '"'; });
    }
  }
  return wording.filled(texts);
}

Json Signature::json_of(const Arguments& arguments) const {
  Json json = Json::object();
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::string& text = arguments[i];
    if (text.empty()) continue;
    const Parameter::Type type = parameters[i].type;
    const bool is_bare = type == Parameter::Type::Number || type == Parameter::Type::List;
    const Json value = is_bare ? Json::parse(text, nullptr, false) : Json(text);
    // A whole number beyond 64 bits would lose its digits.
    const bool is_rounded = value.is_number_float() && text.find_first_of(".eE") == text.npos;
    json[parameters[i].name] = value.is_discarded() || is_rounded ? Json(text) : value;
  }
  return json;
}

Json Signature::schemas() const {
  constexpr std::array kFormats = {"", "", "date", "month", "time", ""};
  Json json = Json::object();
  for (const Parameter& parameter : parameters) {
    Json& schema = json[parameter.name];
    schema["type"] = parameter.type == Parameter::Type::List     ? "array"
                     : parameter.type != Parameter::Type::Number ? "string"
                     : parameter.is_whole                        ? "integer"
                                                                 : "number";
    const std::string_view format = kFormats.at(static_cast<size_t>(parameter.type));
    if (!format.empty()) schema["format"] = format;
    if (!parameter.unit.empty()) schema["unit"] = parameter.unit;
    if (parameter.minimum > Parameter().minimum) schema["minimum"] = parameter.minimum;
    if (parameter.maximum < Parameter().maximum) schema["maximum"] = parameter.maximum;
    if (!parameter.choices.empty()) schema["enum"] = parameter.choices;
    for (const auto& [table, expression] : parameter.columns)
      schema["columns"].push_back(Json::array({table, expression}));
  }
  return json;
}

std::optional<std::string> objection_to(const Parameter& parameter, std::string_view value) {
  const auto must = [&](const auto& what) {
    return fmt::format("{} must be {}, not {}", parameter.name, what, excerpt(value));
  };
  const double number = parse_number(value).value_or(0);
  const bool is_a_number = parameter.type == Parameter::Type::Number;
  const auto is_it = [&](const std::string& choice) {
    return is_a_number ? parse_number(choice) == number : choice == value;
  };
  if (!parameter.choices.empty() && std::ranges::none_of(parameter.choices, is_it))
    return must(excerpt(fmt::format("one of {}", fmt::join(parameter.choices, ", ")), 400));
  for (const Place& place : parameter.places) {
    if (!spelled(value, place.spelling)) return must("like " + parameter.example);
    const bool is_a_pattern = (place.before + place.after).find('%') != std::string::npos;
    if (is_a_pattern && value.find_first_of("%_") != value.npos) return must("free of % and _");
  }
  if (!is_a_number) return std::nullopt;
  if (!std::isfinite(number)) return must("finite");
  if (parameter.is_whole && number != std::floor(number)) return must("a whole number");
  if (number < parameter.minimum) return must(fmt::format("at least {}", parameter.minimum));
  if (number > parameter.maximum) return must(fmt::format("at most {}", parameter.maximum));
  return std::nullopt;
}

std::optional<Template> template_of(const Signature& signature, std::string pattern) {
  Template found{std::move(pattern)};
  const Folded folded(found.text);
  const std::vector<Mention> mentions = find_mentions(folded, today_or(""));
  for (size_t index = 0; index < signature.parameters.size(); ++index) {
    const Parameter& parameter = signature.parameters[index];
    const Hole* own = signature.question.hole_of(index);
    if (own == nullptr) continue;
    std::vector<Hole> holes;
    if (parameter.type == Parameter::Type::Text || parameter.is_free_text()) {
      for (const Span span : folded.find(fold(own->span.in(signature.question.text))))
        holes.push_back({index, span});
    } else {
      for (const Mention& one : mentions) {
        if (one.value == parameter.example &&
            (one.standing != Mention::Standing::Part || parameter.is_a_part))
          holes.push_back({index, one.span, one.end});
      }
    }
    std::erase_if(holes, [&](const Hole& hole) {
      return std::ranges::any_of(found.holes,
                                 [&](const Hole& other) { return other.span.overlaps(hole.span); });
    });
    if (holes.empty()) return std::nullopt;
    // Parameters with equal values take their holes in turn.
    const bool has_a_twin =
        std::ranges::count(signature.parameters, parameter.example, &Parameter::example) > 1;
    found.holes.insert(found.holes.end(), holes.begin(),
                       has_a_twin ? holes.begin() + 1 : holes.end());
  }
  std::ranges::sort(found.holes, {}, [](const Hole& hole) { return hole.span.begin; });
  return found;
}

std::string to_string(const Signature& signature) {
  return std::string(kSignatureVersion) + nlohmann::json(signature).dump();
}

std::optional<Signature> parse_signature(std::string_view stored) try {
  if (!stored.starts_with(kSignatureVersion)) return std::nullopt;
  return nlohmann::json::parse(stored.substr(kSignatureVersion.size())).get<Signature>();
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

}  // namespace knowledge
}  // namespace kvgraft
