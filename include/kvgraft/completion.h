#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/json.h"

#pragma GCC visibility push(default)
namespace kvgraft {

using Token = int32_t;

/// Across what a model's logits are the same bytes.
enum class Exactness {
  Portable,  ///< Any split, batch, thread count, instruction set and machine.
  Pinned,    ///< Cached and cold, on one build, device and thread count.
};

std::string_view to_string(Exactness exactness);

struct Prompt {
  std::vector<Token> tokens;
  /// Ascending token counts at which a turn or an entry ends. Every model can resume there.
  std::vector<size_t> boundaries;
};

struct Sampling {
  float temperature = 0;  ///< 0 is greedy.
  uint32_t seed = 0;
  int top_k = 0;  ///< 0 is off.
  float top_p = 1;
  float min_p = 0;
  float repeat_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  std::map<Token, float> logit_bias;
  std::string grammar;       ///< GBNF that the reply must follow, or empty.
  int repeat_last_n = 64;    ///< Tokens that the penalties look back on. -1: all.
  float dry_multiplier = 0;  ///< Of the DRY penalty on repeated passages. 0 is off.
  float dry_base = 1.75F;
  int dry_allowed_length = 2;
  int dry_penalty_last_n = -1;
  std::vector<std::string> dry_sequence_breakers = {"\n", ":", "\"", "*"};
  bool seed_from_prompt = false;  ///< Mix a hash of the prompt into the seed.
};

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

/// One position: the token that stands there, and the likeliest ones.
struct Logprobs {
  TokenLogprob actual;
  std::vector<TokenLogprob> top;
};

/// One generated token, valid during the callback that receives it.
struct Step {
  Token token = 0;
  std::string_view text;          ///< What it adds to the reply: whole UTF-8, never a stop string.
  std::span<const float> logits;  ///< Empty unless `Request::keep_logits`.
  const Logprobs* logprobs = nullptr;
};

/// Marks the state of a prompt's first `tokens` as that of a knowledge entry. It is then evicted
/// last, and removed with the entry. Only `Knowledge` has ids to give it.
struct Owner {
  std::string id;
  size_t tokens = 0;
};

struct Request {
  // The explicit defaults keep clear of a fault in GCC; see .clang-tidy.
  Prompt prompt = Prompt();
  int max_tokens = -1;  ///< Negative: until the context is full. 0: capture the prompt alone.
  Sampling sampling = Sampling();
  std::vector<std::string> stop;
  bool ignore_eos = false;
  bool control_text = false;  ///< Spell out control tokens in the reply, for a tool-call parser.
  int draft = 64;             ///< Most tokens to speculate in one step; never changes the reply.

  bool use_cache = true;              ///< False reads and writes no state.
  std::optional<std::string> tenant;  ///< Overrides `Options::tenant`.
  std::string cache_salt;             ///< Separates state within a tenant.
  std::optional<Owner> owner;
  size_t most_captured = SIZE_MAX;  ///< No block that ends past this many tokens is stored.
  /// When the prompt's text was read, if that was before the call. Once an entry is removed or the
  /// prompts are wiped, a request from before then stores no more state.
  std::optional<std::chrono::system_clock::time_point> begun;

  std::optional<int> top_logprobs;  ///< Report log probabilities, with this many alternatives.
  bool prompt_logprobs = false;     ///< For the prompt too, which is then computed whole.
  bool keep_logits = false;

  /// Both callbacks run on the caller's thread. `on_wait` fires about once a second while there
  /// is no token to report, with the number of prompt tokens done.
  std::function<void(const Step&)> on_step;
  std::function<void(size_t)> on_wait;
  std::stop_token cancel;  ///< Ends the request early; finished blocks are kept.
};

enum class Finish { EndOfText, StopString, Length, Cancelled };

struct Usage {
  size_t prompt_tokens = 0;
  size_t grafted_tokens = 0;
  size_t computed_tokens = 0;  ///< Prompt tokens that went through the model.
  size_t decoded_tokens = 0;
  size_t drafted_tokens = 0;  ///< Those of them that were drafted and accepted.

  Usage& operator+=(const Usage& other);
};

struct Timings {
  double load_ms = 0;
  double restore_ms = 0;
  double prefill_ms = 0;
  double first_token_ms = 0;  ///< From the request to its first token, disk and checksums included.
  double decode_ms = 0;
};

/// How a request was computed. None of it shows in the logits, and it may differ from run to run.
struct Counters {
  size_t steps = 0;            ///< Graphs that held tokens of this request.
  size_t batched_steps = 0;    ///< Those that it shared with another request.
  size_t drafted_tokens = 0;   ///< Guessed ahead, and checked by the model.
  size_t accepted_tokens = 0;  ///< Guessed rightly: each saved a step.
  size_t restored_tokens = 0;  ///< Grafted from the store. The other grafted ones lay in the slot.
  size_t hot_tokens = 0;       ///< Restored from memory rather than from disk.
};

struct Completion {
  std::string text;
  std::vector<Token> tokens;
  Finish finish = Finish::EndOfText;
  std::optional<Exactness> exactness;        ///< Empty if no model was loaded.
  std::optional<std::string> logits_sha256;  ///< Of the float32 logits behind each of `tokens`.
  Usage usage;
  Timings timings;
  std::optional<size_t> diverged_at;  ///< Where the prompt left the most similar stored one.
  std::vector<Logprobs> logprobs;
  std::vector<Logprobs> prompt_logprobs;  ///< From the prompt's second token on.
  Counters counters;
  std::string device;  ///< As in `ModelInfo`; empty if no model was loaded.
  size_t device_layers = 0;
};

void to_json(Json& json, const Usage& usage);
void to_json(Json& json, const Timings& timings);
void to_json(Json& json, const Counters& counters);
void to_json(Json& json, const Completion& completion);

}  // namespace kvgraft
#pragma GCC visibility pop
