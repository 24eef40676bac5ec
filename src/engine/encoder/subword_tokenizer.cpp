#include "engine/encoder/subword_tokenizer.h"

#include <llama.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft::engine {
namespace {

constexpr std::string_view kWordStart = "▁";
constexpr uint32_t kNoToken = UINT32_MAX;
/// WordPiece gives up on a word of more characters.
constexpr ptrdiff_t kLongestWordPiece = 100;
/// A longer run without a space is broken, so that a limit on tokens also limits the work.
constexpr size_t kLongestWord = 1 << 14;
constexpr size_t kLongestToken = 256;

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

/// Whether BERT makes a word of this character alone: punctuation, and the Chinese characters that
/// Unicode had at the time.
bool stands_alone(UChar32 c) {
  constexpr std::array<std::pair<UChar32, UChar32>, 11> kRanges = {{{'!', '/'},
                                                                    {':', '@'},
                                                                    {'[', '`'},
                                                                    {'{', '~'},
                                                                    {0x3400, 0x4DBF},
                                                                    {0x4E00, 0x9FFF},
                                                                    {0xF900, 0xFAFF},
                                                                    {0x20000, 0x2A6DF},
                                                                    {0x2A700, 0x2B81F},
                                                                    {0x2B920, 0x2CEAF},
                                                                    {0x2F800, 0x2FA1F}}};
  if (c >= 'a' && c <= 'z') return false;
  return u_ispunct(c) != 0 || std::ranges::any_of(kRanges, [c](const auto& range) {
           return c >= range.first && c <= range.second;
         });
}

icu::UnicodeString decomposed(UChar32 c) {
  UErrorCode status = U_ZERO_ERROR;
  static const icu::Normalizer2* const kNfd = icu::Normalizer2::getNFDInstance(status);
  icu::UnicodeString parts(c);
  kNfd->getDecomposition(c, parts);
  return parts;
}

}  // namespace

SubwordTokenizer::SubwordTokenizer(const GgufFile& file)
    : texts_(file.texts("tokenizer.ggml.tokens")),
      table_(std::bit_ceil(2 * texts_.size() + 1), kNoToken),
      lowercase_(file.flag("tokenizer.ggml.normalizer.lowercase", true)),
      strip_accents_(file.flag("tokenizer.ggml.normalizer.strip_accents", lowercase_)) {
  const std::string_view kind = file.text("tokenizer.ggml.model");
  const bool unigram = kind == "t5";
  if (!unigram && kind != "bert") {
    fail(ErrorKind::InvalidInput, "its tokenizer is {}, not WordPiece or Unigram", excerpt(kind));
  }
  // Old files name the first two in other ways, or leave BERT's usual ids unsaid.
  opener_ = file.integer("tokenizer.ggml.cls_token_id",
                         file.integer("tokenizer.ggml.bos_token_id", unigram ? 0 : 101));
  separator_ = file.integer("tokenizer.ggml.seperator_token_id",  // So spelt in GGUF.
                            file.integer("tokenizer.ggml.eos_token_id", unigram ? 2 : 102));
  unknown_ = file.integer("tokenizer.ggml.unknown_token_id", unigram ? 3 : 100);

  const auto types = file.numbers<int32_t>("tokenizer.ggml.token_type");
  if (unigram) scores_ = file.numbers<float>("tokenizer.ggml.scores");
  if (std::max({opener_, separator_, unknown_}) >= size() || types.size() != size() ||
      (unigram && scores_.size() != size())) {
    fail(ErrorKind::InvalidInput, "its vocabulary is damaged");
  }
  for (uint32_t id = 0; id < size(); ++id) {
    if (types[id] != LLAMA_TOKEN_TYPE_NORMAL && types[id] != LLAMA_TOKEN_TYPE_USER_DEFINED)
      continue;
    table_[place_of(texts_[id])] = id;
    longest_ = std::clamp(texts_[id].size(), longest_, kLongestToken);
    if (unigram) unknown_score_ = std::min(unknown_score_, scores_[id] - 10);
  }

  // The trie's size in bytes, the trie, and the replacements.
  const ByteView rules = file.numbers<std::byte>("tokenizer.ggml.precompiled_charsmap");
  if (rules.size() < 4) return;
  const auto* words = reinterpret_cast<const uint32_t*>(rules.data());
  const size_t trie_bytes = words[0];
  if (trie_bytes > rules.size() - 4) fail(ErrorKind::InvalidInput, "its vocabulary is damaged");
  trie_ = {words + 1, trie_bytes / 4};
  replacements_ = text_of(rules.subspan(4 + trie_bytes));
}

std::vector<SubwordTokenizer::Piece> SubwordTokenizer::split(std::string_view text,
                                                             size_t limit) const {
  std::vector<Piece> pieces;
  std::string word(kWordStart);
  std::vector<std::pair<size_t, size_t>> sources;  // Of each byte of the word, after its mark.
  const auto end_word = [&] {
    if (sources.empty()) return;
    const auto source = [&](size_t i) {
      return sources[std::max(i, kWordStart.size()) - kWordStart.size()];
    };
    for (const Piece& piece : is_unigram() ? cut_most_likely(word) : cut_longest_first(word)) {
      const size_t begin = source(piece.begin).first;
      const bool mark_alone = piece.end == kWordStart.size();
      pieces.push_back({piece.id, begin, mark_alone ? begin : source(piece.end - 1).second});
    }
    word.resize(kWordStart.size());
    sources.clear();
  };

  std::string normal;
  for (size_t begin = 0, end = 0; begin < text.size() && pieces.size() < limit; begin = end) {
    normal.clear();
    end = is_unigram() ? normalise_for_unigram(text, begin, normal)
                       : normalise_for_wordpiece(text, begin, normal);
    if (word.size() > kLongestWord) end_word();
    for (const char byte : normal) {
      if (byte == ' ') {
        end_word();
      } else {
        word += byte;
        sources.emplace_back(begin, end);
      }
    }
  }
  end_word();
  pieces.resize(std::min(pieces.size(), limit));
  return pieces;
}

size_t SubwordTokenizer::normalise_for_wordpiece(std::string_view text, size_t offset,
                                                 std::string& out) const {
  const auto character = static_cast<UChar32>(next_character(text, offset));
  const bool control =
      (U_GET_GC_MASK(character) & (U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK)) != 0;
  if (control ? character == '\t' || character == '\n' || character == '\r'
              : u_isUWhiteSpace(character) != 0) {
    out += ' ';
    return offset;
  }
  if (control || character == 0xFFFD) return offset;

  const icu::UnicodeString parts = strip_accents_ ? decomposed(character) : character;
  for (int32_t i = 0; i < parts.length(); i = parts.moveIndex32(i, 1)) {
    const UChar32 part = lowercase_ ? u_tolower(parts.char32At(i)) : parts.char32At(i);
    if (strip_accents_ && u_charType(part) == U_NON_SPACING_MARK) continue;
    const std::string_view gap = stands_alone(part) ? " " : "";
    out += gap;
    append_character(out, part);
    out += gap;
  }
  return offset;
}

// The trie is in the layout of the darts-clone library. The longest rule that matches is taken.
size_t SubwordTokenizer::normalise_for_unigram(std::string_view text, size_t offset,
                                               std::string& out) const {
  const auto unit = [&](uint32_t node) { return node < trie_.size() ? trie_[node] : 0; };
  const auto children = [&](uint32_t node) {
    return node ^ (unit(node) >> 10 << ((unit(node) & 0x200) >> 6));
  };
  size_t end = offset;
  std::string_view replacement;
  uint32_t node = 0;
  for (size_t i = offset; i < std::min(text.size(), offset + kLongestToken); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    node = children(node) ^ byte;
    if (byte == 0 || (unit(node) & 0x800000FF) != byte) break;
    const size_t value = unit(children(node)) & 0x7FFFFFFF;
    if ((unit(node) & 0x100) != 0 && value < replacements_.size()) {
      replacement = replacements_.substr(value, replacements_.find('\0', value) - value);
      end = i + 1;
    }
  }
  if (end > offset) {
    out += replacement;
    return end;
  }
  const char32_t character = next_character(text, offset);
  append_character(out, is_space(character) ? ' ' : character);
  return offset;
}

std::vector<SubwordTokenizer::Piece> SubwordTokenizer::cut_longest_first(
    std::string_view word) const {
  const Piece whole{unknown_, 0, word.size()};
  if (std::ranges::count_if(word, starts_character) - 1 > kLongestWordPiece) return {whole};
  std::vector<Piece> pieces;
  for (size_t begin = 0; begin < word.size(); begin = pieces.back().end) {
    Piece piece{kNoToken, begin, std::min(word.size(), begin + longest_) + 1};
    while (piece.id == kNoToken) {
      if (--piece.end <= std::max(begin, kWordStart.size())) return {whole};
      piece.id = table_[place_of(word.substr(begin, piece.end - begin))];
    }
    pieces.push_back(piece);
  }
  return pieces;
}

// Viterbi's algorithm. A character that no token spells is unknown, and a run of them is one token.
std::vector<SubwordTokenizer::Piece> SubwordTokenizer::cut_most_likely(
    std::string_view word) const {
  struct Best {
    double score = 0;
    Piece last{kNoToken};
  };
  std::vector<Best> best(word.size() + 1);  // For the prefix of each length.
  for (size_t begin = 0; begin < word.size(); ++begin) {
    if (!starts_character(word[begin])) continue;
    bool first = true;
    for (size_t end = begin + 1; end <= word.size() && (first || end <= begin + longest_); ++end) {
      if (end < word.size() && !starts_character(word[end])) continue;
      const uint32_t id = table_[place_of(word.substr(begin, end - begin))];
      if (!std::exchange(first, false) && id == kNoToken) continue;
      const double score = best[begin].score + (id == kNoToken ? unknown_score_ : scores_[id]);
      if (best[end].last.id == kNoToken || score > best[end].score) {
        best[end] = {score, {id == kNoToken ? unknown_ : id, begin, end}};
      }
    }
  }
  std::vector<Piece> pieces;
  for (size_t end = word.size(); end > 0; end = pieces.back().begin) {
    const Piece& piece = best[end].last;
    if (piece.id == unknown_ && !pieces.empty() && pieces.back().id == unknown_) {
      pieces.back().begin = piece.begin;
    } else {
      pieces.push_back(piece);
    }
  }
  std::ranges::reverse(pieces);
  return pieces;
}

size_t SubwordTokenizer::place_of(std::string_view text) const {
  for (size_t place = std::hash<std::string_view>()(text);; ++place) {
    place &= table_.size() - 1;
    if (table_[place] == kNoToken || texts_[table_[place]] == text) return place;
  }
}

}  // namespace kvgraft::engine
