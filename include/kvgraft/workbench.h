#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/completion.h"
#include "kvgraft/options.h"

/// For experiments on the engine itself.
#pragma GCC visibility push(default)
namespace kvgraft {

/// State is stored in blocks of this many tokens, and the pinned level resumes only at their ends.
inline constexpr size_t kGridTokens = 256;

/// Plain prose, of about 400 tokens: more than one block in any vocabulary.
std::string_view sample_text();

/// The values of `KVGRAFT_ISA` that this CPU can run. The one that is in use comes first.
std::vector<std::string> instruction_sets();

/// The threads, the CPU and any GPU that these options compute on, as a phrase.
std::string describe_hardware(const ModelOptions& model);

/// One slot of a model, of kGridTokens, whose state may be taken out and put anywhere. `Runtime`
/// never does that, because only state at its own place is exact.
class Workbench {
 public:
  struct State {
    size_t tokens = 0;
    std::vector<std::byte> rows;
    std::vector<std::byte> snapshot;  ///< Of recurrent layers. It names its position.
  };

  /// Throws Unavailable if the model's state cannot be read.
  explicit Workbench(ModelOptions model);
  ~Workbench();

  size_t vocabulary() const;
  std::vector<Token> prompt(std::string_view text) const;
  /// The most tokens that `move` can take; 0 if llama.cpp cannot rotate this model's keys.
  size_t most_moved() const;

  /// Empties the slot. Its first token will stand at `position`.
  Workbench& start(size_t position = 0);
  Workbench& compute(std::span<const Token> tokens);
  /// Computes `tokens`, and returns the logits after each of the `last` ones.
  std::vector<float> query(std::span<const Token> tokens, size_t last);

  State capture();
  /// Lays the states' rows end to end. Recurrent state cannot be joined, so the last one's is used.
  Workbench& restore(const std::vector<State>& states);
  /// Moves the slot's tokens on, by rotating their keys.
  Workbench& move(size_t offset);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvgraft
#pragma GCC visibility pop
