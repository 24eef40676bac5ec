#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"
#include "store/block.h"

namespace kvgraft::store {

inline constexpr int64_t kCatalogPage = 8192;

/// What the catalog knows of a block.
struct BlockRecord {
  BlockId id{};
  BlockId parent{};
  Digest model{};
  size_t start = 0;
  std::vector<Token> tokens;
  Extent extent = Extent::Rows;
  uint64_t bytes = 0;  ///< On disk.

  static BlockRecord of(const BlockHeader& header);
  size_t end() const { return start + tokens.size(); }

  bool operator==(const BlockRecord&) const = default;
};

/// That a block holds the tokens of a knowledge entry.
struct Claim {
  BlockId block{};
  std::string owner;

  auto operator<=>(const Claim&) const = default;
};

struct PromptText {
  BlockId parent{};
  std::optional<std::string> text;  ///< Nothing if the block came without it.
};

struct Totals {
  uint64_t blocks = 0;
  uint64_t block_bytes = 0;
  uint64_t owned_bytes = 0;
  uint64_t catalog_bytes = 0;

  uint64_t bytes() const { return block_bytes + catalog_bytes; }
};

/// See StoreStatus.
namespace counter {
inline constexpr std::string_view kRequests = "requests";
inline constexpr std::string_view kHits = "hits";
inline constexpr std::string_view kGraftedTokens = "grafted_tokens";
inline constexpr std::string_view kComputedTokens = "computed_tokens";
inline constexpr std::string_view kEvictedBlocks = "evicted_blocks";
inline constexpr std::string_view kDamagedBlocks = "damaged_blocks";
inline constexpr std::string_view kFetchedBlocks = "fetched_blocks";
}  // namespace counter

/// The index of the blocks on one disk. Every block in it has its parent in it. This is one
/// connection, for one thread at a time; Disk serialises all that add or remove blocks.
class Catalog {
 public:
  /// Keeps the write-ahead log within `log_bytes`, if writers keep to `batch_size`.
  explicit Catalog(const std::filesystem::path& path, uint64_t log_bytes = uint64_t{2} << 20);

  /// How many blocks one transaction should change at most.
  size_t batch_size() const { return 1 + checkpoint_pages_ / 4; }

  sqlite::Database& database() { return database_; }

  std::optional<BlockRecord> get(const BlockId& id);
  /// Whether the block may be added: it starts at 0, or where its parent here ends.
  bool has_parent_of(const BlockHeader& header);
  /// In the order of their tokens' bytes: the last child at or before `tokens`, and the next one.
  std::optional<BlockRecord> child_before(const BlockId& parent, std::span<const Token> tokens);
  std::optional<BlockRecord> child_after(const BlockId& parent, std::span<const Token> tokens);
  /// The blocks of one tenant, or of all; parents before their children.
  std::vector<BlockId> ids(const std::optional<Digest>& tenant = std::nullopt);

  /// Adds a block, or updates it. `owners_lost`: it was found on disk, with no record of them.
  void put(const BlockHeader& header, bool owners_lost = false);
  /// Marks a block, and so its ancestors, as just used.
  void touch(const BlockId& id);
  /// Erases a block and all that descend from it, and returns how many. Their files become loose.
  uint64_t erase(const BlockId& id);

  /// The childless block that was used longest ago, of those that `accept` takes. Blocks with an
  /// owner come after all others, and only if `even_owned`.
  std::optional<BlockId> victim(bool even_owned, const std::function<bool(const BlockId&)>& accept);

  /// Notes that state of `model` is of use here. Until then its blocks count as a prompt's,
  /// whoever claims them, so what a sync brought for other machines' models keeps nothing out.
  void use(const Digest& model);
  bool uses(const Digest& model);

  void claim(const Claim& claim);
  std::vector<Claim> claims(const Digest& tenant);
  std::vector<Claim> claims_on(const BlockId& id);
  /// Drops the claims of `owners`, and erases the blocks that are then nobody's.
  void disown(const Digest& tenant, std::span<const std::string> owners);
  /// Erases a block, and lists it among the `disowned`.
  void erase_everywhere(const BlockId& id, const Digest& tenant);
  /// The blocks that are to leave a bucket too; until `forget_disowned`.
  std::vector<BlockId> disowned(const Digest& tenant);
  void forget_disowned(const BlockId& id);

  /// An erasure cannot search the blocks that requests are still computing, or have queued. Those
  /// must not be stored after it. Without a `tenant`, it is of the prompts of all.
  void note_erasure(const std::optional<Digest>& tenant = std::nullopt);
  bool erased_since(Moment begun, const std::optional<Digest>& tenant = std::nullopt);

  void note_text(const BlockId& id, std::string_view text);
  /// Of each block of the tenant that nobody claims.
  std::map<BlockId, PromptText> prompt_texts(const Digest& tenant);

  /// Loose blocks may have a file but no record, because they are being written or removed.
  void add_loose(const BlockId& id);
  std::vector<BlockId> loose();
  void clear_loose();

  Totals totals();
  /// Recomputes all that is derived from the records. False if anything was off.
  bool recount();

  void count(std::string_view name, uint64_t amount = 1);
  uint64_t counter(std::string_view name);

 private:
  sqlite::Database database_;
  size_t checkpoint_pages_;
};

/// The space that a file of this size takes on a usual disk.
constexpr uint64_t footprint(uint64_t size) { return (size + 4095) / 4096 * 4096; }

}  // namespace kvgraft::store
