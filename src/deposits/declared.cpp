#include "deposits/declared.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/fields.h"
#include "base/json.h"
#include "base/text.h"
#include "values/mentions.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMostParameters = 32;

bool is_a_variable(std::string_view name) {
  const auto belongs = [](char byte) {
    return is_lower(byte) || is_upper(byte) || is_digit(byte) || byte == '_' || (byte & 0x80) != 0;
  };
  return !name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, belongs);
}

Parameter::Type type_of(const Json& value) {
  using enum Parameter::Type;
  if (!value.is_string()) return value.is_array() ? List : Number;
  const std::string text = value;
  const auto moment = moment_at(Folded(text), 0, today_or(""));
  if (!moment || moment->value != text) return Text;
  return moment->type == Mention::Type::Date    ? Date
         : moment->type == Mention::Type::Month ? Month
                                                : Time;
}

void read_schema(Fields schema, Parameter& parameter) {
  using enum Parameter::Type;
  const std::string type = schema.one_of("type", {"", "number", "integer", "string", "array"});
  const std::string format = schema.one_of("format", {"", "date", "month", "time", "email", "uri"});
  const bool is_a_string = parameter.type != Number && parameter.type != List;
  if (!type.empty() &&
      (type == "string" ? !is_a_string : parameter.type != (type == "array" ? List : Number)))
    schema.refuse("type", "is not that of its argument");
  for (const auto& [name, wanted] : {std::pair("date", Date), {"month", Month}, {"time", Time}}) {
    if (format == name && parameter.type != wanted)
      schema.refuse("format", "needs an argument like 2027-03-15, 2027-03 or 09:30");
  }
  parameter.is_whole = type == "integer";
  const Parameter widest;
  const auto bound = [&](const char* name) {
    return schema.number(name, widest.minimum, widest.maximum);
  };
  parameter.minimum = bound("minimum").value_or(widest.minimum);
  parameter.maximum = bound("maximum").value_or(widest.maximum);
  if (const auto above = bound("exclusiveMinimum"))
    parameter.minimum = std::nextafter(*above, HUGE_VAL);
  if (const auto below = bound("exclusiveMaximum"))
    parameter.maximum = std::nextafter(*below, -HUGE_VAL);
  if (const Json* choices = schema.array("enum")) {
    for (const Json& choice : *choices) parameter.choices.push_back(argument_text(choice));
    if (is_a_string) parameter.type = Text;
  }
  // Whoever writes a schema without a unit has not said that one converts.
  const std::optional<std::string> unit = schema.string("unit");
  parameter.converts = unit.has_value();
  if (const Unit* known = unit ? unit_called(*unit) : nullptr) parameter.unit = known->name;
  schema.ignore({"description", "title", "examples", "default", "items"});
  schema.refuse_the_rest();
}

Template filled_in(std::string_view question, std::span<const Parameter> parameters) {
  Template filled;
  for (size_t at = 0; at < question.size();) {
    const size_t close = question[at] == '{' ? question.find_first_of("{}", at + 1) : question.npos;
    const std::string_view name = question.substr(at + 1, close - at - 1);
    if (close == question.npos || question[close] == '{' || !is_a_variable(name)) {
      filled.text += question[at++];
      continue;
    }
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    if (parameter == parameters.end())
      fail(ErrorKind::InvalidInput, "the question has {{{}}}, which is not among its arguments",
           excerpt(name));
    const size_t begin = filled.text.size();
    for (const char byte : parameter->example) {
      if (parameter->type != Parameter::Type::List ||
          std::string_view("[]\"").find(byte) == name.npos)
        filled.text += byte;
    }
    filled.holes.push_back(
        {static_cast<size_t>(parameter - parameters.begin()), Span{begin, filled.text.size()}});
    at = close + 1;
  }
  return filled;
}

/// Takes from the wording what the schemas leave open.
void read_holes(Signature& signature) {
  const Folded folded(signature.question.text);
  for (const Mention& mention : find_mentions(folded, today_or(""))) {
    for (Hole& hole : signature.question.holes) {
      Parameter& parameter = signature.parameters[hole.parameter];
      if (hole.span != mention.span) continue;
      if (parameter.type == Parameter::Type::Number) {
        hole.end = mention.end;
        parameter.is_a_part = mention.standing == Mention::Standing::Part;
        if (parameter.unit.empty() && mention.unit != nullptr) parameter.unit = mention.unit->name;
      } else if (parameter.is_free_text() && mention.type != Mention::Type::Number) {
        parameter.looks_like = mention.type;
      }
    }
  }
}

}  // namespace

std::string argument_text(const Json& value) {
  if (value.is_string()) return value;
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  if (!value.is_array()) return dump_json(value);
  std::string items;
  for (const Json& item : value) items += (items.empty() ? "" : ", ") + dump_json(item);
  return '[' + items + ']';
}

Signature declared_signature(const Declaration& declared) {
  const Json arguments = parse_json(declared.arguments, "the arguments");
  const Json schemas = declared.parameters.empty()
                           ? Json::object()
                           : parse_json(declared.parameters, "the parameters");
  if (!arguments.is_object() || !schemas.is_object() || arguments.size() > kMostParameters) {
    fail(ErrorKind::InvalidInput, "arguments and parameters must be objects of at most {} names",
         kMostParameters);
  }
  Fields all_schemas(schemas, "parameters");
  Signature signature;
  for (const auto& [name, value] : arguments.items()) {
    const auto is_plain = [](const Json& item) {
      return item.is_number() || (item.is_string() && !item.get_ref<const std::string&>().empty());
    };
    if (!is_a_variable(name) || value.empty() || value.is_object() ||
        !std::ranges::all_of(value, is_plain)) {
      fail(ErrorKind::InvalidInput,
           "the argument '{}' must be named like a variable, and be a number, a text or a list of "
           "them",
           excerpt(name));
    }
    Parameter parameter{name, type_of(value), argument_text(value)};
    if (schemas.contains(name)) read_schema(all_schemas.nested(name), parameter);
    if (const auto objection = objection_to(parameter, parameter.example))
      fail(ErrorKind::InvalidInput, "{}", *objection);
    signature.parameters.push_back(std::move(parameter));
  }
  all_schemas.refuse_the_rest("without an argument");
  signature.question = filled_in(declared.question, signature.parameters);
  read_holes(signature);
  return signature;
}

}  // namespace kvgraft::knowledge
