#include "base/fields.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft {

FieldError::FieldError(std::string path, std::string_view problem)
    : Error(ErrorKind::InvalidInput, fmt::format("`{}` {}", path, problem)),
      path_(std::move(path)) {}

Fields::Fields(const Json& object, std::string path) : object_(object), path_(std::move(path)) {
  if (object.is_object()) return;
  if (path_.empty()) fail(ErrorKind::InvalidInput, "the request's body must be a JSON object");
  throw FieldError(path_, "must be an object");
}

const Json* Fields::any(std::string_view name) {
  const auto found = object_.find(name);
  if (found == object_.end() || found->is_null()) return nullptr;
  return seen_.emplace_back(&*found);
}

const Json* Fields::array(std::string_view name) {
  const Json* value = any(name);
  if (value != nullptr && !value->is_array()) refuse(name, "must be an array");
  return value;
}

const Json* Fields::object(std::string_view name) {
  const Json* value = any(name);
  if (value != nullptr && !value->is_object()) refuse(name, "must be an object");
  return value;
}

std::optional<std::string> Fields::string(std::string_view name) {
  const Json* value = any(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) refuse(name, "must be a string");
  return value->get<std::string>();
}

std::optional<bool> Fields::flag(std::string_view name) {
  const Json* value = any(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) refuse(name, "must be true or false");
  return value->get<bool>();
}

std::optional<int64_t> Fields::integer(std::string_view name, int64_t least, int64_t most) {
  const Json* value = any(name);
  if (value == nullptr) return std::nullopt;
  const double real = value->is_number() ? value->get<double>() : NAN;
  // Some clients write every number as a float.
  if (value->is_number_integer() || (real == std::floor(real) && std::abs(real) < 0x1p53)) {
    const auto whole = value->get<int64_t>();
    if (whole >= least && whole <= most && (whole < 0) == (real < 0)) return whole;
  }
  refuse(name, fmt::format("must be an integer from {} to {}", least, most));
}

std::optional<double> Fields::number(std::string_view name, double least, double most) {
  const Json* value = any(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || value->get<double>() < least || value->get<double>() > most) {
    refuse(name, fmt::format("must be a number from {} to {}", least, most));
  }
  return value->get<double>();
}

std::string Fields::required_string(std::string_view name) {
  std::optional<std::string> value = string(name);
  if (!value) refuse(name, "is required");
  return std::move(*value);
}

std::vector<std::string> Fields::strings(std::string_view name, size_t most) {
  const Json* value = any(name);
  if (value == nullptr) return {};
  // A lone string iterates as itself.
  if (value->is_object() || value->size() > most ||
      !std::all_of(value->begin(), value->end(), std::mem_fn(&Json::is_string))) {
    refuse(name, fmt::format("must be a string, or an array of up to {} strings", most));
  }
  return {value->begin(), value->end()};
}

std::string Fields::one_of(std::string_view name, std::initializer_list<std::string_view> values) {
  std::string value = string(name).value_or(std::string(*values.begin()));
  if (std::ranges::find(values, value) == values.end()) {
    refuse(name, fmt::format("must be one of \"{}\"", fmt::join(values, "\", \"")));
  }
  return value;
}

Fields Fields::nested(std::string_view name) {
  static const Json kEmpty = Json::object();
  const Json* value = object(name);
  return Fields(value != nullptr ? *value : kEmpty, path_of(name));
}

std::vector<Fields> Fields::objects(std::string_view name) {
  std::vector<Fields> items;
  const Json* values = array(name);
  if (values == nullptr) return items;
  if (values->size() > kMaxItems) refuse(name, fmt::format("has over {} items", kMaxItems));
  for (const Json& value : *values) {
    items.emplace_back(value, fmt::format("{}[{}]", path_of(name), items.size()));
  }
  return items;
}

void Fields::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) any(name);
}

void Fields::require_neutral(const Json& neutral) {
  for (const auto& [name, wanted] : neutral.items()) {
    const auto found = object_.find(name);
    if (found == object_.end() || std::ranges::find(seen_, &*found) != seen_.end()) continue;
    if (any(name) != nullptr && *found != wanted) {
      refuse(name, fmt::format("is supported here only as {}", wanted.dump()));
    }
  }
}

void Fields::refuse_the_rest(std::string_view context) const {
  for (const auto& [name, value] : object_.items()) {
    if (!value.is_null() && std::ranges::find(seen_, &value) == seen_.end()) {
      refuse(name, trim(fmt::format("is not supported {}", context)));
    }
  }
}

std::string Fields::path_of(std::string_view name) const {
  return path_.empty() ? excerpt(name) : path_ + "." + excerpt(name);
}

void Fields::refuse(std::string_view name, std::string_view problem) const {
  throw FieldError(path_of(name), problem);
}

void Fields::blame(std::string_view name, const std::function<void()>& work) const {
  try {
    work();
  } catch (const Error& error) {
    const std::string path = name.empty() ? path_ : path_of(name);
    if (error.kind() != ErrorKind::InvalidInput || path.empty()) throw;
    throw FieldError(path, fmt::format("is refused: {}", error.what()));
  }
}

}  // namespace kvgraft
