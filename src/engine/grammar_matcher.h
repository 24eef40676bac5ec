#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "engine/grammar.h"

namespace kvgraft::engine {

/// A token as a grammar sees it.
struct Piece {
  std::string bytes;
  Token token = 0;
  /// A control token matches only where the grammar spells it out, since replies omit its text.
  bool is_control = false;
};

/// Follows a reply through a grammar, along all of its readings at once.
///
/// Readings that call the same rule at the same place share one frame, as in GLL parsing. Their
/// number then stays polynomial, where llama.cpp's separate stacks can double with each character.
class GrammarMatcher {
 public:
  /// Throws InvalidInput if no text can begin the grammar.
  explicit GrammarMatcher(Grammar grammar);

  /// Whether the reply may end here.
  bool is_complete() const { return path_[0].is_complete; }

  /// These throw InvalidInput if the work for one token passes a fixed number of steps.
  bool allows(const Piece& piece);
  /// The allowed ones among `pieces`, which are sorted so that a shared start is matched once.
  std::vector<Token> allowed(std::span<const Piece> pieces);
  /// Takes an allowed piece as part of the reply.
  void accept(const Piece& piece);

 private:
  /// One reading: its next instruction, and the frame of the rule that it is in.
  struct Thread {
    int32_t at;
    int32_t frame;
  };
  /// A running rule. The first is that of `root`, which nothing called.
  struct Frame {
    int32_t first_caller = -1;
    bool has_returned = false;
  };
  struct Caller {
    Thread resumed;
    int32_t next;  ///< The same frame's next caller, or -1.
  };
  struct State {
    std::vector<Thread> threads;  ///< Each waits for a character or a token.
    bool is_complete = false;
    char32_t first = 0;  ///< The bytes so far of a character make it one from `first` on,
    int missing = 0;     ///< and this many are still to come.
    char32_t least = 0;  ///< The first character that needs so many bytes.
    size_t frames = 1;   ///< Those beyond these counts belong to pieces that were only tried.
    size_t callers = 0;
  };
  /// Says in which expansion something was last seen, and with which frame.
  struct Mark {
    uint64_t round = 0;
    int32_t frame = 0;
  };

  /// Extends `path_` from `depth` bytes of `piece`, and returns how many of its bytes match.
  size_t walk(const Piece& piece, size_t depth);
  bool step(const State& from, unsigned char byte, bool is_control, State& to);
  bool takes(Thread thread, char32_t first, char32_t last, bool is_control) const;
  bool takes(Thread thread, Token token) const;
  /// Runs `pending_` until each thread waits, and adds those to `state`.
  void expand(State& state);
  void call(Thread thread, int32_t rule);
  bool is_new(Thread thread);
  void rewind_to(const State& state);
  void spend(size_t steps);

  Grammar grammar_;
  std::vector<State> path_;  ///< The reply's state, then one for each byte of a tried piece.
  std::vector<Frame> frames_;
  std::vector<Caller> callers_;
  size_t steps_ = 0;

  std::vector<Thread> pending_;
  uint64_t round_ = 0;
  std::vector<Mark> instruction_marks_;
  std::vector<Mark> rule_marks_;
  std::unordered_set<uint64_t> further_marks_;  ///< Threads whose instruction has a mark already.
};

}  // namespace kvgraft::engine
