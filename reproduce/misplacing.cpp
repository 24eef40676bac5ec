// Rows 2 and 3: state put where it was not made. The runtime never does this, so these experiments
// use the workbench. Both must come out inexact.

#include <algorithm>
#include <random>

#include "base/hash.h"
#include "kvgraft/workbench.h"
#include "reproduce/lab.h"

namespace kvgraft::experiments {
namespace {

constexpr size_t kBlockTokens = 64;
constexpr size_t kScoredTokens = 16;
constexpr const char* kSameLogits = "same logits";

using Logits = std::vector<float>;
using Tokens = std::span<const Token>;

/// The workbench, with the run's model and text.
class Bench : public Workbench {
 public:
  explicit Bench(Lab& lab) : Workbench(unloaded(lab)), lab_(lab) {}

  /// A window of the text, as a prompt of exactly this length.
  std::vector<Token> sample(size_t tokens) {
    std::vector<Token> window;
    const size_t first = random_();
    for (size_t taken = tokens; window.size() < tokens; taken *= 2)
      window = prompt(lab_.passage(first, taken));
    window.resize(tokens);
    return window;
  }

  Record compare(const char* arm, std::string item, const Logits& reference, const Logits& logits) {
    Record record{arm, std::move(item), to_hex(sha256(std::as_bytes(std::span(logits))))};
    add_divergence(record, reference, logits, vocabulary());
    return record;
  }

 private:
  static ModelOptions unloaded(Lab& lab) {
    lab.unload();
    return lab.options().models.model;
  }

  Lab& lab_;
  std::mt19937 random_{2};
};

// Row 2

constexpr const char* kFresh = "fresh";
constexpr const char* kMoved = "moved";

void run_position(Lab& lab) {
  Bench bench(lab);
  const bool can_move = bench.most_moved() > 0;
  const size_t moved = can_move ? std::min(kBlockTokens, bench.most_moved()) : kBlockTokens;
  if (!can_move) lab.note("llama.cpp cannot rotate this model's keys to a new position.");
  for (size_t sample = 1; sample <= lab.sizes().samples; ++sample) {
    const std::vector<Token> tokens = bench.sample(moved + kScoredTokens);
    if (lab.has(kFresh, fmt::format("{}@0", sample + 1))) continue;
    const Tokens block = Tokens(tokens).first(moved);
    const Tokens query = Tokens(tokens).last(kScoredTokens);
    const Workbench::State captured = bench.start().compute(block).capture();
    const Logits at_zero = bench.query(query, kScoredTokens);

    for (const size_t offset : {0, 8, 128, 1024, 4096}) {
      const auto record = [&](const char* arm, const Logits& reference, const Logits& logits) {
        Record result = bench.compare(arm, fmt::format("{}@{}", sample, offset), reference, logits);
        result.numbers["offset"] = offset;
        lab.record(result);
      };
      const Logits fresh =
          offset == 0 ? at_zero : bench.start(offset).compute(block).query(query, kScoredTokens);
      record(kFresh, at_zero, fresh);
      if (offset == 0 || can_move) {
        record(kMoved, fresh, bench.restore({captured}).move(offset).query(query, kScoredTokens));
      }
    }
  }
}

void score_position(const Records& records, Score& score) {
  Plot plot{.title = "KL against offset",
            .x = {"offset, in tokens", true},
            .y = {"mean KL, in nats"},
            .series = {{"moved graft against fresh there"}, {"control: fresh there against at 0"}}};
  const Test is_exact = same_logits_as(in_arm(records, kFresh));
  score.table("offset");
  for (const double offset : levels_of(records, "offset")) {
    const Records all = where(records, number_is("offset", offset));
    const Records moved = in_arm(all, kMoved);
    score.row(format_number(offset));
    if (!moved.empty()) {
      score.share(kSameLogits, moved, is_exact).mean_and_range("KL", moved, "kl");
      plot.series[0].points.emplace_back(offset, score.last());
    }
    score.mean_and_range("KL of the control", in_arm(all, kFresh), "kl");
    plot.series[1].points.emplace_back(offset, score.last());
  }
  score.add(std::move(plot));
  score.table("grafts");
  score.row("moved").share(
      kSameLogits, where(in_arm(records, kMoved), std::not_fn(number_is("offset", 0))), is_exact);
}

// Row 3

constexpr const char* kOnePass = "one pass";
constexpr const char* kChunked = "chunked";
constexpr const char* kSequential = "sequential";
constexpr const char* kStitched = "stitched";
constexpr const char* kStitchedInPlace = "stitched, at the right positions";

void run_composition(Lab& lab) {
  Bench bench(lab);
  for (size_t sample = 1; sample <= lab.sizes().samples; ++sample) {
    const std::vector<Token> tokens = bench.sample(2 * kBlockTokens + kScoredTokens);
    if (lab.has(kStitchedInPlace, std::to_string(sample))) continue;
    const Tokens first = Tokens(tokens).first(kBlockTokens);
    const Tokens second = Tokens(tokens).subspan(kBlockTokens, kBlockTokens);
    const Tokens query = Tokens(tokens).last(kScoredTokens);

    const Logits one_pass = bench.start().query(tokens, kScoredTokens);
    const auto record = [&](const char* arm, const Logits& logits) {
      lab.record(bench.compare(arm, std::to_string(sample), one_pass, logits));
    };
    record(kOnePass, one_pass);
    const Workbench::State opening = bench.start().compute(first).capture();
    record(kChunked, bench.compute(second).query(query, kScoredTokens));

    const Workbench::State in_place = bench.start(kBlockTokens).compute(second).capture();
    Workbench::State alone = bench.start().compute(second).capture();
    alone.snapshot = in_place.snapshot;  // A snapshot names its position, and must fit.
    record(kSequential, bench.restore({opening}).compute(second).query(query, kScoredTokens));
    record(kStitched, bench.restore({opening, alone}).query(query, kScoredTokens));
    record(kStitchedInPlace, bench.restore({opening, in_place}).query(query, kScoredTokens));
  }
}

void score_composition(const Records& records, Score& score) {
  score.table("two blocks");
  for (const char* arm : {kSequential, kStitched, kStitchedInPlace}) {
    const Records runs = in_arm(records, arm);
    score.row(arm)
        .share("same as chunked", runs, same_logits_as(in_arm(records, kChunked)))
        .share("same as one pass", runs, same_logits_as(in_arm(records, kOnePass)))
        .mean_and_range("KL from one pass", runs, "kl");
  }
}

}  // namespace

Experiment position() {
  return {
      .row = 2,
      .name = "position",
      .method =
          "Capture up to 64 tokens at position 0, move them by rotating their keys, and compare "
          "the logits of 16 more tokens with a fresh run at that offset. The control "
          "compares that fresh run with one at 0, so it shows what rounding alone does.",
      .paper = "Only the own position is exact; KL ≈ 0.015, and ≈ 0.014 for the control†.",
      .criteria = {{"A graft at its own position is exact", "0", kSameLogits, "=", 1, true},
                   {"A moved graft is never exact", "moved", kSameLogits, "=", 0}},
      .run = run_position,
      .score = score_position};
}

Experiment composition() {
  return {.row = 3,
          .name = "composition",
          .method =
              "Join two blocks of 64 tokens, and compute 16 more. 'Sequential' grafts the "
              "first and computes the second. 'Stitched' grafts both, each captured alone: "
              "the second at position 0, or at the position where it is to stand.",
          .paper =
              "Stitched, KL 13.85. Sequential is exact against a chunked run, and has KL 0.012 "
              "against one pass†.",
          .criteria = {{"Sequential is exact", kSequential, "same as chunked", "=", 1, true},
                       {"Stitched is never exact", kStitched, "same as chunked", "=", 0}},
          .run = run_composition,
          .score = score_composition};
}

}  // namespace kvgraft::experiments
