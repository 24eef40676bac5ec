#pragma once

#include <string_view>
#include <vector>

#include "reproduce/record.h"
#include "reproduce/score.h"

namespace kvgraft::experiments {

class Lab;

/// One row of the paper's results. Running it and scoring it share nothing but the records.
struct Experiment {
  int row = 0;
  std::string_view name;
  std::string_view method;
  std::string_view paper;  ///< The paper's result; † marks what is known only from reviews of it.
  std::vector<Criterion> criteria;
  void (*run)(Lab& lab) = nullptr;
  void (*score)(const Records& records, Score& score) = nullptr;
};

// Labels that several experiments give to their records and figures.
inline constexpr const char* kGraft = "graft";
inline constexpr const char* kPaste = "paste";
inline constexpr const char* kBare = "bare";
inline constexpr const char* kGain = "points gained";

// grafting.cpp
Experiment exactness();
Experiment prefill();
Experiment portability();
// misplacing.cpp
Experiment position();
Experiment composition();
// solving.cpp
Experiment ladder();
Experiment recurrence();
// transferring.cpp
Experiment transfer();
Experiment routing();
// Each in a file of its name.
Experiment large_store();
Experiment audit();
Experiment negatives();

/// In the order of their rows.
const std::vector<Experiment>& all_experiments();

/// By its name or the number of its row. Throws InvalidInput.
const Experiment& find_experiment(std::string_view name);

}  // namespace kvgraft::experiments
