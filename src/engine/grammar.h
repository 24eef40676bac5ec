#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "kvgraft/completion.h"

namespace kvgraft::engine {

/// A grammar in llama.cpp's GBNF, compiled to a program that `GrammarMatcher` runs.
struct Grammar {
  enum class Op : uint8_t {
    Literal,   ///< Takes the character `argument`.
    Class,     ///< Takes a character of `classes[argument]`.
    Token,     ///< Takes the whole token `argument`.
    NotToken,  ///< Takes any other whole token.
    Call,      ///< Runs the rule `argument`, and then goes on.
    Split,     ///< Goes on both here and `argument` instructions further.
    Jump,      ///< Goes on `argument` instructions further.
    Return,
  };
  struct Instruction {
    Op op;
    int32_t argument = 0;
  };
  struct Range {
    char32_t first;
    char32_t last;
  };

  std::vector<Instruction> code;
  std::vector<std::vector<Range>> classes;
  std::vector<int32_t> rules;  ///< Where each starts in `code`. The first is `root`.

  /// `token_of` finds the token that is written as "<think>" or "<[42]>", or throws.
  /// Throws InvalidInput for a grammar that does not parse, or is too large.
  static Grammar parse(std::string_view source,
                       const std::function<Token(std::string_view)>& token_of);
};

}  // namespace kvgraft::engine
