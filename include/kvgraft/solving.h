#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "kvgraft/completion.h"

/// The parts of solving a problem, for programs that study them one by one. `Knowledge::learn`
/// puts them together.
#pragma GCC visibility push(default)
namespace kvgraft {

/// Whether a solver thinks before it writes. With `Auto` it does after its first try.
enum class Reasoning { Auto, On, Off };

/// "auto", "on" or "off". Throws InvalidInput.
Reasoning parse_reasoning(std::string_view name);
std::string_view to_string(Reasoning reasoning);

/// How to follow a solver's work, and to keep it.
struct Watch {
  /// A folder that keeps each finished reply, so that no call asks for it again. Empty keeps none.
  std::filesystem::path journal;
  /// Receives how many more tokens were decoded, a few times a second, on the caller's thread.
  std::function<void(size_t)> on_tokens;
};

struct TryOptions {
  int replies = 1;       ///< Answers in prose. The first is greedy, unless it reasons.
  int programs = 0;      ///< Programs, which are run. One that fails is corrected once.
  size_t tokens = 1024;  ///< Most tokens for each, thoughts included.
  Reasoning reasoning = Reasoning::Auto;
  Watch watch = Watch();
};

/// One attempt at a question, which nothing has verified.
struct Try {
  std::optional<std::string> answer;  ///< What it boxed or stated, or what its program printed.
  std::string program;
  std::string text;      ///< The reply, without thoughts.
  std::string failure;   ///< Why there is no answer.
  bool cut_off = false;  ///< The limit on tokens ended the reply, or its thoughts.
  Usage usage;
  std::string logits_sha256;  ///< A hash of the hashes of all its logits.
};

struct Majority {
  size_t winner = 0;  ///< The first of the answers that have most votes.
  size_t counted = 0;
  bool is_confident = false;  ///< It leads by three, which a wrong answer seldom does by chance.
};

/// Counts answers in their order. With the `gate`, it stops once the rest cannot matter or the
/// majority is confident.
Majority vote(std::span<const std::optional<std::string>> answers, bool gate);

/// A task's `answer` field without the working before "####" or around "\boxed{}".
std::string final_answer(std::string_view field);

/// Whether `answer` passes as `learn` compares it with the one that is `expected`.
bool is_right(std::string_view answer, std::string_view expected, std::string_view question = "");

/// The last line that the Python in `reply` prints in the sandbox. Nothing if it fails.
std::optional<std::string> run_program(std::string_view reply, const std::stop_token& cancel = {});

}  // namespace kvgraft
#pragma GCC visibility pop
