#include "store/fake_model.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

namespace kvgraft::test {
namespace {

/// The rows of one plane, for positions `first` to the end of `tokens`.
std::vector<std::byte> rows_of(std::span<const Token> tokens, size_t first, size_t plane,
                               size_t row_size) {
  std::vector<std::byte> rows((tokens.size() - first) * row_size);
  std::byte* out = rows.data();
  uint64_t state = plane;
  for (size_t position = 0; position < tokens.size(); ++position) {
    state = state * 6364136223846793005U + tokens[position] + 1;
    for (size_t i = 0; position >= first && i < row_size; ++i) {
      *out++ = std::byte((state >> (i % 8 * 8)) + i);
    }
  }
  return rows;
}

std::vector<std::byte> snapshot_of(std::span<const Token> tokens, size_t size) {
  return rows_of(tokens, tokens.size() - 1, store::kMaxPlanes, size);
}

}  // namespace

Tokens run_of(Token first, size_t count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Tokens operator+(Tokens left, const Tokens& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

store::Query FakeModel::query(const Tokens& tokens) const {
  store::Query query{
      .scope = scope, .tokens = tokens, .needs_snapshot = recurrent, .window = window};
  for (size_t i = 0; i < row_sizes.size(); ++i) query.sliding.push_back(window > 0 && i != 1);
  return query;
}

store::Block FakeModel::block(const store::BlockId& parent, std::span<const Token> tokens,
                              size_t start, bool snapshot) const {
  store::Block block({.scope = scope,
                      .parent = parent,
                      .start = start,
                      .tokens = Tokens(tokens.begin() + start, tokens.end()),
                      .row_sizes = row_sizes,
                      .snapshot_size = snapshot ? snapshot_size : 0});
  for (size_t i = 0; i < row_sizes.size(); ++i) {
    std::ranges::copy(rows_of(tokens, start, i, row_sizes[i]), block.plane(i).begin());
  }
  if (snapshot) std::ranges::copy(snapshot_of(tokens, snapshot_size), block.snapshot().begin());
  return block;
}

void FakeModel::graft(store::BlockStore& store, store::Match& match, const Tokens& tokens,
                      size_t first) const {
  while (match.tokens > 0) {
    const std::span prefix(tokens.data(), match.tokens);
    std::vector<std::vector<std::byte>> planes;
    std::vector<store::PlaneTarget> targets;
    for (const size_t row_size : row_sizes) {
      const bool slides = window > 0 && planes.size() != 1;
      const size_t from = slides ? prefix.size() - std::min(window, prefix.size()) : first;
      planes.emplace_back((prefix.size() - from) * row_size);
      targets.push_back({row_size, from, planes.back()});
    }
    std::vector<std::byte> snapshot;
    if (!store.read(match, targets, snapshot)) continue;
    for (size_t i = 0; i < planes.size(); ++i) {
      EXPECT_TRUE(text_of(planes[i]) ==
                  text_of(rows_of(prefix, targets[i].first, i, row_sizes[i])));
    }
    EXPECT_TRUE(!recurrent || snapshot == snapshot_of(prefix, snapshot_size));
    return;
  }
}

size_t FakeModel::run(store::BlockStore& store, const Tokens& tokens,
                      const std::string& owner) const {
  store::Match match = store.find(query(tokens));
  graft(store, match, tokens);
  if (!owner.empty()) store.own(match, {owner, tokens.size()});
  store::BlockId parent = match.parent;
  for (size_t start = match.parent_end; start < tokens.size();) {
    const size_t end = std::min(store::block_limit(start), tokens.size());
    const bool snapshot = recurrent && (end == tokens.size() || snapshots_everywhere);
    parent = store.put(block(parent, {tokens.data(), end}, start, snapshot), owner);
    start = end;
  }
  store.count({.grafted_tokens = match.tokens, .computed_tokens = tokens.size() - match.tokens});
  store.flush();
  return match.tokens;
}

size_t FakeModel::stored(store::BlockStore& store, const Tokens& tokens) const {
  store::Match match = store.find(query(tokens));
  graft(store, match, tokens);
  return match.tokens;
}

uint64_t bytes_under(const std::filesystem::path& folder) {
  uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
}

}  // namespace kvgraft::test
