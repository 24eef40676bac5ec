#include "deposits/search.h"

#include <algorithm>
#include <ranges>

#include "deposits/index.h"
#include "deposits/wording.h"
#include "library/terms.h"
#include "values/numerals.h"

namespace kvgraft::knowledge::deposits {
namespace {

/// To the embedder all numbers look alike, since they say nothing about which method fits.
std::string text_to_embed(std::string_view question) { return mask_numerals(question, "7"); }

double share_in_common(const std::set<std::string>& ours, const std::set<std::string>& theirs) {
  const auto shared =
      std::ranges::count_if(theirs, [&](const auto& term) { return ours.contains(term); });
  return 2 * static_cast<double>(shared) /
         static_cast<double>(std::max<size_t>(ours.size() + theirs.size(), 1));
}

size_t last_row(Library& library) {
  return library.database().integer("SELECT max(number) FROM wordings");
}

}  // namespace

std::set<std::string> terms_in(std::string_view text) {
  std::set<std::string> terms;
  for (const std::string& word : search_words(mask_numerals(text, " "))) {
    for (std::string& term : terms_of(word)) terms.insert(std::move(term));
  }
  return terms;
}

std::vector<Example> examples_of(Library& library, std::string_view question) {
  std::vector<Example> found;
  for (const int64_t row : rows_like(library, question)) {
    std::optional<Example> one = example_at(library, row);
    if (one && differs_in_style_alone(question, one->question(), one->deposit.task().program))
      found.push_back(std::move(*one));
  }
  return found;
}

Lookup find(Library& library, std::string_view question) {
  std::vector<Example> found = examples_of(library, question);
  if (found.empty()) return {};
  const auto is_ruled_out = [&](const Example& one) {
    return is_rejected(library, one.deposit, question);
  };
  if (!std::ranges::all_of(found, is_ruled_out)) std::erase_if(found, is_ruled_out);
  if (!std::ranges::all_of(found, &Example::is_hearsay))
    std::erase_if(found, std::mem_fn(&Example::is_hearsay));
  // The very same bytes win, and of those a deposit's own question.
  std::ranges::stable_partition(found, [](const Example& one) { return !one.confirmed; });
  const auto chosen = std::ranges::find(
      found, deposit_key(question), [](const Example& one) { return deposit_key(one.question()); });
  if (chosen != found.end()) return {std::move(*chosen)};
  const auto differs = [&](const Example& one) {
    return one.deposit.told() != found[0].deposit.told();
  };
  if (std::ranges::any_of(found, differs)) return {.ambiguous = true};
  return {std::move(found.front())};
}

Search::Search(Session& session, std::string_view question)
    : session_(session),
      question_(question),
      terms_(terms_in(question)),
      retriever_(session, kWordingIndexes, mask_numerals(question, " "),
                 last_row(session.library())) {}

std::vector<Near> Search::nearest(size_t limit) {
  constexpr size_t kSampledMatches = 3;
  std::vector<Near> found;
  std::vector<int64_t> rows;
  const auto nominate = [&](int64_t row) {
    auto example =
        std::ranges::count(rows, row) == 0 ? example_at(session_.library(), row) : std::nullopt;
    if (!example) return;
    rows.push_back(row);
    found.push_back({*example, example->pattern(), shared_words(example->pattern())});
  };
  for (const Hit& hit : by_words(limit)) nominate(hit.row);
  if (const engine::Encoder* embedder = session_.embedder()) {
    std::string sample;
    for (const Near& one : found | std::views::take(kSampledMatches)) sample += "\n" + one.text;
    is_readable_ = can_read(*embedder, mask_numerals(question_, " "), mask_numerals(sample, " "));
    // Even in a language that it cannot read, names and symbols point the embedder somewhere.
    retriever_.read_meaning(text_to_embed(question_));
    for (const Neighbour& neighbour : retriever_.nearest(limit)) nominate(neighbour.row);
  }
  for (size_t i = 0; is_readable_ && i < found.size(); ++i)
    found[i].meaning = retriever_.cosine(rows[i]);
  std::ranges::stable_sort(found, std::greater(), &Near::score);
  return found;
}

void Search::compare_again(std::span<Near* const> some) const {
  std::vector<std::string> texts;
  for (const Near* one : some) texts.push_back(text_to_embed(one->text));
  const std::vector<double> cosines =
      is_readable_ ? retriever_.cosines(texts) : std::vector<double>();
  for (size_t i = 0; i < some.size(); ++i) {
    some[i]->words = shared_words(some[i]->text);
    if (is_readable_) some[i]->meaning = cosines[i];
  }
}

double Search::best_score(std::span<const std::string> questions) const {
  std::vector<Near> all(questions.size());
  std::vector<Near*> each;
  for (size_t i = 0; i < all.size(); ++i) each.emplace_back(&all[i])->text = questions[i];
  compare_again(each);
  return std::ranges::max(all | std::views::transform(&Near::score));
}

double Search::shared_words(std::string_view text) const {
  return share_in_common(terms_, terms_in(text));
}

double overlap(std::string_view one, std::string_view other) {
  return share_in_common(terms_in(one), terms_in(other));
}

bool are_alike(Session& session, std::string_view one, std::string_view other) {
  constexpr double kLeastWithMeaning = 0.7;
  constexpr double kLeastByWords = 0.85;
  Near near;
  near.words = overlap(one, other);
  const engine::Encoder* embedder = session.embedder();
  if (embedder && can_read(*embedder, mask_numerals(one, " "), mask_numerals(other, " "))) {
    Retriever retriever(session, kWordingIndexes, "", 0);
    retriever.read_meaning(text_to_embed(one));
    near.meaning = retriever.nearest_of(std::array{text_to_embed(other)});
  }
  return near.score() >= (near.meaning ? kLeastWithMeaning : kLeastByWords);
}

bool is_empty(Library& library) { return last_row(library) == 0; }

std::vector<Source> search(Session& session, std::string_view query, size_t limit) {
  std::vector<Source> sources;
  if (is_empty(session.library())) return sources;
  for (const Near& near : Search(session, query).nearest(2 * limit)) {
    const Deposit& deposit = near.example.deposit;
    if (sources.size() < limit && std::ranges::count(sources, deposit.id, &Source::id) == 0)
      sources.push_back(deposit.source());
  }
  return sources;
}

void embed(Session& session) {
  if (is_empty(session.library())) return;
  fill_vectors(session, kWordingIndexes, [&](int64_t row) {
    const std::optional<Example> example = example_at(session.library(), row);
    return example ? text_to_embed(example->pattern()) : "?";
  });
}

}  // namespace kvgraft::knowledge::deposits
