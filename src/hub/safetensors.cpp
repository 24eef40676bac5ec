#include "hub/safetensors.h"

#include <ggml.h>

#include <algorithm>
#include <bit>
#include <set>

#include "base/text.h"
#include "hub/hub_json.h"

namespace kvgraft::hub {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors and GGUF are little-endian");

constexpr uint64_t kMaxHeaderBytes = 16 << 20;

uint64_t element_size(Dtype dtype) { return dtype == Dtype::F32 ? 4 : 2; }

Dtype parse_dtype(std::string_view tensor, const std::string& name) {
  if (name == "F32") return Dtype::F32;
  if (name == "F16") return Dtype::F16;
  if (name == "BF16") return Dtype::BF16;
  fail(ErrorKind::InvalidInput, "tensor {} has the type \"{}\", not F32, F16 or BF16",
       excerpt(tensor), excerpt(name));
}

std::vector<uint64_t> parse_counts(std::string_view tensor, const HubJson& entry, const char* key) {
  const HubJson& list = member(entry, key);
  if (!list.is_array() || !std::ranges::all_of(list, &HubJson::is_number_unsigned)) {
    fail(ErrorKind::InvalidInput, "tensor {} has no valid {}", excerpt(tensor), key);
  }
  return list;
}

SourceTensors open_shard(const std::filesystem::path& path) {
  const auto file = std::make_shared<const File>(File::open(path));
  uint64_t header_size = 0;
  const uint64_t file_size = file->size();
  if (file_size >= sizeof header_size) {
    file->read_at(0, std::as_writable_bytes(std::span(&header_size, 1)));
  }
  const uint64_t data_start = sizeof header_size + header_size;
  if (header_size > kMaxHeaderBytes || data_start > file_size) {
    fail(ErrorKind::InvalidInput, "{} is cut short or is no safetensors file{}", path.string(),
         file_size < 200 ? "; if git cloned it, run `git lfs pull`" : "");
  }
  std::string header(header_size, '\0');
  file->read_at(sizeof header_size, std::as_writable_bytes(std::span(header)));

  SourceTensors tensors;
  try {
    for (const auto& [name, info] : parse_safetensors_header(header, file_size - data_start)) {
      tensors[name] = {info, file, data_start};
    }
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", path.string(), error.what());
  }
  return tensors;
}

}  // namespace

TensorTable parse_safetensors_header(std::string_view header, uint64_t data_size) {
  const HubJson json = parse_hub_json(header, "the header");
  if (!json.is_object()) fail(ErrorKind::InvalidInput, "the header is not a JSON object");

  TensorTable table;
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  for (const auto& [name, entry] : json.items()) {
    // Older BERT checkpoints hold the integers 0, 1, 2 and so on, which are no weights.
    if (name == "__metadata__" || name.ends_with("embeddings.position_ids")) continue;
    TensorInfo info{parse_dtype(name, text_of(entry, "dtype")), parse_counts(name, entry, "shape")};
    const std::vector<uint64_t> range = parse_counts(name, entry, "data_offsets");
    if (range.size() != 2 || range[0] > range[1] || range[1] > data_size) {
      fail(ErrorKind::InvalidInput, "tensor {} lies outside the file, which may be cut short",
           excerpt(name));
    }
    uint64_t bytes = element_size(info.dtype);
    bool overflow = false;
    for (const uint64_t size : info.shape) overflow |= __builtin_mul_overflow(bytes, size, &bytes);
    if (overflow || bytes != range[1] - range[0]) {
      fail(ErrorKind::InvalidInput, "the shape of tensor {} does not fit its size", excerpt(name));
    }
    info.offset = range[0];
    table.emplace(name, std::move(info));
    if (bytes > 0) ranges.emplace_back(range[0], range[1]);
  }

  std::ranges::sort(ranges);
  const auto overlap = [](const auto& left, const auto& right) {
    return left.second > right.first;
  };
  if (std::ranges::adjacent_find(ranges, overlap) != ranges.end()) {
    fail(ErrorKind::InvalidInput, "two tensors overlap");
  }
  return table;
}

void SourceTensor::read(uint64_t first, std::span<float> values) const {
  const uint64_t position = data_start + info.offset + first * element_size(info.dtype);
  if (info.dtype == Dtype::F32) return file->read_at(position, std::as_writable_bytes(values));

  std::vector<uint16_t> halves(values.size());
  file->read_at(position, std::as_writable_bytes(std::span(halves)));
  if (info.dtype == Dtype::F16) {
    return ggml_fp16_to_fp32_row(halves.data(), values.data(), std::ssize(values));
  }
  std::ranges::transform(halves, values.begin(),
                         [](uint32_t half) { return std::bit_cast<float>(half << 16); });
}

std::vector<std::string> shard_names(const std::filesystem::path& folder) {
  const HubJson index = read_json(folder / kShardIndex);
  if (index.is_null()) return {std::string(kSingleShard)};
  std::set<std::string> names;
  for (const HubJson& name : member(index, "weight_map")) {
    if (!name.is_string() || !is_plain_name(name.get<std::string>())) {
      fail(ErrorKind::InvalidInput, "{} names a shard outside its folder", kShardIndex);
    }
    names.insert(name.get<std::string>());
  }
  return {names.begin(), names.end()};
}

SourceTensors open_tensors(const std::filesystem::path& folder) {
  SourceTensors tensors;
  for (const std::string& name : shard_names(folder)) {
    SourceTensors shard = open_shard(folder / name);
    tensors.merge(shard);
    if (!shard.empty()) {
      fail(ErrorKind::InvalidInput, "tensor {} is in two shards", excerpt(shard.begin()->first));
    }
  }
  return tensors;
}

}  // namespace kvgraft::hub
