#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::chat {

/// Collects the rules of a grammar in llama.cpp's GBNF. Besides those added, expressions may use
/// `ws`, `character`, `fraction`, `value`, and each JSON type by its name.
class Gbnf {
 public:
  /// Adds a rule and returns its name. Throws InvalidInput past a limit on their number.
  std::string add(std::string body);

  /// For a rule that is used before its body is known.
  size_t declare();
  void define(size_t rule, std::string body);
  static std::string name(size_t rule);

  /// The grammar of the expression `root`.
  std::string finish(std::string_view root) const;

 private:
  std::vector<std::string> bodies_;
};

/// An expression for exactly `text`.
std::string literal(std::string_view text);

std::string any_of(const std::vector<std::string>& choices);

}  // namespace kvgraft::chat
