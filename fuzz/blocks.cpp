#include <algorithm>
#include <cstring>

#include "store/block_file.h"
#include "store/remote/objects.h"
#include "target.h"

namespace kvgraft::fuzz {
namespace {

/// `bytes` with right checksums wherever docs/formats.md puts one, so that mutations get past them.
std::string resealed(std::string bytes) {
  const auto number = [&](uint64_t offset, size_t size) {
    uint64_t value = 0;
    if (offset + size <= bytes.size()) std::memcpy(&value, &bytes[offset], size);
    return value;
  };
  const auto seal = [&](uint64_t at, uint64_t offset, uint64_t size) {
    if (offset > bytes.size() || size > bytes.size() - offset) return;
    const Checksum sum = checksum(bytes_of(bytes).subspan(offset, size));
    bytes.replace(at, sum.size(), text_of(sum));
  };
  const uint64_t tokens = number(16, 4);
  const uint64_t planes = number(20, 4);
  const uint64_t row_sizes = 160 + 4 * tokens;
  const uint64_t checksums = row_sizes + 4 * planes;
  const uint64_t last_checksum = checksums + 16 * (planes + 1);
  uint64_t part = last_checksum + 16;
  if (part > bytes.size()) return bytes;
  for (uint64_t i = 0; i <= planes; ++i) {
    const uint64_t size = i < planes ? tokens * number(row_sizes + 4 * i, 4) : number(24, 8);
    seal(checksums + 16 * i, part, size);
    part += size;
  }
  seal(last_checksum, 0, last_checksum);
  return bytes;
}

void parse_block(std::string_view input) {
  store::BlockName::parse(input);
  const std::string bytes = resealed(std::string(input));
  const store::Block block = store::decode_block(bytes_of(bytes));
  require(store::encode_block(block) == bytes, "a block has one encoding");

  const store::BlockName name = store::BlockName::of(store::BlockRecord::of(block.header()));
  const std::string key = name.key({}).substr(store::state_folder({}).size());
  require(store::BlockName::parse(key) == name, "a block's key reads back");

  if (bytes != input) {
    const Target unsealed{
        .parse = [](std::string_view raw) { store::decode_block(bytes_of(raw)); }};
    require(!unsealed.accepts(input), "a wrong checksum is noticed");
  }
}

std::string encoded(store::BlockHeader header) {
  store::Block block(std::move(header));
  std::ranges::fill(block.payload(), std::byte{7});
  return store::encode_block(block);
}

}  // namespace

Target blocks() {
  const auto scope = store::Scope::of("model", "tenant");
  return {{encoded({scope, scope.root(), 0, {1, 2, 3}, {8, 4}}),
           encoded({scope, {}, 246, std::vector<Token>(10, 5), {2}, 12}),
           encoded({scope, {}, 256, {9}, {}, 4})},
          parse_block};
}

}  // namespace kvgraft::fuzz
