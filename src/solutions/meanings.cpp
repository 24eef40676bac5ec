#include "solutions/meanings.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <numeric>

#include "base/text.h"
#include "solutions/wording.h"

namespace kvgraft::knowledge {
namespace {

using engine::Encoder;

double dot(const Encoder::Vector& one, const Encoder::Vector& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

/// Some embedders give any two texts a cosine of 0.7. Most give about 0, and then it counts as 0.
double cosine_of_unrelated_texts(const Encoder& embedder) {
  static std::mutex mutex;
  static std::map<std::string, double> by_identity;
  const std::scoped_lock lock(mutex);
  const auto [known, is_new] = by_identity.try_emplace(embedder.identity());
  if (is_new) {
    constexpr std::array<std::string_view, 2> kTexts = {"How do I bake rye bread?",
                                                        "Which moon orbits Neptune?"};
    const auto vectors = embedder.embed(kTexts, Encoder::Role::Query);
    const double cosine = dot(vectors[0], vectors[1]);
    known->second = cosine < 0.2 ? 0 : std::min(cosine, 0.99);
  }
  return known->second;
}

/// A foreign language falls apart into unknown or tiny tokens, and all texts in it look alike.
bool can_read(const Encoder& embedder, std::string_view text) {
  const std::vector<engine::TokenSpan> spans = embedder.tokenize(text);
  size_t unknown = 0;
  size_t fragments = 0;
  for (size_t i = 0; i < spans.size(); ++i) {
    unknown += spans[i].unknown;
    size_t at = spans[i].begin;
    const bool continues =
        i > 0 && spans[i - 1].end == at && is_word_character(next_character(text, at));
    fragments += continues && spans[i].end - spans[i].begin <= 3;
  }
  return 5 * unknown <= spans.size() && 5 * fragments <= 2 * spans.size();
}

}  // namespace

std::string text_to_embed(std::string_view question) {
  std::string text(question);
  for (const Numeral& numeral : find_numerals(question)) {
    if (numeral.form == Numeral::Form::Implied) continue;
    const size_t size = numeral.end - numeral.begin;
    text.replace(numeral.begin, size, "7" + std::string(size - 1, ' '));
  }
  return text;
}

const Encoder* Meanings::embedder() {
  if (!embedder_) {
    embedder_ = load_();
    if (*embedder_ != nullptr) unrelated_ = cosine_of_unrelated_texts(**embedder_);
  }
  return *embedder_;
}

const Encoder::TokenVectors* Meanings::of(std::string_view question) {
  const Encoder* model = embedder();
  if (model == nullptr) return nullptr;
  const auto [known, is_new] = known_.try_emplace(text_to_embed(question));
  std::optional<Encoder::TokenVectors>& vectors = known->second;
  if (is_new && can_read(*model, known->first)) {
    const std::array<std::string_view, 1> texts = {known->first};
    vectors = std::move(model->embed_tokens(texts, Encoder::Role::Query).front());
  }
  return vectors ? &*vectors : nullptr;
}

double Meanings::similarity(const Vector& one, const Vector& other) const {
  return one.empty() || other.empty() ? 0 : std::max(rescaled(dot(one, other)), 0.0);
}

}  // namespace kvgraft::knowledge
