#include "library/text_index.h"

#include <gmock/gmock.h>

#include "base/temp_dir.h"

namespace kvgraft::knowledge {
namespace {

class WordIndex : public testing::Test {
 protected:
  int64_t best(std::string_view question, size_t rows = 10) {
    const std::vector<Hit> hits = index_.search(question, rows, 1);
    return hits.empty() ? 0 : hits.front().row;
  }

  TempDir folder_;
  sqlite::Database database_{folder_.path() / "test.db",
                             {.application_id = 1, .sql = TextIndex::schema("words")}};
  TextIndex index_{database_, "words"};
};

TEST_F(WordIndex, FindsOtherFormsOfAWordInEveryScript) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"The kettles were descaled.", "descaling a KETTLE"},
      {"Der Hauptbahnhof ist geschlossen.", "Bahnhofs"},
      {"Паром отходит от пристани.", "пристань"},
      {"渡轮每天九点出发。", "渡轮几点出发？"},
      {"เรือข้ามฟากออกเวลาเก้าโมง", "เรือออกกี่โมง"},
      {"وصلت بالسيارة", "سيارة"},
      {"서울역에서 출발합니다", "서울역은"},
      {"Crème brûlée", "creme brulee"},
      {"The ﬁnal ＡＢＣ of mod_ssl.so", "final abc ssl"}};
  for (int64_t row = 1; const auto& [text, question] : cases) index_.insert(row++, "", text);
  for (int64_t row = 1; const auto& [text, question] : cases)
    EXPECT_EQ(best(question), row++) << text;
  for (int64_t row = 1; const auto& [text, question] : cases) index_.erase(row++, "", text);
  for (const auto& [text, question] : cases) EXPECT_EQ(best(text), 0) << text;
  EXPECT_THAT(database_.problems(), testing::IsEmpty());
}

TEST_F(WordIndex, TakesAQuestionAsText) {
  index_.insert(1, "", "near or not");
  EXPECT_EQ(best("\"NEAR( OR * ^ terms: \xFF"), 1);
  EXPECT_EQ(best("?!"), 0);
}

TEST_F(WordIndex, FindsLateRowsBehindVeryCommonWords) {
  constexpr int64_t kRows = 2200;
  sqlite::Transaction transaction(database_);
  for (int64_t row = 1; row < kRows; ++row)
    index_.insert(row, "", row % 100 ? "git add" : "git add rare");
  index_.insert(kRows, "git-add", "rare gem");
  transaction.commit();
  EXPECT_EQ(best("git add rare gem", kRows), kRows);
  EXPECT_EQ(best("Git add", kRows), kRows);
  EXPECT_EQ(best("git", kRows), 1);
  const WordSearch late(index_, "git", kRows, [](int64_t row) { return row == kRows - 1; });
  EXPECT_EQ(late.best(1).at(0).row, kRows - 1);
}

}  // namespace
}  // namespace kvgraft::knowledge
