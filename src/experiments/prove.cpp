#include "kvgraft/prove.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "base/temp_dir.h"
#include "base/text.h"
#include "experiments/sample_text.h"
#include "kvgraft/fresh_runs.h"
#include "kvgraft/runtime.h"
#include "runtime/recomputer.h"
#include "store/block_store.h"

namespace kvgraft {
namespace {

using Run = FreshRuns::Run;

constexpr const char* kHonestStore = "honest";
constexpr const char* kDeviceStore = "from-device";
constexpr const char* kCpuStore = "from-cpu";
constexpr const char* kAlteredStore = "altered";

enum class Expect { Equal, EqualAfterGraft, Different, DifferentAfterGraft };

/// The text without its last few words.
std::string_view prefix_of(std::string_view text) {
  const std::string_view most = truncate_utf8(text, text.size() - text.size() / 16 - 1);
  const size_t space = most.find_last_of(" \n");
  return space == std::string_view::npos || space < most.size() / 2 ? most : most.substr(0, space);
}

/// Turns the sign of every 16-bit value in the rows of the block's last token.
void alter(store::Block& block) {
  const std::vector<uint32_t>& row_sizes = block.header().row_sizes;
  for (size_t plane = 0; plane < row_sizes.size(); ++plane) {
    const std::span<std::byte> row = block.plane(plane).last(row_sizes[plane]);
    for (size_t high = 1; high < row.size(); high += 2) row[high] ^= std::byte{0x80};
  }
}

class Prover {
 public:
  explicit Prover(const ProofOptions& options)
      : options_(options),
        text_(options.text.empty() ? experiments::kSampleText : options.text),
        runs_(options.program, options.model, options.cancel, dir_.path()) {}

  Proof prove() {
    inspect_model();
    check("cold", Expect::Equal, {});
    try_grafts();
    if (options_.model.device != DeviceKind::Cpu) try_the_cpu();
    try_splits();
    try_controls();
    return std::move(proof_);
  }

 private:
  bool is_portable() const { return proof_.exactness == Exactness::Portable; }

  void inspect_model() {
    const Runtime runtime({.model = options_.model}, options_.cancel);
    proof_.model = runtime.model().name;
    proof_.exactness = runtime.model().exactness;
    proof_.identity = runtime.model().identity;
    proof_.device = runtime.model().device;
    proof_.device_layers = runtime.model().device_layers;
    has_rows_ = runtime.model().state_bytes_per_token > 0;
    tokens_ = runtime.raw_prompt(text_).tokens;
    const size_t least = is_portable() ? 4 : store::kBlockTokens + 2;
    if (runtime.raw_prompt(prefix_of(text_)).tokens.size() < least) {
      fail(ErrorKind::InvalidInput, "the text is too short to graft: give it well over {} tokens",
           least);
    }
  }

  void try_grafts() {
    runs_.run({.text = prefix_of(text_), .store = kHonestStore});
    check("grafted, with an unseen suffix", Expect::EqualAfterGraft, {.store = kHonestStore});
    check("grafted again", Expect::EqualAfterGraft, {.store = kHonestStore});
    if (is_portable() && options_.scalar) {
      check("grafted into the scalar kernels", Expect::EqualAfterGraft,
            {.store = kHonestStore, .isa = "scalar", .on_cpu = true});
    }
  }

  void try_the_cpu() {
    check("cold on the CPU", Expect::Equal, {.on_cpu = true});
    runs_.run({.text = prefix_of(text_), .store = kDeviceStore});
    check("the device's state grafted on the CPU", Expect::EqualAfterGraft,
          {.store = kDeviceStore, .on_cpu = true});
    runs_.run({.text = prefix_of(text_), .store = kCpuStore, .on_cpu = true});
    check("the CPU's state grafted on the device", Expect::EqualAfterGraft, {.store = kCpuStore});
  }

  // The pinned level has one split and one thread count, and promises nothing across others.
  void try_splits() {
    if (!is_portable()) return;
    check("in steps of 37 tokens", Expect::Equal, {.flags = {"--ubatch=37"}});
    check("token by token, with no speculation", Expect::Equal,
          {.flags = {"--ubatch=1", "--draft=0"}});
    const int threads = options_.model.threads > 0 ? options_.model.threads : available_cores();
    check(threads > 1 ? "on one thread" : "on two threads", Expect::Equal,
          {.threads = threads > 1 ? 1 : 2});
  }

  void try_controls() {
    const std::string longer = "Now " + std::string(text_);
    check("control: one more word at the start", Expect::Different,
          {.text = longer, .store = kHonestStore});
    if (!has_rows_) return;
    store_altered_block();
    check("control: one token's stored state altered", Expect::DifferentAfterGraft,
          {.store = kAlteredStore});
  }

  // Its checksum is valid, so only a run that really uses what it grafts can notice.
  void store_altered_block() {
    runtime::Recomputer recomputer(options_.model);
    const auto scope = store::Scope::of(recomputer.identity(), "");
    store::BlockHeader header{.scope = scope, .parent = scope.root(), .tokens = tokens_};
    header.tokens.resize(std::min(store::kBlockTokens, tokens_.size() - 1));
    store::Block block = recomputer.recompute({&header, 1});
    alter(block);
    store::BlockStore({.dir = runs_.store_dir(kAlteredStore)}).put(std::move(block));
  }

  void check(std::string name, Expect expect, Run run) {
    if (run.text.empty()) run.text = text_;
    run.tokens = options_.tokens;
    const Completion completion = runs_.run(run);
    const std::string& hash = *completion.logits_sha256;
    const bool equal = proof_.trials.empty() || hash == proof_.trials.front().logits_sha256;
    const bool is_control = expect == Expect::Different || expect == Expect::DifferentAfterGraft;
    const bool must_graft =
        expect == Expect::EqualAfterGraft || expect == Expect::DifferentAfterGraft;
    proof_.trials.push_back(
        {.name = std::move(name),
         .is_control = is_control,
         .passed = equal != is_control && (!must_graft || completion.usage.grafted_tokens > 0),
         .logits_sha256 = hash,
         .usage = completion.usage,
         .first_token_ms = completion.timings.first_token_ms});
    if (options_.on_trial) options_.on_trial(proof_.trials.back());
  }

  const ProofOptions& options_;
  std::string_view text_;
  TempDir dir_;
  FreshRuns runs_;
  std::vector<Token> tokens_;
  bool has_rows_ = false;
  Proof proof_;
};

}  // namespace

bool Proof::passed() const { return std::ranges::all_of(trials, &Trial::passed); }

Proof prove(const ProofOptions& options) {
  if (options.tokens < 1) fail(ErrorKind::InvalidInput, "a proof needs at least one token");
  return Prover(options).prove();
}

void to_json(Json& json, const Trial& trial) {
  json = {{"name", trial.name},     {"control", trial.is_control},
          {"passed", trial.passed}, {"logits_sha256", trial.logits_sha256},
          {"usage", trial.usage},   {"first_token_ms", trial.first_token_ms}};
}

void to_json(Json& json, const Proof& proof) {
  json = {{"passed", proof.passed()},
          {"model", proof.model},
          {"exactness", to_string(proof.exactness)},
          {"device", proof.device},
          {"device_layers", proof.device_layers},
          {"identity", proof.identity},
          {"trials", proof.trials}};
}

}  // namespace kvgraft
