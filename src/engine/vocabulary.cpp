#include "engine/vocabulary.h"

#include <llama.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/model.h"
#include "engine/model_settings.h"
#include "engine/stack.h"

namespace kvgraft::engine {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";
constexpr int kControlAttributes = LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN;
constexpr size_t kLongestText = size_t{256} << 20;

constexpr size_t kBytesPerPart = 2048;

// llama.cpp finds the words for BPE with std::regex, which recurses for each character of a match.
// So it never sees more than a part at once, and has stack for a match as long as that.
constexpr size_t kLongestPart = 16384;
constexpr size_t kStackPerByte = 2048;
constexpr size_t kLeastStack = size_t{256} << 10;

/// What prompts may have though no template spells it: the roles, and our own markup for tools.
constexpr std::string_view kAlwaysMentioned =
    "'system' 'user' 'assistant' 'tool' 'tool_call' 'tool_response'";

bool is_lower_case(char letter) { return letter >= 'a' && letter <= 'z'; }

/// Whether a token's text has a letter before a space, in any of the tokenizers' spellings of one.
bool joins_words(std::string_view text) {
  for (size_t i = 1; i < text.size(); ++i) {
    const std::string_view rest = text.substr(i);
    if (is_lower_case(text[i - 1]) && !is_lower_case(text[i]) &&
        (rest.starts_with(' ') || rest.starts_with("\u0120") || rest.starts_with("\u2581"))) {
      return true;
    }
  }
  return false;
}

/// Whether a user-defined token is markup, as "<think>" is. Others are runs of spaces, ordinary
/// words, or the tags of HTML. A template may have only one tag of a pair, or build it from a name.
bool is_mentioned_tag(std::string_view text, std::string_view chat_template) {
  if (text.size() < 3 || (text[0] != '<' && text[0] != '[')) return false;
  const size_t start = text[1] == '/' ? 2 : 1;
  const std::string_view name = text.substr(start, text.size() - 1 - start);
  // Only markup is spelt with bars.
  if (name.find('|') != name.npos || name.find("\uFF5C") != name.npos) return true;
  return std::ranges::any_of(
      std::array{fmt::format("{}{}{}", text[0], name, text.back()),
                 fmt::format("{}/{}{}", text[0], name, text.back()), fmt::format("'{}'", name),
                 fmt::format("\"{}\"", name)},
      [&](const std::string& form) { return chat_template.find(form) != chat_template.npos; });
}

/// Whether a word or a number ends at `offset`, which is within `text`.
bool ends_word(std::string_view text, size_t offset) {
  if ((text[offset] & 0xC0) == 0x80) return false;  // Within a character.
  size_t at = truncate_utf8(text, offset - 1).size();
  const char32_t last = next_character(text, at);
  return at == offset && is_word_character(last) &&
         (is_digit(text[offset - 1]) != is_digit(text[offset]) ||
          !is_word_character(next_character(text, at)));
}

}  // namespace

/// Collects a prompt from left to right, and turns byte offsets into token counts as it passes.
class Vocabulary::PromptBuilder {
 public:
  PromptBuilder(const Vocabulary& vocabulary, const MarkedText& marked)
      : vocabulary_(vocabulary), text_(marked.text), boundaries_(marked.boundaries) {}

  /// Notes the plain text before `offset`, then the control token there. Returns where it ends.
  size_t add_control(const Control& control, size_t offset) {
    const size_t begin = stretches_.empty() ? 0 : stretches_.back().end;
    size_t plain_end = offset;
    while (control.strips_left && plain_end > begin && is_white(plain_end - 1)) --plain_end;
    size_t end = offset + control.text.size();
    while (control.strips_right && end < text_.size() && is_white(end)) ++end;
    stretches_.push_back({plain_end, control.token, end});
    return end;
  }

  Prompt finish() {
    const std::map<std::string_view, std::vector<Token>> tokens = tokenize_plain_texts();
    const auto add_plain = [&](size_t end) {
      const size_t first_token = prompt_.tokens.size();
      std::ranges::copy(tokens.at(text_.substr(done_, end - done_)),
                        std::back_inserter(prompt_.tokens));
      done_ = end;
      place_boundaries(first_token);
    };
    for (const Stretch& stretch : stretches_) {
      add_plain(stretch.plain_end);
      prompt_.tokens.push_back(stretch.control);
      done_ = stretch.end;
      place_boundaries(prompt_.tokens.size() - 1);
    }
    add_plain(text_.size());
    return std::move(prompt_);
  }

 private:
  /// Plain text, and then a control token.
  struct Stretch {
    size_t plain_end;
    Token control;
    size_t end;
  };

  bool is_white(size_t offset) const { return kWhiteSpace.find(text_[offset]) != kWhiteSpace.npos; }

  /// Each different one once, on all cores: a long chat has hundreds.
  std::map<std::string_view, std::vector<Token>> tokenize_plain_texts() const {
    std::map<std::string_view, std::vector<Token>> tokens;
    size_t begin = 0;
    for (const Stretch& stretch : stretches_) {
      tokens[text_.substr(begin, stretch.plain_end - begin)];
      begin = stretch.end;
    }
    tokens[text_.substr(begin)];
    std::vector<decltype(tokens)::value_type*> list;
    list.reserve(tokens.size());
    for (auto& entry : tokens) list.push_back(&entry);
    const size_t threads = std::min<size_t>(available_cores(), text_.size() / kBytesPerPart);
    parallel_for(list.size(), threads,
                 [&](size_t i) { list[i]->second = vocabulary_.tokenize(list[i]->first); });
    return tokens;
  }

  // Counts back from the end, since a tokenizer may put a space of its own at the start. A
  // boundary within a token moves to before that token.
  void place_boundaries(size_t first_token) {
    for (; !boundaries_.empty() && boundaries_[0] <= done_; boundaries_ = boundaries_.subspan(1)) {
      size_t count = prompt_.tokens.size();
      for (size_t passed = 0; passed < done_ - boundaries_[0] && count > first_token; --count) {
        passed += vocabulary_.piece(prompt_.tokens[count - 1], true).size();
      }
      const size_t previous = prompt_.boundaries.empty() ? 0 : prompt_.boundaries.back();
      if (count > previous) prompt_.boundaries.push_back(count);
    }
  }

  const Vocabulary& vocabulary_;
  std::string_view text_;
  std::span<const size_t> boundaries_;  ///< Those not yet placed.
  std::vector<Stretch> stretches_;
  size_t done_ = 0;
  Prompt prompt_;
};

Vocabulary::Vocabulary(const Model& model)
    : vocab_(model.vocabulary()),
      controls_(UCHAR_MAX + 1),
      is_bpe_(llama_vocab_type(vocab_) == LLAMA_VOCAB_TYPE_BPE),
      suppressed_(suppressed_tokens(model)) {
  const std::string mentions = model.chat_template().append(kAlwaysMentioned);
  for (Token token = 0; std::cmp_less(token, size()); ++token) {
    const std::string_view text = llama_vocab_get_text(vocab_, token);
    longest_piece_ = std::max(longest_piece_, text.size());
    if (joins_words(text)) keeps_words_apart_ = false;
    const int attributes = llama_vocab_get_attr(vocab_, token);
    if (ends_reply(token)) reply_ends_.push_back(token);
    const bool is_marker =
        (attributes & LLAMA_TOKEN_ATTR_USER_DEFINED) != 0 &&
        (is_mentioned_tag(text, mentions) || ends_reply(token) || token == llama_vocab_bos(vocab_));
    if (text.empty() || ((attributes & kControlAttributes) == 0 && !is_marker)) continue;
    controls_[static_cast<unsigned char>(text[0])].push_back(
        {.text = text,
         .token = token,
         .strips_left = (attributes & LLAMA_TOKEN_ATTR_LSTRIP) != 0,
         .strips_right = (attributes & LLAMA_TOKEN_ATTR_RSTRIP) != 0,
         .is_user_defined = is_marker});
  }
  for (std::vector<Control>& group : controls_) {
    std::ranges::stable_sort(group, std::greater(), [](const Control& c) { return c.text.size(); });
  }
}

size_t Vocabulary::size() const { return llama_vocab_n_tokens(vocab_); }

void Vocabulary::check(Token token) const {
  if (token < 0 || std::cmp_greater_equal(token, size())) {
    fail(ErrorKind::InvalidInput, "token {} is outside the model's vocabulary of {}", token,
         size());
  }
}

// A marker stays text if it is cut after its first byte.
std::vector<Token> Vocabulary::tokenize(std::string_view text) const {
  std::vector<Token> tokens;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    const Control* control = nullptr;
    do control = control_at(text.substr(end++));
    while (end < text.size() && (control == nullptr || !control->is_user_defined));
    // Some tokenizers open each run with a space. A line end takes it, and is dropped with it.
    const std::string lead = begin == 0 ? "" : "\n";
    const std::vector<Token> run =
        tokenize_in_parts(lead + std::string(text.substr(begin, end - begin)));
    const auto after_lead = std::ranges::mismatch(run, tokenize_run(lead)).in1;
    tokens.insert(tokens.end(), after_lead, run.end());
  }
  return tokens;
}

std::vector<Token> Vocabulary::tokenize_in_parts(std::string_view text) const {
  if (text.size() > kLongestText) {
    fail(ErrorKind::InvalidInput, "cannot tokenize more than {} bytes at once", kLongestText);
  }
  if (!is_bpe_ || text.size() < 2 * kBytesPerPart) return tokenize_run(text);
  std::vector<std::string_view> parts;
  for (; !text.empty(); text.remove_prefix(parts.back().size())) {
    parts.push_back(text.substr(0, first_part_size(text)));
  }
  std::vector<std::vector<Token>> runs(parts.size());
  parallel_for(parts.size(), available_cores(),
               [&](size_t i) { runs[i] = tokenize_run(parts[i]); });
  std::vector<Token> tokens;
  for (const std::vector<Token>& run : runs) tokens.insert(tokens.end(), run.begin(), run.end());
  return tokens;
}

size_t Vocabulary::first_part_size(std::string_view text) const {
  const size_t most = std::min(text.size(), kLongestPart);
  for (size_t cut = kBytesPerPart; keeps_words_apart_ && cut + 1 < most; ++cut) {
    // No merge can cross such a cut, so each side has the tokens that it has in the whole.
    if (is_lower_case(text[cut - 1]) && text[cut] == ' ' && is_lower_case(text[cut + 1]))
      return cut;
  }
  if (most == text.size()) return most;
  constexpr int kMostTrials = 32;
  int trials = 0;
  for (size_t cut = most; cut > kBytesPerPart && trials < kMostTrials; --cut) {
    if (!ends_word(text, cut)) continue;
    if (is_harmless_cut(text, cut)) return cut;
    ++trials;
  }
  return std::max(truncate_utf8(text, most).size(), kBytesPerPart);
}

bool Vocabulary::is_harmless_cut(std::string_view text, size_t cut) const {
  constexpr size_t kReach = 256;
  const size_t begin = truncate_utf8(text, cut - kReach).size();
  const std::string_view before = text.substr(begin, cut - begin);
  const std::string_view after = truncate_utf8(text.substr(cut), kReach);
  std::vector<Token> apart = tokenize_run(before);
  std::ranges::copy(tokenize_run(after), std::back_inserter(apart));
  return apart == tokenize_run(text.substr(begin, before.size() + after.size()));
}

std::vector<Token> Vocabulary::tokenize_run(std::string_view text) const {
  if (text.empty()) return {};
  std::vector<Token> tokens(text.size() + 1);
  const auto fill = [&] {
    return llama_tokenize(vocab_, text.data(), static_cast<int32_t>(text.size()), tokens.data(),
                          static_cast<int32_t>(tokens.size()), false, false);
  };
  int32_t count = 0;
  run_with_stack(is_bpe_ ? kLeastStack + text.size() * kStackPerByte : 0, [&] {
    try {
      count = fill();
      if (count >= 0) return;
      tokens.resize(-count);
      count = fill();
    } catch (const std::exception& error) {
      fail(ErrorKind::InvalidInput, "the model's tokenizer cannot read this text ({})",
           error.what());
    }
  });
  return {tokens.begin(), tokens.begin() + count};
}

Prompt Vocabulary::prompt(const MarkedText& marked) const {
  PromptBuilder builder(*this, marked);
  size_t offset = 0;
  for (const auto [begin, end] : marked.markup) {
    for (offset = std::max(offset, begin); offset < end;) {
      const Control* control = control_at(marked.text.substr(offset, end - offset));
      offset = control == nullptr ? offset + 1 : builder.add_control(*control, offset);
    }
  }
  Prompt prompt = builder.finish();

  const Token bos = llama_vocab_bos(vocab_);
  const bool wants_bos = llama_vocab_get_add_bos(vocab_) && bos != LLAMA_TOKEN_NULL;
  if (wants_bos && !prompt.tokens.empty() && prompt.tokens.front() != bos) {
    prompt.tokens.insert(prompt.tokens.begin(), bos);
    for (size_t& boundary : prompt.boundaries) ++boundary;
  }
  return prompt;
}

std::string Vocabulary::piece(Token token, bool spell_control) const {
  check(token);
  std::string text(15, '\0');
  const auto fill = [&] {
    return llama_token_to_piece(vocab_, token, text.data(), static_cast<int32_t>(text.size()), 0,
                                spell_control);
  };
  const int32_t length = fill();
  text.resize(std::abs(length));
  if (length < 0) fill();
  return text;
}

Piece Vocabulary::piece_of(Token token) const {
  return {piece(token, true), token,
          (llama_vocab_get_attr(vocab_, token) & kControlAttributes) != 0};
}

std::span<const Piece> Vocabulary::pieces() const {
  std::call_once(pieces_made_, [this] {
    for (Token token = 0; std::cmp_less(token, size()); ++token) pieces_.push_back(piece_of(token));
    std::ranges::sort(pieces_, {}, [](const Piece& p) { return std::tie(p.is_control, p.bytes); });
  });
  return pieces_;
}

bool Vocabulary::ends_reply(Token token) const { return llama_vocab_is_eog(vocab_, token); }

std::string Vocabulary::bos_text() const {
  const Token token = llama_vocab_bos(vocab_);
  return token == LLAMA_TOKEN_NULL ? "" : piece(token, true);
}

std::string Vocabulary::eos_text() const {
  const Token token = llama_vocab_eos(vocab_);
  return token == LLAMA_TOKEN_NULL ? "" : piece(token, true);
}

const Vocabulary::Control* Vocabulary::control_at(std::string_view text) const {
  for (const Control& control : controls_[static_cast<unsigned char>(text[0])]) {
    if (text.starts_with(control.text)) return &control;
  }
  return nullptr;
}

}  // namespace kvgraft::engine
