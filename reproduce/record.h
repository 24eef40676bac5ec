#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/completion.h"

namespace kvgraft::experiments {

/// One raw observation: an item, run in one way. Scores are made of nothing else.
struct Record {
  std::string arm;            ///< The way.
  std::string item;           ///< Unique within its arm, and the same in every arm.
  std::string logits_sha256;  ///< Empty if no model ran.
  std::string expected;
  std::optional<std::string> answer;
  std::string basis;
  std::string text;
  std::map<std::string, double> numbers;

  /// Throws Corrupt if there is none of that name.
  double number(const std::string& name) const;
};

/// Arms that any experiment may have. Their `text` says what could not be measured, and why the
/// experiment ended early.
inline constexpr const char* kNote = "note";
inline constexpr const char* kError = "error";

using Records = std::vector<Record>;
using Test = std::function<bool(const Record&)>;

Record record_of(std::string arm, std::string item, const Completion& completion);

/// Adds the numbers `kl`, the mean KL divergence of `logits` from `reference` in nats, and
/// `same_argmax`, the share of positions at which both prefer the same token.
void add_divergence(Record& record, std::span<const float> reference, std::span<const float> logits,
                    size_t vocabulary);

Records where(Records records, const Test& test);
Records in_arm(const Records& records, std::string_view arm);
/// The values of a number, ascending and each once.
std::vector<double> levels_of(const Records& records, const std::string& number);
double total(const Records& records, const std::string& number);

/// `winner` with each number summed over `records`: their answer, at the cost of them all.
Record combined(Record winner, std::span<const Record> records);

bool is_correct(const Record& record);
Test number_is(std::string number, double value);
/// Whether the record of the same item among `others` has the same logits.
Test same_logits_as(Records others);

}  // namespace kvgraft::experiments
