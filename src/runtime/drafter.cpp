#include "runtime/drafter.h"

#include <algorithm>

namespace kvgraft::runtime {
namespace {

constexpr float kLearningRate = 0.1F;
// Bounds on the measured cost, so that a few disturbed steps neither end drafting nor flood it.
constexpr double kLeastCost = 0.1;
constexpr double kMostCost = 0.6;

}  // namespace

void Drafter::observe(std::span<const Token> tokens) {
  if (model_) model_->observe(tokens.back());
  if (length_ > 0) {
    const bool foretold = tokens[source_] == tokens.back();
    chance_[length_] += kLearningRate * (static_cast<float>(foretold) - chance_[length_]);
    if (foretold) {
      ++source_;
      length_ = std::min(length_ + 1, kLongestMatch);
      return;
    }
  }
  find_match(tokens);
}

// A scan costs microseconds beside a step's milliseconds, so there is no index. Of equally long
// matches it takes the first after the last one: a reply that adapts a text moves on through it.
void Drafter::find_match(std::span<const Token> tokens) {
  const size_t last = tokens.size() - 1;
  const size_t start = source_;
  length_ = 0;
  for (size_t step = 0; step < last && length_ < kLongestMatch; ++step) {
    const size_t end = start + step < last ? start + step : start + step - last;
    size_t length = 0;
    while (length < kLongestMatch && length <= end &&
           tokens[end - length] == tokens[last - length]) {
      ++length;
    }
    if (length > length_) {
      length_ = length;
      source_ = end + 1;
    }
  }
}

std::vector<Token> Drafter::draft(std::span<const Token> tokens, size_t most) {
  if (model_ && most > 0 && (length_ == 0 || model_->worth(costs_) > chance_[length_])) {
    std::vector<Token> draft = model_->draft(tokens, most, costs_);
    if (!draft.empty()) return draft;
  }
  return continue_match(tokens, most);
}

std::vector<Token> Drafter::continue_match(std::span<const Token> tokens, size_t most) const {
  std::vector<Token> draft;
  double kept = 1;
  while (length_ > 0 && draft.size() < most) {
    kept *= chance_[std::min(length_ + draft.size(), kLongestMatch)];
    if (!StepCosts::pays(kept, costs_.token)) break;
    // A source close behind runs on into the draft itself, as a repeating text does.
    const size_t source = source_ + draft.size();
    const Token next = source < tokens.size() ? tokens[source] : draft[source - tokens.size()];
    draft.push_back(next);
  }
  return draft;
}

void Drafter::record_step(size_t drafted, double ms) {
  if (drafted == 0) {
    costs_.plain_ms += costs_.plain_ms == 0 ? ms : kLearningRate * (ms - costs_.plain_ms);
  } else if (costs_.plain_ms > 0) {
    const double cost = (ms / costs_.plain_ms - 1) / static_cast<double>(drafted);
    costs_.token += kLearningRate * (std::clamp(cost, kLeastCost, kMostCost) - costs_.token);
  }
}

}  // namespace kvgraft::runtime
