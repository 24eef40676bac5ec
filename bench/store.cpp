// store_bench FOLDER: how fast state is restored, and how lookups scale with the size of the store.
// It works in a temporary folder inside FOLDER, which should be on the disk of interest.

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "base/parallel.h"
#include "base/stopwatch.h"
#include "base/temp_dir.h"
#include "store/block_store.h"
#include "store/disk.h"

namespace kvgraft::store {
namespace {

namespace fs = std::filesystem;

const Scope kScope = Scope::of("bench", "");

// The state of 8,192 tokens of SmolLM2-360M: 32 layers of K and V, 640 bytes a row.
constexpr size_t kTokens = 8192;
constexpr size_t kPlanes = 64;
constexpr uint32_t kRowSize = 640;
constexpr size_t kBytes = kTokens * kPlanes * kRowSize;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

std::vector<Token> prompt(size_t seed, size_t length) {
  std::vector<Token> tokens(length);
  std::minstd_rand random(seed + 1);
  for (Token& token : tokens) token = static_cast<Token>(random() % 49152);
  return tokens;
}

std::vector<BlockHeader> chain_of(std::span<const Token> tokens) {
  std::vector<BlockHeader> chain;
  for (size_t start = 0; start < tokens.size(); start += kBlockTokens) {
    const auto own = tokens.subspan(start, kBlockTokens);
    chain.push_back(
        {kScope, start == 0 ? kScope.root() : chain.back().id(), start, {own.begin(), own.end()}});
  }
  return chain;
}

void drop_from_page_cache(std::span<const fs::path> files) {
  for (const fs::path& file : files) {
    const int descriptor = ::open(file.c_str(), O_RDONLY);
    ::fsync(descriptor);
    ::posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    ::close(descriptor);
  }
}

void measure_restore(const fs::path& folder) {
  const TempDir dir(folder);
  BlockStore store({.dir = dir.path()});
  const std::vector<Token> tokens = prompt(0, kTokens);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed)
  for (BlockHeader& header : chain_of(tokens)) {
    header.row_sizes.assign(kPlanes, kRowSize);
    Block block(header);
    for (std::byte& byte : block.payload()) byte = static_cast<std::byte>(random());
    store.put(std::move(block));
  }
  store.flush();
  const std::vector<fs::path> files = list_dir(Paths(dir.path()).blocks());

  Buffer cache(kBytes);
  std::ranges::fill(cache.bytes(), std::byte{0});
  const auto share = [&](size_t i, size_t parts) {
    return cache.bytes().subspan(i * kBytes / parts, kBytes / parts);
  };
  const auto restore = [&] {
    std::vector<PlaneTarget> planes(kPlanes);
    for (size_t i = 0; i < kPlanes; ++i) planes[i] = {kRowSize, 0, share(i, kPlanes)};
    std::vector<std::byte> snapshot;
    Match match = store.find({.scope = kScope, .tokens = tokens});
    if (!store.read(match, planes, snapshot) || match.tokens != kTokens) std::abort();
  };
  // The disk's rate: the same files, each in one call, with nothing verified.
  const auto read_plainly = [&] {
    parallel_for(files.size(), available_cores(),
                 [&](size_t i) { File::open(files[i]).read_at(0, share(i, files.size())); });
  };

  for (const bool cold : {false, true}) {
    const auto rate = [&](const auto& job) {
      if (cold) drop_from_page_cache(files);
      const Stopwatch stopwatch;
      job();
      return kBytes / stopwatch.elapsed_ms() / 1e6;
    };
    std::vector<double> restored;
    std::vector<double> read;
    for (int round = 0; round < 9; ++round) {
      restored.push_back(rate(restore));
      read.push_back(rate(read_plainly));
    }
    fmt::print("restore {}: {:.2f} GB/s, {:.0f}% of a plain read at {:.2f} GB/s\n",
               cold ? "cold" : "from the page cache", median(restored),
               100 * median(restored) / median(read), median(read));
  }
}

/// Prompts of ten blocks each. The blocks have tokens but no rows, which a lookup never reads.
void fill(const fs::path& dir, size_t prompts) {
  Disk disk(dir, UINT64_MAX);
  create_private_dir(disk.paths().blocks());
  sqlite::Transaction transaction(disk.catalog().database());
  for (size_t i = 0; i < prompts; ++i) {
    for (const BlockHeader& header : chain_of(prompt(i, 10 * kBlockTokens))) {
      File::create(disk.paths().block(header.id())).write(bytes_of(encode_block(Block(header))));
      disk.catalog().put(header);
    }
  }
  transaction.commit();
}

void measure_lookup(const fs::path& folder) {
  struct Sample {
    size_t prompts;
    TempDir dir;
    std::vector<double> ms;
  };
  std::array samples = {Sample{1'000, TempDir(folder)}, Sample{10'000, TempDir(folder)}};
  for (const Sample& sample : samples) fill(sample.dir.path(), sample.prompts);
  for (size_t round = 0; round < 201; ++round) {
    for (auto& [prompts, dir, ms] : samples) {
      const std::vector<Token> tokens = prompt(round * 7919 % prompts, 10 * kBlockTokens);
      const Stopwatch stopwatch;
      BlockStore store({.dir = dir.path()});
      if (store.find({.scope = kScope, .tokens = tokens}).tokens != tokens.size()) std::abort();
      ms.push_back(stopwatch.elapsed_ms());
    }
  }
  const double small = median(samples[0].ms);
  const double large = median(samples[1].ms);
  fmt::print("open and find: {:.2f} ms at 10,000 blocks, {:.2f} ms at 100,000: {:.2f} times\n",
             small, large, large / small);
}

}  // namespace
}  // namespace kvgraft::store

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: store_bench FOLDER\n");
    return 2;
  }
  kvgraft::store::measure_restore(argv[1]);
  kvgraft::store::measure_lookup(argv[1]);
}
