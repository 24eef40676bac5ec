#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "learning/prompts.h"
#include "library/session.h"

namespace kvgraft::knowledge {

struct Draft {
  std::string code;
  bool cut_off = false;  ///< It ran out of tokens or context, and must not be used.
  Usage usage;
  std::string reply;  ///< All of it, but for any thoughts.
};

/// A model that writes programs, here or behind a URL.
class Solver {
 public:
  virtual ~Solver() = default;

  virtual std::string name() = 0;
  /// Whether the same requests always get the same drafts, so that a failure need not be repeated.
  virtual bool is_repeatable() const = 0;
  /// Greedy for seed 0, and sampled otherwise. Throws Io when the call is cancelled.
  virtual Draft write(const Dialogue& dialogue, uint32_t seed, size_t max_tokens) = 0;
};

/// The session's own model. Like the next one, it loads or connects on first use.
std::unique_ptr<Solver> own_solver(Session& session);

/// A local model, or an OpenAI-compatible server.
std::unique_ptr<Solver> teacher_solver(Session& session, const LearnOptions& options);

/// `KVGRAFT_TEACHER_KEY`, or else `OPENAI_API_KEY` if `url` is OpenAI's own, or else nothing.
std::string teacher_key(std::string_view url);

/// How the `seed`th try is sampled.
Sampling sampling_for(uint32_t seed);

}  // namespace kvgraft::knowledge
