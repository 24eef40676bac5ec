#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "reproduce/lab.h"

/// The ways in which the experiments deposit and ask. Each answer is a metered record.
namespace kvgraft::experiments {

/// The tenant that holds the whole library.
inline constexpr const char* kLibrary = "library";

/// A task of the library, and what `learn` made of it.
struct Deposit {
  Family family;      ///< With the program that was verified, if any was.
  std::string entry;  ///< Empty if it was not deposited.
  Record learning;    ///< What that cost. Its `basis` is the rung.

  bool exists() const { return !entry.empty(); }
  /// Its first variant, or its own question if it has none.
  const Question& probe() const { return family.variants.empty() ? family : family.variants[0]; }
};

/// Learns the inputs' library, once in a run.
std::vector<Deposit> fill_library(Lab& lab);
/// Those of the library that were deposited.
std::vector<Deposit> deposits(Lab& lab);

/// Deposits a solved task for another tenant, with no state yet.
void deposit_for(Lab& lab, const std::string& tenant, const Family& family);

/// Asks as `kvgraft ask` does.
Record ask(Lab& lab, const Question& question, AskOptions options,
           const std::string& tenant = kLibrary);

/// The bare model's Lab::kTries replies to a question, and then its program. They are computed in
/// one batch, and once in a run.
Records all_tries(Lab& lab, const Question& question);
/// The first of them alone.
Record first_try(Lab& lab, const Question& question);
/// Computes `all_tries` for each, and shows how far that is.
void try_all(Lab& lab, std::vector<Question> questions);

/// The cheapest answer. Where the router abstains that is the first try, byte for byte.
Record best_answer(Lab& lab, const Question& question, const std::string& tenant = kLibrary);

/// The first of `deposits`: at most `most`, and no more than fill half of the context.
std::vector<Deposit> one_block(Lab& lab, std::vector<Deposit> deposits, size_t most);
/// What the program prints that the model writes after these examples.
Record write_and_run(Lab& lab, std::span<const Deposit> examples, const Question& question);
/// The answer that the model reads from these examples, to the question of one of them.
Record read_back(Lab& lab, std::span<const Deposit> examples, const Question& question);

/// Adds a row for each, and says how often their logits are the same, as they always must be.
void score_graft_and_paste(const Records& grafted, const Records& pasted, Score& score);
Criterion paste_equals_graft();

template <class T>
std::vector<T> first(size_t count, std::vector<T> all) {
  if (all.size() > count) all.resize(count);
  return all;
}

}  // namespace kvgraft::experiments
