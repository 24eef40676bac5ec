#include "store/block_file.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace kvgraft::store {
namespace {

constexpr std::array<char, 8> kMagic = {'K', 'V', 'G', 'R', 'A', 'F', 'T', 'B'};
constexpr uint32_t kFormat = 1;

/// How every block starts. Tokens, row sizes, part checksums and a checksum of it all follow.
struct Fixed {
  std::array<char, 8> magic;
  uint32_t format;
  uint32_t start;
  uint32_t tokens;
  uint32_t planes;
  uint64_t snapshot_size;
  Scope scope;
  BlockId parent;
};
static_assert(sizeof(Fixed) == 160 && std::has_unique_object_representations_v<Fixed>);

[[noreturn]] void damaged(std::string_view why) { fail(ErrorKind::Corrupt, "{}", why); }

size_t preface_size(size_t tokens, size_t planes) {
  return sizeof(Fixed) + tokens * sizeof(Token) + planes * sizeof(uint32_t) +
         (planes + 2) * sizeof(Checksum);
}

/// Moves `count` values off the front of `bytes`.
template <class T>
std::vector<T> take(ByteView& bytes, size_t count) {
  std::vector<T> values(count);
  const auto into = std::as_writable_bytes(std::span(values));
  if (bytes.size() < into.size()) damaged("it ends early");
  std::ranges::copy(bytes.first(into.size()), into.begin());
  bytes = bytes.subspan(into.size());
  return values;
}

template <class T>
void append(std::string& out, std::span<const T> values) {
  out += text_of(std::as_bytes(values));
}

Fixed take_fixed(ByteView& bytes) {
  const Fixed fixed = take<Fixed>(bytes, 1).front();
  if (fixed.magic != kMagic) damaged("it is not a block of state");
  if (fixed.format != kFormat) {
    damaged(fmt::format("it has format {}, and this release reads {}", fixed.format, kFormat));
  }
  if (fixed.tokens > kBlockTokens || fixed.planes > kMaxPlanes) damaged("it is too large");
  return fixed;
}

/// `bytes` holds at least the preface of a block whose whole length is `total`.
BlockPreface decode_preface(ByteView bytes, uint64_t total, const std::optional<BlockId>& id) {
  ByteView rest = bytes;
  const Fixed fixed = take_fixed(rest);
  BlockPreface preface{.header = BlockHeader{.scope = fixed.scope,
                                             .parent = fixed.parent,
                                             .start = fixed.start,
                                             .tokens = take<Token>(rest, fixed.tokens),
                                             .row_sizes = take<uint32_t>(rest, fixed.planes),
                                             .snapshot_size = fixed.snapshot_size},
                       .checksums = take<Checksum>(rest, fixed.planes + 1),
                       .size = preface_size(fixed.tokens, fixed.planes)};
  const Checksum actual = checksum(bytes.first(bytes.size() - rest.size()));
  if (take<Checksum>(rest, 1).front() != actual) damaged("its header fails its checksum");
  if (const std::string_view flaw = flaw_of(preface.header); !flaw.empty()) damaged(flaw);
  if (encoded_size(preface.header) != total) damaged("it has the wrong length");
  if (id && preface.header.id() != *id) damaged("it holds another block");
  return preface;
}

BlockPreface read_preface(const File& file, const BlockId& id) {
  std::vector<std::byte> bytes(sizeof(Fixed));
  file.read_at(0, bytes);
  ByteView front = bytes;
  const Fixed fixed = take_fixed(front);
  bytes.resize(preface_size(fixed.tokens, fixed.planes));
  file.read_at(0, bytes);
  return decode_preface(bytes, file.size(), id);
}

void verify_part(const BlockPreface& preface, size_t index, ByteView bytes) {
  if (checksum(bytes) != preface.checksums[index]) damaged("its state fails its checksum");
}

}  // namespace

uint64_t encoded_size(const BlockHeader& header) {
  return preface_size(header.tokens.size(), header.row_sizes.size()) + part_offsets(header).back();
}

std::string encode_preface(const Block& block) {
  const BlockHeader& header = block.header();
  const Fixed fixed{.magic = kMagic,
                    .format = kFormat,
                    .start = static_cast<uint32_t>(header.start),
                    .tokens = static_cast<uint32_t>(header.tokens.size()),
                    .planes = static_cast<uint32_t>(header.row_sizes.size()),
                    .snapshot_size = header.snapshot_size,
                    .scope = header.scope,
                    .parent = header.parent};
  std::string out;
  append(out, std::span(&fixed, 1));
  append(out, std::span(header.tokens));
  append(out, std::span(header.row_sizes));
  for (size_t i = 0; i < block.parts(); ++i) out += text_of(checksum(block.plane(i)));
  out += text_of(checksum(bytes_of(out)));
  return out;
}

std::string encode_block(const Block& block) {
  return encode_preface(block).append(text_of(block.payload()));
}

Block decode_block(ByteView bytes, const std::optional<BlockId>& id) {
  ByteView front = bytes;
  if (const Fixed fixed = take<Fixed>(front, 1).front();
      fixed.magic == kMagic && fixed.format > kFormat) {
    fail(ErrorKind::Unavailable, "it has format {}, and this release reads {}; upgrade kvgraft",
         fixed.format, kFormat);
  }
  const BlockPreface preface = decode_preface(bytes, bytes.size(), id);
  Block block(preface.header);
  std::ranges::copy(bytes.subspan(preface.size), block.payload().begin());
  for (size_t i = 0; i < block.parts(); ++i) verify_part(preface, i, block.plane(i));
  return block;
}

BlockFile::BlockFile(const std::filesystem::path& path, const BlockId& id)
    : file_(File::open(path)),
      preface_(read_preface(file_, id)),
      offsets_(part_offsets(header())) {}

void BlockFile::read_part(size_t index, std::span<std::byte> into) const {
  file_.read_at(preface_.size + offsets_[index], into);
  verify_part(preface_, index, into);
}

Block BlockFile::read(const BlockHeader& kept) const {
  Block block(kept);
  for (size_t i = 0; i < block.parts(); ++i) {
    if (!block.plane(i).empty()) read_part(i, block.plane(i));
  }
  return block;
}

}  // namespace kvgraft::store
