// Rows 1, 4 and 10: state that is captured in one process and grafted in another.

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "base/file.h"
#include "base/parallel.h"
#include "kvgraft/workbench.h"
#include "reproduce/lab.h"

namespace kvgraft::experiments {
namespace {

namespace fs = std::filesystem;
using Run = FreshRuns::Run;

constexpr int kReplyTokens = 4;
constexpr size_t kQueryTokens = 8;
constexpr const char* kCold = "cold";
constexpr const char* kGrafted = "grafted";
constexpr const char* kSameAsCold = "same logits as cold";
constexpr const char* kMostGrafted = "over 40% grafted";

/// The shortest prefix that is sure to be grafted: the pinned level resumes only on its grid.
size_t shortest_prefix(const Lab& lab) {
  return 16 + (lab.model().exactness == Exactness::Pinned ? kGridTokens : 0);
}

/// Not half: on its grid the pinned level may graft only 256 of some 520 tokens.
bool is_mostly_grafted(const Record& record) {
  return 5 * record.number("grafted_tokens") > 2 * record.number("prompt_tokens");
}

std::vector<Criterion> promises() {
  return {{"A graft gives the logit bytes of a cold run", "", kSameAsCold, "=", 1, true},
          {"The state really was grafted", "", kMostGrafted, "=", 1, true}};
}

void add_comparison(Score& score, const Records& grafted, const Records& records) {
  score.share(kSameAsCold, grafted, same_logits_as(in_arm(records, kCold)))
      .share(kMostGrafted, grafted, is_mostly_grafted);
}

/// Makes a copy of the store `from` and names it, so that a run can leave the original as it was.
std::string copy_store(const FreshRuns& runs, std::string_view from) {
  constexpr const char* kCopy = "copy";
  fs::remove_all(runs.store_dir(kCopy));
  fs::copy(runs.store_dir(from), runs.store_dir(kCopy), fs::copy_options::recursive);
  return kCopy;
}

// Row 1

constexpr const char* kExactStore = "exactness";

std::vector<float> read_logits(const fs::path& path) {
  const std::string bytes = read_file(path, UINT32_MAX);
  std::vector<float> logits(bytes.size() / sizeof(float));
  std::memcpy(logits.data(), bytes.data(), logits.size() * sizeof(float));
  return logits;
}

struct Sample {
  std::string item;
  std::string prefix;
  std::string text;
  std::vector<float> cold_logits;
};

/// Captures the samples here, and grafts each in a new process. The model is in memory only once.
void graft_elsewhere(Lab& lab, std::vector<Sample> samples) {
  const fs::path store = lab.fresh_runs().store_dir(kExactStore);
  lab.unload();
  fs::remove_all(store);
  {
    Runtime runtime({.model = lab.options().models.model,
                     .store = StoreOptions{.dir = store, .budget = lab.options().budget()}});
    const std::stop_token& cancel = lab.options().cancel;
    for (Sample& sample : samples) {
      runtime.generate(
          {.prompt = runtime.raw_prompt(sample.prefix), .max_tokens = 0, .cancel = cancel});
      const auto keep = [&](const Step& step) {
        sample.cold_logits.insert(sample.cold_logits.end(), step.logits.begin(), step.logits.end());
      };
      lab.record(record_of(kCold, sample.item,
                           runtime.generate({.prompt = runtime.raw_prompt(sample.text),
                                             .max_tokens = kReplyTokens,
                                             .ignore_eos = true,
                                             .use_cache = false,
                                             .keep_logits = true,
                                             .on_step = keep,
                                             .cancel = cancel})));
    }
  }
  const fs::path dump = lab.fresh_runs().store_dir("logits");
  for (const Sample& sample : samples) {
    const Run run{sample.text, kReplyTokens, kExactStore, 0, {"--dump-logits", dump}};
    Record record = record_of(kGrafted, sample.item, lab.fresh_runs().run(run));
    add_divergence(record, sample.cold_logits, read_logits(dump), lab.model().vocabulary);
    lab.record(record);
  }
  fs::remove_all(store);
}

/// The samples go in groups, each of which fits the budget with the blocks that its grafts add.
void run_exactness(Lab& lab) {
  constexpr size_t kLargestGroup = 8;  // The cold runs of an interrupted group are repeated.
  std::vector<Sample> group;
  size_t tokens = 0;
  std::mt19937 random(1);
  for (size_t number = 1; number <= lab.sizes().samples; ++number) {
    const size_t first = random();
    const size_t length = shortest_prefix(lab) + random() % 300;
    if (lab.has(kGrafted, std::to_string(number))) continue;
    const size_t stored = length + std::min(length, kGridTokens) + 4 * kQueryTokens;
    if (!group.empty() &&
        (tokens + stored > lab.tokens_in_budget() || group.size() == kLargestGroup)) {
      graft_elsewhere(lab, std::exchange(group, {}));
      tokens = 0;
    }
    tokens += stored;
    const std::string prefix = fmt::format("{}. {}", number, lab.passage(first, length));
    group.push_back(
        {std::to_string(number), prefix, prefix + lab.passage(first + length, kQueryTokens)});
  }
  if (!group.empty()) graft_elsewhere(lab, std::move(group));
}

void score_exactness(const Records& records, Score& score) {
  const Records grafted = in_arm(records, kGrafted);
  score.table("run");
  add_comparison(score.row("grafted in a new process"), grafted, records);
  score.mean_and_range("tokens grafted", grafted, "grafted_tokens")
      .mean_and_range("KL", grafted, "kl")
      .share("same argmax", grafted, number_is("same_argmax", 1));
}

// Row 4

constexpr const char* kFromDisk = "from disk";
constexpr size_t kSuffixTokens = 4;
constexpr int kTimedGrafts = 3;

std::vector<size_t> prefill_lengths(const Lab& lab) {
  constexpr size_t kRoom = 64;
  const size_t fits =
      std::max(std::min(lab.model().context, lab.tokens_in_budget()), 2 * kRoom) - kRoom;
  const size_t longest = std::max(shortest_prefix(lab), std::min(lab.sizes().longest_prompt, fits));
  std::vector<size_t> lengths = {300, 1000, 4000};
  std::erase_if(lengths, [&](size_t length) { return length * 5 > longest * 4; });
  lengths.push_back(longest);
  return lengths;
}

/// Writes a store's files to the disk, and with `forget` takes its blocks out of the page cache.
void settle(const fs::path& store, bool forget) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(store)) {
    const int descriptor = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) continue;
    fdatasync(descriptor);
    if (forget) posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    close(descriptor);
  }
}

void run_prefill(Lab& lab) {
  constexpr const char* kStore = "prefill";
  lab.unload();
  const FreshRuns& runs = lab.fresh_runs();
  for (const size_t length : prefill_lengths(lab)) {
    const std::string text = lab.passage(0, length + kSuffixTokens);
    const auto item = [&](int repeat) { return fmt::format("{}/{}", length, repeat); };
    const auto time = [&](std::string store) {
      Record record =
          record_of("", "", runs.run({.text = text, .tokens = 1, .store = std::move(store)}));
      record.numbers["length"] = length;
      return record;
    };
    if (lab.has(kFromDisk, item(kTimedGrafts))) continue;
    lab.observe(kCold, item(1), [&] { return time(""); });
    runs.run({.text = lab.passage(0, length), .store = kStore});
    for (int repeat = 1; repeat <= kTimedGrafts; ++repeat) {
      for (const char* arm : {kGrafted, kFromDisk}) {
        lab.observe(arm, item(repeat), [&] {
          const std::string copy = copy_store(runs, kStore);
          settle(runs.store_dir(copy), arm == kFromDisk);
          return time(copy);
        });
      }
    }
  }
  fs::remove_all(runs.store_dir(kStore));
}

void score_prefill(const Records& records, Score& score) {
  Plot plot{.title = "First token against length",
            .x = {"stored tokens", true},
            .y = {"milliseconds", true},
            .series = {{"cold"}, {"grafted, page cache"}, {"grafted, from disk"}}};
  Records grafted;
  score.table("stored tokens");
  for (const double length : levels_of(in_arm(records, kCold), "length")) {
    const Records all = where(records, number_is("length", length));
    const Records cold = in_arm(all, kCold);
    const double cold_ms =
        score.row(format_number(length)).mean("cold, ms", cold, "first_token_ms").last();
    plot.series[0].points.emplace_back(length, cold_ms);
    for (const bool from_disk : {false, true}) {
      const Records runs = in_arm(all, from_disk ? kFromDisk : kGrafted);
      score.median_and_range(from_disk ? "from disk, ms" : "page cache, ms", runs,
                             "first_token_ms");
      plot.series[from_disk ? 2 : 1].points.emplace_back(length, score.last());
      score.number(from_disk ? "times sooner from disk" : "times sooner", cold_ms / score.last(),
                   runs.size());
      // One cold run is the twin of them all.
      for (Record run : runs) grafted.emplace_back(std::move(run)).item = cold.front().item;
    }
  }
  score.add(std::move(plot));
  score.table("runs");
  add_comparison(score.row("all grafts"), grafted, records);
}

// Row 10

constexpr std::array kMoves = {"copied", "copied, other threads", "copied, other instruction set"};

void run_portability(Lab& lab) {
  constexpr const char* kOrigin = "origin";
  constexpr size_t kLength = 300;
  lab.unload();
  const FreshRuns& runs = lab.fresh_runs();
  const std::string text = lab.passage(0, kLength + kSuffixTokens);
  lab.observe(kCold, "1", [&] { return record_of("", "", runs.run({text, kReplyTokens})); });
  runs.run({.text = lab.passage(0, kLength), .store = kOrigin});

  const auto graft = [&](const char* arm, int threads, const std::string& isa) {
    lab.observe(arm, "1", [&] {
      return record_of("", "",
                       runs.run({text, kReplyTokens, copy_store(runs, kOrigin), threads, {}, isa}));
    });
  };
  graft(kMoves[0], 0, "");
  if (lab.model().exactness == Exactness::Pinned) {
    return lab.note("The pinned level promises nothing across threads or instruction sets.");
  }
  const int threads = lab.options().models.model.threads;
  graft(kMoves[1], (threads > 0 ? threads : available_cores()) == 1 ? 2 : 1, "");
  const std::vector<std::string> sets = instruction_sets();
  const std::string& other = sets[sets.size() > 1 ? 1 : 0];
  graft(kMoves[2], 0, other);
  lab.note(fmt::format("Captured on {}; the other set is {}.", sets.front(), other));
}

void score_portability(const Records& records, Score& score) {
  score.table("store");
  for (const char* arm : kMoves) add_comparison(score.row(arm), in_arm(records, arm), records);
}

}  // namespace

Experiment exactness() {
  return {.row = 1,
          .name = "exactness",
          .method =
              "Capture a prefix of random length. In a new process, graft it, compute an "
              "unseen query of 8 tokens and generate 4. Compare the logits with a cold run's.",
          .paper = "Equal SHA-256, KL 0 and the same argmax, on 50 samples.",
          .criteria = promises(),
          .run = run_exactness,
          .score = score_exactness};
}

Experiment prefill() {
  std::vector<Criterion> criteria = promises();
  criteria.push_back({"A graft brings the first token sooner", "", "times sooner", ">", 1});
  return {.row = 4,
          .name = "prefill",
          .method =
              "Time the first token after a stored text and 4 unseen tokens, each run in a "
              "new process: one cold run, and the median of 3 grafts. Tokenizing, lookup, "
              "reads and checksums count; loading the model does not. 'From disk' drops the "
              "store from the page cache first.",
          .paper = "85.6× at 11,994 tokens; 1.7–8.7× with paging, at 748–5,977†.",
          .criteria = std::move(criteria),
          .run = run_prefill,
          .score = score_prefill};
}

Experiment portability() {
  return {.row = 10,
          .name = "portability",
          .method =
              "Copy a store, and graft from the copy in new processes that compute in other "
              "ways. For a second machine, replay this run there.",
          .paper = "Byte-identical on another machine of the same architecture.",
          .criteria = promises(),
          .run = run_portability,
          .score = score_portability};
}

}  // namespace kvgraft::experiments
