#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "chat/jinja/text.h"

namespace kvgraft::chat::jinja {

class List;
class Dict;
struct Namespace;
struct Statement;

struct Undefined {};
struct None {};

/// The `loop` variable.
struct Loop {
  std::shared_ptr<const List> items;
  size_t index = 0;
};

/// A Python value, cheap to copy. All are immutable but a Namespace, which the running interpreter
/// owns, so values never form a cycle. Misuse throws InvalidInput where Python would raise.
class Value {
 public:
  Value() = default;
  Value(None none) : data_(none) {}
  Value(bool flag) : data_(flag) {}
  Value(int64_t integer) : data_(integer) {}
  Value(double real) : data_(real) {}
  Value(Text text);
  Value(List list);
  Value(Dict dict);
  Value(Loop loop) : data_(std::move(loop)) {}
  Value(Namespace* space) : data_(space) {}
  Value(const Statement* macro) : data_(macro) {}
  Value(const char*) = delete;  // A string needs an origin.

  /// The value if it is a T, else null. Not for Text, List and Dict.
  template <class T>
  const T* get() const {
    return std::get_if<T>(&data_);
  }
  const Text* text() const { return shared<Text>(); }
  const List* list() const { return shared<List>(); }
  const Dict* dict() const { return shared<Dict>(); }

  bool is_defined() const { return get<Undefined>() == nullptr; }
  bool is_none() const { return get<None>() != nullptr; }
  bool is_integral() const { return get<int64_t>() != nullptr || get<bool>() != nullptr; }
  bool is_number() const { return is_integral() || get<double>() != nullptr; }
  bool truthy() const;
  std::string_view type_name() const;

  const Text& as_text() const;
  const List& as_list() const;
  const Dict& as_dict() const;
  int64_t as_integer() const;
  double as_real() const;

  /// What a `for` visits: items, keys or characters.
  std::shared_ptr<const List> items() const;

  /// `value[key]` and `value.key`: undefined if there is no such thing.
  Value at(const Value& key) const;
  Value attribute(std::string_view name) const;

  /// About the bytes that a deep copy would take, and so the cost of walking the value.
  size_t weight() const;
  int depth() const;

  bool operator==(const Value& other) const;
  std::partial_ordering operator<=>(const Value& other) const;

 private:
  template <class T>
  const T* shared() const {
    const auto* pointer = get<std::shared_ptr<const T>>();
    return pointer == nullptr ? nullptr : pointer->get();
  }

  std::variant<Undefined, None, bool, int64_t, double, std::shared_ptr<const Text>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>, Loop, Namespace*,
               const Statement*>
      data_;
};

/// Limits the weight and depth of a container, so that walking or freeing any value is bounded.
class Container {
 public:
  size_t weight() const { return weight_; }
  int depth() const { return depth_; }

 protected:
  void account_for(const Value& item);

 private:
  size_t weight_ = 0;
  int depth_ = 1;
};

class List : public Container {
 public:
  List() = default;
  explicit List(std::vector<Value> items);

  void push_back(Value item);
  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const Value& operator[](size_t index) const { return items_[index]; }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::vector<Value> items_;
};

/// Keeps its keys in order of insertion.
class Dict : public Container {
 public:
  void set(Value key, Value value);
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<std::pair<Value, Value>> entries_;
};

/// Named values. The names are views: whoever sets one keeps it alive.
class Bindings {
 public:
  void set(std::string_view name, Value value);
  const Value* find(std::string_view name) const;
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<std::pair<std::string_view, Value>> entries_;
};

struct Namespace : Bindings {};

/// The arguments of a call.
struct Arguments {
  std::vector<Value> positional;
  Bindings named;

  /// A parameter that may be passed by position or by name.
  Value get(size_t position, std::string_view name, Value fallback = {}) const;
};

/// A string that the template wrote.
inline Value markup(std::string_view bytes) { return Text(bytes, Origin::Template); }

inline Value count(size_t size) { return static_cast<int64_t>(size); }

}  // namespace kvgraft::chat::jinja
