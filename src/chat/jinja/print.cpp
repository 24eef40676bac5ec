#include "chat/jinja/print.h"

#include <unicode/uchar.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft::chat::jinja {
namespace {

std::string format_real(double real) {
  std::string digits = fmt::format("{}", real);
  if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
  return digits;
}

bool is_printable(int code) {
  if (code < 0x7f) return code >= ' ';
  return (U_GET_GC_MASK(code) & (U_GC_C_MASK | U_GC_Z_MASK)) == 0;
}

/// The escapes that Python and JSON share; empty if `code` has none.
std::string common_escape(int code, char quote) {
  if (code == '\\' || code == quote) return {'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  return {};
}

std::string python_escape(int code) {
  if (is_printable(code)) return {};
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(int code, bool ensure_ascii) {
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  if (code >= ' ' && (code < 0x7f || !ensure_ascii)) return {};
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  const int offset = code - 0x10000;
  return fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + (offset >> 10), 0xdc00 + (offset & 0x3ff));
}

/// Writes JSON, or with `python` set the `repr` that differs from it only in details.
class Printer {
 public:
  Printer(const JsonStyle& style, bool python) : style_(style), python_(python) {}

  Text print(const Value& value) {
    write(value, 0);
    return std::move(out_);
  }

 private:
  void write(const Value& value, int level) {
    if (value.text() != nullptr) return write_string(*value.text());
    if (value.list() != nullptr) return write_list(*value.list(), level);
    if (value.dict() != nullptr) return write_dict(*value.dict(), level);
    put(scalar(value));
  }

  std::string scalar(const Value& value) const {
    if (value.is_none()) return python_ ? "None" : "null";
    if (const auto* flag = value.get<bool>()) {
      if (python_) return *flag ? "True" : "False";
      return *flag ? "true" : "false";
    }
    if (const auto* integer = value.get<int64_t>()) return std::to_string(*integer);
    if (const auto* real = value.get<double>()) return format_real(*real);
    fail(ErrorKind::InvalidInput, "cannot write {}", value.type_name());
  }

  void write_string(const Text& text) {
    const std::string_view bytes = text.bytes();
    const bool single =
        python_ && (bytes.find('\'') == bytes.npos || bytes.find('"') != bytes.npos);
    const std::string_view quote = single ? "'" : "\"";
    put(quote);
    for (size_t at = 0; at < bytes.size();) {
      const size_t begin = at;
      const auto code = static_cast<int>(next_character(bytes, at));
      std::string escape = common_escape(code, quote[0]);
      if (escape.empty()) {
        escape = python_ ? python_escape(code) : json_escape(code, style_.ensure_ascii);
      }
      out_.append(escape.empty() ? bytes.substr(begin, at - begin) : escape, text.origin(begin));
    }
    put(quote);
  }

  void write_list(const List& list, int level) {
    put("[");
    for (size_t i = 0; i < list.size(); ++i) {
      start_item(i, level + 1);
      write(list[i], level + 1);
    }
    if (!list.empty()) break_line(level);
    put("]");
  }

  void write_dict(const Dict& dict, int level) {
    std::vector<std::pair<Value, Value>> entries(dict.begin(), dict.end());
    if (style_.sort_keys) std::ranges::stable_sort(entries, {}, &std::pair<Value, Value>::first);
    put("{");
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto& [key, value] = entries[i];
      start_item(i, level + 1);
      write(python_ || key.text() != nullptr ? key : Text(scalar(key), Origin::Caller), level);
      put(style_.key_separator);
      write(value, level + 1);
    }
    if (!entries.empty()) break_line(level);
    put("}");
  }

  void start_item(size_t index, int level) {
    if (index > 0) put(style_.item_separator);
    break_line(level);
  }

  void break_line(int level) {
    if (!style_.indent) return;
    put("\n");
    for (int i = 0; i < level; ++i) put(*style_.indent);
  }

  void put(std::string_view bytes) { out_.append(bytes, Origin::Caller); }

  const JsonStyle& style_;
  bool python_;
  Text out_;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.text() != nullptr) return *value.text();
  if (!value.is_defined()) return {};
  return Printer(JsonStyle(), /*python=*/true).print(value);
}

Text to_json_text(const Value& value, const JsonStyle& style) {
  return Printer(style, /*python=*/false).print(value);
}

}  // namespace kvgraft::chat::jinja
