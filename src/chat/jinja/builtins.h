#pragma once

#include <ctime>
#include <string_view>

#include "chat/jinja/value.h"

/// The pure operations of the language. An unknown name or a wrong type throws InvalidInput.
namespace kvgraft::chat::jinja {

// In operators.cpp.
Value apply_operator(std::string_view symbol, const Value& left, const Value& right);
Value apply_slice(const Value& object, const Value& start, const Value& stop, const Value& step);
bool apply_test(std::string_view name, const Value& input, const Arguments& arguments);

// In filters.cpp.
Value apply_filter(std::string_view name, const Value& input, const Arguments& arguments);

// In methods.cpp.
Value call_method(std::string_view name, const Value& object, const Arguments& arguments);
Value call_function(std::string_view name, const Arguments& arguments, const std::tm& now);
bool is_function(std::string_view name);

}  // namespace kvgraft::chat::jinja
