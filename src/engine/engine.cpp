#include "engine/engine.h"

#include <algorithm>
#include <climits>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "engine/backend.h"
#include "engine/exact/executor.h"
#include "engine/model_settings.h"

namespace kvgraft::engine {
namespace {

constexpr size_t kDefaultContext = 8192;
constexpr int kMostContext = 1 << 22;
constexpr int kMostThreads = 512;
constexpr int kMostSlots = 256;  // llama.cpp's own limit.

// Names the form in which we hand state to the store: rows, plane after plane.
constexpr std::string_view kStateFormat = "kvgraft-state-1";

/// Checks the options, and returns how many layers really go to a GPU.
int usable_gpu_layers(const ModelOptions& options) {
  check_range("the context size", options.context, 0, kMostContext);
  check_range("the number of tokens in a step", options.ubatch, 1, kMostContext);
  check_range("the number of parallel requests", options.parallel, 1, kMostSlots);
  if (options.device != DeviceKind::Cpu && options.gpu_layers != 0) {
    fail(ErrorKind::InvalidInput,
         "--device runs our kernels and -ngl runs llama.cpp's, so give --device-layers in its "
         "place");
  }
  if (options.device_layers) {
    check_range("the number of layers on the device", *options.device_layers, 0, INT_MAX);
    if (options.device == DeviceKind::Cpu) {
      fail(ErrorKind::InvalidInput, "--device-layers needs --device cuda or --device opencl");
    }
  }
  if (options.device != DeviceKind::Cpu &&
      (options.cache_type_k != CacheType::F16 || options.cache_type_v != CacheType::F16)) {
    fail(ErrorKind::InvalidInput, "a q8_0 cache needs --device cpu");
  }
  start_backend();
  return options.gpu_layers != 0 && !describe_gpus().empty() ? options.gpu_layers : 0;
}

/// What rules out the portable level before the model has run; empty if nothing does.
std::string reason_to_pin(int gpu_layers) {
  const std::string wanted = environment("KVGRAFT_EXACTNESS").value_or("portable");
  if (wanted != "portable" && wanted != "pinned") {
    fail(ErrorKind::InvalidInput, "KVGRAFT_EXACTNESS must be portable or pinned, not {}", wanted);
  }
  if (gpu_layers != 0) return "the model runs on " + describe_gpus();
  if (wanted == "pinned") return "KVGRAFT_EXACTNESS asks for it";
  if (!is_tested_backend()) return "our kernels are not tested with this release of llama.cpp";
  return "";
}

Context::Shape shape_for(const Model& model, const ModelOptions& options) {
  const size_t trained = model.trained_context() > 0 ? model.trained_context() : kDefaultContext;
  const size_t usual = std::max(kDefaultContext, options.longest_reply + kDefaultContext / 2);
  const size_t tokens = options.context > 0 ? options.context : std::min(trained, usual);
  if (tokens > trained) {
    log::warn("the model was trained on {} tokens of context, not {}", trained, tokens);
  }
  return {.tokens = tokens,
          .slots = options.parallel,
          .batch = std::max(kGrid, std::min<size_t>(options.ubatch, tokens)),
          .threads = thread_count(options.threads),
          .key_type = options.cache_type_k,
          .value_type = options.cache_type_v,
          .device = options.device,
          .device_layers = options.device_layers};
}

}  // namespace

int thread_count(int wanted) {
  check_range("the number of threads", wanted, 0, kMostThreads);
  return wanted > 0 ? wanted : available_cores();
}

Engine::Engine(const std::filesystem::path& path, const ModelOptions& options,
               kernels::ThreadPool* pool)
    : pool_(pool != nullptr ? *pool : own_pool_.emplace(thread_count(options.threads))),
      model_(path, usable_gpu_layers(options)) {
  const int gpu_layers = usable_gpu_layers(options);
  if (gpu_layers != options.gpu_layers) log::warn("found no GPU, so the model runs on the CPU");
  pinned_reason_ = reason_to_pin(gpu_layers);

  Context::Shape wanted = shape_for(model_, options);
  wanted.on_gpu = gpu_layers != 0;
  Sha256 identity;
  identity.field(kStateFormat).update(model_.hash_files(wanted.threads));
  // The probe's logits stand for all that we cannot name, such as the RoPE factors that a context
  // size selects, or a machine that computes wrongly.
  const Findings findings = start(wanted);
  identity.update(findings.logits);
  can_graft_ = findings.can_graft;
  if (shape().level == Exactness::Portable) {
    identity.field("portable").field(Executor::arithmetic());
    // Release 0.1 took it from the C library, and the probe is too short to show that.
    if (attention_temperature(model_)) identity.field("own temperature");
  } else {
    identity.field("pinned")
        .field(describe_backend())
        .field(gpu_layers != 0 ? describe_gpus() : "");
    identity.field(fmt::format("layers {} threads {} grid {}", gpu_layers, wanted.threads, kGrid));
    // ggml sums over a ring in the order of its cells.
    if (cache().window() > 0) identity.field("ring");
    log::info("exactness is pinned to this build, device and thread count: {}", pinned_reason_);
  }
  if (wanted.key_type != CacheType::F16) identity.field("q8_0 keys");
  if (wanted.value_type != CacheType::F16) identity.field("q8_0 values");
  identity_ = identity.finish();
  warm_up(options.expected_tokens);
  vocabulary_.emplace(model_);
  model_.files().check_untouched();
  if (!can_graft_) log::warn("cannot verify how this model's state is laid out, so none is stored");
}

// While the vocabulary loads, this thread has time to spare.
void Engine::warm_up(size_t expected_tokens) {
  while (!model_.has_vocabulary() && context_->warm_up()) {
  }
  const size_t planes = expected_tokens > 0 ? cache().row_sizes().size() : 0;
  size_t done = 0;
  while (!model_.has_vocabulary() && done < planes) cache().populate(0, done++, expected_tokens);
  pool_.run(planes - done, [&](size_t i) { cache().populate(0, done + i, expected_tokens); });
}

Findings Engine::start(Context::Shape shape) {
  if (pinned_reason_.empty()) {
    if (shape.device != DeviceKind::Cpu) model_.files().read_ahead();
    context_ = std::make_unique<Context>(model_, shape, pool_);
    try {
      return probe(model_, *context_);
    } catch (const Error&) {
      if (!context_->uncovered()) throw;
    }
    pinned_reason_ = "our kernels do not cover " + *context_->uncovered();
    context_.reset();
  }
  if (shape.device != DeviceKind::Cpu) {
    fail(ErrorKind::Unavailable, "--device needs the portable level, but the level is pinned: {}",
         pinned_reason_);
  }
  if (!shape.on_gpu) model_.files().read_ahead();
  shape.level = Exactness::Pinned;
  shape.batch = kGrid;
  context_ = std::make_unique<Context>(model_, shape, pool_);
  return probe(model_, *context_);
}

}  // namespace kvgraft::engine
