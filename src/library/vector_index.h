#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"

namespace kvgraft::knowledge {

using Vector = std::vector<float>;

struct Neighbour {
  int64_t row = 0;
  double cosine = 0;
};

/// Keeps indexes in memory between searches, for all connections of a process. Thread-safe.
class VectorCache {
 private:
  friend class VectorIndex;
  class Copy;

  std::shared_ptr<Copy> copy_of(const std::string& index, const std::string& generation);

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Copy>> copies_;
  uint64_t uses_ = 0;
};

/// A vector for each row of some table, and a search of them all by cosine. Vectors are kept as
/// 8-bit integers, which moves a cosine by about 0.001 and makes it the same on every machine.
///
/// Triggers follow that table: a new row waits for `fill`, and a deleted row's vector goes with it.
/// So a row's text must never be updated in place. This is a cheap view of a connection.
class VectorIndex {
 public:
  /// `table` is a constant of ours, never a user's text. `embedder` is the identity of the model in
  /// use. Vectors that another made count as missing.
  VectorIndex(sqlite::Database& database, std::string_view table, std::string_view embedder)
      : database_(database), table_(table), embedder_(embedder) {}

  /// The SQL that creates the index `table` on the rowids of `source`, which may have rows already.
  static std::string schema(std::string_view table, std::string_view source);

  /// How many rows wait for `fill`.
  size_t missing();

  /// Returns a vector for each row. It holds no lock, so a row may be gone: any vector then does.
  using Embed = std::function<std::vector<Vector>(std::span<const int64_t> rows)>;

  /// Computes the missing vectors and shows its progress. Each batch is committed, so a cancelled
  /// or killed run loses only one. Call it outside a transaction. Throws Cancelled.
  void fill(const Embed& embed, const std::stop_token& cancel);

  /// The nearest rows that `accept` takes, best first. Rows without a vector are not found.
  std::vector<Neighbour> nearest(VectorCache& cache, const Vector& query, size_t limit,
                                 const std::function<bool(int64_t row)>& accept = nullptr);

  /// Nothing if the row has no vector.
  std::optional<double> cosine(int64_t row, const Vector& query);

 private:
  /// What the stored vectors were made under, or nothing if another embedder made them.
  std::optional<std::string> generation();

  sqlite::Database& database_;
  std::string table_;
  std::string embedder_;
};

}  // namespace kvgraft::knowledge
