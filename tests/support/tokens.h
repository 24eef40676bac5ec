#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "kvgraft/completion.h"

namespace kvgraft::test {

/// Tokens that every tiny model has. The same seed gives the same ones, whatever the count.
inline std::vector<Token> random_tokens(size_t count, uint32_t seed = 1) {
  constexpr Token kFirstLetter = 3 + 'A';
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = kFirstLetter + static_cast<Token>(random() % 58);
  return tokens;
}

}  // namespace kvgraft::test
