#include "kvgraft/bench.h"

#include <sys/resource.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "base/buffer.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/stopwatch.h"
#include "base/temp_dir.h"
#include "kernels/isa.h"
#include "kvgraft/runtime.h"

namespace kvgraft {
namespace {

constexpr size_t kUnseenTokens = 4;

/// One figure, measured several times.
class Samples {
 public:
  void add(double value) { values_.insert(std::ranges::lower_bound(values_, value), value); }

  double median() const {
    return (values_[values_.size() / 2] + values_[(values_.size() - 1) / 2]) / 2;
  }

 private:
  std::vector<double> values_;
};

/// The best of several passes over far more memory than any cache holds.
double memory_bandwidth(size_t threads) {
  constexpr size_t kLine = 64;
  constexpr size_t kAhead = 8192;
  Buffer buffer(size_t{1} << 30);
  const std::span bytes = buffer.bytes();
  std::ranges::fill(bytes, std::byte{});
  const size_t share = (bytes.size() - kAhead) / threads;
  const auto read_share = [&](size_t thread) {
    for (size_t i = thread * share; i < (thread + 1) * share; i += kLine) {
      __builtin_prefetch(&bytes[i + kAhead]);
      [[maybe_unused]] const volatile std::byte seen = bytes[i];
    }
  };
  double best = 0;
  for (int pass = 0; pass < 10; ++pass) {
    const Stopwatch watch;
    parallel_for(threads, threads, read_share);
    best = std::max(best, 1000 * static_cast<double>(bytes.size()) / watch.elapsed_ms());
  }
  return best;
}

uint64_t peak_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) * 1024;
}

class Bench {
 public:
  Bench(const Options& options, const BenchOptions& bench)
      : bench_(bench), runtime_(options, bench.cancel) {}

  BenchResult run() {
    for (int i = 0; i < bench_.repeats; ++i) {
      const Completion cold = generate({.prompt = random_prompt(bench_.prompt_tokens),
                                        .max_tokens = bench_.decode_tokens + 1,
                                        .use_cache = false});
      cold_ms_.add(cold.timings.first_token_ms);
      decode_ms_.add(cold.timings.decode_ms);
      if (bench_.graft) capture_and_graft(cold.timings.first_token_ms);
    }
    BenchResult result{
        .exactness = runtime_.model().exactness,
        .instruction_set = std::string(kernels::current_isa()),
        .prefill_tokens_per_second =
            1000 * static_cast<double>(bench_.prompt_tokens) / cold_ms_.median(),
        .decode_tokens_per_second = 1000 * bench_.decode_tokens / decode_ms_.median(),
        .peak_memory_bytes = peak_memory(),
        .device = runtime_.model().device,
        .device_layers = runtime_.model().device_layers};
    if (bench_.graft) {
      result.graft = {cold_ms_.median(), grafted_ms_.median(), restore_rate_.median(),
                      capture_overhead_.median()};
    }
    return result;
  }

 private:
  // Speed does not depend on what the tokens say.
  Prompt random_prompt(size_t tokens) {
    Prompt prompt{.tokens = std::vector<Token>(tokens)};
    for (Token& token : prompt.tokens) {
      token = static_cast<Token>(random_() % runtime_.model().vocabulary);
    }
    return prompt;
  }

  Completion generate(Request request) {
    request.ignore_eos = true;
    request.draft = 0;
    request.cancel = bench_.cancel;
    Completion completion = runtime_.generate(request);
    if (completion.finish == Finish::Cancelled) fail(ErrorKind::Cancelled, "interrupted");
    return completion;
  }

  void capture_and_graft(double cold_ms) {
    Prompt prompt = random_prompt(bench_.prompt_tokens);
    const Stopwatch capturing;
    generate({.prompt = prompt, .max_tokens = 1});
    runtime_.flush();
    capture_overhead_.add(capturing.elapsed_ms() / cold_ms - 1);

    // Another request takes the prompt out of the model's memory, so the graft must use the store.
    generate({.prompt = random_prompt(1), .max_tokens = 1, .use_cache = false});
    for (const Token token : random_prompt(kUnseenTokens).tokens) prompt.tokens.push_back(token);
    const Completion grafted = generate({.prompt = prompt, .max_tokens = 1});
    runtime_.flush();
    grafted_ms_.add(grafted.timings.first_token_ms);
    const size_t bytes = grafted.usage.grafted_tokens * runtime_.model().state_bytes_per_token;
    restore_rate_.add(1000 * static_cast<double>(bytes) / grafted.timings.restore_ms);
  }

  const BenchOptions& bench_;
  Runtime runtime_;
  std::mt19937 random_;
  Samples cold_ms_;
  Samples decode_ms_;
  Samples grafted_ms_;
  Samples restore_rate_;
  Samples capture_overhead_;
};

}  // namespace

BenchResult bench(Options options, const BenchOptions& bench_options) {
  constexpr int kMost = 1 << 20;
  check_range("the number of prompt tokens", bench_options.prompt_tokens, 1, kMost);
  check_range("the number of decoded tokens", bench_options.decode_tokens, 1, kMost);
  check_range("the number of repeats", bench_options.repeats, 1, kMost);
  const size_t needed = bench_options.prompt_tokens + bench_options.decode_tokens + kUnseenTokens;
  options.model.context = std::max(options.model.context, static_cast<int>(needed));
  const TempDir store;
  options.store = {.dir = store.path(), .budget = options.store.budget};

  BenchResult result = Bench(options, bench_options).run();
  const int threads = options.model.threads;
  result.memory_bytes_per_second = memory_bandwidth(threads > 0 ? threads : available_cores());
  return result;
}

void to_json(Json& json, const BenchResult& result) {
  json = {{"exactness", to_string(result.exactness)},
          {"instruction_set", result.instruction_set},
          {"device", result.device},
          {"device_layers", result.device_layers},
          {"prefill_tokens_per_second", result.prefill_tokens_per_second},
          {"decode_tokens_per_second", result.decode_tokens_per_second},
          {"memory_bytes_per_second", result.memory_bytes_per_second},
          {"peak_memory_bytes", result.peak_memory_bytes},
          {"graft", nullptr}};
  if (!result.graft) return;
  json["graft"] = {{"cold_first_token_ms", result.graft->cold_first_token_ms},
                   {"grafted_first_token_ms", result.graft->grafted_first_token_ms},
                   {"restore_bytes_per_second", result.graft->restore_bytes_per_second},
                   {"capture_overhead", result.graft->capture_overhead}};
}

}  // namespace kvgraft
