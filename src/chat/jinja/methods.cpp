#include <algorithm>
#include <array>
#include <ctime>

#include "base/error.h"
#include "base/text.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/print.h"

namespace kvgraft::chat::jinja {
namespace {

constexpr size_t kMaxRange = 100'000;  // As in Jinja's sandbox.

/// An optional string argument: null if it is absent or none.
const Text* optional_text(const Value& value) {
  return value.is_defined() && !value.is_none() ? &value.as_text() : nullptr;
}

Value split_method(const Text& text, const Arguments& arguments, Side side) {
  const Value separator = arguments.get(0, "sep");
  const int64_t limit = arguments.get(1, "maxsplit", int64_t{-1}).as_integer();
  List pieces;
  for (Text& piece : split(text, optional_text(separator), limit, side)) {
    pieces.push_back(std::move(piece));
  }
  return pieces;
}

Text join(const Text& separator, const List& items) {
  Text result;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) result.append(separator);
    result.append(items[i].as_text());
  }
  return result;
}

Text replace(const Text& text, const Arguments& arguments) {
  const Value old = arguments.get(0, "old");
  const Value limit = arguments.get(2, "count", int64_t{-1});
  const Value pieces = split_method(text, {.positional = {old.as_text(), limit}}, Side::Left);
  return join(arguments.get(1, "new").as_text(), *pieces.list());
}

/// `startswith` and `endswith`, which take one string or several.
bool has_affix(const Text& text, const Value& affixes, Side side) {
  const auto matches = [&](const Value& affix) {
    const std::string_view bytes = affix.as_text().bytes();
    return side == Side::Left ? text.bytes().starts_with(bytes) : text.bytes().ends_with(bytes);
  };
  return affixes.list() != nullptr ? std::ranges::any_of(*affixes.list(), matches)
                                   : matches(affixes);
}

Value find(const Text& text, const Text& needle) {
  const size_t offset = text.bytes().find(needle.bytes());
  if (offset == std::string_view::npos) return int64_t{-1};
  return count(character_offsets(text.bytes().substr(0, offset)).size() - 1);
}

/// `format`, for `{}` fields alone.
Text format(const Text& pattern, const Arguments& arguments) {
  const Text field("{}", Origin::Template);
  const std::vector<Text> pieces = split(pattern, &field);
  if (pieces.size() != arguments.positional.size() + 1) {
    fail(ErrorKind::InvalidInput, "format needs one argument for each {{}}");
  }
  Text result = pieces[0];
  for (size_t i = 1; i < pieces.size(); ++i) {
    result.append(to_text(arguments.positional[i - 1]));
    result.append(pieces[i]);
  }
  return result;
}

std::optional<Value> string_method(std::string_view name, const Text& text,
                                   const Arguments& arguments) {
  const Value first = arguments.get(0, "");
  if (name == "strip") return strip(text, Side::Both, optional_text(first));
  if (name == "lstrip") return strip(text, Side::Left, optional_text(first));
  if (name == "rstrip") return strip(text, Side::Right, optional_text(first));
  if (name == "split") return split_method(text, arguments, Side::Left);
  if (name == "rsplit") return split_method(text, arguments, Side::Right);
  if (name == "startswith") return has_affix(text, first, Side::Left);
  if (name == "endswith") return has_affix(text, first, Side::Right);
  if (name == "lower") return change_case(text, Case::Lower);
  if (name == "upper") return change_case(text, Case::Upper);
  if (name == "capitalize") return change_case(text, Case::Capitalized);
  if (name == "title") return change_case(text, Case::Title);
  if (name == "replace") return replace(text, arguments);
  if (name == "join") return join(text, *first.items());
  if (name == "find") return find(text, first.as_text());
  if (name == "count") return count(split(text, &first.as_text()).size() - 1);
  if (name == "format") return format(text, arguments);
  return std::nullopt;
}

std::optional<Value> dict_method(std::string_view name, const Dict& dict,
                                 const Arguments& arguments) {
  if (name == "get") {
    const Value* value = dict.find(arguments.get(0, "key"));
    return value != nullptr ? *value : arguments.get(1, "default", None());
  }
  if (name != "items" && name != "keys" && name != "values") return std::nullopt;
  List result;
  for (const auto& [key, value] : dict) {
    if (name == "items") {
      result.push_back(List({key, value}));
    } else {
      result.push_back(name == "keys" ? key : value);
    }
  }
  return result;
}

Value range(const Arguments& arguments) {
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = arguments.get(has_start ? 1 : 0, "").as_integer();
  const int64_t step = arguments.get(2, "", count(1)).as_integer();
  List result;
  for (int64_t i = has_start ? arguments.positional[0].as_integer() : 0;
       step > 0 ? i < stop : i > stop;) {
    if (result.size() == kMaxRange) fail(ErrorKind::InvalidInput, "a range is too long");
    result.push_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return result;
}

Value strftime_now(const Text& pattern, const std::tm& now) {
  std::array<char, 256> buffer{};
  const size_t size =
      std::strftime(buffer.data(), buffer.size(), std::string(pattern.bytes()).c_str(), &now);
  return Text({buffer.data(), size}, Origin::Caller);
}

}  // namespace

Value call_method(std::string_view name, const Value& object, const Arguments& arguments) {
  std::optional<Value> result;
  if (object.text() != nullptr) result = string_method(name, *object.text(), arguments);
  if (object.dict() != nullptr) result = dict_method(name, *object.dict(), arguments);
  if (!result) fail(ErrorKind::InvalidInput, "{} has no method '{}'", object.type_name(), name);
  return *result;
}

bool is_function(std::string_view name) {
  return name == "range" || name == "dict" || name == "strftime_now" || name == "raise_exception";
}

Value call_function(std::string_view name, const Arguments& arguments, const std::tm& now) {
  if (name == "range") return range(arguments);
  if (name == "strftime_now") return strftime_now(arguments.get(0, "format").as_text(), now);
  if (name == "dict") {
    Dict dict = arguments.get(0, "", Dict()).as_dict();
    for (const auto& [key, value] : arguments.named) dict.set(Text(key, Origin::Caller), value);
    return dict;
  }
  if (name != "raise_exception") fail(ErrorKind::InvalidInput, "unknown function '{}'", name);
  const Text message = to_text(arguments.get(0, "message"));
  fail(ErrorKind::InvalidInput, "it raised \"{}\"", excerpt(message.bytes(), 400));
}

}  // namespace kvgraft::chat::jinja
