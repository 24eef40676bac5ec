#include "library/vector_index.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/temp_dir.h"
#include "kvgraft/error.h"

namespace kvgraft::knowledge {
namespace {

/// Of length 1, and of a size that fills no whole number of registers.
Vector vector_for(int64_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Vector vector(101);
  for (float& value : vector) value = normal(random);
  const float length =
      std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.data(), 0.F));
  for (float& value : vector) value /= length;
  return vector;
}

class Vectors : public testing::Test {
 protected:
  Vectors() {
    for (int seed = 1; seed <= 200; ++seed) database_.run("INSERT INTO texts VALUES (?)", seed);
    database_.execute(VectorIndex::schema("vectors", "texts"));
  }

  VectorIndex index(std::string_view embedder = "a") { return {database_, "vectors", embedder}; }

  /// Returns how many rows it embedded.
  size_t fill(std::string_view embedder = "a", const std::function<void()>& meanwhile = [] {}) {
    size_t count = 0;
    const auto embed = [&](std::span<const int64_t> rows) {
      std::vector<Vector> vectors;
      for (const int64_t row : rows) {
        vectors.push_back(
            vector_for(database_.integer("SELECT seed FROM texts WHERE rowid = ?", row)));
      }
      count += rows.size();
      meanwhile();
      return vectors;
    };
    index(embedder).fill(embed, stop_.get_token());
    return count;
  }

  Neighbour nearest(int seed) { return index().nearest(cache_, vector_for(seed), 1).at(0); }

  TempDir folder_;
  sqlite::Database database_{folder_.path() / "test.db",
                             {.application_id = 1, .sql = "CREATE TABLE texts (seed);"}};
  VectorCache cache_;
  std::stop_source stop_;
};

TEST_F(Vectors, AreRankedByTheirCosines) {
  EXPECT_EQ(fill(), 200);
  const Vector query = vector_for(1000);
  const std::vector<Neighbour> all = index().nearest(cache_, query, 500);
  ASSERT_EQ(all.size(), 200);
  EXPECT_TRUE(std::ranges::is_sorted(all, std::greater(), &Neighbour::cosine));
  for (const auto& [row, cosine] : all) {
    const Vector stored = vector_for(row);
    EXPECT_NEAR(cosine, std::inner_product(query.begin(), query.end(), stored.begin(), 0.0), 0.005);
    EXPECT_EQ(index().cosine(row, query), cosine);
  }
  EXPECT_EQ(nearest(1000).row, all.front().row);
  const auto is_last = [&](int64_t row) { return row == all.back().row; };
  EXPECT_EQ(index().nearest(cache_, query, 1, is_last).at(0).row, all.back().row);
}

TEST_F(Vectors, FollowTheirTableWhileCached) {
  fill();
  EXPECT_EQ(nearest(200).row, 200);
  database_.execute("DELETE FROM texts WHERE seed = 200; INSERT INTO texts VALUES (777);");
  EXPECT_LT(nearest(200).cosine, 0.9);
  EXPECT_EQ(fill(), 1);
  EXPECT_LT(nearest(200).cosine, 0.9);
  EXPECT_EQ(nearest(777).row, 200);
}

TEST_F(Vectors, AreNotKeptForATextThatChangedWhileItWasEmbedded) {
  fill("a", [&] {
    if (database_.run("DELETE FROM texts WHERE seed = 1") == 0) return;
    database_.run("INSERT INTO texts (rowid, seed) VALUES (1, 777)");
  });
  EXPECT_LT(nearest(1).cosine, 0.9);
  EXPECT_EQ(nearest(777).row, 1);
}

TEST_F(Vectors, AreComputedOnFromWhereACancelledRunEnded) {
  EXPECT_THROW(fill("a", [&] { stop_.request_stop(); }), Error);
  const size_t left = index().missing();
  EXPECT_THAT(left, testing::AllOf(testing::Gt(0), testing::Lt(200)));
  stop_ = {};
  EXPECT_EQ(fill(), left);
  EXPECT_EQ(index().missing(), 0);
}

TEST_F(Vectors, OfAnotherEmbedderAreNeverUsed) {
  fill();
  EXPECT_EQ(nearest(5).row, 5);
  EXPECT_THAT(index("b").nearest(cache_, vector_for(5), 1), testing::IsEmpty());
  EXPECT_EQ(index("b").cosine(5, vector_for(5)), std::nullopt);
  EXPECT_EQ(fill("b"), 200);
  EXPECT_EQ(index("b").nearest(cache_, vector_for(5), 1).at(0).row, 5);
  EXPECT_EQ(index("a").missing(), 200);
}

}  // namespace
}  // namespace kvgraft::knowledge
