#include "engine/engine.h"

#include <algorithm>
#include <array>
#include <climits>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "engine/backend.h"
#include "engine/exact/executor.h"
#include "engine/model_settings.h"
#include "engine/sampler.h"

namespace kvgraft::engine {
namespace {

constexpr size_t kDefaultContext = 8192;
constexpr int kMostContext = 1 << 22;
constexpr int kMostThreads = 512;
constexpr int kMostSlots = 256;  // llama.cpp's own limit.
constexpr size_t kProbeTokens = 8;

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
  const size_t tokens = options.context > 0 ? options.context : std::min(trained, kDefaultContext);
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

/// Appends `tokens` to slot 0, and hashes the logits after them.
Digest hash_logits(Context& context, size_t position, std::span<const Token> tokens) {
  const std::array parts = {Part{.position = position, .tokens = tokens, .outputs = 1}};
  context.compute(parts);
  const std::span<const float> logits = context.logits(tokens.size() - 1);
  if (!are_numbers(logits)) fail(ErrorKind::InvalidInput, "its logits are not numbers");
  return sha256(std::as_bytes(logits));
}

}  // namespace

int thread_count(int wanted) {
  check_range("the number of threads", wanted, 0, kMostThreads);
  return wanted > 0 ? wanted : available_cores();
}

Engine::Engine(const std::filesystem::path& path, const ModelOptions& options,
               kernels::ThreadPool* pool)
    : pool_(pool != nullptr ? *pool : own_pool_.emplace(thread_count(options.threads))),
      model_(path, usable_gpu_layers(options)),
      vocabulary_(model_) {
  const int gpu_layers = usable_gpu_layers(options);
  if (gpu_layers != options.gpu_layers) log::warn("found no GPU, so the model runs on the CPU");
  pinned_reason_ = reason_to_pin(gpu_layers);

  Context::Shape wanted = shape_for(model_, options);
  wanted.on_gpu = gpu_layers != 0;
  Sha256 identity;
  identity.field(kStateFormat).update(model_.hash_files(wanted.threads));
  // The probe's logits stand for all that we cannot name, such as the RoPE factors that a context
  // size selects, or a machine that computes wrongly.
  identity.update(start(wanted));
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
  model_.files().check_untouched();
  if (!can_graft_) log::warn("cannot verify how this model's state is laid out, so none is stored");
}

Digest Engine::start(Context::Shape shape) {
  if (pinned_reason_.empty()) {
    context_ = std::make_unique<Context>(model_, shape, pool_);
    try {
      return probe();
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
  shape.level = Exactness::Pinned;
  shape.batch = kGrid;
  context_ = std::make_unique<Context>(model_, shape, pool_);
  return probe();
}

// Runs a graph of several tokens and a graph of one, then repeats the second on grafted state.
Digest Engine::probe() try {
  std::array<Token, kProbeTokens + 1> tokens{};
  for (size_t i = 0; i < tokens.size(); ++i) {
    tokens[i] = static_cast<Token>((1000 + 997 * i) % vocabulary_.size());
  }
  const std::span prefix = std::span(tokens).first<kProbeTokens>();
  const std::span last = std::span(tokens).last<1>();
  Context& context = *context_;
  const Digest after_prefix = hash_logits(context, 0, prefix);

  std::vector<std::byte> rows;
  std::vector<std::byte> snapshot;
  const bool understood = cache().learn_layout(kProbeTokens, model_.is_recurrent());
  if (understood) {
    rows = cache().save_rows(0, kProbeTokens);
    snapshot = cache().snapshot(0);
  }
  const Digest after_last = hash_logits(context, kProbeTokens, last);

  const auto grafts_exactly = [&](Cache::Adoption adoption) {
    cache().set_adoption(adoption);
    cache().restore_rows(0, kProbeTokens, rows);
    return cache().adopt(0, kProbeTokens, snapshot) &&
           hash_logits(context, kProbeTokens, last) == after_last;
  };
  can_graft_ = understood && (grafts_exactly(Cache::Adoption::CellsOnly) ||
                              grafts_exactly(Cache::Adoption::WholeBlob));
  cache().truncate(0, 0);
  return Sha256().update(after_prefix).update(after_last).finish();
} catch (const Error& error) {
  if (!error.is_bad_input()) throw;
  fail(error.kind(), "the model {} is damaged or unsupported: {}", model_.path().string(),
       error.what());
}

}  // namespace kvgraft::engine
