#include "documents/search.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/cancel.h"
#include "base/log.h"
#include "base/text.h"
#include "documents/vanished.h"
#include "library/terms.h"
#include "runtime/resources.h"

namespace kvgraft::knowledge::documents {
namespace {

using engine::Encoder;

/// How many paragraphs the words and the vectors each put forward, and more for each result.
constexpr size_t kNominated = 48;
constexpr size_t kNominatedPerResult = 4;
/// The reranker takes most of a search's time, in step with the tokens that it reads.
constexpr size_t kRerankedTokens = 2000;
constexpr size_t kMostReranked = 12;
constexpr size_t kFewestReranked = 3;
constexpr size_t kMaxQueryBytes = 2048;
/// The query and this many of its best matches by words show which language a search is in.
constexpr size_t kSampledMatches = 5;

struct Candidate {
  Paragraph paragraph;
  const Source* other = nullptr;  ///< If it is none of the library's.
  Evidence evidence;
};

/// The stages of one search. Each adds evidence, and sorts the candidates by all that they have.
class Search {
 public:
  Search(Session& session, const Query& query)
      : session_(session),
        library_(session.library()),
        query_(query),
        text_(truncate_utf8(query.text, kMaxQueryBytes)),
        nominated_(kNominated + kNominatedPerResult * query.limit) {}

  std::vector<Ranked> run() && {
    const sqlite::Transaction snapshot(library_.database(), sqlite::Transaction::Mode::Read);
    const size_t rows = last_paragraph(library_);
    if (rows == 0 && query_.others.empty()) return {};
    Retriever::Accept accept;
    if (!query_.within.empty()) {
      std::vector<int64_t> within = paragraphs_within(library_, query_.within);
      if (within.empty()) {
        log::warn("no document is called '{}', or lies under it", excerpt(query_.within));
        return {};
      }
      accept = [numbers = std::move(within)](int64_t number) {
        return std::ranges::binary_search(numbers, number);
      };
    }
    const WordSearch& words =
        retriever_.emplace(session_, kParagraphIndexes, text_, rows, accept).words();
    for (const Hit& hit : words.best(nominated_)) nominate(hit.row);
    for (const Source& other : query_.others) candidates_.push_back({{.text = other.text}, &other});
    weigh_words(words);

    std::string sample;
    for (size_t i = 0; i < std::min(kSampledMatches, candidates_.size()); ++i) {
      sample.append("\n").append(candidates_[i].paragraph.text);
    }
    if (const Encoder* embedder = session_.embedder();
        embedder && can_read(*embedder, text_, sample)) {
      retriever_->read_meaning(text_);
      weigh_meaning();
      weigh_words(words);
    }
    if (candidates_.empty()) return {};
    const auto reranker =
        session_.resources().reranker(session_.options().reranker, session_.request().cancel);
    if (reranker && can_read(*reranker, text_, sample)) rerank(*reranker);
    examine_best();
    return best_passages();
  }

 private:
  void nominate(int64_t number) {
    if (!seen_.insert(number).second) return;
    if (auto found = paragraph(library_, number)) candidates_.push_back({std::move(*found)});
  }

  void sort() {
    std::ranges::stable_sort(candidates_, std::greater(), [](const Candidate& candidate) {
      return candidate.evidence.weight();
    });
  }

  void weigh_words(const WordSearch& words) {
    std::vector<WordSearch::Text> texts;
    texts.reserve(candidates_.size());
    for (const Candidate& candidate : candidates_) {
      texts.push_back({candidate.paragraph.names, candidate.paragraph.text});
    }
    const std::vector<WordSearch::Match> matches = words.match(texts);
    for (size_t i = 0; i < matches.size(); ++i) candidates_[i].evidence.words = matches[i];
    sort();
  }

  void weigh_meaning() {
    for (const Neighbour& near : retriever_->nearest(nominated_)) nominate(near.row);
    for (auto& [paragraph, other, evidence] : candidates_) {
      if (other != nullptr) {
        evidence.meaning = retriever_->nearest_of({{other->text}});
      } else if (!is_data(paragraph.text)) {
        evidence.meaning = retriever_->cosine(paragraph.number);
      }
    }
  }

  void rerank(const Encoder& reranker) {
    throw_if_cancelled(session_.request().cancel);
    const size_t query_tokens = reranker.tokenize(text_).size();
    std::vector<std::string> texts;
    for (size_t tokens = 0; texts.size() < std::min(kMostReranked, candidates_.size());) {
      std::string text = candidates_[texts.size()].paragraph.under_title();
      tokens += query_tokens + reranker.tokenize(text).size();
      if (tokens > kRerankedTokens && texts.size() >= kFewestReranked) break;
      texts.push_back(std::move(text));
    }
    std::vector<Encoder::Pair> pairs;
    pairs.reserve(texts.size());
    for (const std::string& text : texts) pairs.push_back({text_, text});
    const std::vector<float> logits = reranker.score(pairs);
    // The others had less evidence before, so they are taken to be no better than the worst.
    const float worst = std::ranges::min(logits);
    for (size_t i = 0; i < candidates_.size(); ++i) {
      auto& [paragraph, other, evidence] = candidates_[i];
      if (other != nullptr || !is_data(paragraph.text))
        evidence.answers = i < logits.size() ? logits[i] : worst;
    }
    sort();
  }

  /// Gathers what decides whether the best paragraph is cited.
  void examine_best() {
    auto& [paragraph, other, evidence] = candidates_.front();
    for (const Candidate& next : candidates_) {
      if (next.paragraph.entry != paragraph.entry && next.paragraph.text != paragraph.text)
        evidence.rival = std::max(evidence.rival, next.evidence.answers.value_or(evidence.rival));
    }
    // A detail is lost in the vector of a whole paragraph.
    if (evidence.meaning) evidence.sentence = retriever_->nearest_of(sentences_of(paragraph.text));
  }

  std::vector<Ranked> best_passages() {
    std::vector<Ranked> best;
    std::set<int64_t> numbers;
    std::set<std::string> texts;  // A copy of a file adds nothing.
    for (const auto& [paragraph, other, evidence] : candidates_) {
      if (best.size() == query_.limit) break;
      if (other != nullptr) {
        best.push_back({{.source = *other}, evidence});
      } else if (numbers.insert(paragraph.passage).second) {
        auto found = passage(library_, paragraph.passage);
        if (!found || !texts.insert(found->source.text).second) continue;
        found->source.caution = caution_about(library_, library_.at(paragraph.entry));
        found->doubt = evidence.doubt();
        best.push_back({*found, evidence});
      }
    }
    return best;
  }

  Session& session_;
  Library& library_;
  const Query& query_;
  std::string_view text_;
  size_t nominated_;
  std::optional<Retriever> retriever_;
  std::set<int64_t> seen_;
  std::vector<Candidate> candidates_;
};

}  // namespace

std::vector<Ranked> search(Session& session, const Query& query) {
  return Search(session, query).run();
}

void embed(Session& session) {
  Library& library = session.library();
  if (last_paragraph(library) == 0) return;
  fill_vectors(session, kParagraphIndexes, [&](int64_t number) {
    return paragraph(library, number).value_or(Paragraph()).under_title();
  });
}

}  // namespace kvgraft::knowledge::documents
