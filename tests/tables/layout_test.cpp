// Delimiters, headers, and rows that are no data.

#include "tables/fixture.h"

namespace kvgraft::knowledge {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string all_of(std::string_view file) { return answer(file, "SELECT * FROM t"); }

TEST(Layout, IsFoundHoweverTheFileWasSaved) {
  for (const std::string file : {
           "\uFEFFcity,n\r\nOslo,5\r\n\r\nRye,7\r\n,\r\n\x1A",
           "city,n\nOslo,5,\nRye,7\n",
           "city;n;\nOslo;5;\nRye;7;",
           "sep=|\ncity|n\nOslo|5\nRye|7\n",
           "```csv\n\"city\", \"n\"\n\"Oslo\", 5\nRye , 7\n```\n",
           "[Export] Orders\ncity,n\nOslo,5\nRye,7\n",
           "Orders, all\nBy Ann, today\ncity\tn\nOslo\t5\nRye\t7\n",
           "Orders,\nPeriod,2026\nBy,Ann\n,\ncity,n\nOslo,5\nRye,7\n",
           "Place,\ncity,n\nOslo,5\nRye,7\n",
           "city;n\n;[kg]\nOslo;5\nRye;7\n",
           "city,n\n-,-\nOslo,5\n----,---\nRye,7\n",
           "city,n\nOslo,5\nRye,7\nAverage:,6\nTotal,12\n",
           "city,n\nOslo,5\ncity,n\nRye,7\n",
           "city,n\nOslo,5\nRye,7\nTotal,12\nSource: the ledger\n",
           "city,n\nOslo,5\nRye,7\n\nAll figures are net.\n",
           R"([{"city": "Oslo", "n": 5}, {"n": 7, "city": "Rye"},])",
           "// orders\n{\"city\": \"Oslo\", \"n\": 5}\n{\"city\": \"Rye\", \"n\": 7}\n",
           R"({"v": 1, "t": [{"city": "Oslo", "n": 5}, {"city": "Rye", "n": 7}]})",
       }) {
    EXPECT_EQ(answer(file, "SELECT city, n FROM t"), "Oslo, 5\nRye, 7") << file;
  }
}

TEST(Layout, KeepsEveryRowOfData) {
  EXPECT_EQ(all_of("tag\nred\ngreen;blue\n"), "red\ngreen;blue");
  EXPECT_EQ(all_of("price\n80,5\n10,25\n"), "80.5\n10.25");
  EXPECT_EQ(all_of("Oslo,5\nRye,7\n"), "Oslo, 5\nRye, 7");
  EXPECT_EQ(all_of("Oslo;1,5\nRye;N/A\nEly;2,5\n"), "Oslo, 1.5\nRye, NULL\nEly, 2.5");
  EXPECT_EQ(answer("name,,\nann,red,4\nbob,blue,5\n", "SELECT name, column3 FROM t"),
            "ann, 4\nbob, 5");
  EXPECT_EQ(all_of("q,a\nWhy?,So.\n\nWho?,Ann.\nHow?,Well.\n"),
            "Why?, So.\nWho?, Ann.\nHow?, Well.");
  EXPECT_EQ(all_of("firm,n\nShell,5\nTotal,7\nEni,9\n"), "Shell, 5\nTotal, 7\nEni, 9");
  EXPECT_EQ(all_of("mark,n\nGood,5\nPoor,3\nAverage,9\n"), "Good, 5\nPoor, 3\nAverage, 9");
  EXPECT_EQ(all_of("k,n\na,1\nb,2\nc,3\nd,6\n"), "a, 1\nb, 2\nc, 3\nd, 6");
  EXPECT_EQ(all_of("Ann,Oslo\nBo,Oslo\nCy,Oslo\n"), "Ann, Oslo\nBo, Oslo\nCy, Oslo");
  EXPECT_EQ(all_of("city,n\n"), "(no rows)");
}

TEST(Layout, GivesEachColumnAName) {
  EXPECT_EQ(answer("name,total,Total\na,1,2\n", "SELECT total, total_2 FROM t"), "1, 2");
  EXPECT_EQ(answer("city,n,,\nOslo,5,a,b\nRye,7,c,d\n", "SELECT sum(n), max(column4) FROM t"),
            "12, d");
  EXPECT_EQ(answer(",city,n\n0,Oslo,5\n", "SELECT column1, n FROM t"), "0, 5");
  EXPECT_EQ(answer("land,2024,2025\nPeru,5,7\n", "SELECT \"2025\" FROM t"), "7");
  EXPECT_EQ(answer(",Q1,,Q2,\nitem,qty,sum,qty,sum\na,1,2,3,4\n", "SELECT \"Q2 sum\" FROM t"), "4");
}

TEST(Layout, NamesWhatItLeavesOut) {
  const std::string file =
      "Expenses\n\nwho,kind,sum\n,,[EUR]\nAnn,a,€10.50\nBo,a,(€0.50)\na "
      "Total,,€10.00\nwho,kind,sum\n"
      "Cy,b,€5\nTOTAL,,€15.00\nPrinted today,,\n";
  EXPECT_EQ(answer(file, "SELECT sum(sum), count(*) FROM t"), "15, 3");
  for (const char* note :
       {"The table t has 3 rows: who (text), kind (text), sum (numbers in €).",
        "a title: line 1 (\"Expenses\")", "units: line 4", "the header: line 8",
        "a total: line 7 (\"a Total\"), line 10 (\"TOTAL\")", "a footnote: line 11"}) {
    EXPECT_THAT(report(file), HasSubstr(note));
  }
  EXPECT_EQ(answer("k,n\na,1\nb,2\nc,4\n,7\n", "SELECT sum(n) FROM t"), "7");
  EXPECT_THAT(report("k,n\na,1\nb,2\nSum:,4\n"),
              HasSubstr("not the sum of the rows above: line 4"));
  EXPECT_THAT(report("a,b,c\nx,1,2\ny,3\n"), HasSubstr("line 3"));
  EXPECT_THAT(report("city,n\nOslo,5\n"), Not(HasSubstr("line")));
}

TEST(Layout, IsRefusedWithTheLineAtFault) {
  for (const auto& [file, cause] : std::vector<std::pair<std::string, std::string>>{
           {"name,qty\nbolt,4\nnut,5\nscrew,6,new\nnail,7,new\npin,8,new\n", "line 4 has 3 cells"},
           {"a,b\n\"x\ny\",1\nz,1,200\n", "line 4 has 3 cells"},
           {"a,b,note\nx,5,\ny,1,200,\nz,7,\n", "line 3 has 4 cells"},
           {"a,b\nx,1\n\"y,2\nz,3\n", "line 3 opens a quote"},
           {"[{\"a\": 1}, {\"a\": 2}", "cut off"},
           {"{\"a\": 1}\n{\"a\" 2}\n", "record 2"},
           {" \n\n", "empty"},
           {std::string(3000, ',') + "a\n" + std::string(3000, ',') + "1\n", "over 2000 columns"},
           {std::string("\xD0\xCF\x11\xE0 old"), "save it as .xlsx"},
           {std::string("PK\3\4 cut off"), "damaged"}}) {
    EXPECT_THAT(all_of(file), IsRefusedFor(cause)) << file;
  }
}

TEST(Rows, AreWrittenForATerminalAndASpreadsheet) {
  const std::vector<std::string> names = {"name", "=n"};
  const Rows rows = {
      {"東京\x1B[2J", int64_t{-5}}, {"=1+1", Cell()}, {"-2.5", 0.25}, {"a;@b,\"", "-x"}};
  EXPECT_EQ(csv_of(names, rows),
            "name,'=n\n東京\x1B[2J,-5\n'=1+1,\n-2.5,0.25\n\"a;'@b,\"\"\",'-x\n");
  EXPECT_EQ(table_of(names, {rows.begin(), rows.begin() + 3}),
            "name       =n\n-------  ----\n東京[2J    -5\n=1+1\n-2.5     0.25\n");
}

}  // namespace
}  // namespace kvgraft::knowledge
