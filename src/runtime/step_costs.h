#pragma once

#include <algorithm>
#include <cstddef>

namespace kvgraft::runtime {

/// What a step of the main model costs. Time shapes drafts, never replies.
struct StepCosts {
  /// The arithmetic of about so many drafted tokens hides behind the reading of the weights.
  static constexpr size_t kCheapTokens = 4;

  double plain_ms = 0;       ///< With no draft; 0 until one has been timed.
  double token = 0.1;        ///< What each of the first drafted tokens adds, as a share of that.
  double later_token = 0.2;  ///< What each further one adds.

  double of_token(size_t index) const { return index < kCheapTokens ? token : later_token; }

  /// A kept token saves less than a whole step once most steps keep some, hence the margin.
  static bool pays(double chance, double cost) { return chance >= 1.3 * cost; }

  /// Learns from a step that checked `drafted` tokens. The bounds keep a few disturbed steps from
  /// ending all drafts, or from flooding the steps with them.
  void record(size_t drafted, double ms) {
    constexpr double kRate = 0.1;
    if (drafted == 0) plain_ms += plain_ms == 0 ? ms : kRate * (ms - plain_ms);
    if (drafted == 0 || plain_ms == 0) return;
    const size_t known = drafted > kCheapTokens ? kCheapTokens : 0;
    double& cost = known > 0 ? later_token : token;
    const double added = ms / plain_ms - 1 - token * static_cast<double>(known);
    cost += kRate * (std::clamp(added / static_cast<double>(drafted - known), 0.05, 0.6) - cost);
  }
};

}  // namespace kvgraft::runtime
