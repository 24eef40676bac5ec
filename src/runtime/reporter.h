#pragma once

#include <span>
#include <vector>

#include "base/hash.h"
#include "base/stopwatch.h"
#include "runtime/mailbox.h"

namespace kvgraft::runtime {

/// What the caller of one request gets: its callbacks as tokens come, and the Completion at the
/// end. It works on the caller's thread, and its clock starts when it is made.
class Reporter {
 public:
  explicit Reporter(const Request& request);

  /// Reports a token, unless the request has been cancelled or the reply muted.
  void add(const Generated& generated);
  void mute() { muted_ = true; }

  /// The prompt, then every token that was added, reported or not.
  std::span<const Token> tokens() const { return tokens_; }

  double elapsed_ms() const { return clock_.elapsed_ms(); }

  /// The reported tokens, with their text, hash and times.
  Completion finish(Finish finish);

 private:
  const Request& request_;
  Stopwatch clock_;
  std::vector<Token> tokens_;
  Sha256 logits_hash_;
  Completion completion_;
  bool muted_ = false;
};

}  // namespace kvgraft::runtime
