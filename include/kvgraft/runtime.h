#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/completion.h"
#include "kvgraft/conversation.h"
#include "kvgraft/options.h"

namespace kvgraft::chat {
class ChatTemplate;
struct Rendering;
}  // namespace kvgraft::chat
namespace kvgraft::knowledge {
class Replies;
}
namespace kvgraft::runtime {
class Resources;
class Thinking;
}  // namespace kvgraft::runtime

#pragma GCC visibility push(default)
namespace kvgraft {

struct ModelInfo {
  std::string name;
  std::string architecture;
  Exactness exactness = Exactness::Portable;
  std::string pinned_reason;  ///< Why the level is not portable; empty if it is.
  std::string identity;       ///< Hash of all that decides the bytes of its state, tenant aside.
  std::string chat_template;
  size_t context = 0;
  size_t vocabulary = 0;
  size_t state_bytes_per_token = 0;
  double load_ms = 0;
  Sampling recommended_sampling;  ///< What the model's file recommends; greedy if it is silent.
  size_t slot_bytes = 0;     ///< The memory that one request's state takes with a full context.
  std::string device;        ///< The kind of device, a colon, and the name of its hardware.
  size_t device_layers = 0;  ///< How many layers run on a GPU, through `ModelOptions::device`.
};

/// A loaded model in front of a store of its state. Thread-safe: concurrent requests are computed
/// together, and each gets the logits that it would get alone and cold.
class Runtime {
 public:
  /// Loads the model, pulling it first if need be, which `cancel` can end. The store is opened on
  /// first use. For several models on one store, see `Host`.
  explicit Runtime(const Options& options, const std::stop_token& cancel = {});
  /// Waits until captured state is on disk.
  ~Runtime();

  const ModelInfo& model() const;

  /// Raw text as a prompt. Control strings in it, such as "<|im_start|>", are control tokens.
  Prompt raw_prompt(std::string_view text) const;

  /// A conversation in the model's own chat template, with a boundary after each message.
  Prompt chat_prompt(const Conversation& conversation) const;

  /// Plain text as tokens: no control token, and no beginning-of-text token.
  std::vector<Token> tokenize(std::string_view text) const;
  std::string detokenize(std::span<const Token> tokens) const;

  /// Throws InvalidInput for settings that `generate` would refuse.
  void check(const Sampling& sampling) const;

  /// Opens the store now, and throws if it cannot be used.
  void open_store();

  /// Grafts the longest stored prefix of the prompt, computes the rest, generates, and captures
  /// what is new.
  Completion generate(const Request& request);

  /// For requests that are about to run side by side: computes the start that their prompts share
  /// once, and copies its state to idle slots. It does nothing where that would gain nothing.
  Usage share_prefix(std::span<const Request> requests);

  /// Waits until captured state is on disk.
  void flush();

  /// Waits until a kill could lose at most a block of the state that `completion` captured.
  void secure(const Completion& completion);

 private:
  friend class ChatTurn;
  friend class Host;
  friend class knowledge::Replies;
  friend class runtime::Thinking;
  Runtime(const Options& options, const std::filesystem::path& path,
          std::shared_ptr<runtime::Resources> resources, const std::stop_token& cancel);
  const std::shared_ptr<runtime::Resources>& resources() const;
  const chat::ChatTemplate& chat_template() const;
  Prompt tokens_of(const chat::Rendering& rendering) const;

  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvgraft
#pragma GCC visibility pop
