#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "deposits/storage.h"
#include "library/retriever.h"
#include "library/session.h"

/// Finding the deposits that are near a question. Whether one fits it is for fit/ to say.
namespace kvgraft::knowledge::deposits {

struct Lookup {
  std::optional<Example> example;
  bool ambiguous = false;  ///< Deposits of the same canonical form have different answers.
};
/// All that are this question, or differ from it in style alone.
std::vector<Example> examples_of(Library& library, std::string_view question);
/// Of those, the one that is this very question, or else any if all agree. Hearsay gives way to the
/// others. A deposit's own question counts even if it has been rejected.
Lookup find(Library& library, std::string_view question);

/// An example, and how near a question it is.
struct Near {
  Example example;
  std::string text;               ///< What is compared: its wording, perhaps with other values.
  double words = 0;               ///< The share of the terms of both that they have in common.
  std::optional<double> meaning;  ///< The cosine, if the embedder reads the question's language.

  double score() const { return meaning ? (2 * *meaning + words) / 3 : words; }
};

/// Finds the examples near one question.
class Search {
 public:
  Search(Session& session, std::string_view question);

  /// The rows of the index that have the most of its words. No model runs.
  std::vector<Hit> by_words(size_t limit) const { return retriever_.words().best(limit); }
  /// Up to `limit` of those, and as many that are nearest in meaning. The best come first.
  std::vector<Near> nearest(size_t limit);

  // These two follow `nearest`.
  /// For those whose `text` has changed.
  void compare_again(std::span<Near* const> some) const;
  /// Of at least one question.
  double best_score(std::span<const std::string> questions) const;

 private:
  double shared_words(std::string_view text) const;

  Session& session_;
  std::string question_;
  std::set<std::string> terms_;
  Retriever retriever_;
  bool is_readable_ = false;
};

/// What questions are compared by. Numbers give none.
std::set<std::string> terms_in(std::string_view text);
/// `Near::words`, of any two texts.
double overlap(std::string_view one, std::string_view other);
/// Whether a reviewer would look at two questions together. They need not have the same answer.
bool are_alike(Session& session, std::string_view one, std::string_view other);

bool is_empty(Library& library);

/// The nearest deposits, each once.
std::vector<Source> search(Session& session, std::string_view query, size_t limit);

/// Computes the vectors that wordings lack.
void embed(Session& session);

}  // namespace kvgraft::knowledge::deposits
