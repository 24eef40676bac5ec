#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "experiments/reproduce/lab.h"
#include "learning/prompts.h"

/// The ways in which the experiments deposit and ask. Each answer is a metered record.
namespace kvgraft::experiments {

/// The tenant that holds the whole library.
inline constexpr const char* kLibrary = "library";
/// The replies that a vote draws, the first of them greedy.
inline constexpr size_t kTries = 5;

/// A task of the library, and what `learn` made of it.
struct Deposit {
  Family family;      ///< With the program that was verified, if any was.
  std::string entry;  ///< Empty if it was not deposited.

  bool exists() const { return !entry.empty(); }
  /// Its first variant, or its own question if it has none.
  const Question& probe() const { return family.variants.empty() ? family : family.variants[0]; }
  knowledge::Deposit solution() const;
};

/// Learns the inputs' library, once in a run.
std::vector<Deposit> fill_library(Lab& lab);
/// Those of the library that were deposited.
std::vector<Deposit> deposits(Lab& lab);

/// Deposits a task that has its program for another tenant, with no state yet.
void deposit_for(Lab& lab, const std::string& tenant, const Family& family);

/// Asks as `kvgraft ask` does. The arm is the caller's to name.
Record ask(Lab& lab, const Question& question, AskOptions options,
           const std::string& tenant = kLibrary);

/// One of the bare model's kTries replies, counted from 0. Each is computed once in a run.
Record bare_try(Lab& lab, const Question& question, size_t attempt = 0);

/// The cheapest answer. Where the router abstains that is the first bare try, byte for byte.
Record best_answer(Lab& lab, const Question& question, const std::string& tenant = kLibrary);

/// The model's reply to a dialogue.
Record follow(Lab& lab, const Question& question, const knowledge::Dialogue& dialogue);
/// What the program prints that the model writes for a dialogue.
Record write_and_run(Lab& lab, const Question& question, const knowledge::Dialogue& dialogue);

/// The first of `deposits`: at most `most`, and no more than fill half of the context.
std::vector<Deposit> one_block(Lab& lab, std::vector<Deposit> deposits, size_t most);
/// A dialogue about one deposit, with all of `block` in that deposit's place.
knowledge::Dialogue merged(std::span<const Deposit> block, knowledge::Dialogue dialogue);

/// Adds a row for each, and says how often their logits are the same, as they always must be.
void score_graft_and_paste(const Records& grafted, const Records& pasted, Score& score);
Criterion paste_equals_graft();

inline Record as(std::string arm, Record record) {
  record.arm = std::move(arm);
  return record;
}

template <class T>
std::vector<T> first(size_t count, std::vector<T> all) {
  if (all.size() > count) all.resize(count);
  return all;
}

}  // namespace kvgraft::experiments
