#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/json.h"
#include "kvgraft/knowledge.h"
#include "kvgraft/options.h"

#pragma GCC visibility push(default)
/// Looking after a store, and moving it between machines. Every function is thread-safe, and safe
/// while other processes use the store. A cancelled one throws, and leaves the store sound.
namespace kvgraft {

struct StoreStatus {
  std::filesystem::path dir;
  uint64_t budget = 0;
  uint64_t state_bytes = 0;  ///< What counts against the budget: blocks and their catalog.
  uint64_t owned_bytes = 0;  ///< The part of it that is the state of knowledge.
  uint64_t blocks = 0;
  uint64_t prompts_wiped_ms = 0;  ///< When `GcOptions::prompts` last ran, since 1970; or 0.

  // Over the life of the store, for all tenants.
  uint64_t requests = 0;
  uint64_t hits = 0;  ///< Requests that grafted anything.
  uint64_t grafted_tokens = 0;
  uint64_t computed_tokens = 0;
  uint64_t evicted_blocks = 0;
  uint64_t damaged_blocks = 0;
  uint64_t fetched_blocks = 0;  ///< From the remote tier.

  // Of `Options::tenant`.
  Ledger ledger;
  Demand demand = Demand();
};

/// Reads no block and no entry's text, and creates no store.
StoreStatus store_status(const Options& options);

struct Freed {
  uint64_t blocks = 0;
  uint64_t bytes = 0;
};

struct GcOptions {
  bool prompts = false;  ///< Also wipe all prompts and chats, of every tenant.
};

/// Evicts down to the budget and removes stray files. Blocks in use stay; if that leaves any trace
/// of the `prompts` that were to go, this throws Busy once it has removed the rest.
Freed collect_garbage(const Options& options, const GcOptions& choices = {});

/// As a number of blocks to recompute: every one.
inline constexpr size_t kAllBlocks = SIZE_MAX;

struct Problem {
  std::string what;
  bool repaired = false;
};

struct CheckReport {
  uint64_t blocks = 0;      ///< Read and verified.
  uint64_t recomputed = 0;  ///< Compared with the state that their tokens give.
  std::vector<Problem> problems;
};

/// Verifies all knowledge and state, and repairs what can be derived again. Damaged knowledge is
/// reported and left as it is. `recompute` blocks of the model in `options`, drawn at random, are
/// also computed again from their tokens, and with them their ancestors.
CheckReport check_store(const Options& options, size_t recompute = 0,
                        const std::stop_token& cancel = {});

/// Which state goes with the knowledge. The state of a prompt reveals the prompt.
enum class StateChoice { All, Knowledge, None };

struct TransferOptions {
  /// Unless it is given, an export and a sync move that of knowledge, and a trusted import all.
  std::optional<StateChoice> state;
  size_t audit = 4;  ///< Blocks that an import recomputes before it accepts any.
  std::stop_token cancel;
  /// An import takes the bundle's labels, history, removals and state. Otherwise its knowledge is
  /// unverified and replaces nothing.
  bool trust = false;
  bool revive = false;  ///< An import brings back what was removed here.
};

/// What went one way.
struct Moved {
  uint64_t entries = 0;
  uint64_t removals = 0;
  uint64_t blocks = 0;
  uint64_t bytes = 0;  ///< Of the blocks.
};

struct TransferReport {
  Moved sent;
  Moved received;
  uint64_t recomputed = 0;
  uint64_t skipped_blocks = 0;
  uint64_t refused_entries = 0;    ///< By a sync, as damaged or failing their verifier.
  std::vector<std::string> notes;  ///< What was skipped, refused or overruled, and why.
};

/// Writes the knowledge and state of `Options::tenant` to a bundle, which appears whole or not.
/// Throws InvalidInput if `file` exists and is no bundle. Throws NotFound if the tenant has no
/// state, and no library or only an empty one to replace a file with.
TransferReport export_bundle(const Options& options, const std::filesystem::path& file,
                             const TransferOptions& choices = {});

/// Adds a bundle to `Options::tenant`. If any of it is damaged, fails its verifier or fails the
/// audit, this throws InvalidInput and adds nothing. State of other models is skipped.
TransferReport import_bundle(const Options& options, const std::filesystem::path& file,
                             const TransferOptions& choices = {});

/// Exchanges the knowledge, removals and state of `Options::tenant` with `s3://bucket/prefix`.
TransferReport sync_bucket(const Options& options, std::string_view url,
                           const TransferOptions& choices = {});

void to_json(Json& json, const StoreStatus& status);
void to_json(Json& json, const Freed& freed);
void to_json(Json& json, const CheckReport& report);
void to_json(Json& json, const TransferReport& report);

}  // namespace kvgraft
#pragma GCC visibility pop
