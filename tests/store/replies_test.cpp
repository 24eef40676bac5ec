#include <gmock/gmock.h>

#include "store/block_store.h"
#include "store/disk.h"
#include "store/fake_model.h"
#include "support/paths.h"

namespace kvgraft::test {
namespace {

class Replies : public testing::Test {
 protected:
  void put(const Tokens& tokens, store::Moment begun = store::Moment::clock::now()) {
    store_.put_reply(scope_, tokens, begun);
    store_.flush();
  }

  Tokens read() { return *store_.replies(scope_); }

  TempDir dir_;
  StoreOptions options_{.dir = dir_.path(), .budget = 8 << 20};
  store::BlockStore store_{options_};
  store::Scope scope_ = store::Scope::of("model", "tenant");
};

TEST_F(Replies, ComeNewestFirstAndARepeatIsStoredOnce) {
  put({1, 2});
  EXPECT_EQ(read(), (Tokens{1, 2, -1}));
  put({3});
  EXPECT_EQ(read(), (Tokens{3, -1, 1, 2, -1}));
  put({1, 2});
  EXPECT_EQ(*store::BlockStore(options_).replies(scope_), (Tokens{1, 2, -1, 3, -1}));
  EXPECT_THAT(*store_.replies(store::Scope::of("model", "tenant", "salt")), testing::IsEmpty());
}

TEST_F(Replies, TakeASmallShareOfTheBudget) {
  for (Token i = 0; i < 100; ++i) put(run_of(1000 * i, 1000));
  const Tokens kept = read();
  EXPECT_EQ(kept.front(), 99000);
  EXPECT_THAT(kept.size() * sizeof(Token),
              testing::AllOf(testing::Gt(60'000), testing::Lt(70'000)));

  store::Disk(dir_.path(), 0).trim();
  EXPECT_THAT(*store::BlockStore(options_).replies(scope_), testing::IsEmpty());
}

TEST_F(Replies, ARemovalErasesThoseOfItsTenantAndThoseUnderWay) {
  const store::Scope other = store::Scope::of("model", "other");
  const store::Moment begun = store::Moment::clock::now();
  const Tokens secret = run_of(5000, 20);
  store_.put_reply(other, {9}, begun);
  put(secret);
  EXPECT_EQ(read().size(), 21U);

  store::BlockStore(options_).remove_owners("tenant", std::array{std::string("entry")});
  put(secret, begun);
  EXPECT_THAT(read(), testing::IsEmpty());
  EXPECT_FALSE(any_file_holds(dir_.path(), text_of(std::as_bytes(std::span(secret)))));
  EXPECT_EQ(*store_.replies(other), (Tokens{9, -1}));
}

}  // namespace
}  // namespace kvgraft::test
