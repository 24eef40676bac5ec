#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "base/temp_dir.h"
#include "base/text.h"
#include "documents/documents.h"
#include "documents/ignore.h"
#include "documents/load.h"
#include "documents/split.h"
#include "kvgraft/error.h"

namespace kvgraft::knowledge::documents {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// A byte is a token here.
std::vector<Piece> pieces_of(std::string_view name, std::string_view bytes, size_t limit = 1000) {
  return split(read_document(name, bytes, ""), limit,
               [](std::string_view text) { return text.size(); });
}

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char byte) { return byte == ' ' || byte == '\n' || byte == '\t'; });
  return text;
}

std::string random_text(std::mt19937& random, size_t parts, std::vector<std::string> choices) {
  std::string text = "start";
  while (parts-- > 0) text += choices[random() % choices.size()];
  return text;
}

TEST(Split, CutsMarkdownAtHeadingsAndNamesThePath) {
  const std::string text =
      "# Boats\n\n## Sails\nA sail turns the wind into drive, on most courses.\n\n"
      "```sh\n# not a heading\n```\n\n"
      "### Jib ##\nThe jib is the triangular sail before the mast.\n\n"
      "Engines in C#\n---\nAn engine helps when there is no wind at all.\n";
  EXPECT_THAT(pieces_of("a.md", text),
              ElementsAre(FieldsAre("Boats > Sails", "lines 1-8", HasSubstr("not a heading")),
                          FieldsAre("Boats > Sails > Jib", "lines 10-11", HasSubstr("mast")),
                          FieldsAre("Boats > Engines in C#", "lines 13-15", HasSubstr("no wind"))));
}

TEST(Split, FindsATitleForEachKindOfFile) {
  const auto title = [](std::string_view name, std::string_view text) {
    return pieces_of(name, text).front().title;
  };
  EXPECT_EQ(title("a.md", "--- \ntitle: \"Tides\" \n--- \nThey turn."), "Tides");
  EXPECT_EQ(title("a.txt", "Tides\n\nThey turn."), "Tides");
  EXPECT_EQ(title("dir/a.txt", "The tides\nturn twice a day."), "a.txt");
  EXPECT_EQ(title("dir/tide.py", "# Tides\n\nx = 1"), "tide.py");
  EXPECT_EQ(title("page", "<!DOCTYPE html><title>Tides</title>They turn."), "Tides");
}

TEST(Split, CutsCodeBetweenDefinitions) {
  std::string code;
  for (int i = 0; i < 40; ++i) {
    code += fmt::format("def f{0}(x):\n    y = x * {0}\n\n    return y\n\n", i);
  }
  const std::vector<Piece> pieces = pieces_of("f.py", code, 200);
  ASSERT_GT(pieces.size(), 5);
  for (const Piece& piece : pieces) EXPECT_TRUE(piece.text.starts_with("def ")) << piece.text;
}

TEST(Split, LosesNothingAndFitsAndCitesTrueLines) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 300; ++round) {
    const std::string text = random_text(
        random, random() % 400,
        {"word", "é", "語。", " ", ". ", "\t", "\n", "\n\n", "\n# Head\n", "\n```\n", "\n===\n",
         "\n## A much longer heading than a small passage has room for\n", std::string(90, 'x')});
    const size_t limit = 64 + random() % 200;
    const std::vector<std::string_view> lines = split_lines(text);
    std::string joined;
    for (const Piece& piece : pieces_of(round % 2 == 0 ? "a.md" : "a.txt", text, limit)) {
      ASSERT_LE(piece.shown().size(), limit);
      ASSERT_TRUE(is_utf8(piece.text));
      const size_t first = std::stoul(piece.location.substr(piece.location.find(' ')));
      size_t number = first;
      for (const std::string_view line : split_lines(piece.text)) {
        ASSERT_THAT(std::string(lines.at(number++ - 1)), HasSubstr(std::string(line)));
      }
      ASSERT_TRUE(piece.location.ends_with(std::to_string(number - 1))) << piece.location;
      joined += piece.text;
    }
    ASSERT_EQ(without_spaces(joined), without_spaces(text));
  }
}

TEST(Split, AnEditChangesOnlyThePiecesNearIt) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  std::string text;
  for (int i = 0; i < 500; ++i) {
    text += fmt::format("{} {}.\n\n", i, random_text(random, 20 + random() % 40, {" ab", " cde"}));
  }
  std::set<std::string> before;
  for (const Piece& piece : pieces_of("a.txt", text)) before.insert(piece.text);
  ASSERT_GT(before.size(), 80);

  constexpr int kEdits = 20;
  ptrdiff_t changed = 0;
  for (int edit = 0; edit < kEdits; ++edit) {
    std::string edited = text;
    edited.insert(text.find("\n\n", random() % (text.size() - 2)), "\n\nA paragraph is new here.");
    changed += std::ranges::count_if(pieces_of("a.txt", edited), [&](const Piece& piece) {
      return !before.contains(piece.text);
    });
  }
  EXPECT_LE(changed, 2 * kEdits);
}

// Time that grows with the square of the run would be hours here.
TEST(Split, GetsThroughAVeryLongRunOfBlanks) {
  std::string text = "start";
  for (int i = 0; i < 300'000; ++i) text += " \t";
  std::string joined;
  for (const Piece& piece : pieces_of("a.txt", text + "end")) joined += piece.text;
  EXPECT_EQ(without_spaces(joined), "startend");
}

TEST(Split, ParagraphsCoverTheTextInEvenParts) {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed)
  for (const char* separator : {" ", ". ", "\n\n"}) {
    const std::string text = random_text(random, 3000, {"one", "two", separator});
    std::string joined;
    for (const std::string_view paragraph : paragraphs_of(text)) {
      EXPECT_THAT(paragraph.size(), testing::AllOf(testing::Gt(150), testing::Lt(2000)));
      joined += paragraph;
    }
    EXPECT_EQ(joined, text);
  }
}

TEST(Reading, TellsAStrayZeroFromBinaryData) {
  const std::string words(150, 'a');
  EXPECT_EQ(read_document("a.log", words + '\0' + words, {}).text, words + words);
  EXPECT_THAT([&] { read_document("a.log", words + std::string(40, '\0'), {}); },
              ThrowsMessage<Error>(HasSubstr("binary")));
}

TEST(Html, KeepsWhatAReaderSeesAndCitesTheFilesLines) {
  const std::string page =
      "<html><head><title>Caf&eacute;</title><style>p { color: red }</style>\n"
      "<script>if (a < b) run('<p>')</script></head>\n"
      "<body><nav><a href=/>Home</a></nav><!-- a\ncomment -->\n"
      "<h2>Menu</h2><p>Tea &amp; <b>cake</b>s,\n  all&nbsp;day<br>and night\n"
      "<table><tr><td>Tea<td>3<tr><td>Cake<td>4</table>\n"
      "<h2>Ho&shy;urs<a>¶</a></h2>\n<pre>9  to 5\n  daily</pre><img alt='A map'>\n";
  EXPECT_THAT(
      pieces_of("a.html", page),
      ElementsAre(FieldsAre("Café > Menu", "lines 5-7",
                            "Menu\n\nTea & cakes, all day\nand night\n\nTea | 3\nCake | 4"),
                  FieldsAre("Café > Hours", "lines 8-10", "Hours\n\n9  to 5\n  daily\n\nA map")));
}

std::string text_of(std::string_view html) { return read_document("a.html", html, "").text; }

TEST(Html, KeepsEveryCellInItsPlace) {
  EXPECT_EQ(text_of("<table><tr><th>Part<th>Price<th>Stock<tr><td>Valve<td><td>12"
                    "<tr><td><td><p>4</p><p>or a|b</p><td></table>"),
            "Part | Price | Stock\nValve | | 12\n| | 4 or a\\|b |");
  EXPECT_EQ(text_of("<table><tr><th rowspan=2>Part<th colspan=2>Price<tr><th>Old<th>New"
                    "<tr><td rowspan=2>Valve<td colspan=2>1<tr><td>2<td>3</table>"),
            "Part | Price |\n| | Old | New\n--- | ---\nValve | 1 |\n| | 2 | 3");
  EXPECT_EQ(text_of("<table><tr><td><h1>Page</h1><p>One<p>Two<td>Side</table>"),
            "Page\n\nOne\n\nTwo\n\n| | Side");
}

TEST(Html, ChangesNoNumber) {
  for (const auto& [html, text] : std::vector<std::pair<std::string, std::string>>{
           {"10<sup>3</sup> l in 1998<sup><a>1</a></sup>.", "10^3 l in 1998^1."},
           {"2<sup>1</sup><sup>0</sup>5 and <b>1</b>2", "2^10 5 and 12"},
           {"H<sub>2</sub>O, 101<sub>2</sub>1", "H2O, 101_2 1"},
           {"<del>50</del><ins>40</ins>", "~~50~~40"},
           {"<span style='display: none'>007</span>7<img alt=1>5", "7 1 5"},
           {"<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "\\frac{1}{2}"},
           {"<math><msqrt><mn>49</mn></msqrt></math>", "\\sqrt{49}"},
           {"<math><mn>2</mn><mfenced><mn>3</mn></mfenced></math>", "2(3)"}}) {
    EXPECT_EQ(text_of(html), text);
  }
}

TEST(Html, KeepsTheNumbersOfAList) {
  EXPECT_EQ(text_of("<ol start=4><li>Drain<ol><li>Open</ol><li value=9>Fill</ol><ol type=a><li>Go"),
            "4. Drain\n\n4.1. Open\n\n9. Fill\n\na. Go");
}

TEST(Html, ShowsWhatAFormHasChosen) {
  EXPECT_EQ(text_of("<input type=radio checked>Yes <input type=radio>No <select><option>Attic"
                    "<option selected>Hall</select><input value=12><input type=password value=x>"),
            "☒ Yes ☐ No Hall 12");
}

TEST(Html, KeepsWordsWholeUnderTheirReadings) {
  EXPECT_EQ(text_of("<ruby>東<rp>(</rp><rt>とう</rt><rp>)</rp>京<rt>きょう</rt></ruby>へ"),
            "東京へ");
}

TEST(Html, LeavesOutABarOfLinksToOtherPages) {
  EXPECT_EQ(text_of("<table><tr><td><a href=a>Prev</a><td><a href=b>Up</a><td><a href=c>Next</a>"
                    "<tr><td>Pumps<td><td>Valves</table><p>See the <a href=c>next</a> page."),
            "See the next page.");
}

TEST(Split, RepeatsATablesHeaderInEveryPiece) {
  for (const auto& [name, top, header, row] : std::vector<std::array<std::string, 4>>{
           {"a.md", "# Parts\n\n", "| part | weight |\n|---|--:|\n", "| K{0} | {0} |\n"},
           {"a.csv", "sep=;\nParts;\n", "part;weight\n", "K{0};{0}\n"},
           {"a.html", "<table><tr><td>part<td>weight", "", "<tr><td>K{0}<td>{0}\n"}}) {
    std::string text = top + header;
    for (int i = 0; i < 100; ++i) text += fmt::format(fmt::runtime(row), i);
    const std::vector<Piece> pieces = pieces_of(name, text, 200);
    ASSERT_GT(pieces.size(), 3);
    ptrdiff_t rows = 0;
    for (const Piece& piece : pieces) {
      EXPECT_LE(piece.shown().size(), 200);
      EXPECT_THAT(piece.text, HasSubstr(header.empty() ? "part | weight\nK" : header));
      rows += std::ranges::count(piece.text, 'K');
    }
    EXPECT_EQ(rows, 100);
  }
}

TEST(Html, RefusesEndlessNesting) {
  std::string page;
  for (int i = 0; i < 100'000; ++i) page += "<div>x";
  EXPECT_THAT([&] { pieces_of("a.html", page); }, ThrowsMessage<Error>(HasSubstr("nest")));
}

TEST(Html, ReadsAnyTagSoup) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 500; ++round) {
    const std::string page =
        random_text(random, random() % 60, {"<h1>",    "</h1>",
                                            "<h2>",    "</h2>",
                                            "<pre>",   "</pre>",
                                            "<p>",     "<td>",
                                            "<title>", "</title>",
                                            "<table>", "</table>",
                                            "<tr>",    "<td rowspan=3>",
                                            "<sup>",   "<svg>",
                                            "</svg>",  "</body>",
                                            "<!--",    "-->",
                                            "<",       "&",
                                            "\n",      " some words in a row "});
    EXPECT_THAT(pieces_of("a.html", page, 64).front().text, testing::StartsWith("start")) << page;
  }
}

TEST(Passages, ManyDamagedOnesCostOneRebuildOfTheIndex) {
  const TempDir folder;
  const std::array kinds = {kind()};
  Library library(folder.path(), "", kinds);
  sqlite::Database& database = library.database();
  const sqlite::Transaction transaction(database);
  std::vector<Piece> pieces(40);
  for (int i = 0; Piece& piece : pieces) piece.text = fmt::format("Passage {}.", ++i);
  const StoredEntry entry =
      library.put(EntryKind::Document, entry_key(EntryKind::Document, "a"), "", "a");
  const auto rows_changed_by_put = [&] {
    const int64_t before = database.integer("SELECT total_changes()");
    put(library, entry, {}, pieces);
    return database.integer("SELECT total_changes()") - before;
  };
  const int64_t first = rows_changed_by_put();
  database.run("UPDATE passages SET text = 'damaged' WHERE place % 2 = 0");
  EXPECT_LT(rows_changed_by_put(), 4 * first);
  EXPECT_TRUE(is_intact(library, entry));
  EXPECT_EQ(database.integer("SELECT count(*) FROM paragraphs"), 40);
}

TEST(IgnoreFile, FollowsGit) {
  const IgnoreFile rules("/top",
                         "# comment\n*.log\n!keep.log\n/root.txt\nbuild/\ndoc/*.tmp\na/**/z\n"
                         "out/**\n\\#hash\ntrailing  \nfile[0-9].c\n");
  const auto verdict = [&](std::string_view path, bool is_folder = false) {
    return rules.ignores(fmt::format("/top/{}", path), is_folder);
  };
  for (const char* path : {"x.log", "deep/er/x.log", "root.txt", "doc/x.tmp", "a/z", "a/b/c/z",
                           "out/x/y", "#hash", "trailing", "src/file7.c"}) {
    EXPECT_EQ(verdict(path), true) << path;
  }
  for (const char* path : {"sub/root.txt", "build", "doc/sub/x.tmp", "sub/doc/x.tmp", "out", "b/z",
                           "# comment", "filex.c"}) {
    EXPECT_EQ(verdict(path), std::nullopt) << path;
  }
  EXPECT_EQ(verdict("sub/keep.log"), false);
  EXPECT_EQ(verdict("sub/build", true), true);
}

}  // namespace
}  // namespace kvgraft::knowledge::documents
