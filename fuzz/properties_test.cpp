#include <gtest/gtest.h>

#include <random>

#include "support/faults.h"
#include "target.h"

namespace kvgraft::fuzz {
namespace {

/// Changes `input` at one place: a bit, a byte, a cut, or a piece of `other` put in.
void mutate(std::string& input, const std::string& other, std::mt19937& random) {
  const size_t at = random() % (input.size() + 1);
  const size_t length = 1 + random() % 16;
  const std::string piece = other.substr(random() % other.size(), length);
  switch (at < input.size() ? random() % 6 : 5) {
    case 0:
      input[at] ^= static_cast<char>(1 << random() % 8);
      break;
    case 1:
      input[at] = static_cast<char>(random());
      break;
    case 2:
      input.erase(at, length);
      break;
    case 3:
      input.resize(at);
      break;
    case 4:
      input.replace(at, piece.size(), piece);
      break;
    default:
      input.insert(at, piece);
  }
}

void expect_properties(const Target& target, int rounds) {
  for (const std::string& seed : target.seeds) ASSERT_NO_THROW(target.parse(seed)) << seed;
  if (test::is_long_run()) rounds *= 20;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto any_seed = [&] { return target.seeds[random() % target.seeds.size()]; };
  int accepted = 0;
  for (int round = 0; round < rounds; ++round) {
    std::string input = any_seed();
    for (size_t n = 1 + random() % 3; n > 0; --n) mutate(input, any_seed(), random);
    ASSERT_NO_THROW(accepted += target.accepts(input)) << testing::PrintToString(input);
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, rounds);
}

TEST(MutatedInput, Blocks) { expect_properties(blocks(), 5000); }
TEST(MutatedInput, Bundles) { expect_properties(bundles(), 400); }
TEST(MutatedInput, Safetensors) { expect_properties(safetensors(), 5000); }
TEST(MutatedInput, Tables) { expect_properties(tables(), 5000); }
TEST(MutatedInput, TaskFiles) { expect_properties(task_files(), 5000); }
TEST(MutatedInput, Templates) { expect_properties(templates(), 5000); }

}  // namespace
}  // namespace kvgraft::fuzz
