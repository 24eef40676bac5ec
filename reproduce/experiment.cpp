#include "reproduce/experiment.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft::experiments {

const std::vector<Experiment>& all_experiments() {
  static const std::vector<Experiment> all = {
      exactness(), position(), composition(), prefill(),     ladder(), recurrence(),
      transfer(),  routing(),  large_store(), portability(), audit(),  negatives()};
  return all;
}

const Experiment& find_experiment(std::string_view name) {
  for (const Experiment& experiment : all_experiments()) {
    if (name == experiment.name || name == std::to_string(experiment.row)) return experiment;
  }
  fail(ErrorKind::InvalidInput, "there is no experiment '{}'; there are: {}", excerpt(name),
       fmt::join(all_experiments() | std::views::transform(&Experiment::name), ", "));
}

}  // namespace kvgraft::experiments
