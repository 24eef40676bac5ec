#include "answering/citing.h"

#include <gtest/gtest.h>

#include "documents/ranking.h"
#include "scripted_reader.h"

namespace kvgraft::knowledge {
namespace {

documents::Passage passage_with(std::string text, const documents::Evidence& evidence) {
  return {.source = Source{.text = std::move(text)}, .doubt = evidence.doubt()};
}

std::string quote_by(ScriptedReader& reader, const documents::Routed& found) {
  reader.lines.assign(reader.grammars.size() + 2, "At pier nine.");
  const Judge judge{.reader = &reader};
  std::vector<std::string> explanation;
  const Citation citation = cite(found, &judge, {}, "Where do boats leave?", explanation);
  return citation.passages.empty() ? "" : citation.passages.front().source.quote;
}

TEST(Citing, NeedsAFirmerYesWhereFewWordsWereAllThatTheSearchFound) {
  const std::string text = "Boats leave at pier nine.";
  const documents::Routed few{
      .passages = {passage_with(text, {.words = WordSearch::Match{.coverage = 0.3}})}};
  ScriptedReader reader;
  reader.yes = 3;
  EXPECT_EQ(quote_by(reader, few), "");
  EXPECT_EQ(
      quote_by(reader,
               {.passages = {passage_with(text, {.words = WordSearch::Match{.coverage = 0.7}})}}),
      text);
  EXPECT_EQ(
      quote_by(reader, {.passages = {passage_with(
                            text, {.words = WordSearch::Match{.coverage = 0.3}, .meaning = 0.6})}}),
      text);
  reader.yes = 6;
  EXPECT_EQ(quote_by(reader, few), text);
}

TEST(Citing, TriesTheNextPassageOnlyAfterANo) {
  const documents::Routed found{
      .passages = {passage_with("Boats leave daily.", {.meaning = 0.7})},
      .spare = passage_with("Boats leave at pier nine.", {.meaning = 0.6})};
  ScriptedReader reader;
  EXPECT_EQ(quote_by(reader, found), "Boats leave daily.");
  reader.says = [&](const std::string& /*opening*/) { return reader.judged.size() > 2; };
  EXPECT_EQ(quote_by(reader, found), "Boats leave at pier nine.");
}

}  // namespace
}  // namespace kvgraft::knowledge
