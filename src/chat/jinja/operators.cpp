#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/print.h"

namespace kvgraft::chat::jinja {
namespace {

bool contains(const Value& container, const Value& item) {
  if (const Text* text = container.text()) {
    return text->bytes().find(item.as_text().bytes()) != std::string_view::npos;
  }
  if (const Dict* dict = container.dict()) return dict->find(item) != nullptr;
  const auto items = container.items();
  return std::find(items->begin(), items->end(), item) != items->end();
}

Value concatenate(Text left, const Text& right) {
  left.append(right);
  return left;
}

Value concatenate(List left, const List& right) {
  for (const Value& item : right) left.push_back(item);
  return left;
}

Value repeat(const Value& sequence, int64_t times) {
  if (!sequence.truthy()) return sequence;
  Text text;
  List list;
  for (int64_t i = 0; i < times; ++i) {
    if (sequence.text() != nullptr) {
      text.append(*sequence.text());
    } else {
      for (const Value& item : *sequence.list()) list.push_back(item);
    }
  }
  return sequence.text() != nullptr ? Value(std::move(text)) : Value(std::move(list));
}

double calculate(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "**") return std::pow(a, b);
  if (b == 0) fail(ErrorKind::InvalidInput, "division by zero");
  if (symbol == "/") return a / b;
  return symbol == "//" ? std::floor(a / b) : a - b * std::floor(a / b);
}

Value arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) {
    fail(ErrorKind::InvalidInput, "cannot apply '{}' to {} and {}", symbol, left.type_name(),
         right.type_name());
  }
  const double result = calculate(symbol, left.as_real(), right.as_real());
  const bool integral = left.is_integral() && right.is_integral() && symbol != "/" &&
                        (symbol != "**" || right.as_integer() >= 0);
  if (!integral) return result;
  constexpr double kMaxExact = 0x1p53;
  if (std::max({std::abs(left.as_real()), std::abs(right.as_real()), std::abs(result)}) >=
      kMaxExact) {
    fail(ErrorKind::InvalidInput, "an integer is too large");
  }
  return static_cast<int64_t>(result);
}

/// The indices that Python's `[start:stop:step]` selects among `size`.
std::vector<size_t> slice_indices(int64_t size, const Value& start, const Value& stop,
                                  const Value& step) {
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (stride == 0) fail(ErrorKind::InvalidInput, "a slice's step is zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = stride > 0 ? size : size - 1;
  const auto resolve = [&](const Value& bound, int64_t fallback) {
    if (bound.is_none()) return fallback;
    const int64_t index = bound.as_integer();
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const int64_t end = resolve(stop, stride > 0 ? high : low);
  std::vector<size_t> indices;
  for (int64_t i = resolve(start, stride > 0 ? low : high); stride > 0 ? i < end : i > end;
       i += stride) {
    indices.push_back(i);
  }
  return indices;
}

/// The operator that a test such as `equalto` stands for; empty for any other test.
std::string_view operator_of_test(std::string_view name) {
  if (name == "==" || name == "eq" || name == "equalto" || name == "sameas") return "==";
  if (name == "!=" || name == "ne") return "!=";
  if (name == "<" || name == "lt" || name == "lessthan") return "<";
  if (name == "<=" || name == "le") return "<=";
  if (name == ">" || name == "gt" || name == "greaterthan") return ">";
  if (name == ">=" || name == "ge") return ">=";
  return name == "in" ? name : "";
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "<") return left < right;
  if (symbol == "<=") return left <= right;
  if (symbol == ">") return left > right;
  if (symbol == ">=") return left >= right;
  if (symbol == "in") return contains(right, left);
  if (symbol == "~") return concatenate(to_text(left), to_text(right));
  if (symbol == "+" && left.text() != nullptr) return concatenate(*left.text(), right.as_text());
  if (symbol == "+" && left.list() != nullptr && right.list() != nullptr) {
    return concatenate(*left.list(), *right.list());
  }
  if (symbol == "*" && (left.text() != nullptr || left.list() != nullptr)) {
    return repeat(left, right.as_integer());
  }
  return arithmetic(symbol, left, right);
}

Value apply_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (const List* list = object.list()) {
    List result;
    for (const size_t i : slice_indices(list->size(), start, stop, step)) {
      result.push_back((*list)[i]);
    }
    return result;
  }
  const Text& text = object.as_text();
  const std::vector<size_t> offsets = character_offsets(text.bytes());
  Text result;
  for (const size_t i : slice_indices(offsets.size() - 1, start, stop, step)) {
    result.append(text, offsets[i], offsets[i + 1]);
  }
  return result;
}

bool apply_test(std::string_view name, const Value& input, const Arguments& arguments) {
  if (name == "defined") return input.is_defined();
  if (name == "undefined") return !input.is_defined();
  if (name == "none") return input.is_none();
  if (name == "string") return input.text() != nullptr;
  if (name == "mapping") return input.dict() != nullptr;
  if (name == "iterable" || name == "sequence") {
    return input.text() != nullptr || input.depth() > 0 || !input.is_defined();
  }
  if (name == "boolean") return input.get<bool>() != nullptr;
  if (name == "true") return input.get<bool>() != nullptr && input.truthy();
  if (name == "false") return input.get<bool>() != nullptr && !input.truthy();
  if (name == "number") return input.is_number();
  if (name == "integer") return input.get<int64_t>() != nullptr;
  if (name == "float") return input.get<double>() != nullptr;
  if (name == "odd") return input.as_integer() % 2 != 0;
  if (name == "even") return input.as_integer() % 2 == 0;
  const Value other = arguments.get(0, "other");
  if (name == "divisibleby") return !arithmetic("%", input, other).truthy();
  if (name == "sameas" && input.type_name() != other.type_name()) return false;
  const std::string_view symbol = operator_of_test(name);
  if (symbol.empty()) fail(ErrorKind::InvalidInput, "unknown test '{}'", name);
  return apply_operator(symbol, input, other).truthy();
}

}  // namespace kvgraft::chat::jinja
