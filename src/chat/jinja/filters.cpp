#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/error.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/print.h"

namespace kvgraft::chat::jinja {
namespace {

/// Follows an `attribute` argument such as "function.name"; with none, gives the item itself.
Value follow(Value item, const Value& path) {
  if (!path.is_defined() || path.is_none()) return item;
  if (path.text() == nullptr) return item.at(path);
  const Text dot(".", Origin::Template);
  for (const Text& name : split(*path.text(), &dot)) item = item.attribute(name.bytes());
  return item;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  Value key = follow(item, path);
  if (key.text() != nullptr && !case_sensitive.truthy())
    key = change_case(*key.text(), Case::Lower);
  return key;
}

List sorted(const Value& input, const Value& path, const Value& case_sensitive, bool reverse) {
  std::vector<std::pair<Value, Value>> keyed;
  const auto items = input.items();
  for (const Value& item : *items) keyed.emplace_back(sort_key(item, path, case_sensitive), item);
  std::ranges::stable_sort(keyed, [reverse](const auto& a, const auto& b) {
    return reverse ? b.first < a.first : a.first < b.first;
  });
  List result;
  for (const auto& [key, item] : keyed) result.push_back(item);
  return result;
}

Value dictsort(const Value& input, const Arguments& arguments) {
  const bool by_value = arguments.get(1, "by") == markup("value");
  return sorted(call_method("items", input, {}), count(by_value ? 1 : 0),
                arguments.get(0, "case_sensitive"), arguments.get(2, "reverse").truthy());
}

Value extreme(const Value& input, const Arguments& arguments, bool largest) {
  const List items =
      sorted(input, arguments.get(1, "attribute"), arguments.get(0, "case_sensitive"), largest);
  return items.empty() ? Value() : items[0];
}

Value unique(const Value& input, const Arguments& arguments) {
  std::set<std::string> seen;
  List result;
  const auto items = input.items();
  for (const Value& item : *items) {
    const Value key =
        sort_key(item, arguments.get(1, "attribute"), arguments.get(0, "case_sensitive"));
    if (seen.emplace(to_json_text(key, {}).bytes()).second) result.push_back(item);
  }
  return result;
}

/// The arguments that `map` or `select` passes on, after the `count` that it takes itself.
Arguments drop_first(Arguments arguments, size_t count) {
  auto& positional = arguments.positional;
  positional.erase(positional.begin(), positional.begin() + std::min(count, positional.size()));
  return arguments;
}

/// Jinja's `map` and `select` take any false value for an empty list.
std::shared_ptr<const List> items_if_any(const Value& input) {
  return (input.truthy() ? input : Value()).items();
}

Value map(const Value& input, const Arguments& arguments) {
  const Value* path = arguments.named.find("attribute");
  const Value* fallback = arguments.named.find("default");
  const Arguments rest = drop_first(arguments, 1);
  List result;
  const auto items = items_if_any(input);
  for (const Value& item : *items) {
    const Value mapped = path != nullptr
                             ? follow(item, *path)
                             : apply_filter(arguments.get(0, "").as_text().bytes(), item, rest);
    result.push_back(!mapped.is_defined() && fallback != nullptr ? *fallback : mapped);
  }
  return result;
}

/// `select`, `reject`, `selectattr` and `rejectattr`.
Value select(std::string_view name, const Value& input, const Arguments& arguments) {
  const size_t test_at = name.ends_with("attr") ? 1 : 0;
  const Value path = test_at == 1 ? arguments.get(0, "") : Value();
  const Value test = arguments.get(test_at, "");
  const Arguments rest = drop_first(arguments, test_at + 1);
  List result;
  const auto items = items_if_any(input);
  for (const Value& item : *items) {
    const Value subject = follow(item, path);
    const bool passed =
        test.is_defined() ? apply_test(test.as_text().bytes(), subject, rest) : subject.truthy();
    if (passed == name.starts_with("select")) result.push_back(item);
  }
  return result;
}

Value join(const Value& input, const Arguments& arguments) {
  List texts;
  const auto items = input.items();
  for (const Value& item : *items) {
    texts.push_back(to_text(follow(item, arguments.get(1, "attribute"))));
  }
  return call_method("join", to_text(arguments.get(0, "d")), {.positional = {std::move(texts)}});
}

Value length(const Value& input) {
  if (input.text() != nullptr) return count(character_offsets(input.text()->bytes()).size() - 1);
  return count(input.items()->size());
}

/// An indentation, given as a string or as a number of spaces.
Text indentation(const Value& width) {
  return width.text() != nullptr ? *width.text()
                                 : apply_operator("*", markup(" "), width).as_text();
}

Value indent(const Value& input, const Arguments& arguments) {
  const Text prefix = indentation(arguments.get(0, "width", count(4)));
  const Text newline("\n", Origin::Template);
  const std::vector<Text> lines = split(input.as_text(), &newline);
  Text result;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append(newline);
    const bool indented = i == 0 ? arguments.get(1, "first").truthy()
                                 : !lines[i].empty() || arguments.get(2, "blank").truthy();
    if (indented) result.append(prefix);
    result.append(lines[i]);
  }
  return result;
}

/// Hugging Face's `tojson`, which unlike Jinja's neither sorts keys nor escapes HTML.
Value tojson(const Value& input, const Arguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments.get(0, "ensure_ascii").truthy(),
                  .sort_keys = arguments.get(3, "sort_keys").truthy()};
  if (const Value width = arguments.get(1, "indent", None()); !width.is_none()) {
    style.indent = indentation(width).bytes();
    style.item_separator = ",";
  }
  if (const Value separators = arguments.get(2, "separators"); separators.truthy()) {
    style.item_separator = separators.at(count(0)).as_text().bytes();
    style.key_separator = separators.at(count(1)).as_text().bytes();
  }
  return to_json_text(input, style);
}

std::optional<double> to_real(const Value& input) {
  if (input.is_number()) return input.as_real();
  if (input.text() == nullptr) return std::nullopt;
  const Text stripped = strip(*input.text(), Side::Both);
  const std::string_view digits = stripped.bytes();
  double real = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), real);
  return error == std::errc() && end == digits.end() ? std::optional(real) : std::nullopt;
}

Value to_integer(const Value& input, const Value& fallback) {
  if (input.is_integral()) return input.as_integer();
  const std::optional<double> real = to_real(input);
  return real && std::abs(*real) < 0x1p63 ? static_cast<int64_t>(*real) : fallback;
}

std::optional<Value> scalar_filter(std::string_view name, const Value& input,
                                   const Arguments& arguments) {
  if (name == "trim") return call_method("strip", to_text(input), arguments);
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title" ||
      name == "replace") {
    return call_method(name, to_text(input), arguments);
  }
  if (name == "string" || name == "safe") return to_text(input);
  if (name == "tojson") return tojson(input, arguments);
  if (name == "indent") return indent(input, arguments);
  if (name == "default" || name == "d") {
    const bool keep = arguments.get(1, "boolean").truthy() ? input.truthy() : input.is_defined();
    return keep ? input : arguments.get(0, "default_value", markup(""));
  }
  if (name == "int") return to_integer(input, arguments.get(0, "default", count(0)));
  if (name == "float") {
    const std::optional<double> real = to_real(input);
    return real ? *real : arguments.get(0, "default", 0.0);
  }
  if (name == "abs") return input < count(0) ? apply_operator("-", count(0), input) : input;
  return std::nullopt;
}

}  // namespace

Value apply_filter(std::string_view name, const Value& input, const Arguments& arguments) {
  if (auto result = scalar_filter(name, input, arguments)) return *result;
  if (name == "length" || name == "count") return length(input);
  if (name == "list") return *input.items();
  if (name == "first") return Value(*input.items()).at(count(0));
  if (name == "last") return Value(*input.items()).at(int64_t{-1});
  if (name == "reverse") return apply_slice(input, None(), None(), int64_t{-1});
  if (name == "items") return input.is_defined() ? call_method("items", input, {}) : List();
  if (name == "join") return join(input, arguments);
  if (name == "map") return map(input, arguments);
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr") {
    return select(name, input, arguments);
  }
  if (name == "unique") return unique(input, arguments);
  if (name == "min" || name == "max") return extreme(input, arguments, name == "max");
  if (name == "dictsort") return dictsort(input, arguments);
  if (name == "sort") {
    return sorted(input, arguments.get(2, "attribute"), arguments.get(1, "case_sensitive"),
                  arguments.get(0, "reverse").truthy());
  }
  fail(ErrorKind::InvalidInput, "unknown filter '{}'", name);
}

}  // namespace kvgraft::chat::jinja
