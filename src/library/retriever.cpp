#include "library/retriever.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <numeric>
#include <set>

#include "base/log.h"
#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge {
namespace {

using engine::Encoder;

/// Most of the words of an English text are single tokens, and under half of a French one's.
constexpr double kWholeWordsInText = 0.65;
/// A question has few words, so it must be plainer to tell by itself.
constexpr double kWholeWordsInQuestion = 0.9;
constexpr size_t kFewestQuestionWords = 4;
/// Below this, the cosine of two unrelated texts is chance, and not the embedder's habit.
constexpr double kChanceCosine = 0.2;

double cosine_of(const Encoder::Vector& a, const Encoder::Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double cosine_of_unrelated_texts(const Encoder& embedder) {
  static std::mutex mutex;
  static std::map<std::string, double> by_identity;
  const std::scoped_lock lock(mutex);
  const auto [known, is_new] = by_identity.try_emplace(embedder.identity());
  if (is_new) {
    const double cosine =
        cosine_of(embedder.embed({{"Why do cats purr?"}}, Encoder::Role::Query).front(),
                  embedder.embed({{"The tax is due."}}, Encoder::Role::Passage).front());
    if (cosine > kChanceCosine && cosine < 1) known->second = cosine;
  }
  return known->second;
}

}  // namespace

Retriever::Retriever(Session& session, const Indexes& indexes, std::string_view question,
                     size_t rows, const Accept& accept)
    : session_(session),
      indexes_(indexes),
      accept_(accept),
      words_({session.library().database(), indexes.words}, question, rows, accept) {}

void Retriever::read_meaning(std::string_view text) {
  const Encoder& embedder = *session_.embedder();
  vector_ = embedder.embed(std::span(&text, 1), Encoder::Role::Query).front();
  unrelated_ = cosine_of_unrelated_texts(embedder);
  vectors_.emplace(session_.library().database(), indexes_.vectors, embedder.identity());
}

std::vector<Neighbour> Retriever::nearest(size_t limit) {
  if (static std::atomic<bool> said = false;
      !said && vectors_->missing() > 0 && !said.exchange(true)) {
    log::warn(
        "some text has no vectors from this embedder, and is found by its words alone until the "
        "next learn or add");
  }
  return vectors_->nearest(session_.vectors(), vector_, limit, accept_);
}

std::optional<double> Retriever::cosine(int64_t row) {
  const std::optional<double> cosine = vectors_->cosine(row, vector_);
  return cosine ? std::optional(scaled(*cosine)) : std::nullopt;
}

std::vector<double> Retriever::cosines(std::span<const std::string> texts) const {
  const std::vector<std::string_view> views(texts.begin(), texts.end());
  std::vector<double> all;
  for (const Vector& other : session_.embedder()->embed(views, indexes_.role))
    all.push_back(scaled(cosine_of(vector_, other)));
  return all;
}

double Retriever::nearest_of(std::span<const std::string> texts) const {
  double nearest = 0;
  for (const double cosine : cosines(texts)) nearest = std::max(nearest, cosine);
  return nearest;
}

// A vocabulary has most words of its own language, and spells out the rest.
bool can_read(const Encoder& encoder, std::string_view question, std::string_view matches) {
  // One that can spell Thai, Chinese and Amharic was made for many languages.
  if (std::ranges::none_of(encoder.tokenize("ภาษา 语言 ቋንቋ"), &engine::TokenSpan::unknown))
    return true;

  std::set<std::string> words;
  double whole = 0;
  const auto share_after = [&](std::string_view text) {
    for (const std::string_view word : split_words(text)) {
      if (std::ranges::any_of(word, is_digit) || !words.emplace(word).second) continue;
      const std::vector<engine::TokenSpan> tokens = encoder.tokenize(word);
      whole += tokens.size() == 1 && !tokens.front().unknown ? 1 : 0;
    }
    return words.empty() ? 1 : whole / static_cast<double>(words.size());
  };
  return (share_after(question) >= kWholeWordsInQuestion && words.size() >= kFewestQuestionWords) ||
         share_after(matches) >= kWholeWordsInText;
}

void fill_vectors(Session& session, const Indexes& indexes,
                  const std::function<std::string(int64_t row)>& text_of) {
  const Encoder* embedder = session.embedder();
  if (embedder == nullptr) return;
  const auto vectors_of = [&](std::span<const int64_t> rows) {
    std::vector<std::string> texts(rows.size());
    std::ranges::transform(rows, texts.begin(), text_of);
    return embedder->embed(std::vector<std::string_view>(texts.begin(), texts.end()), indexes.role);
  };
  VectorIndex(session.library().database(), indexes.vectors, embedder->identity())
      .fill(vectors_of, session.request().cancel);
}

}  // namespace kvgraft::knowledge
