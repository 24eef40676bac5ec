#include "engine/grammar.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <regex>

#include "engine/grammar_matcher.h"
#include "kvgraft/error.h"

namespace kvgraft::engine {
namespace {

constexpr Token kNamedToken = 7;

GrammarMatcher matcher_of(const std::string& source) {
  return GrammarMatcher(Grammar::parse(source, [](std::string_view) { return kNamedToken; }));
}

bool derives(const std::string& source, std::string_view text) {
  GrammarMatcher matcher = matcher_of(source);
  for (const char byte : text) {
    const Piece piece{.bytes = {byte}};
    if (!matcher.allows(piece)) return false;
    matcher.accept(piece);
  }
  return matcher.is_complete();
}

TEST(Grammar, AgreesWithRegularExpressions) {
  std::mt19937 random(1);
  const std::function<std::string(int)> expression = [&](int depth) -> std::string {
    const std::vector<std::string> repeats = {"", "", "?", "*", "+", "{2}", "{0,2}", "{1,}"};
    const std::vector<std::string> classes = {"[a]", "[b]", "[^a]", "[a-b]", "."};
    if (depth == 0) return classes[random() % classes.size()] + repeats[random() % repeats.size()];
    const std::string left = expression(depth - 1);
    const std::string joined = left + (random() % 2 == 0 ? "|" : "");
    const std::string group = "(" + joined + expression(depth - 1) + ")";
    return group + repeats[random() % 3];
  };
  int derived = 0;
  for (int i = 0; i < 300; ++i) {
    const std::string source = expression(2);
    const std::regex regex(source);
    for (int j = 0; j < 10; ++j) {
      std::string text(random() % 6, 'a');
      for (char& c : text) c = "abc"[random() % 3];
      const bool expected = std::regex_match(text, regex);
      ASSERT_EQ(derives("root ::= " + source, text), expected) << source << " on " << text;
      derived += expected ? 1 : 0;
    }
  }
  EXPECT_GT(derived, 500);
}

TEST(Grammar, ReadsRulesCommentsAndEscapes) {
  const std::string source = R"(# A list.
root ::= "[" ws (
  item # One.
  ("," ws item)*
)? "]"
item ::= root |
  "\x41\u00e9\n" | [\]α-ω-]
ws ::= | " "
)";
  EXPECT_TRUE(derives(source, "[ [],Aé\n, [[β,],-]]]"));
  EXPECT_FALSE(derives(source, "[[]"));
  EXPECT_FALSE(derives(source, "[é]"));
  EXPECT_TRUE(derives(R"(root ::= root "+" n | n)"
                      "\nn ::= empty [0-9] empty\nempty ::=",
                      "1+2+3"));
  for (const char* not_utf8 : {"\xC0\x80", "\xED\xA0\x80", "\x80", "\xC3", "\xF5\x80\x80\x80"}) {
    EXPECT_FALSE(derives("root ::= .*", not_utf8));
  }
}

TEST(Grammar, FollowsAnAmbiguousOneWithinItsStepsOrRefuses) {
  const std::string doubling =
      "root ::= e\n"
      R"(e ::= "a" e "b" | "a" e "c" | "")";
  EXPECT_TRUE(derives(doubling, std::string(2000, 'a') + std::string(2000, 'c')));
  EXPECT_TRUE(derives("root ::= [a] root | [a]{0,10000} [b]", std::string(300, 'a') + "b"));
  const Piece long_token{.bytes = std::string(400, 'a')};
  EXPECT_THAT([&] { matcher_of("root ::= root root | [a]").allows(long_token); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("ambiguous")));
}

TEST(Grammar, NamesWhatIsWrongWithOne) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"root ::= other", "`other` is missing"},
      {"a ::= [a]", "`root` is missing"},
      {"root ::= \"a", "ends within"},
      {"root ::= \"\\x4\"", "bad escape"},
      {"root ::= [a]{3,2}", "descend"},
      {"root ::= root", "matches no text"},
      {"root ::= [a]{9999}{9999}", "too large"},
      {"root ::= \"\"{0,99999999999}", "too large"},
      {"root ::= " + std::string(9999, '('), "nest"},
  };
  for (const auto& [source, cause] : cases) {
    EXPECT_THAT([&] { matcher_of(source); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(cause)));
  }
}

TEST(Grammar, ChoosesAmongSortedPiecesAsAmongEachAlone) {
  std::vector<Piece> pieces;
  for (const char* bytes : {"", "<", "<t>", "a", "aa", "aab", "ab", "b", "ba", "bb", "\xC3"}) {
    pieces.push_back({bytes, static_cast<Token>(pieces.size())});
  }
  pieces.push_back({"<t>", 11, true});
  const auto allowed = [&](const std::string& source) {
    return matcher_of(source).allowed(pieces);
  };
  EXPECT_THAT(allowed(R"(root ::= "a" "a"? "b" | "bb" | "é")"),
              testing::ElementsAre(3, 4, 5, 6, 7, 9, 10));
  EXPECT_THAT(allowed(R"(root ::= "<" .*)"), testing::ElementsAre(1, 2));
  EXPECT_THAT(allowed(R"(root ::= "<t>")"), testing::ElementsAre(1, 2, 11));
  EXPECT_THAT(allowed("root ::= <x>"), testing::ElementsAre(kNamedToken));

  GrammarMatcher until = matcher_of("root ::= !<x>* <x>");
  until.accept(pieces[4]);
  EXPECT_FALSE(until.is_complete());
  until.accept(pieces[kNamedToken]);
  EXPECT_TRUE(until.is_complete());
}

}  // namespace
}  // namespace kvgraft::engine
