#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gguf_file.h"

namespace kvgraft::engine {

/// BERT's WordPiece tokenizer, and XLM-RoBERTa's Unigram. Unlike llama.cpp's, they tell which bytes
/// each token came from. Both normalise a text, split it into words, and cut each word into pieces.
class SubwordTokenizer {
 public:
  /// A token, and the bytes [begin, end) that it stands for.
  struct Piece {
    uint32_t id = 0;
    size_t begin = 0;
    size_t end = 0;
  };

  /// `file` must outlive this.
  explicit SubwordTokenizer(const GgufFile& file);

  /// The first `limit` tokens of `text`. None is a control token.
  std::vector<Piece> split(std::string_view text, size_t limit = SIZE_MAX) const;

  size_t size() const { return texts_.size(); }
  bool is_unigram() const { return !scores_.empty(); }
  uint32_t opener() const { return opener_; }        ///< [CLS] or <s>
  uint32_t separator() const { return separator_; }  ///< [SEP] or </s>
  uint32_t unknown() const { return unknown_; }

 private:
  // Each appends the normal form of what stands at `offset`, with spaces between words, and
  // returns the offset after it.
  size_t normalise_for_wordpiece(std::string_view text, size_t offset, std::string& out) const;
  size_t normalise_for_unigram(std::string_view text, size_t offset, std::string& out) const;

  // Each cuts a word that opens with "▁". The offsets are within the word.
  std::vector<Piece> cut_longest_first(std::string_view word) const;
  std::vector<Piece> cut_most_likely(std::string_view word) const;

  /// The place in `table_` that holds the id of `text`, or where it would go.
  size_t place_of(std::string_view text) const;

  std::vector<std::string_view> texts_;  ///< By id.
  /// An open-addressed hash table of ids. A std::unordered_map of 250,000 tokens takes longer to
  /// fill than the rest of the model takes to load.
  std::vector<uint32_t> table_;
  size_t longest_ = 0;
  uint32_t opener_ = 0;
  uint32_t separator_ = 0;
  uint32_t unknown_ = 0;

  bool lowercase_ = true;
  bool strip_accents_ = true;

  std::span<const float> scores_;  ///< Unigram's log-probabilities, by id.
  float unknown_score_ = 0;
  /// SentencePiece's normalisation rules: a double-array trie, which leads to offsets in a list of
  /// NUL-terminated replacements.
  std::span<const uint32_t> trie_;
  std::string_view replacements_;
};

}  // namespace kvgraft::engine
