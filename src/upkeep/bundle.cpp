#include "upkeep/bundle.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/size.h"
#include "store/block_file.h"

namespace kvgraft::knowledge {
namespace {

using store::BlockId;

constexpr int kFormat = 1;
constexpr const char* kIndex = "bundle.json";
constexpr const char* kOwners = "owners.json";
constexpr std::string_view kKnowledge = "knowledge/";
constexpr std::string_view kState = "state/";

std::string member_of(const BlockId& id) { return fmt::format("{}{}.kvb", kState, to_hex(id)); }

Json read_json(const store::ArchiveReader& archive, const std::string& name) {
  return parse_json(archive.read(name, kMaxRecordBytes), fmt::format("{:?}", name));
}

std::map<BlockId, std::vector<std::string>> read_owners(const store::ArchiveReader& archive) {
  const Json claims = read_json(archive, kOwners);
  const auto malformed = [] { fail(ErrorKind::Corrupt, "{} is malformed", kOwners); };
  if (!claims.is_array()) malformed();
  std::map<BlockId, std::vector<std::string>> owners;
  for (const Json& claim : claims) {
    BlockId id;
    if (!claim.is_array() || claim.size() != 2 || !claim[0].is_string() || !claim[1].is_string() ||
        !from_hex(claim[0].get<std::string>(), id)) {
      malformed();
    }
    owners[id].push_back(claim[1]);
  }
  return owners;
}

}  // namespace

std::string record_text(const Json& record) {
  std::string text = dump_json(record);
  if (text.size() > kMaxRecordBytes) {
    fail(ErrorKind::InvalidInput, "entry {} is too large to move: the limit is {}",
         dump_json(record.at("id")), format_size(kMaxRecordBytes));
  }
  return text;
}

bool is_bundle(const std::filesystem::path& path) try {
  return std::ranges::binary_search(store::ArchiveReader(path).names(), kIndex);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Corrupt) throw;
  return false;
}

BundleWriter::BundleWriter(const std::filesystem::path& path) : archive_(path) {}

void BundleWriter::add_entry(const std::string& key, const Json& record) {
  archive_.add(fmt::format("{}{}.json", kKnowledge, key), record_text(record));
}

bool BundleWriter::add_block(const store::Block& block, std::span<const std::string> owners) {
  const store::BlockHeader& header = block.header();
  if (header.start > 0 && !owners_.contains(header.parent)) return false;
  archive_.add(member_of(header.id()), store::encode_block(block));
  owners_[header.id()].assign(owners.begin(), owners.end());
  return true;
}

void BundleWriter::commit() {
  Json index = {{"format", kFormat}};
  for (const auto& [key, removed_ms, by] : removals_)
    index["removals"].push_back(Json::array({key, removed_ms, by}));
  archive_.add(kIndex, dump_json(index));
  Json claims = Json::array();
  for (const auto& [id, owners] : owners_) {
    for (const std::string& owner : owners) claims.push_back(Json::array({to_hex(id), owner}));
  }
  archive_.add(kOwners, dump_json(claims));
  archive_.commit();
}

Bundle::Bundle(const std::filesystem::path& path) : archive_(path) {
  read_index();
  std::vector<BlockId> ids;
  for (const std::string& name : archive_.names()) {
    BlockId id;
    if (name.starts_with(kKnowledge)) {
      records_.push_back(read_json(archive_, name));
    } else if (name.starts_with(kState) &&
               from_hex(name.substr(kState.size(), 2 * id.size()), id) && name == member_of(id)) {
      ids.push_back(id);
    } else if (name != kIndex && name != kOwners) {
      fail(ErrorKind::Corrupt, "it has an unknown member {:?}", name);
    }
  }
  index_blocks(ids);
}

Bundle::~Bundle() = default;

std::span<const Json> Bundle::records() const { return records_; }

void Bundle::read_index() try {
  const Json index = read_json(archive_, kIndex);
  const Json format = index.is_object() ? index.value("format", Json()) : Json();
  if (format.is_number_unsigned() && format > kFormat) {
    fail(ErrorKind::Unavailable,
         "the bundle has format {}, and this release reads up to {}; upgrade kvgraft",
         format.get<uint64_t>(), kFormat);
  }
  if (format != kFormat) fail(ErrorKind::Corrupt, "{} names no format", kIndex);
  for (const Json& removal : index.value("removals", Json::array()))
    removals_.push_back({removal.at(0), removal.at(1), removal.at(2)});
} catch (const Json::exception&) {
  fail(ErrorKind::Corrupt, "{} is malformed", kIndex);
}

void Bundle::index_blocks(std::span<const BlockId> ids) {
  auto owners = read_owners(archive_);
  for (const BlockId& id : ids) blocks_.push_back({id, read(id).header(), std::move(owners[id])});
  std::ranges::stable_sort(blocks_, {},
                           [](const BundledBlock& block) { return block.header.start; });

  std::map<BlockId, const store::BlockHeader*> seen;
  for (const auto& [id, header, its_owners] : blocks_) {
    const auto parent = seen.find(header.parent);
    const bool attached = parent != seen.end() && parent->second->end() == header.start &&
                          parent->second->scope == header.scope;
    if (header.start > 0 && !attached) {
      fail(ErrorKind::Corrupt, "block {:.12} lacks its parent", to_hex(id));
    }
    seen[id] = &header;
  }
}

store::Block Bundle::read(const BlockId& id) const {
  const std::string bytes = archive_.read(member_of(id), store::kMaxEncodedSize);
  try {
    return store::decode_block(bytes_of(bytes), id);
  } catch (const Error& error) {
    fail(error.kind(), "block {:.12} is refused: {}", to_hex(id), error.what());
  }
}

}  // namespace kvgraft::knowledge
