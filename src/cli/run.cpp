#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/prompt_input.h"
#include "cli/sampling_flags.h"
#include "kvgraft/runtime.h"
#include "runtime/recommended.h"

namespace kvgraft::cli {
namespace {

constexpr size_t kBytesPerToken = 3;  // Few texts have less.

struct RunFlags {
  PromptInput input;
  Request request{.max_tokens = 128};
  int ubatch = ModelOptions().ubatch;
  bool no_cache = false;
  bool is_recommended = false;
  std::string remote;
  std::string logits_path;
};

/// The file of --dump-logits.
class LogitsFile {
 public:
  explicit LogitsFile(std::string path) : path_(std::move(path)), file_(path_, std::ios::binary) {
    if (!file_) fail(ErrorKind::InvalidInput, "cannot write {}: {}", path_, std::strerror(errno));
  }

  void write(std::span<const float> logits) {
    file_.write(reinterpret_cast<const char*>(logits.data()),
                static_cast<std::streamsize>(logits.size_bytes()));
    if (!file_.flush()) fail(ErrorKind::Io, "cannot write {}: {}", path_, std::strerror(errno));
  }

 private:
  std::string path_;
  std::ofstream file_;
};

void print_summary(const Completion& completion) {
  const Usage& usage = completion.usage;
  log::info("grafted {} and computed {} of {} prompt tokens", usage.grafted_tokens,
            usage.computed_tokens, usage.prompt_tokens);
  if (completion.tokens.empty()) return;
  const Timings& timings = completion.timings;
  const auto later_tokens = static_cast<double>(usage.decoded_tokens - 1);
  log::info("first token in {:.0f} ms{}", timings.first_token_ms,
            later_tokens > 0
                ? fmt::format(", then {:.1f} tokens/s", 1000 * later_tokens / timings.decode_ms)
                : "");
  log::info("logits sha256 {} ({})", *completion.logits_sha256, to_string(*completion.exactness));
}

int run(const RunFlags& flags, const Globals& globals) {
  const std::optional<std::string> text = flags.input.read(globals.encoding);
  if (!text) fail(ErrorKind::InvalidInput, "give a prompt with -p TEXT or -f FILE");
  Options options = globals.options;
  options.model.ubatch = flags.ubatch;
  if (!flags.no_cache) options.model.expected_tokens = text->size() / kBytesPerToken;
  options.store.remote = flags.remote;
  Runtime runtime(options, globals.interrupted);

  const Stopwatch since_loaded;
  Request request = flags.request;
  request.prompt = runtime.raw_prompt(*text);
  if (flags.is_recommended)
    request.sampling = runtime::with_recommended(request.sampling, runtime.model());
  runtime::warn_if_greedy(request.sampling, runtime.model());
  request.use_cache = !flags.no_cache;
  request.cancel = globals.interrupted;
  std::optional<LogitsFile> logits_file;
  if (!flags.logits_path.empty()) logits_file.emplace(flags.logits_path);
  request.keep_logits = logits_file.has_value();
  request.on_step = [&](const Step& step) {
    if (logits_file) logits_file->write(step.logits);
    if (!globals.json) std::cout << step.text;
    flush_output();
  };
  const double tokenizing_ms = since_loaded.elapsed_ms();

  Completion completion = runtime.generate(request);
  if (!completion.tokens.empty()) completion.timings.first_token_ms += tokenizing_ms;
  if (globals.json) {
    print_json(completion);
  } else {
    if (!completion.text.empty() && !completion.text.ends_with('\n')) std::cout << '\n';
    std::cout.flush();
    print_summary(completion);
  }
  if (completion.finish != Finish::Cancelled) return 0;
  log::warn("interrupted{}", flags.no_cache ? "" : "; the same command goes on from here");
  return 1;
}

Action set_up_run(CLI::App& app) {
  const auto flags = std::make_shared<RunFlags>();
  Request& request = flags->request;
  flags->input.add_flags(app);
  app.add_option("-n,--n-predict", request.max_tokens,
                 "Most tokens to generate; 0 only captures, -1 has no limit")
      ->check(CLI::Range(-1, std::numeric_limits<int>::max()).description(""))
      ->capture_default_str();
  app.add_option("--stop", request.stop, "Stop before this text; may be repeated")
      ->allow_extra_args(false);
  app.add_flag("--ignore-eos", request.ignore_eos, "Keep going past the end of the text");
  app.add_flag("--no-cache", flags->no_cache, "Read and write no state");
  app.add_option("--remote", flags->remote, "Share state through s3://bucket/prefix")
      ->type_name("URL");
  app.add_option("--ubatch", flags->ubatch, "Tokens of the prompt in one step")
      ->capture_default_str();
  app.add_option("--draft", request.draft, "Most tokens to speculate in one step; 0 is off")
      ->check(CLI::NonNegativeNumber.description(""))
      ->capture_default_str();
  app.add_option("--dump-logits", flags->logits_path, "Write each token's float32 logits here")
      ->type_name("FILE");
  Sampling& sampling = request.sampling;
  CLI::App& group = add_sampling_flags(app, "Sampling", sampling, flags->is_recommended);
  group.add_option("--seed", sampling.seed, "The same seed gives the same text (default 0)");
  group.add_option("--grammar", sampling.grammar, "GBNF that the text must follow");
  return [flags](const Globals& globals) { return run(*flags, globals); };
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .summary = "Continue a text, grafting the state that is stored and capturing the rest",
          .example = "kvgraft run -f report.txt -n 64",
          .setup = set_up_run};
}

}  // namespace kvgraft::cli
