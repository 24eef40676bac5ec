// Reading the values of a question.

#include "values/mentions.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "values/names.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Cases = std::vector<std::pair<std::string, std::string>>;

/// A Wednesday.
constexpr Day kToday = std::chrono::year(2027) / 1 / 13;

/// The values of one type, without the parts of others, as "value unit|rival..last day".
std::string read(std::string_view text, Mention::Type type) {
  std::string all;
  for (const Mention& one : find_mentions(Folded(text), kToday)) {
    if (one.type != type || one.standing == Mention::Standing::Part) continue;
    all += (all.empty() ? "" : "; ") + one.value;
    if (one.unit != nullptr) all += " " + one.unit->name;
    if (!one.rival.empty()) all += "|" + one.rival;
    if (type == Mention::Type::Period) all += ".." + one.last_day;
  }
  return all;
}

TEST(Numerals, AreFoundInDigitsAndWords) {
  std::vector<std::string> found;
  for (const Numeral& numeral :
       find_numerals("$1,250.50 for twenty-one of 3,4 at .5, twice since 1.2.2020 in h2o, 6x7.")) {
    found.push_back(numeral.text);
  }
  EXPECT_THAT(found, ElementsAre("1250.5", "21", "3", "4", "0.5", "2", "6", "7"));
}

TEST(Mentions, ReadNumbersAsPeopleWriteThem) {
  for (const auto& [text, values] :
       Cases{{"2,5 kg and 1.250,50 euros", "2.5 kilogram; 1250.5 EUR"},
             {"1.250 euros at 6.125%", "1.25 EUR|1250; 6.125 percent"},
             {"$40k, 1.5 million and 2 1/2", "40000 USD; 1500000; 2.5"},
             {"two hundred and five eggs", "205"},
             {"a dozen", "12"},
             {"from $-100$ to $100$", "-100; 100"},
             {"from -4 to 7-2", "-4; 7; 2"},
             {"50x40 x 20cm", "50 centimeter; 40 centimeter; 20 centimeter"},
             {"12 lbs, 3 hrs, 92 km/h", "12 pound; 3 hour; 92 kilometer-per-hour"},
             {"5 MB or 5 Mb", "5 megabyte; 5 megabit"},
             {"12 in total", "12"},
             {"fünf Minuten, 42 libras", "5 minute; 42 pound"},
             {"1小时12分钟", "1 hour; 12 minute"},
             {"once the fee is due", ""},
             {"last year", "2026"}}) {
    EXPECT_EQ(read(text, Mention::Type::Number), values) << text;
  }
  EXPECT_EQ(read("the mean of 3, 4.5 and 7", Mention::Type::List), "[3, 4.5, 7]");
}

TEST(Mentions, ReadDatesAndReckonThem) {
  for (const auto& [text, values] : Cases{
           {"9th of April 2027 or Apr. 9, 2027", "2027-04-09; 2027-04-09"},
           {"9. März 2027, 9 de abril de 2027, 2027年4月9日", "2027-03-09; 2027-04-09; 2027-04-09"},
           {"03/04/2024 or 13/04/2024", "2024-04-03|2024-03-04; 2024-04-13"},
           {"2023-02-30", ""},
           {"yesterday, morgen, 3 days ago", "2027-01-12; 2027-01-14; 2027-01-10"},
           {"last Friday, next Wednesday", "2027-01-08; 2027-01-20"},
           {"July 1 to September 30, 2026", "2026-07-01; 2026-09-30"},
           {"on July 1", "2027-07-01|2026-07-01"}}) {
    EXPECT_EQ(read(text, Mention::Type::Date), values) << text;
  }
  EXPECT_EQ(read("last month, August 2025, 2024-02", Mention::Type::Month),
            "2026-12; 2025-08; 2024-02");
  EXPECT_EQ(read("last quarter, Q1 2024, last week", Mention::Type::Period),
            "2026-10-01..2026-12-31; 2024-01-01..2024-03-31; 2027-01-04..2027-01-10");
  EXPECT_EQ(read("2 pm or 9:30", Mention::Type::Time), "14:00; 09:30");
}

TEST(Mentions, LieWithinAnyText) {
  const std::vector<std::string> pieces = {"1",   "250",   ",",  ".",  " ", "-", "/", ":", "x",
                                           "May", "kg",    "ß",  "年", "“", "”", "'", "ﬃ", "\u00AD",
                                           "and", "dozen", "Q1", "%",  "$", "k", "−"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 3000; ++round) {
    std::string text;
    for (int i = 0; i < 10; ++i) text += pieces[random() % pieces.size()];
    for (const Mention& one : find_mentions(Folded(text), kToday)) {
      ASSERT_TRUE(one.span.begin < one.span.end && one.span.end <= one.end &&
                  one.end <= text.size())
          << text;
    }
  }
}

TEST(Units, ConvertWithinTheirDimension) {
  const auto convert = [](const char* number, const char* from, const char* to) {
    const Unit& unit = *unit_called(from);
    return unit.converts_to(*unit_called(to)) ? converted(number, unit, *unit_called(to)) : "no";
  };
  EXPECT_EQ(convert("12", "lb", "kg"), "5.44310844");
  EXPECT_EQ(convert("48", "months", "years"), "4");
  EXPECT_EQ(convert("6", "Wochen", "day"), "42");
  EXPECT_EQ(convert("32", "°F", "celsius"), "0");
  EXPECT_EQ(convert("60", "mph", "km/h"), "96.56064");
  EXPECT_EQ(convert("1", "m²", "square centimeters"), "10000");
  EXPECT_EQ(convert("1", "month", "days"), "no");
  EXPECT_EQ(convert("1", "euro", "dollar"), "no");
}

std::vector<std::string> names_in(std::string_view text) {
  const Folded folded(text);
  NameFinder finder(folded);
  for (const char* value : {"São Paulo", "USA", "Germany", "Ireland", "IN", "Bjørn Hansen", "厨房"})
    finder.offer(value);
  std::vector<std::string> found;
  for (const Mention& name : std::move(finder).names()) found.push_back(name.value);
  return found;
}

TEST(Names, AreFoundInTheirColumnsSpelling) {
  EXPECT_THAT(names_in("sao  paulo, the US, Deutschland, 把厨房灯"),
              ElementsAre("São Paulo", "USA", "Germany", "厨房"));
  for (const char* slip : {"in Germny", "in Gremany", "in Germanny"})
    EXPECT_THAT(names_in(slip), ElementsAre("Germany"));
  EXPECT_THAT(names_in("Bjorn Hansen"), ElementsAre("Bjørn Hansen"));
  EXPECT_THAT(names_in("tell us of Iceland, in Germanyland"), IsEmpty());
}

}  // namespace
}  // namespace kvgraft::knowledge
