#include "documents/route.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "base/text.h"
#include "documents/search.h"
#include "library/terms.h"

namespace kvgraft::knowledge::documents {
namespace {

/// How many earlier questions are followed to find the subject.
constexpr size_t kFollowedTurns = 3;
constexpr size_t kMaxTurnBytes = 512;

/// In every language the common words are the short ones. Those with more terms than this, which
/// is four letters, say what a question is about.
constexpr size_t kCommonWordTerms = 2;
/// Unknown words with this many terms beyond that, such as "capital" and "France", are a subject.
constexpr size_t kNewSubjectTerms = 5;

/// Small talk is whatever means much the same as one of these.
constexpr std::array<std::string_view, 8> kSmallTalk = {
    "Thanks!",    "Thank you, that helps.", "Hello!",      "How are you?", "Goodbye!",
    "OK, great.", "Good morning!",          "Who are you?"};
constexpr double kSmallTalkCosine = 0.7;
constexpr size_t kMaxSmallTalkBytes = 64;

bool is_small_talk(Session& session, std::string_view message) {
  if (message.size() > kMaxSmallTalkBytes || session.embedder() == nullptr) return false;
  Retriever retriever(session, kParagraphIndexes, "", 0);
  retriever.read_meaning(message);
  return retriever.nearest_of(std::vector<std::string>(kSmallTalk.begin(), kSmallTalk.end())) >=
         kSmallTalkCosine;
}

bool has_question_mark(std::string_view text) {
  return std::ranges::any_of(std::array{"?", "？", "؟"},
                             [&](const char* mark) { return text.find(mark) != text.npos; });
}

/// Those of `words` that `text` has, or lacks, in any inflection. Words of one term are left out,
/// unless they are numbers or syllables.
std::vector<std::string> words_where(bool has, std::string_view text,
                                     std::vector<std::string> words) {
  std::set<std::string> present;
  for (const std::string& word : search_words(text)) {
    for (std::string& term : terms_of(word)) present.insert(std::move(term));
  }
  std::erase_if(words, [&](const std::string& word) {
    const std::vector<std::string> terms = terms_of(word);
    const auto found = std::ranges::count_if(
        terms, [&](const std::string& term) { return present.contains(term); });
    return word.size() < 3 || (3 * found >= 2 * std::ssize(terms)) != has;
  });
  return words;
}

bool is_a_subject(std::span<const std::string> words) {
  size_t terms = 0;
  for (const std::string& word : words) {
    terms += std::max(terms_of(word).size(), kCommonWordTerms) - kCommonWordTerms;
  }
  return terms >= kNewSubjectTerms;
}

/// Routes the questions of one conversation in turn, and remembers what it is about.
class Follower {
 public:
  Follower(Session& session, std::string_view within, size_t count)
      : session_(session), within_(within), count_(count) {}

  Routed next(std::string_view question) {
    if (is_small_talk(session_, question)) return {{}, {"It is small talk, so nothing is cited."}};
    const std::vector<Ranked> alone = search(session_, {question, within_, count_ + 1});
    if (document_.empty()) return take(question, alone);

    const std::string joined = fmt::format("{} {}", subject_, question);
    const std::vector<Ranked> in_context = search(session_, {joined, document_, count_});
    if (in_context.empty()) return take(question, alone);
    const std::vector<std::string> words = search_words(question);
    const std::string& passage = in_context.front().passage.source.text;
    const std::vector<std::string> lacking = words_where(false, passage, words);
    if (is_a_subject(lacking) || leads_elsewhere(question, alone, lacking)) {
      return take(question, alone);
    }
    if (!has_question_mark(question) &&
        words_where(true, passage, words).size() <= lacking.size()) {
      return {{}, {"It asks nothing about the earlier subject, so nothing is cited."}};
    }
    return {passages_of(in_context),
            {fmt::format("It follows up on \"{}\", so the passage is from the same document.",
                         excerpt(subject_))}};
  }

 private:
  /// Whether the question's own best passage is relevant in a way that the subject's is not. One
  /// shared word, as in "What does it cost?", is not enough unless it names that passage.
  bool leads_elsewhere(std::string_view question, std::span<const Ranked> alone,
                       const std::vector<std::string>& lacking) const {
    if (alone.empty() || !alone.front().evidence.is_relevant()) return false;
    const Source& source = alone.front().passage.source;
    const size_t found = words_where(true, source.text, lacking).size();
    if (source.name == document_) return found > 0;
    const std::string_view title = split_lines(source.text).front();
    return found > 1 || (has_question_mark(question) && !words_where(true, title, lacking).empty());
  }

  /// Makes the question the new subject, if it has a relevant passage.
  Routed take(std::string_view question, std::span<const Ranked> found) {
    document_.clear();
    if (found.empty()) return {};
    const auto& [best, evidence] = found.front();
    Routed routed{
        .explanation = {fmt::format(
            "The best passage, {} of {}, {}{}.", best.source.location, best.source.name,
            evidence.describe(), evidence.is_relevant() ? "" : ": too little to cite by itself")}};
    routed.needs_a_judge = !evidence.is_relevant();
    if (evidence.is_relevant(/*is_judged=*/true)) routed.passages = passages_of(found);
    if (routed.needs_a_judge) return routed;
    if (found.size() > count_ && found.back().evidence.is_relevant())
      routed.spare = found.back().passage;
    subject_ = truncate_utf8(question, kMaxTurnBytes);
    document_ = best.source.name;
    return routed;
  }

  std::vector<Passage> passages_of(std::span<const Ranked> found) const {
    std::vector<Passage> passages;
    for (size_t i = 0; i < std::min(count_, found.size()); ++i)
      passages.push_back(found[i].passage);
    return passages;
  }

  Session& session_;
  std::string_view within_;
  size_t count_;
  std::string subject_;   // The last question that stood alone.
  std::string document_;  // Where it led; empty if nowhere.
};

}  // namespace

Routed route(Session& session, std::string_view question, std::span<const Message> history,
             std::string_view within, size_t count) {
  if (last_paragraph(session.library()) == 0) return {};
  std::vector<std::string_view> earlier;
  for (const Message& message : std::views::reverse(history)) {
    if (message.role != "user" || earlier.size() == kFollowedTurns) continue;
    earlier.push_back(message.content);
  }
  Follower follower(session, within, count);
  for (const std::string_view turn : std::views::reverse(earlier)) follower.next(turn);
  return follower.next(question);
}

}  // namespace kvgraft::knowledge::documents
