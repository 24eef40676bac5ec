// The types of columns, and what a query may do with each.

#include "tables/fixture.h"

namespace kvgraft::knowledge {
namespace {

using testing::HasSubstr;
using Cases = std::vector<std::pair<std::vector<std::string>, std::string>>;

/// A file whose column `v` has these cells.
std::string column(const std::vector<std::string>& cells, char delimiter = ',') {
  std::string file = fmt::format("name{}v\n", delimiter);
  for (size_t i = 0; i < cells.size(); ++i)
    file += fmt::format("{}{}\"{}\"\n", static_cast<char>('a' + i), delimiter, cells[i]);
  return file;
}

std::string cells_of(const std::vector<std::string>& cells, char delimiter = ',') {
  return answer(column(cells, delimiter), "SELECT group_concat(quote(v), ' ') FROM t");
}

TEST(Numbers, AreReadAsPeopleWriteThem) {
  for (const auto& [cells, read] : Cases{
           {{"$1,200.00", "($200.00)", "$90"}, "1200.0 -200.0 90.0"},
           {{"$500", "-$200", "$-3", "7"}, "500.0 -200.0 -3.0 7.0"},
           {{"−5", "3-", "+12", "(4)"}, "-5 -3 12 -4"},
           {{"9%", "12.5 %"}, "9.0 12.5"},
           {{"1 200,50", "90,00", "1\u202F000"}, "1200.5 90.0 1000.0"},
           {{"1.200", "2.600,25"}, "1200.0 2600.25"},
           {{"1.200", "2600.25"}, "1.2 2600.25"},
           {{"1,200", "5"}, "1200 5"},
           {{"1'200", "1’000.5", "12.-"}, "1200.0 1000.5 12.0"},
           {{"12,34,567", "1,000"}, "1234567 1000"},
           {{"EUR 5", "6 EUR", "7€"}, "5.0 6.0 7.0"},
           {{"R$ 1,50", "R$2"}, "1.5 2.0"},
           {{"1.5 kg", "12kg"}, "1.5 12.0"},
           {{"1.25E+03", "2e-2", ".5"}, "1250.0 0.02 0.5"},
           {{"８０．５", "٣"}, "80.5 3.0"},
           {{"12,5", "12.25"}, "12.5 12.25"},
           {{"123456789012345678", "1"}, "123456789012345678 1"},
       }) {
    EXPECT_EQ(cells_of(cells), read);
  }
  EXPECT_EQ(cells_of({"1,200.50", "100"}, ';'), "1200.5 100.0");
  EXPECT_EQ(cells_of({"80,5", "10,250"}, '\t'), "80.5 10.25");
  EXPECT_EQ(answer("a;b\n1.200;2,5\n", "SELECT a FROM t"), "1200");
  EXPECT_EQ(answer(R"([{"v": "1,200"}, {"v": 1.125}])", "SELECT sum(v) FROM t"), "1201.125");
  EXPECT_EQ(answer("total,qty\n10.00,4\n", "SELECT total / qty FROM t"), "2.5");
}

TEST(Numbers, MayBeMissing) {
  for (const std::string nothing : {"N/A", "-", "#DIV/0!", "NaN", "null", "—", "?"}) {
    const std::string file = column({"9", nothing, "120", "30"});
    EXPECT_EQ(answer(file, "SELECT sum(v), count(v), max(v) FROM t"), "159, 3, 120");
    EXPECT_THAT(report(file), HasSubstr("Read as null in v: line 3 (\"" + nothing + "\")."));
  }
  EXPECT_EQ(cells_of({"NA", "SE", "-"}), "'NA' 'SE' '-'");
}

TEST(Numbers, ThatAreUnclearAreNeverAddedUpOrOrdered) {
  for (const std::string& file :
       {column({"5", "about 7", "9"}), column({"5", "pending", "9"}), column({"$5", "€7"}),
        column({"5 kg", "700 g"}), column({"12%", "0.5"}), column({"5", "7k", "9"}),
        column({"5", "1,200"}, ';'), column({"950", "1.200"}), column({"5", "inf", "9"}),
        column({"$5", "$1.2M", "$950k"}), column({"2:45", "25:30"})}) {
    for (const char* sql :
         {"SELECT sum(v) FROM t", "SELECT max(t.v) FROM t", "SELECT name FROM t WHERE 6 < v",
          "SELECT v FROM t ORDER BY 1", "SELECT sum(w) FROM (SELECT v AS w FROM t)",
          "SELECT sum(coalesce(v, 0)) FROM t", "SELECT 2 * \"v\" FROM t"}) {
      EXPECT_THAT(answer(file, sql), IsRefusedFor("line 3")) << file << sql;
    }
    EXPECT_THAT(report(file), HasSubstr("line 3"));
    EXPECT_EQ(answer(file, "SELECT count(v) = count(name) FROM t"), "1");
  }
  const std::string invoices = "no,qty\n5361,2\nC5362,3\n5361,4\n";
  EXPECT_EQ(answer(invoices, "SELECT sum(qty) FROM t WHERE no = 5361"), "6");
  EXPECT_EQ(answer(invoices, "SELECT no, sum(qty) FROM t GROUP BY no ORDER BY 2"),
            "C5362, 3\n5361, 6");
}

TEST(Codes, KeepTheirSpelling) {
  for (const std::vector<std::string>& cells :
       std::vector<std::vector<std::string>>{{"31E659", "12E345", "123456"},
                                             {"12E45", "31E20"},
                                             {"007", "12"},
                                             {"250.1", "250.10", "401.9"},
                                             {"+4712345678", "+4798765432"},
                                             {"192.168.100.200"},
                                             {"12345678901234567890123"},
                                             {"12A", "14A"},
                                             {"1.2.10", "1.3.11"},
                                             {"A-101", "USD-12"}}) {
    EXPECT_EQ(cells_of(cells), fmt::format("'{}'", fmt::join(cells, "' '")));
  }
  EXPECT_EQ(answer(column({"250.1", "250.10", "250.1"}), "SELECT v, count(*) FROM t GROUP BY v"),
            "250.1, 2\n250.10, 1");
  EXPECT_EQ(answer(column({"aB3x", "Ab3X"}), "SELECT count(DISTINCT v) FROM t"), "2");
  EXPECT_EQ(answer(R"([{"v": 123456789012345678901234}])", "SELECT v FROM t"),
            "123456789012345678901234");
}

TEST(Codes, StillCountAsNumbers) {
  const std::string prices = column({"10.5", "10.50", "9", "100.00"});
  EXPECT_EQ(answer(prices, "SELECT sum(v), min(v), max(v) FROM t"), "130, 9, 100.00");
  EXPECT_EQ(answer(prices, "SELECT count(*) FROM t WHERE t.v <= 10.5"), "3");
  EXPECT_EQ(answer(prices, "SELECT v / 2 FROM t WHERE v = :v", {{"v", int64_t{9}}}), "4.5");
}

TEST(Dates, BecomeIso) {
  for (const auto& [cells, read] : Cases{
           {{"12.01.2026", "3.2.2026"}, "'2026-01-12' '2026-02-03'"},
           {{"12 Jan 2026", "March 3rd, 2026", "4-Sep-26"},
            "'2026-01-12' '2026-03-03' '2026-09-04'"},
           {{"3. März 2026", "5 de mayo de 2026"}, "'2026-03-03' '2026-05-05'"},
           {{"12/30/2025", "2/3/2026"}, "'2025-12-30' '2026-02-03'"},
           {{"2/3/2026", "30/12/2025", "n/a"}, "'2026-03-02' '2025-12-30' NULL"},
           {{"2026/1/31", "2026年2月3日"}, "'2026-01-31' '2026-02-03'"},
           {{"1/31/26 2:05 PM", "2026-02-01T00:10:00.5+0100"},
            "'2026-01-31 14:05:00' '2026-02-01 00:10:00.5+01:00'"},
           {{"Jan 2026", "December 2025"}, "'2026-01' '2025-12'"},
           {{"9:05", "12:30 am"}, "'09:05' '00:30'"},
       }) {
    EXPECT_EQ(cells_of(cells), read);
  }
  EXPECT_EQ(answer("from,to\n1/2/2026,1/20/2026\n", "SELECT \"from\" FROM t"), "2026-01-02");
}

TEST(Dates, ThatAreUnclearAreNeverCompared) {
  for (const std::string& file :
       {column({"1/2/2026", "3/4/2026"}), column({"13/1/2026", "3/4/2026", "1/13/2026"}),
        column({"26-01-12", "26-02-03", "26-03-30"}),
        column({"2026-01-02", "2026-02-30", "2026-03-01"})}) {
    for (const char* condition : {"v > '2026-02-01'", "v LIKE '2026%'", "strftime('%m', v) = '02'"})
      EXPECT_THAT(answer(file, std::string("SELECT 1 FROM t WHERE ") + condition),
                  IsRefusedFor("line 3"));
  }
}

TEST(Truths, AreOneAndZero) {
  for (const std::string& file :
       {column({"TRUE", "false", "True"}), column({"yes", "No", "yes"})}) {
    for (const char* condition : {"v = TRUE", "v", "v = 'TRUE'", "'yes' = v", "v NOT IN ('no')"})
      EXPECT_EQ(answer(file, std::string("SELECT count(*) FROM t WHERE ") + condition), "2");
  }
  EXPECT_EQ(cells_of({"NO", "NO"}), "'NO' 'NO'");
}

TEST(Texts, AreFoundHoweverTheyWereTyped) {
  EXPECT_EQ(
      answer(column({"Oslo", "OSLO", " oslo\u00A0"}), "SELECT count(*) FROM t WHERE v = 'Oslo'"),
      "3");
  const std::string file =
      column({"Malmö C", "MALMÖ C", "Malmo\u0308\u00A0C", "Ｍａｌｍö C", "Malmo C"});
  EXPECT_EQ(answer(file, "SELECT count(*) FROM t WHERE v = 'Malmö C'"), "4");
  EXPECT_THAT(report(file), HasSubstr("Counted with another spelling in v: line 3"));
  EXPECT_THAT(report(file), HasSubstr("Kept apart from a similar spelling in v: line 6"));
}

TEST(Queries, MayQuoteAValueAsTheFileSpellsIt) {
  const std::string file = "day;price\n12.01.2026;1.200,50 €\n03.02.2026;7 €\n";
  EXPECT_EQ(answer(file, "SELECT price FROM t WHERE day = :day", {{"day", "03.02.2026"}}), "7");
  EXPECT_EQ(answer(file, "SELECT count(*) FROM t WHERE day BETWEEN '1.1.2026' AND '31.1.2026'"),
            "1");
  EXPECT_EQ(answer(file, "SELECT day FROM t WHERE price = '1.200,50 €'"), "2026-01-12");
  EXPECT_EQ(answer(file, "SELECT price FROM t WHERE day LIKE '2026-02%'"), "7");
}

TEST(Queries, AreRefusedWhereSqliteWouldGiveNonsense) {
  const std::string file = "city,day,Net total\nOslo,12.01.2026,5\n";
  for (const auto& [sql, cause] : std::vector<std::pair<std::string, std::string>>{
           {"SELECT sum(\"Gross total\") FROM t", "no such column: Gross total"},
           {"SELECT 1 FROM t WHERE 3 < \"Gross\"", "no such column: Gross"},
           {"SELECT sum(city) FROM t", "text, as in line 2"},
           {"SELECT day + 1 FROM t", "julianday"},
           {"SELECT 1 FROM t WHERE day > 2025", "dates"},
           {"SELECT 1 FROM t WHERE day LIKE '%.01.2026'", "YYYY-MM-DD"},
           {"SELECT 1 FROM t WHERE \"Net total\" > '2026-01-01'", "whole numbers"}}) {
    EXPECT_THAT(answer(file, sql), IsRefusedFor(cause)) << sql;
  }
  EXPECT_EQ(answer("from,n\nAnn,\nBo,2\n", "SELECT * FROM t WHERE n IS NULL OR n = ''"),
            "Ann, NULL");
  EXPECT_THAT(answer("day\nweek 3\n", "SELECT 1 FROM t WHERE day < '2026-02-01'"),
              IsRefusedFor("has text"));
  EXPECT_EQ(answer(file, "SELECT sum(\"Net total\") FROM t WHERE city = \"Oslo\""), "5");
  EXPECT_EQ(answer(file, "SELECT count(*) city, sum(city = 'Oslo'), 2 * length(city) FROM t"),
            "1, 1, 8");
}

}  // namespace
}  // namespace kvgraft::knowledge
