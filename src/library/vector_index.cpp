#include "library/vector_index.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <cmath>
#include <shared_mutex>

#include "base/cancel.h"
#include "base/progress.h"
#include "kernels/integer_dots.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kRowsPerCommit = 64;
/// A server with many tenants keeps the indexes of those that searched last.
constexpr size_t kMaxCachedIndexes = 32;

using Quantized = std::vector<int8_t>;

/// A cosine does not depend on length, so the scale is not kept.
Quantized quantize(const Vector& vector) {
  float largest = 0;
  for (const float value : vector) largest = std::max(largest, std::abs(value));
  Quantized result(vector.size());
  for (size_t i = 0; largest > 0 && i < vector.size(); ++i) {
    result[i] = static_cast<int8_t>(std::lround(vector[i] / largest * INT8_MAX));
  }
  return result;
}

std::span<const int8_t> numbers_of(ByteView blob) {
  return {reinterpret_cast<const int8_t*>(blob.data()), blob.size()};
}

double dot(std::span<const int8_t> a, std::span<const int8_t> b) {
  int32_t sum = 0;
  kernels::integer_dots(a, b, {&sum, 1});
  return sum;
}

double inverse_length(std::span<const int8_t> vector) {
  return 1 / std::sqrt(std::max(dot(vector, vector), 1.0));
}

}  // namespace

/// An index's vectors side by side. Each is written once, under a number above all before it, so
/// catching up reads only what is new. Deleted ones stay until the copy is dropped.
class VectorCache::Copy {
 public:
  struct Match {
    int64_t number = 0;
    double cosine = 0;
  };

  explicit Copy(std::string of) : generation(std::move(of)) {}

  void catch_up(sqlite::Database& database, std::string_view table, size_t dimensions) {
    const std::scoped_lock lock(mutex_);
    // A copy that is mostly deleted rows would be slow for ever, so it is checked as it doubles.
    if (numbers_.size() > 2 * checked_size_) {
      const size_t rows = database.integer(fmt::format("SELECT count(*) FROM {}", table));
      if (numbers_.size() > 2 * rows) {
        numbers_.clear();
        values_.clear();
        inverse_lengths_.clear();
      }
      checked_size_ = numbers_.size();
    }
    const std::string sql = fmt::format(
        "SELECT number, vector FROM {} WHERE number > ? AND length(vector) = ? ORDER BY number",
        table);
    for (auto rows = database.query(sql, numbers_.empty() ? 0 : numbers_.back(), dimensions);
         rows.step();) {
      const std::span<const int8_t> vector = numbers_of(rows.blob(1));
      numbers_.push_back(rows.integer(0));
      values_.insert(values_.end(), vector.begin(), vector.end());
      inverse_lengths_.push_back(inverse_length(vector));
    }
  }

  /// The `count` best, best first, and the older of two that are equal.
  std::vector<Match> best(const Quantized& query, size_t count) const {
    const std::shared_lock lock(mutex_);
    std::vector<int32_t> dots(values_.size() / query.size());
    kernels::integer_dots(values_, query, dots);
    const auto is_better = [](const Match& a, const Match& b) {
      return a.cosine != b.cosine ? a.cosine > b.cosine : a.number < b.number;
    };
    const double scale = inverse_length(query);
    std::vector<Match> heap;  // The worst is on top.
    for (size_t i = 0; i < dots.size(); ++i) {
      const double cosine = dots[i] * inverse_lengths_[i] * scale;
      if (heap.size() == count) {
        if (cosine <= heap.front().cosine) continue;
        std::ranges::pop_heap(heap, is_better);
        heap.pop_back();
      }
      heap.push_back({numbers_[i], cosine});
      std::ranges::push_heap(heap, is_better);
    }
    std::ranges::sort_heap(heap, is_better);
    return heap;
  }

  const std::string generation;
  uint64_t last_use = 0;  ///< Guarded by the cache's mutex.

 private:
  mutable std::shared_mutex mutex_;
  std::vector<int64_t> numbers_;
  std::vector<int8_t> values_;  // [numbers_][dimensions]
  std::vector<double> inverse_lengths_;
  size_t checked_size_ = 0;
};

std::shared_ptr<VectorCache::Copy> VectorCache::copy_of(const std::string& index,
                                                        const std::string& generation) {
  const std::scoped_lock lock(mutex_);
  if (copies_.size() == kMaxCachedIndexes && !copies_.contains(index)) {
    copies_.erase(std::ranges::min_element(copies_, {},
                                           [](const auto& held) { return held.second->last_use; }));
  }
  std::shared_ptr<Copy>& copy = copies_[index];
  if (!copy || copy->generation != generation) copy = std::make_shared<Copy>(generation);
  copy->last_use = ++uses_;
  return copy;
}

std::string VectorIndex::schema(std::string_view table, std::string_view source) {
  return fmt::format(R"(
    CREATE TABLE {0} (
      number INTEGER PRIMARY KEY AUTOINCREMENT, row INTEGER NOT NULL UNIQUE, vector BLOB);
    CREATE INDEX {0}_missing ON {0} (number) WHERE vector IS NULL;
    CREATE TABLE {0}_origin (embedder TEXT NOT NULL, generation TEXT NOT NULL);
    INSERT INTO {0}_origin VALUES ('', '');
    INSERT INTO {0} (row) SELECT rowid FROM {1};
    CREATE TRIGGER {0}_insert AFTER INSERT ON {1}
      BEGIN INSERT INTO {0} (row) VALUES (new.rowid); END;
    CREATE TRIGGER {0}_delete AFTER DELETE ON {1}
      BEGIN DELETE FROM {0} WHERE row = old.rowid; END;
  )",
                     table, source);
}

std::optional<std::string> VectorIndex::generation() {
  auto row = database_.query(
      fmt::format("SELECT generation FROM {}_origin WHERE embedder = ?", table_), embedder_);
  return row.step() ? std::optional(row.text(0)) : std::nullopt;
}

size_t VectorIndex::missing() {
  return database_.integer(fmt::format("SELECT count(*) FROM {} {}", table_,
                                       generation() ? "WHERE vector IS NULL" : ""));
}

void VectorIndex::fill(const Embed& embed, const std::stop_token& cancel) {
  const size_t total = missing();
  if (total == 0) return;
  if (!generation()) {
    sqlite::Transaction transaction(database_);
    database_.run(fmt::format("UPDATE {} SET vector = NULL", table_));
    database_.run(
        fmt::format("UPDATE {}_origin SET embedder = ?, generation = hex(randomblob(16))", table_),
        embedder_);
    transaction.commit();
  }

  Progress progress("computing vectors", total);
  const std::string waiting = fmt::format(
      "SELECT number, row FROM {} WHERE vector IS NULL ORDER BY number LIMIT ?", table_);
  for (;;) {
    std::vector<int64_t> numbers;
    std::vector<int64_t> rows;
    for (auto found = database_.query(waiting, kRowsPerCommit); found.step();) {
      numbers.push_back(found.integer(0));
      rows.push_back(found.integer(1));
    }
    if (rows.empty()) return;
    throw_if_cancelled(cancel);
    const std::vector<Vector> vectors = embed(rows);

    sqlite::Transaction transaction(database_);
    if (!generation()) return;  // Another process has changed the embedder meanwhile.
    for (size_t i = 0; i < rows.size(); ++i) {
      // No number is used twice, so one that is still there still stands for the same text.
      if (database_.run(fmt::format("DELETE FROM {} WHERE number = ?", table_), numbers[i]) == 0) {
        continue;
      }
      const Quantized vector = quantize(vectors.at(i));
      database_.run(fmt::format("INSERT INTO {} (row, vector) VALUES (?, ?)", table_), rows[i],
                    std::as_bytes(std::span(vector)));
    }
    transaction.commit();
    progress.advance(rows.size());
  }
}

std::vector<Neighbour> VectorIndex::nearest(VectorCache& cache, const Vector& query, size_t limit,
                                            const std::function<bool(int64_t)>& accept) {
  const sqlite::Transaction snapshot(database_, sqlite::Transaction::Mode::Read);
  const std::optional<std::string> current = generation();
  if (!current || limit == 0) return {};
  const auto copy =
      cache.copy_of(sqlite3_db_filename(database_.handle(), "main") + table_, *current);
  copy->catch_up(database_, table_, query.size());

  const Quantized quantized = quantize(query);
  const std::string sql = fmt::format("SELECT row FROM {} WHERE number = ?", table_);
  // Some of the best may be deleted or not accepted, and then more are needed.
  for (size_t count = 2 * limit;; count *= 16) {
    const auto matches = copy->best(quantized, count);
    std::vector<Neighbour> found;
    for (const auto& [number, cosine] : matches) {
      auto row = database_.query(sql, number);
      if (!row.step() || (accept && !accept(row.integer(0)))) continue;
      found.push_back({row.integer(0), cosine});
      if (found.size() == limit) return found;
    }
    if (matches.size() < count) return found;
  }
}

std::optional<double> VectorIndex::cosine(int64_t row, const Vector& query) {
  auto found = database_.query(fmt::format("SELECT vector FROM {0}, {0}_origin "
                                           "WHERE row = ? AND length(vector) = ? AND embedder = ?",
                                           table_),
                               row, query.size(), embedder_);
  if (!found.step()) return std::nullopt;
  const std::span<const int8_t> stored = numbers_of(found.blob(0));
  const Quantized quantized = quantize(query);
  return dot(stored, quantized) * inverse_length(stored) * inverse_length(quantized);
}

}  // namespace kvgraft::knowledge
