// Rows 2 and 3: state put where it was not made. The runtime never does this, so these experiments
// drive the engine themselves. Both must come out inexact.

#include <algorithm>
#include <array>
#include <random>

#include "base/error.h"
#include "engine/engine.h"
#include "experiments/reproduce/lab.h"
#include "kvgraft/hub.h"

namespace kvgraft::experiments {
namespace {

constexpr size_t kBlockTokens = 64;
constexpr size_t kScoredTokens = 16;
constexpr const char* kSameLogits = "same logits";

using Logits = std::vector<float>;
using Tokens = std::span<const Token>;

/// One slot of the model, whose state may be taken out and put anywhere.
class Workbench {
 public:
  struct State {
    size_t tokens = 0;
    std::vector<std::byte> rows;
    std::vector<std::byte> snapshot;
  };

  explicit Workbench(Lab& lab) : lab_(lab), engine_(load(lab)), context_(engine_.context()) {
    if (!engine_.can_graft()) fail(ErrorKind::Unavailable, "this model's state cannot be read");
  }

  bool can_move() const { return context_.cache().most_shifted() > 0; }
  size_t movable_tokens() const {
    return can_move() ? std::min(kBlockTokens, context_.cache().most_shifted()) : kBlockTokens;
  }

  /// A window of the text, as a prompt of exactly this length.
  std::vector<Token> sample(size_t tokens) {
    std::vector<Token> prompt;
    const size_t first = random_();
    for (size_t taken = tokens; prompt.size() < tokens; taken *= 2) {
      prompt = engine_.vocabulary().prompt({.text = lab_.passage(first, taken)}).tokens;
    }
    prompt.resize(tokens);
    return prompt;
  }

  /// Empties the slot. Its first token will stand at `position`.
  Workbench& start(size_t position = 0) {
    context_.cache().truncate(0, 0);
    position_ = position;
    tokens_ = 0;
    return *this;
  }

  Workbench& compute(Tokens tokens, size_t outputs = 0) {
    context_.compute(std::array{engine::Part{0, position_, tokens, outputs}});
    position_ += tokens.size();
    tokens_ += tokens.size();
    return *this;
  }

  /// The logits after each of the last kScoredTokens of `tokens`.
  Logits query(Tokens tokens) {
    compute(tokens, kScoredTokens);
    Logits all;
    for (size_t i = tokens.size() - kScoredTokens; i < tokens.size(); ++i) {
      const std::span<const float> logits = context_.logits(i);
      all.insert(all.end(), logits.begin(), logits.end());
    }
    return all;
  }

  State capture() {
    return {tokens_, context_.cache().save_rows(0, tokens_), context_.cache().snapshot(0)};
  }

  /// Lays the states' rows end to end. Recurrent state cannot be joined, so the last one's is used.
  Workbench& restore(std::initializer_list<State> states) {
    start();
    for (const State& state : states) {
      context_.cache().restore_rows(0, state.tokens, state.rows, tokens_);
      position_ = tokens_ += state.tokens;
    }
    if (!context_.cache().adopt(0, tokens_, std::prev(states.end())->snapshot)) {
      fail(ErrorKind::Unavailable, "the model refuses the state");
    }
    return *this;
  }

  Workbench& move(size_t offset) {
    if (offset > 0) context_.cache().shift(0, offset);
    position_ += offset;
    return *this;
  }

  Record compare(const char* arm, std::string item, const Logits& reference, const Logits& logits) {
    Record record{arm, std::move(item), to_hex(sha256(std::as_bytes(std::span(logits))))};
    add_divergence(record, reference, logits, engine_.vocabulary().size());
    return record;
  }

 private:
  static engine::Engine load(Lab& lab) {
    lab.unload();
    ModelOptions options = lab.options().model;
    options.context = engine::kGrid;
    return {pull_model(options.name), options};
  }

  Lab& lab_;
  engine::Engine engine_;
  engine::Context& context_;
  std::mt19937 random_{2};
  size_t position_ = 0;
  size_t tokens_ = 0;
};

// Row 2

constexpr const char* kFresh = "fresh";
constexpr const char* kMoved = "moved";

void run_position(Lab& lab) {
  Workbench bench(lab);
  if (!bench.can_move()) lab.note("llama.cpp cannot rotate this model's keys to a new position.");
  for (size_t sample = 1; sample <= lab.sizes().samples; ++sample) {
    const std::vector<Token> tokens = bench.sample(bench.movable_tokens() + kScoredTokens);
    const Tokens block = Tokens(tokens).first(bench.movable_tokens());
    const Tokens query = Tokens(tokens).last(kScoredTokens);
    const Workbench::State captured = bench.start().compute(block).capture();
    const Logits at_zero = bench.query(query);

    for (const size_t offset : {0, 8, 128, 1024, 4096}) {
      const auto record = [&](const char* arm, const Logits& reference, const Logits& logits) {
        Record result = bench.compare(arm, fmt::format("{}@{}", sample, offset), reference, logits);
        result.numbers["offset"] = offset;
        lab.record(result);
      };
      const Logits fresh = offset == 0 ? at_zero : bench.start(offset).compute(block).query(query);
      record(kFresh, at_zero, fresh);
      if (offset == 0 || bench.can_move()) {
        record(kMoved, fresh, bench.restore({captured}).move(offset).query(query));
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
  Workbench bench(lab);
  for (size_t sample = 1; sample <= lab.sizes().samples; ++sample) {
    const std::vector<Token> tokens = bench.sample(2 * kBlockTokens + kScoredTokens);
    const Tokens first = Tokens(tokens).first(kBlockTokens);
    const Tokens second = Tokens(tokens).subspan(kBlockTokens, kBlockTokens);
    const Tokens query = Tokens(tokens).last(kScoredTokens);

    const Logits one_pass = bench.start().query(tokens);
    const auto record = [&](const char* arm, const Logits& logits) {
      lab.record(bench.compare(arm, std::to_string(sample), one_pass, logits));
    };
    record(kOnePass, one_pass);
    const Workbench::State opening = bench.start().compute(first).capture();
    record(kChunked, bench.compute(second).query(query));

    const Workbench::State in_place = bench.start(kBlockTokens).compute(second).capture();
    Workbench::State alone = bench.start().compute(second).capture();
    alone.snapshot = in_place.snapshot;  // A snapshot names its position, and must fit.
    record(kSequential, bench.restore({opening}).compute(second).query(query));
    record(kStitched, bench.restore({opening, alone}).query(query));
    record(kStitchedInPlace, bench.restore({opening, in_place}).query(query));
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
