#include "reproduce/record.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "kvgraft/solving.h"

namespace kvgraft::experiments {
namespace {

/// JSON has no infinity.
constexpr double kLargestKl = 1e9;

double log_sum_exp(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - largest);
  return largest + std::log(sum);
}

double kl_divergence(std::span<const float> reference, std::span<const float> logits) {
  const double reference_total = log_sum_exp(reference);
  const double logits_total = log_sum_exp(logits);
  double sum = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    const double log_p = reference[i] - reference_total;
    if (std::isfinite(log_p)) sum += std::exp(log_p) * (log_p - (logits[i] - logits_total));
  }
  return sum;
}

ptrdiff_t argmax(std::span<const float> logits) {
  return std::ranges::max_element(logits) - logits.begin();
}

}  // namespace

double Record::number(const std::string& name) const {
  const auto found = numbers.find(name);
  if (found != numbers.end()) return found->second;
  fail(ErrorKind::Corrupt, "the record of '{}' has no {}", excerpt(item), name);
}

Record record_of(std::string arm, std::string item, const Completion& completion) {
  const Usage& usage = completion.usage;
  return {.arm = std::move(arm),
          .item = std::move(item),
          .logits_sha256 = completion.logits_sha256.value_or(""),
          .text = completion.text,
          .numbers = {{"prompt_tokens", usage.prompt_tokens},
                      {"grafted_tokens", usage.grafted_tokens},
                      {"computed_tokens", usage.computed_tokens},
                      {"decoded_tokens", usage.decoded_tokens},
                      {"first_token_ms", std::round(completion.timings.first_token_ms * 10) / 10}}};
}

void add_divergence(Record& record, std::span<const float> reference, std::span<const float> logits,
                    size_t vocabulary) {
  if (logits.size() != reference.size()) fail(ErrorKind::Corrupt, "some logits are missing");
  const size_t positions = reference.size() / vocabulary;
  double kl = 0;
  double same = 0;
  for (size_t position = 0; position < positions; ++position) {
    const std::span expected = reference.subspan(position * vocabulary, vocabulary);
    const std::span actual = logits.subspan(position * vocabulary, vocabulary);
    kl += kl_divergence(expected, actual);
    same += argmax(expected) == argmax(actual) ? 1 : 0;
  }
  record.numbers["kl"] = std::fmin(kl / positions, kLargestKl);
  record.numbers["same_argmax"] = same / positions;
}

Records where(Records records, const Test& test) {
  std::erase_if(records, std::not_fn(test));
  return records;
}

Records in_arm(const Records& records, std::string_view arm) {
  return where(records, [arm](const Record& record) { return record.arm == arm; });
}

std::vector<double> levels_of(const Records& records, const std::string& number) {
  std::set<double> levels;
  for (const Record& record : records) levels.insert(record.number(number));
  return {levels.begin(), levels.end()};
}

double total(const Records& records, const std::string& number) {
  double sum = 0;
  for (const Record& record : records) sum += record.number(number);
  return sum;
}

Record combined(Record winner, std::span<const Record> records) {
  winner.numbers.clear();
  for (const Record& record : records) {
    for (const auto& [name, value] : record.numbers) winner.numbers[name] += value;
  }
  return winner;
}

bool is_correct(const Record& record) {
  return record.answer && !record.expected.empty() && is_right(*record.answer, record.expected);
}

Test number_is(std::string number, double value) {
  return [number = std::move(number), value](const Record& record) {
    return record.number(number) == value;
  };
}

Test same_logits_as(Records others) {
  return [others = std::move(others)](const Record& record) {
    const auto twin = std::ranges::find(others, record.item, &Record::item);
    return twin != others.end() && twin->logits_sha256 == record.logits_sha256;
  };
}

}  // namespace kvgraft::experiments
