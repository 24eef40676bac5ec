#pragma once

#include <cstddef>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar_matcher.h"
#include "kvgraft/completion.h"

struct llama_vocab;

namespace kvgraft::engine {

class Model;

/// Text in which control strings are control tokens only within `markup`.
struct MarkedText {
  struct Range {
    size_t begin = 0;
    size_t end = 0;
  };

  std::string_view text;
  std::vector<Range> markup;       ///< Ascending, and apart.
  std::vector<size_t> boundaries;  ///< Ascending byte offsets, to be turned into token counts.
};

/// A model's tokenizer. It must not outlive the model. Immutable, so thread-safe.
class Vocabulary {
 public:
  explicit Vocabulary(const Model& model);

  size_t size() const;

  /// Throws InvalidInput unless `token` is one of this model's.
  void check(Token token) const;

  /// Plain text as tokens: no control token, and no beginning-of-text token.
  std::vector<Token> tokenize(std::string_view text) const;

  /// A whole prompt, which opens with the beginning-of-text token if the model wants one.
  Prompt prompt(const MarkedText& marked) const;

  /// The bytes that `token` stands for. A control token has none unless `spell_control`.
  std::string piece(Token token, bool spell_control) const;

  Piece piece_of(Token token) const;
  /// Every token, sorted as `GrammarMatcher::allowed` wants them. Made on first use.
  std::span<const Piece> pieces() const;

  /// No text has more bytes than this for each of its tokens.
  size_t longest_piece() const { return longest_piece_; }

  bool ends_reply(Token token) const;
  std::span<const Token> reply_ends() const { return reply_ends_; }
  /// The tokens that the model's file forbids it to write.
  std::span<const Token> suppressed() const { return suppressed_; }
  std::string bos_text() const;
  std::string eos_text() const;

  const llama_vocab* handle() const { return vocab_; }

 private:
  struct Control {
    std::string_view text;
    Token token = 0;
    bool strips_left = false;  ///< Of white space.
    bool strips_right = false;
    bool is_user_defined = false;
  };
  class PromptBuilder;

  /// The longest control string that `text` starts with, or null.
  const Control* control_at(std::string_view text) const;

  /// llama.cpp's own tokenizer, which turns the text of a user-defined token into that token.
  std::vector<Token> tokenize_run(std::string_view text) const;
  /// The same tokens, but a long text is cut between words and shared among the cores. Only a word
  /// of many thousand bytes is cut within.
  std::vector<Token> tokenize_in_parts(std::string_view text) const;
  size_t first_part_size(std::string_view text) const;
  /// Whether the text around `cut` has the same tokens in two parts as in one.
  bool is_harmless_cut(std::string_view text, size_t cut) const;

  const llama_vocab* vocab_;
  std::vector<std::vector<Control>> controls_;  ///< By first byte, the longest first.
  size_t longest_piece_ = 1;
  bool is_bpe_;
  bool keeps_words_apart_ = true;  ///< A letter and a space after it never meet in one token.
  std::vector<Token> reply_ends_;
  std::vector<Token> suppressed_;
  mutable std::once_flag pieces_made_;
  mutable std::vector<Piece> pieces_;
};

}  // namespace kvgraft::engine
