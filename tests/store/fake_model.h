#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "store/block_store.h"

namespace kvgraft::test {

using Tokens = std::vector<Token>;

/// `count` tokens from `first` upwards.
Tokens run_of(Token first, size_t count);
Tokens operator+(Tokens left, const Tokens& right);

/// Uses a BlockStore as the runtime does. Like a model's, each row depends on all tokens up to its
/// own, so state from the wrong place never passes for right.
struct FakeModel {
  store::Scope scope = store::Scope::of("fake", "");
  std::vector<uint32_t> row_sizes = {64, 24, 64};
  bool recurrent = false;  ///< Takes a snapshot at the end of each prompt, and resumes only there.
  size_t window = 0;       ///< If above 0, all planes but the second slide.
  bool snapshots_everywhere = false;
  size_t snapshot_size = 100;

  store::Query query(const Tokens& tokens) const;

  /// The block of positions `start` to the end of `tokens`.
  store::Block block(const store::BlockId& parent, std::span<const Token> tokens, size_t start,
                     bool snapshot = false) const;

  /// Restores `match` and expects every byte to be right. Rows before `first` are not asked for.
  void graft(store::BlockStore& store, store::Match& match, const Tokens& tokens,
             size_t first = 0) const;

  /// Grafts, captures the rest, and returns how many tokens were grafted.
  size_t run(store::BlockStore& store, const Tokens& tokens, const std::string& owner = "") const;

  /// How many tokens a graft would give.
  size_t stored(store::BlockStore& store, const Tokens& tokens) const;
};

/// The sizes of all files under a folder, added up.
uint64_t bytes_under(const std::filesystem::path& folder);

}  // namespace kvgraft::test
