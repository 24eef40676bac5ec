// What a second start takes from the first. tests/e2e/test_weight_cache.py has a user's side of it.

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cstdlib>
#include <fstream>

#include "engine/cached_bytes.h"
#include "engine/model.h"
#include "engine/short_vocabulary.h"
#include "support/paths.h"

namespace kvgraft::engine {
namespace {

/// BPE as it is defined, on letters.
std::vector<std::string> merged(const std::string& text, std::span<const std::string_view> merges) {
  std::vector<std::string> symbols;
  for (const char letter : text) symbols.emplace_back(1, letter);
  for (size_t rank = 0; rank < merges.size();) {
    const auto fit = [&](std::string a, const std::string& b) {
      return a.append(" ").append(b) == merges[rank];
    };
    const auto pair = std::ranges::adjacent_find(symbols, fit);
    rank = pair == symbols.end() ? rank + 1 : 0;
    if (pair == symbols.end()) continue;
    *pair += pair[1];
    symbols.erase(pair + 1);
  }
  return symbols;
}

RC_GTEST_PROP(UsableMerges, GiveEveryTextTheTokensThatAllMergesDo, ()) {
  const auto word = [](size_t most) {
    return *rc::gen::container<std::string>(*rc::gen::inRange<size_t>(1, most + 1),
                                            rc::gen::element('a', 'b'));
  };
  std::vector<std::string> merges(60);
  for (std::string& merge : merges) merge = word(3) + " " + word(3);
  const std::vector<std::string_view> all(merges.begin(), merges.end());
  const std::vector<std::string_view> usable = usable_merges(all);
  RC_ASSERT(usable.size() < all.size());
  for (int i = 0; i < 20; ++i) {
    const std::string text = word(30);
    RC_ASSERT(merged(text, usable) == merged(text, all));
  }
}

TEST(UsableMerges, AreTheOneWayToEachToken) {
  const std::vector<std::string_view> merges = {"b é", "a b", "ab é", "a bé"};
  EXPECT_THAT(usable_merges(merges), testing::ElementsAre("b é", "a b", "a bé"));
}

TEST(Model, IsMappedAndNotRead) {
  const std::filesystem::path path = canonical(std::filesystem::path(test::tiny_model("qwen3moe")));
  const Model model(path, 0);
  size_t mapped = 0;
  size_t resident = 0;
  std::ifstream maps("/proc/self/smaps");
  for (std::string word; maps >> word;) {
    if (word != path.string()) continue;
    for (size_t kib = 0; word != "Rss:" && maps >> word;) {
      if (word == "Size:" && maps >> kib) mapped += kib;
      if (word == "Rss:" && maps >> kib) resident += kib;
    }
  }
  EXPECT_LT(resident, mapped / 2);
}

class Cached : public testing::Test {
 protected:
  Cached() { setenv("XDG_CACHE_HOME", dir_.path().c_str(), 1); }
  ~Cached() override {
    before_.empty() ? unsetenv("XDG_CACHE_HOME") : setenv("XDG_CACHE_HOME", before_.c_str(), 1);
  }

  std::filesystem::path only_file() const {
    return *std::filesystem::directory_iterator(dir_ / "kvgraft/weights");
  }

  test::TempDir dir_;
  const std::string before_ = getenv("XDG_CACHE_HOME") ? getenv("XDG_CACHE_HOME") : "";
  const Digest key_ = sha256({});
};

TEST_F(Cached, OnlyThePartThatIsUsedIsChecked) {
  constexpr size_t kMiB = 1 << 20;
  const std::vector bytes(3 * kMiB + 5, std::byte{1});
  const CachedBytes made(key_, bytes.size(), [&](const auto& write) { write(bytes); });
  std::fstream(only_file()).seekp(2 * kMiB) << "damage";

  std::optional<CachedBytes> found = CachedBytes::find(key_);
  ASSERT_TRUE(found);
  EXPECT_TRUE(found->verify(found->bytes().first(2 * kMiB)));
  EXPECT_TRUE(found->verify(found->bytes().last(5)));
  EXPECT_FALSE(found->verify(found->bytes().subspan(2 * kMiB - 1, 2)));
  EXPECT_FALSE(CachedBytes::find(key_));
}

TEST_F(Cached, AResultIsWorkedOutOnceUnlessItIsDamaged) {
  int calls = 0;
  const auto work = [&] { return ++calls; };
  EXPECT_EQ(remembered<int>(key_, work), 1);
  EXPECT_EQ(remembered<int>(key_, work), 1);
  std::fstream(only_file()) << "x";
  EXPECT_EQ(remembered<int>(key_, work), 2);
}

}  // namespace
}  // namespace kvgraft::engine
