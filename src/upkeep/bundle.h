#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "kvgraft/json.h"
#include "library/entry.h"
#include "store/archive.h"
#include "store/block.h"

/// What the members of a bundle mean. docs/formats.md has the layout.
namespace kvgraft::knowledge {

inline constexpr uint64_t kMaxRecordBytes = uint64_t{1} << 30;

/// A record as a bundle or a bucket holds it. Throws InvalidInput if no reader would take it.
std::string record_text(const Json& record);

/// Whether the file is laid out as a bundle, of any format. Its members are not read.
bool is_bundle(const std::filesystem::path& path);

class BundleWriter {
 public:
  explicit BundleWriter(const std::filesystem::path& path);

  void add_entry(const std::string& key, const Json& record);
  void add_removal(const Tombstone& tombstone) { removals_.push_back(tombstone); }
  /// Its parent must have been added. Otherwise it is left out, and the result is false.
  bool add_block(const store::Block& block, std::span<const std::string> owners);
  void commit();

 private:
  store::ArchiveWriter archive_;
  std::vector<Tombstone> removals_;
  std::map<store::BlockId, std::vector<std::string>> owners_;
};

struct BundledBlock {
  store::BlockId id{};
  store::BlockHeader header;
  std::vector<std::string> owners;
};

/// A bundle whose every member has been read, and found whole and well formed. Whether what it
/// says is true is another matter.
class Bundle {
 public:
  /// Throws Corrupt or InvalidInput; Unavailable if the format is newer than this release.
  explicit Bundle(const std::filesystem::path& path);
  ~Bundle();

  std::span<const Json> records() const;
  std::span<const Tombstone> removals() const { return removals_; }
  /// Parents first. Every block's parent is among them.
  std::span<const BundledBlock> blocks() const { return blocks_; }
  store::Block read(const store::BlockId& id) const;

 private:
  void read_index();
  void index_blocks(std::span<const store::BlockId> ids);

  store::ArchiveReader archive_;
  std::vector<Json> records_;
  std::vector<Tombstone> removals_;
  std::vector<BundledBlock> blocks_;
};

}  // namespace kvgraft::knowledge
