#include "fit/exam.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/hash.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

/// Each line has a known question, one that asks the same and one that does not.
constexpr std::string_view kExam =
#include "embedded/exam.jsonl.inc"
    ;

/// Where the threshold lies between the mean odds of the traps and those of the rewordings. A wrong
/// answer is worse than none, so it is nearer to the rewordings.
constexpr double kStrictness = 0.55;
constexpr size_t kMostTrapsTaken = 1;
constexpr double kLeastShareTaken = 0.7;
/// A model that prefers this many traps to their rewordings need not go on.
constexpr size_t kMostReversed = 2;

double mean_of(std::span<const double> odds) {
  return std::accumulate(odds.begin(), odds.end(), 0.0) / static_cast<double>(odds.size());
}

}  // namespace

std::optional<double> take_exam(Reader& reader) {
  const std::vector<std::string_view> lines = split_lines(trim(kExam));
  Progress progress("examining the judge, once", lines.size());
  std::vector<double> rewordings;
  std::vector<double> traps;
  std::vector<double> biases;
  size_t reversed = 0;
  for (const std::string_view line : lines) {
    const Json row = Json::parse(line);
    const auto odds = [&](const char* field) {
      const std::string asked = row.at(field);
      const std::string known = row.at("known");
      biases.push_back(bias_towards_yes(asked, known));
      return odds_of_the_same(reader, asked, known);
    };
    rewordings.push_back(odds("same"));
    traps.push_back(odds("other"));
    if (!(rewordings.back() > traps.back()) && ++reversed > kMostReversed) return std::nullopt;
    progress.advance();
  }
  const double threshold = std::lerp(mean_of(traps), mean_of(rewordings), kStrictness);
  const auto taken = [&](std::span<const double> all) {
    return static_cast<size_t>(
        std::ranges::count_if(all, [&](double odds) { return odds > threshold; }));
  };
  log::debug("at odds above {:.2f}, the judge takes {} rewordings and {} traps of {}", threshold,
             taken(rewordings), taken(traps), lines.size());
  const bool passes =
      taken(traps) <= kMostTrapsTaken && static_cast<double>(taken(rewordings)) >=
                                             kLeastShareTaken * static_cast<double>(lines.size());
  // The bias is allowed for only now, or a model could pass on the overlap of words alone.
  return passes ? std::optional(threshold - mean_of(biases)) : std::nullopt;
}

std::string exam_hash() {
  Sha256 hash;
  hash.field(kExam).field(fmt::format("{} {} {} {}", kBiasOfSharedWords, kStrictness,
                                      kMostTrapsTaken, kLeastShareTaken));
  const Dialogue prompt = judge_dialogue();
  for (const Message& message : prompt.messages) hash.field(message.content);
  hash.field(prompt.opening);
  return to_hex(hash.finish());
}

}  // namespace kvgraft::knowledge
