#include "engine/grammar_matcher.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"

namespace kvgraft::engine {
namespace {

// Other requests wait meanwhile. A JSON string against 262,000 tokens takes about a quarter of it.
constexpr size_t kMaxGrammarSteps = 32'000'000;
constexpr size_t kStepsPerFurtherMark = 16;  // A hash table is that much slower than an array.
constexpr size_t kMaxCallers = size_t{1} << 22;

}  // namespace

GrammarMatcher::GrammarMatcher(Grammar grammar)
    : grammar_(std::move(grammar)),
      path_(1),
      frames_(1),
      pending_{{grammar_.rules[0], 0}},
      instruction_marks_(grammar_.code.size()),
      rule_marks_(grammar_.rules.size()) {
  expand(path_[0]);
  if (path_[0].threads.empty() && !is_complete()) {
    fail(ErrorKind::InvalidInput, "the grammar matches no text");
  }
}

bool GrammarMatcher::allows(const Piece& piece) { return !allowed({&piece, 1}).empty(); }

std::vector<Token> GrammarMatcher::allowed(std::span<const Piece> pieces) {
  std::vector<Thread> on_tokens = path_[0].threads;
  std::erase_if(on_tokens, [this](Thread thread) {
    const Grammar::Op op = grammar_.code[thread.at].op;
    return op != Grammar::Op::Token && op != Grammar::Op::NotToken;
  });
  std::vector<Token> tokens;
  const Piece* walked = nullptr;
  size_t matched = 0;
  for (const Piece& piece : pieces) {
    size_t shared = 0;
    if (walked != nullptr && walked->is_control == piece.is_control) {
      shared = std::ranges::mismatch(piece.bytes, walked->bytes).in1 - piece.bytes.begin();
    }
    // Otherwise it has the very byte at which the last walk failed.
    const bool may_match = shared <= matched;
    if (may_match) {
      matched = walk(piece, shared);
      walked = &piece;
    }
    spend(on_tokens.size());
    if ((may_match && matched > 0 && matched == piece.bytes.size()) ||
        std::ranges::any_of(on_tokens, [&](Thread thread) { return takes(thread, piece.token); })) {
      tokens.push_back(piece.token);
    }
  }
  return tokens;
}

void GrammarMatcher::accept(const Piece& piece) {
  const size_t matched = walk(piece, 0);
  State next{.frames = path_[0].frames, .callers = path_[0].callers};
  if (matched > 0 && matched == piece.bytes.size()) next = path_[matched];
  rewind_to(next);
  for (const Thread thread : path_[0].threads) {
    if (takes(thread, piece.token)) pending_.push_back({thread.at + 1, thread.frame});
  }
  if (!pending_.empty()) {
    if (next.missing == 0)
      pending_.insert(pending_.end(), next.threads.begin(), next.threads.end());
    next = {.is_complete = next.is_complete};
    expand(next);
  }
  path_[0] = std::move(next);
  steps_ = 0;
}

size_t GrammarMatcher::walk(const Piece& piece, size_t depth) {
  const std::string& bytes = piece.bytes;
  if (path_.size() <= bytes.size()) path_.resize(bytes.size() + 1);
  while (depth < bytes.size() &&
         step(path_[depth], bytes[depth], piece.is_control, path_[depth + 1])) {
    ++depth;
  }
  return depth;
}

bool GrammarMatcher::step(const State& from, unsigned char byte, bool is_control, State& to) {
  constexpr std::array<char32_t, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const int ones = std::countl_one(byte);
  if (ones > 4 || (ones == 1) != (from.missing > 0)) return false;
  to.missing = std::max(ones == 1 ? from.missing - 1 : ones - 1, 0);
  to.least = ones == 1 ? from.least : kLeastOfLength[ones];
  to.first = (ones == 1 ? from.first : 0) | (byte & (0x7FU >> ones)) << (6 * to.missing);
  const char32_t first = std::max(to.first, to.least);
  const char32_t last = to.first | ((1U << (6 * to.missing)) - 1);
  if (first > last || (first >= 0xD800 && last <= 0xDFFF)) return false;  // Not UTF-8.

  spend(from.threads.size());
  to.threads.clear();
  to.is_complete = false;
  to.frames = from.frames;
  to.callers = from.callers;
  for (const Thread thread : from.threads) {
    if (!takes(thread, first, last, is_control)) continue;
    if (to.missing > 0) to.threads.push_back(thread);
    if (to.missing == 0) pending_.push_back({thread.at + 1, thread.frame});
  }
  if (!pending_.empty()) {
    rewind_to(from);
    expand(to);
  }
  return !to.threads.empty() || to.is_complete;
}

bool GrammarMatcher::takes(Thread thread, char32_t first, char32_t last, bool is_control) const {
  const auto [op, argument] = grammar_.code[thread.at];
  const auto overlaps = [&](Grammar::Range range) {
    return range.first <= last && first <= range.last;
  };
  const auto literal = static_cast<char32_t>(argument);
  if (op == Grammar::Op::Literal) return overlaps({literal, literal});
  return op == Grammar::Op::Class && !is_control &&
         std::ranges::any_of(grammar_.classes[argument], overlaps);
}

bool GrammarMatcher::takes(Thread thread, Token token) const {
  const auto [op, argument] = grammar_.code[thread.at];
  return op == (argument == token ? Grammar::Op::Token : Grammar::Op::NotToken);
}

void GrammarMatcher::expand(State& state) {
  ++round_;
  if (!further_marks_.empty()) further_marks_ = {};
  while (!pending_.empty()) {
    const Thread thread = pending_.back();
    pending_.pop_back();
    if (!is_new(thread)) continue;
    const auto [op, argument] = grammar_.code[thread.at];
    switch (op) {
      case Grammar::Op::Split:
        pending_.push_back({thread.at + 1, thread.frame});
        [[fallthrough]];
      case Grammar::Op::Jump:
        pending_.push_back({thread.at + argument, thread.frame});
        break;
      case Grammar::Op::Call:
        call(thread, argument);
        break;
      case Grammar::Op::Return:
        state.is_complete = state.is_complete || thread.frame == 0;
        frames_[thread.frame].has_returned = true;
        for (int32_t i = frames_[thread.frame].first_caller; i >= 0; i = callers_[i].next) {
          pending_.push_back(callers_[i].resumed);
        }
        break;
      default:
        state.threads.push_back(thread);
    }
  }
  state.frames = frames_.size();
  state.callers = callers_.size();
}

void GrammarMatcher::call(Thread thread, int32_t rule) {
  Mark& mark = rule_marks_[rule];
  if (mark.round != round_) {
    mark = {round_, static_cast<int32_t>(frames_.size())};
    frames_.emplace_back();
    pending_.push_back({grammar_.rules[rule], mark.frame});
  }
  Frame& frame = frames_[mark.frame];
  const Thread resumed{thread.at + 1, thread.frame};
  callers_.push_back({resumed, frame.first_caller});
  frame.first_caller = static_cast<int32_t>(callers_.size() - 1);
  if (frame.has_returned) pending_.push_back(resumed);  // The rule can match nothing.
}

bool GrammarMatcher::is_new(Thread thread) {
  spend(1);
  Mark& mark = instruction_marks_[thread.at];
  if (mark.round != round_) {
    mark = {round_, thread.frame};
    return true;
  }
  if (mark.frame == thread.frame) return false;
  spend(kStepsPerFurtherMark);
  return further_marks_.insert(std::bit_cast<uint64_t>(thread)).second;
}

void GrammarMatcher::rewind_to(const State& state) {
  frames_.resize(state.frames);
  callers_.resize(state.callers);
}

void GrammarMatcher::spend(size_t steps) {
  steps_ += steps;
  if (steps_ > kMaxGrammarSteps || callers_.size() > kMaxCallers) {
    fail(ErrorKind::InvalidInput,
         "the grammar is too ambiguous: it has too many readings to follow");
  }
}

}  // namespace kvgraft::engine
