#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace kvgraft {

/// This release, as "major.minor.patch".
std::string_view version();

/// `$XDG_DATA_HOME/kvgraft`, where state and knowledge live unless told otherwise.
std::filesystem::path default_store_dir();

/// `$XDG_CACHE_HOME/kvgraft`, where downloaded models live.
std::filesystem::path default_cache_dir();

/// The budget of a store that was never given one.
inline constexpr uint64_t kDefaultBudget = uint64_t{10} << 30;

struct StoreOptions {
  std::filesystem::path dir = default_store_dir();
  /// Cap on stored state, in bytes. The store remembers it; empty is the one that it remembers.
  std::optional<uint64_t> budget;
  uint64_t hot_bytes = 0;  ///< Cap on recently used state kept in memory.
  std::string remote;      ///< `s3://bucket/prefix` of a shared tier, or empty.
};

/// How the cache holds keys or values. Each type is exact, and has state of its own.
enum class CacheType { F16, Q8_0 };

/// Where our own kernels run.
enum class DeviceKind { Cpu, Cuda, OpenCl };

struct ModelOptions {
  std::string name = "HuggingFaceTB/SmolLM3-3B:q4_k_m";  ///< A GGUF path or a hub name.
  int threads = 0;                                       ///< 0: one for each core.
  int context = 0;     ///< Tokens for each request. 0: the model's own limit, up to 8,192.
  int gpu_layers = 0;  ///< Any but 0 selects the pinned level; negative means all.
  int ubatch = 512;    ///< Most tokens computed in one step.
  int parallel = 1;    ///< Requests computed together.
  CacheType cache_type_k = CacheType::F16;
  CacheType cache_type_v = CacheType::F16;
  std::string draft_model;  ///< A smaller model that proposes tokens, or empty. Changes no logit.
  /// A slot takes memory as it fills. That for this many tokens of the first request is taken
  /// while loading instead, and the store is then opened too.
  size_t expected_tokens = 0;
  DeviceKind device = DeviceKind::Cpu;
  /// How many layers run on that device, and not on the CPU; by default as many as fit.
  std::optional<int> device_layers;
  /// With a `context` of 0, a reply of this many tokens gets room too, up to the model's own limit.
  size_t longest_reply = 0;
};

struct Options {
  // The explicit defaults keep clear of a fault in GCC; see .clang-tidy.
  ModelOptions model = ModelOptions();
  StoreOptions store = StoreOptions();
  std::string tenant;  ///< Separates state and knowledge. Empty is a tenant like any other.
  /// The model that finds knowledge by meaning, and the one that reorders what it found; or "none".
  std::string embedder = "sentence-transformers/all-MiniLM-L6-v2";
  std::string reranker = "cross-encoder/ms-marco-MiniLM-L6-v2";
  size_t max_models = 0;  ///< Language models that a `Host` keeps loaded. 0: no limit.
  /// The model that reads a question against a deposit, or "none". Empty is that of `model`.
  std::string judge;
  std::string by;  ///< Who makes changes to the knowledge. Empty is the login name.
};

}  // namespace kvgraft
#pragma GCC visibility pop
