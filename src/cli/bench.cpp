#include "kvgraft/bench.h"

#include <fmt/format.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/size.h"
#include "cli/commands.h"

namespace kvgraft::cli {
namespace {

void print(const BenchResult& result, const BenchOptions& options) {
  const bool portable = result.exactness == Exactness::Portable;
  fmt::print("exactness    {}{}\n", to_string(result.exactness),
             portable ? ", on " + result.instruction_set : "");
  if (result.device_layers > 0) {
    fmt::print("device       {}, with {} layers\n", result.device, result.device_layers);
  }
  fmt::print("prefill      {:.1f} tokens/s over {} tokens\n", result.prefill_tokens_per_second,
             options.prompt_tokens);
  fmt::print("decode       {:.1f} tokens/s after them\n", result.decode_tokens_per_second);
  fmt::print("memory       {} at the peak; this machine reads {:.1f} GB/s\n",
             format_size(result.peak_memory_bytes), result.memory_bytes_per_second / 1e9);
  if (!result.graft) return;
  const GraftSpeed& graft = *result.graft;
  fmt::print("first token  {:.0f} ms cold, {:.1f} ms grafted: {:.0f}x sooner\n",
             graft.cold_first_token_ms, graft.grafted_first_token_ms,
             graft.cold_first_token_ms / graft.grafted_first_token_ms);
  fmt::print("restore      {:.1f} GB/s from the page cache, with checksums\n",
             graft.restore_bytes_per_second / 1e9);
  fmt::print("capture      {:+.1f}% on a cold run\n", 100 * graft.capture_overhead);
}

Action set_up_bench(CLI::App& app) {
  const auto options = std::make_shared<BenchOptions>();
  app.add_option("-p,--prompt-tokens", options->prompt_tokens, "Length of the prompt")
      ->capture_default_str();
  app.add_option("-n,--decode-tokens", options->decode_tokens, "Tokens to decode after it")
      ->capture_default_str();
  app.add_option("-r,--repeats", options->repeats, "Report the median of this many runs")
      ->capture_default_str();
  app.add_flag("!--no-graft", options->graft, "Measure prefill and decode alone");
  return [options](const Globals& globals) {
    options->cancel = globals.interrupted;
    if (!globals.json) log::info("measuring; other work on this machine will skew the figures");
    const BenchResult result = bench(globals.options, *options);
    globals.json ? print_json(result) : print(result, *options);
    return 0;
  };
}

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .summary = "Measure prefill, decode and grafting with a model on this machine",
          .example = "kvgraft bench -p 4000 -m HuggingFaceTB/SmolLM2-135M-Instruct",
          .setup = set_up_bench};
}

}  // namespace kvgraft::cli
