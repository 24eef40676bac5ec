#include "chat/jinja/value.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace kvgraft::chat::jinja {
namespace {

constexpr int kMaxValueDepth = 100;

[[noreturn]] void wrong_type(const Value& value, std::string_view wanted) {
  fail(ErrorKind::InvalidInput, "expected {}, not {}", wanted, value.type_name());
}

Value or_undefined(const Value* value) { return value == nullptr ? Value() : *value; }

/// Python's indexing, where -1 is the last.
std::optional<size_t> resolve_index(int64_t index, size_t size) {
  if (index < 0) index += static_cast<int64_t>(size);
  if (index < 0 || static_cast<size_t>(index) >= size) return std::nullopt;
  return index;
}

Value loop_attribute(const Loop& loop, std::string_view name) {
  const List& items = *loop.items;
  const size_t after = items.size() - loop.index - 1;
  if (name == "index0") return count(loop.index);
  if (name == "index") return count(loop.index + 1);
  if (name == "first") return loop.index == 0;
  if (name == "last") return after == 0;
  if (name == "length") return count(items.size());
  if (name == "revindex0") return count(after);
  if (name == "revindex") return count(after + 1);
  if (name == "previtem" && loop.index > 0) return items[loop.index - 1];
  if (name == "nextitem" && after > 0) return items[loop.index + 1];
  return {};
}

bool equal_dicts(const Dict& a, const Dict& b) {
  return a.size() == b.size() && std::ranges::all_of(a, [&b](const auto& entry) {
           const Value* other = b.find(entry.first);
           return other != nullptr && *other == entry.second;
         });
}

}  // namespace

Value::Value(Text text) : data_(std::make_shared<const Text>(std::move(text))) {}
Value::Value(List list) : data_(std::make_shared<const List>(std::move(list))) {}
Value::Value(Dict dict) : data_(std::make_shared<const Dict>(std::move(dict))) {}

bool Value::truthy() const {
  if (is_number()) return as_real() != 0;
  if (text() != nullptr) return !text()->empty();
  if (list() != nullptr) return !list()->empty();
  if (dict() != nullptr) return dict()->size() != 0;
  return is_defined() && !is_none();
}

std::string_view Value::type_name() const {
  constexpr std::array<std::string_view, std::variant_size_v<decltype(data_)>> kNames = {
      "an undefined value", "none",   "a boolean",   "an integer", "a float", "a string", "a list",
      "a mapping",          "a loop", "a namespace", "a macro"};
  return kNames[data_.index()];
}

const Text& Value::as_text() const {
  if (text() == nullptr) wrong_type(*this, "a string");
  return *text();
}

const List& Value::as_list() const {
  if (list() == nullptr) wrong_type(*this, "a list");
  return *list();
}

const Dict& Value::as_dict() const {
  if (dict() == nullptr) wrong_type(*this, "a mapping");
  return *dict();
}

int64_t Value::as_integer() const {
  if (const auto* integer = get<int64_t>()) return *integer;
  if (const auto* flag = get<bool>()) return *flag ? 1 : 0;
  wrong_type(*this, "an integer");
}

double Value::as_real() const {
  if (!is_number()) wrong_type(*this, "a number");
  return is_integral() ? static_cast<double>(as_integer()) : *get<double>();
}

std::shared_ptr<const List> Value::items() const {
  if (const auto* itself = get<std::shared_ptr<const List>>()) return *itself;
  auto items = std::make_shared<List>();
  if (dict() != nullptr) {
    for (const auto& [key, value] : *dict()) items->push_back(key);
  } else if (text() != nullptr) {
    const std::vector<size_t> offsets = character_offsets(text()->bytes());
    for (size_t i = 1; i < offsets.size(); ++i) {
      items->push_back(text()->slice(offsets[i - 1], offsets[i]));
    }
  } else if (is_defined()) {
    wrong_type(*this, "something to iterate over");
  }
  return items;
}

Value Value::at(const Value& key) const {
  if (key.text() != nullptr) return attribute(key.text()->bytes());
  if (!is_defined()) wrong_type(*this, "something to index");
  if (dict() != nullptr) return or_undefined(dict()->find(key));
  if (!key.is_integral()) return {};
  if (list() != nullptr) {
    if (const auto i = resolve_index(key.as_integer(), list()->size())) return (*list())[*i];
  } else if (text() != nullptr) {
    const std::vector<size_t> offsets = character_offsets(text()->bytes());
    if (const auto i = resolve_index(key.as_integer(), offsets.size() - 1)) {
      return text()->slice(offsets[*i], offsets[*i + 1]);
    }
  }
  return {};
}

Value Value::attribute(std::string_view name) const {
  if (dict() != nullptr) return or_undefined(dict()->find(name));
  if (const auto* space = get<Namespace*>()) return or_undefined((*space)->find(name));
  if (const auto* loop = get<Loop>()) return loop_attribute(*loop, name);
  if (!is_defined()) fail(ErrorKind::InvalidInput, "an undefined value has no '{}'", name);
  return {};
}

size_t Value::weight() const {
  if (text() != nullptr) return sizeof(Value) + text()->size();
  if (list() != nullptr) return sizeof(Value) + list()->weight();
  if (dict() != nullptr) return sizeof(Value) + dict()->weight();
  return sizeof(Value);
}

int Value::depth() const {
  if (list() != nullptr) return list()->depth();
  if (dict() != nullptr) return dict()->depth();
  if (const auto* loop = get<Loop>()) return loop->items->depth();
  return 0;
}

bool Value::operator==(const Value& other) const {
  if (is_number() && other.is_number()) return std::is_eq(*this <=> other);
  if (data_.index() != other.data_.index()) return false;
  if (text() != nullptr) return text()->bytes() == other.text()->bytes();
  if (list() != nullptr) return std::ranges::equal(*list(), *other.list());
  if (dict() != nullptr) return equal_dicts(*dict(), *other.dict());
  if (const auto* space = get<Namespace*>()) return *space == *other.get<Namespace*>();
  return !is_defined() || is_none();
}

std::partial_ordering Value::operator<=>(const Value& other) const {
  if (is_integral() && other.is_integral()) return as_integer() <=> other.as_integer();
  if (is_number() && other.is_number()) return as_real() <=> other.as_real();
  if (text() != nullptr && other.text() != nullptr) {
    return text()->bytes() <=> other.text()->bytes();
  }
  if (list() != nullptr && other.list() != nullptr) {
    const auto [mine, theirs] = std::ranges::mismatch(*list(), *other.list());
    if (mine != list()->end() && theirs != other.list()->end()) return *mine <=> *theirs;
    return list()->size() <=> other.list()->size();
  }
  fail(ErrorKind::InvalidInput, "cannot order {} and {}", type_name(), other.type_name());
}

void Container::account_for(const Value& item) {
  weight_ += item.weight();
  depth_ = std::max(depth_, item.depth() + 1);
  if (weight_ > kMaxValueBytes) {
    fail(ErrorKind::InvalidInput, "a value is over the limit of {} MiB", kMaxValueBytes >> 20);
  }
  if (depth_ > kMaxValueDepth) {
    fail(ErrorKind::InvalidInput, "a value nests deeper than {} levels", kMaxValueDepth);
  }
}

List::List(std::vector<Value> items) : items_(std::move(items)) {
  for (const Value& item : items_) account_for(item);
}

void List::push_back(Value item) {
  account_for(item);
  items_.push_back(std::move(item));
}

void Dict::set(Value key, Value value) {
  account_for(key);
  account_for(value);
  for (auto& entry : entries_) {
    if (entry.first == key) {
      entry.second = std::move(value);
      return;
    }
  }
  entries_.emplace_back(std::move(key), std::move(value));
}

const Value* Dict::find(const Value& key) const {
  for (const auto& entry : entries_) {
    if (entry.first == key) return &entry.second;
  }
  return nullptr;
}

const Value* Dict::find(std::string_view key) const {
  for (const auto& entry : entries_) {
    if (entry.first.text() != nullptr && entry.first.text()->bytes() == key) return &entry.second;
  }
  return nullptr;
}

void Bindings::set(std::string_view name, Value value) {
  for (auto& entry : entries_) {
    if (entry.first == name) {
      entry.second = std::move(value);
      return;
    }
  }
  entries_.emplace_back(name, std::move(value));
}

const Value* Bindings::find(std::string_view name) const {
  for (const auto& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

Value Arguments::get(size_t position, std::string_view name, Value fallback) const {
  if (position < positional.size()) return positional[position];
  if (const Value* value = named.find(name)) return *value;
  return fallback;
}

}  // namespace kvgraft::chat::jinja
