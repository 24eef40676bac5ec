// The typed copy that spares a file from being read for each question.

#include <thread>

#include "base/file.h"
#include "tables/fixture.h"
#include "values/names.h"

namespace kvgraft::knowledge {
namespace {

namespace fs = std::filesystem;

class Copies : public testing::Test {
 protected:
  Dataset open() const { return {file_, {.copies = folder_ / "copies"}}; }
  std::string sum() const { return text_of(open().query("SELECT sum(n) FROM t").rows); }

  fs::path kept(std::string_view extension) const {
    for (const fs::path& path : list_dir(folder_ / "copies")) {
      if (path.extension() == extension) return path;
    }
    return {};
  }

  /// Changes the last digit, and leaves the size and the time of writing as they were.
  void change_unseen(char digit) const {
    const fs::file_time_type written = fs::last_write_time(file_);
    std::fstream(file_).seekp(-2, std::ios::end).put(digit);
    fs::last_write_time(file_, written);
  }

  std::vector<std::string> named_in(std::string_view question) const {
    const Folded text(question);
    NameFinder finder(text);
    open().offer_texts({"t", "city"}, finder);
    std::vector<std::string> names;
    for (const Mention& name : std::move(finder).names()) names.push_back(name.value);
    return names;
  }

  TempDir folder_;
  fs::path file_ = folder_ / "t.csv";
};

TEST_F(Copies, ArePrivateAndMadeOnceForTheSameBytes) {
  save(file_, "city,n\nOslo,5\n");
  EXPECT_EQ(sum(), "5");
  EXPECT_EQ(fs::status(kept(".copy")).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  fs::create_hard_link(kept(".copy"), folder_ / "first");
  save(file_, "city,n\nOslo,5\n");
  EXPECT_EQ(sum(), "5");
  EXPECT_TRUE(fs::equivalent(kept(".copy"), folder_ / "first"));
  change_unseen('6');
  EXPECT_EQ(sum(), "6");
  EXPECT_EQ(list_dir(folder_ / "copies").size(), 1);
}

TEST_F(Copies, FollowALargeFileThatKeepsItsSizeAndTime) {
  save(file_, "city,n\n" + std::string(1 << 20, '\n').insert(0, "Rye,1\n") + "Oslo,5\n");
  // Until the file is some seconds old, its times are not relied on.
  while (sum() == "6" && kept(".seen").empty())
    std::this_thread::sleep_for(std::chrono::seconds(1));
  ASSERT_FALSE(kept(".seen").empty());
  change_unseen('7');
  EXPECT_EQ(sum(), "8");
}

TEST_F(Copies, AreMadeAgainIfDamagedAndInMemoryIfNoneCanBeWritten) {
  save(file_, "city,n\nOslo,5\n");
  EXPECT_EQ(sum(), "5");
  std::fstream(kept(".copy")).seekp(4096).write("damage", 6);
  EXPECT_EQ(sum(), "5");
  save(kept(".copy"), "damage");
  EXPECT_EQ(sum(), "5");
  fs::remove_all(folder_ / "copies");
  const FaultInjector full([](IoCall call) { return call == IoCall::Sync ? ENOSPC : 0; });
  EXPECT_EQ(sum(), "5");
  EXPECT_TRUE(kept(".copy").empty() && kept(".new").empty());
}

TEST_F(Copies, ListAColumnsValuesForQuestions) {
  std::string file = "city,n\n";
  for (int i = 0; i < 30'000; ++i) file += fmt::format("Town {},1\n", i);
  save(file_, file + "Trondheim,1\nTRONDHEIM,1\nGermany,1\nSão Paulo,1\n");
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(named_in("In town 29999 or sao paulo?"),
                testing::ElementsAre("Town 29999", "São Paulo"));
    EXPECT_THAT(named_in("In Deutschland?"), testing::ElementsAre("Germany"));
    for (const char* slip : {"Trondhiem", "Tronheim", "Trrondheim", "Trondhei"})
      EXPECT_THAT(named_in(slip), testing::ElementsAre("Trondheim")) << slip;
  }
  save(file_, "city,n\nBergen,1\n");
  EXPECT_THAT(named_in("Trondheim or Bergen?"), testing::ElementsAre("Bergen"));
}

TEST_F(Copies, AreNotMadeOfAFileOverTheLimit) {
  save(file_, "city,n\n");
  fs::resize_file(file_, uint64_t{630} << 20);
  EXPECT_THAT([&] { open(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("limit of 256")));
}

}  // namespace
}  // namespace kvgraft::knowledge
