#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "kvgraft/completion.h"

namespace kvgraft::runtime {

/// The places where a text's last tokens have stood before, which vote on the token that follows.
///
/// A search scans for the last token. That costs microseconds beside a step's milliseconds, so
/// there is no index to build when a process starts.
class Precedents {
 public:
  struct Vote {
    Token token = 0;
    double odds = 0;  ///< That it is right.
  };

  /// Searches `text` itself, and `earlier`, in which a negative token ends each text and the newer
  /// texts come first. Both must outlive this.
  Precedents(std::span<const Token> text, std::span<const Token> earlier);

  /// The likeliest next token, if there is any place left. Only the places that voted for it
  /// remain, and vote on the token after it.
  std::optional<Vote> next();

 private:
  struct Place {
    const Token* next;
    const Token* end;
    size_t length;  ///< So many tokens before `next` are those at the end of the text.
  };

  void search(std::span<const Token> within, size_t least);

  std::span<const Token> text_;
  std::vector<Place> places_;
  std::vector<Token> voted_;
};

}  // namespace kvgraft::runtime
