#include "kvgraft/runtime.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "chat/chat_template.h"
#include "engine/engine.h"
#include "engine/sampler.h"
#include "kvgraft/hub.h"
#include "runtime/chain.h"
#include "runtime/reporter.h"
#include "runtime/resources.h"
#include "runtime/scheduler.h"

namespace kvgraft {
namespace {

using runtime::Chain;
using runtime::Job;
using runtime::Reporter;

ModelInfo describe(const std::string& name, engine::Engine& engine) {
  const std::vector<uint32_t>& rows = engine.cache().row_sizes();
  return {.name = name,
          .architecture = engine.model().architecture(),
          .exactness = engine.shape().level,
          .pinned_reason = engine.pinned_reason(),
          .identity = to_hex(engine.identity()),
          .chat_template = engine.model().chat_template(),
          .context = engine.shape().tokens,
          .vocabulary = engine.vocabulary().size(),
          .state_bytes_per_token = std::reduce(rows.begin(), rows.end(), size_t{0}),
          .recommended_sampling = engine::recommended_sampling(engine.model()),
          .slot_bytes = engine.context().footprint().slot,
          .device = engine.context().device(),
          .device_layers = engine.context().device_layers()};
}

runtime::Holding holding(const store::Scope& scope, std::span<const Token> tokens,
                         const runtime::Plan& plan) {
  return {.scope = scope,
          .tokens = {tokens.begin(), tokens.end()},
          .cuts = plan.pinned ? std::optional(plan.cuts) : std::nullopt};
}

}  // namespace

class Runtime::Impl {
 public:
  Impl(const Options& options, const std::filesystem::path& model_path,
       std::shared_ptr<runtime::Resources> resources, const std::stop_token& cancel,
       const Stopwatch& loading)
      : options_(options),
        resources_(std::move(resources)),
        engine_(model_path, options.model, &resources_->pool()),
        info_(describe(options.model.name, engine_)),
        slots_(options.model.parallel),
        scheduler_(engine_, slots_, options.model.ubatch) {
    if (!options.model.draft_model.empty()) load_draft_model(cancel);
    if (options.model.expected_tokens > 0) open_store_early();
    info_.load_ms = loading.elapsed_ms();
  }

  const ModelInfo& info() const { return info_; }
  const std::shared_ptr<runtime::Resources>& resources() const { return resources_; }
  const engine::Vocabulary& vocabulary() const { return engine_.vocabulary(); }

  Prompt prompt(const engine::MarkedText& marked) const {
    // Spares the tokenizer a text that could not fit even as the longest tokens.
    if (marked.text.size() / vocabulary().longest_piece() > info_.context) {
      fail(ErrorKind::ContextOverflow,
           "the prompt has {} bytes, far more than the context of {} tokens holds (see -c)",
           marked.text.size(), info_.context);
    }
    return vocabulary().prompt(marked);
  }

  // Parsed on first use, so that a template we cannot read leaves raw prompts working.
  const chat::ChatTemplate& chat_template() {
    const std::scoped_lock lock(template_mutex_);
    if (!template_) {
      template_.emplace(info_.chat_template, vocabulary().bos_text(), vocabulary().eos_text());
    }
    return *template_;
  }

  Completion generate(const Request& request) {
    Reporter reporter(request);
    const auto job = std::make_shared<Job>(request, engine_);
    store::BlockStore* store = job->plan().use_cache ? &resources_->blocks() : nullptr;
    Completion completion = serve(request, job, store, reporter);
    completion.exactness = info_.exactness;
    completion.device = info_.device;
    completion.device_layers = info_.device_layers;
    completion.timings.load_ms = info_.load_ms;
    if (store != nullptr) store->count(completion.usage);
    return completion;
  }

  Usage share_prefix(std::span<const Request> requests) {
    // The other models resume only at the end of a stored block.
    if (requests.empty() || options_.model.parallel == 1 || !requests.front().use_cache ||
        info_.exactness != Exactness::Portable || engine_.model().is_recurrent())
      return {};
    Request start = requests.front();
    std::vector<Token>& tokens = start.prompt.tokens;
    for (const Request& request : requests)
      tokens.erase(std::ranges::mismatch(tokens, request.prompt.tokens).in1, tokens.end());
    if (tokens.size() < 2 || tokens.size() >= info_.context) return {};
    const runtime::Holding wanted{.scope = scope_of(start), .tokens = tokens};
    spread(wanted, 1);
    if (requests.size() == 1) return {};
    // One token is generated, as a mere capture would not bring stored state into a slot.
    start.max_tokens = 1;
    start.on_step = nullptr;
    const Usage usage{.computed_tokens = generate(start).usage.computed_tokens};
    spread(wanted, requests.size());
    return usage;
  }

 private:
  /// If an idle slot has most of `wanted`, makes up to `count` slots hold those rows and no others.
  void spread(const runtime::Holding& wanted, size_t count) {
    std::list<runtime::Slots::Lease> leases = slots_.acquire_idle(wanted, count);
    if (leases.empty() || 2 * shared_rows(leases.front().held(), wanted) < wanted.tokens.size())
      return;
    runtime::Holding& held = leases.front().held();
    held.tokens.resize(shared_rows(held, wanted));
    engine::Cache& cache = engine_.cache();
    std::vector<std::byte> rows;
    for (runtime::Slots::Lease& lease : leases | std::views::drop(1)) {
      lease.held() = {};
      for (size_t plane = 0; plane < cache.row_sizes().size(); ++plane) {
        const size_t first = cache.slides(plane) ? held.oldest_sliding : 0;
        rows.resize((held.tokens.size() - first) * cache.row_sizes()[plane]);
        cache.read_rows(leases.front().slot(), plane, first, rows);
        cache.write_rows(lease.slot(), plane, first, rows);
      }
      lease.held() = held;
    }
  }

  store::Scope scope_of(const Request& request) const {
    return store::Scope::of(info_.identity, request.tenant.value_or(options_.tenant),
                            request.cache_salt);
  }

  void load_draft_model(const std::stop_token& cancel) {
    if (info_.exactness == Exactness::Pinned || engine_.model().is_recurrent()) {
      log::warn("the draft model is not used: a pinned or recurrent model cannot speculate");
      return;
    }
    draft_model_ =
        runtime::load_draft_model(pull_model(options_.model.draft_model, {.cancel = cancel}),
                                  engine_, options_.model, resources_->pool());
  }

  /// For a request that is coming, which meets a failure again and reports it.
  void open_store_early() try { resources_->blocks(); } catch (const Error& error) {
    log::debug("{}", error.what());
  }

  /// One request's path: take a slot, find, graft, and follow the computation.
  Completion serve(const Request& request, const std::shared_ptr<Job>& job,
                   store::BlockStore* store, Reporter& reporter) {
    const store::Moment begun = request.begun.value_or(store::Moment::clock::now());
    const runtime::Plan& plan = job->plan();
    const store::Scope scope = scope_of(request);
    const runtime::Holding wanted = holding(scope, job->tokens().first(plan.most_grafted), plan);
    auto lease = slots_.acquire(wanted, request.cancel, [&] {
      if (request.on_wait) request.on_wait(0);
    });
    if (!lease) return reporter.finish(Finish::Cancelled);

    const Stopwatch restoring;
    std::optional<Chain> chain;
    if (store != nullptr)
      chain.emplace(*store, engine_, lease->slot(), scope, request, plan, begun);
    if (chain && chain->found() == plan.prompt_tokens) {
      Completion nothing_to_capture = reporter.finish(Finish::Length);
      nothing_to_capture.usage.grafted_tokens = plan.prompt_tokens;
      return nothing_to_capture;
    }
    const bool drafts_from_store = chain && plan.most_drafted > 0 && plan.most_generated > 2;
    runtime::Holding held = std::exchange(lease->held(), {});
    const size_t in_place = shared_rows(held, wanted);
    job->place(lease->slot(), chain ? chain->restore(std::move(held), in_place) : runtime::Graft(),
               draft_model_.get(), drafts_from_store ? store->replies(scope) : nullptr);
    const double restore_ms = restoring.elapsed_ms();

    scheduler_.submit(job);
    Completion completion = reporter.finish(follow(request, *job, chain, reporter));
    completion.counters = job->counters();
    if (chain) {
      completion.counters.restored_tokens = chain->restored();
      completion.counters.hot_tokens = chain->restored_hot();
      lease->held() = holding(scope, job->tokens().first(job->progress()), plan);
      chain->leave(lease->held(), job->written());
      completion.diverged_at = chain->diverged_at();
      completion.timings.restore_ms = restore_ms;
    }
    // A reply is kept only where its state may be, and where the model can use drafts.
    if (chain && plan.can_draft() && request.most_captured >= job->tokens().size() &&
        completion.tokens.size() > 2) {
      const std::span kept = job->tokens().subspan(plan.prompt_tokens -
                                                   std::min(plan.prompt_tokens, store::kReplyLead));
      store->put_reply(scope, {kept.begin(), kept.end()}, begun);
    }
    completion.usage.drafted_tokens =
        std::min(completion.counters.accepted_tokens, completion.tokens.size());
    completion.usage.grafted_tokens = job->grafted();
    completion.usage.computed_tokens = plan.prompt_tokens - job->prompt_left() - job->grafted();
    completion.timings.prefill_ms = job->prefill_ms();
    completion.prompt_logprobs = job->take_prompt_logprobs();
    return completion;
  }

  /// Reports a job's tokens and stores its blocks until it ends. Even if a callback throws, it
  /// goes on to that end: until then the scheduler is using the slot, and blocks are coming.
  Finish follow(const Request& request, Job& job, std::optional<Chain>& chain, Reporter& reporter) {
    std::exception_ptr failure;
    Stopwatch silence;
    while (true) {
      std::optional<runtime::Event> event = job.mailbox().take();
      scheduler_.wake();
      if (const auto* ended = event ? std::get_if<runtime::Ended>(&*event) : nullptr) {
        if (failure || ended->error) std::rethrow_exception(failure ? failure : ended->error);
        return ended->finish;
      }
      try {
        if (const auto* token = event ? std::get_if<runtime::Generated>(&*event) : nullptr) {
          reporter.add(*token);
          silence = {};
          continue;
        }
        if (event)
          chain->append(reporter.tokens(), std::get<runtime::BlockReady>(std::move(*event)));
        if (request.on_wait && !failure && (!event || silence.elapsed_ms() >= kWaitIntervalMs)) {
          request.on_wait(std::min(job.progress(), job.plan().prompt_tokens));
          silence = {};
        }
      } catch (...) {
        if (!failure) failure = std::current_exception();
        reporter.mute();
        job.abandon();
      }
      if (event && holds_alternative<runtime::BlockReady>(*event)) job.mark_copied();
      scheduler_.wake();
    }
  }

  static constexpr double kWaitIntervalMs =
      std::chrono::duration<double, std::milli>(runtime::kWaitInterval).count();

  const Options options_;
  const std::shared_ptr<runtime::Resources> resources_;
  engine::Engine engine_;
  std::unique_ptr<engine::Engine> draft_model_;
  ModelInfo info_;
  std::mutex template_mutex_;
  std::optional<chat::ChatTemplate> template_;
  runtime::Slots slots_;
  runtime::Scheduler scheduler_;
};

Runtime::Runtime(const Options& options, const std::stop_token& cancel)
    : Runtime(options, pull_model(options.model.name, {.cancel = cancel}),
              std::make_shared<runtime::Resources>(options), cancel) {}

Runtime::Runtime(const Options& options, const std::filesystem::path& path,
                 std::shared_ptr<runtime::Resources> resources, const std::stop_token& cancel)
    : impl_(std::make_unique<Impl>(options, path, std::move(resources), cancel, Stopwatch())) {}

Runtime::~Runtime() { flush(); }

const std::shared_ptr<runtime::Resources>& Runtime::resources() const { return impl_->resources(); }

const chat::ChatTemplate& Runtime::chat_template() const { return impl_->chat_template(); }

const ModelInfo& Runtime::model() const { return impl_->info(); }

Prompt Runtime::raw_prompt(std::string_view text) const {
  return impl_->prompt({.text = text, .markup = {{0, text.size()}}});
}

Prompt Runtime::chat_prompt(const Conversation& conversation) const {
  return tokens_of(chat_template().render(conversation));
}

Prompt Runtime::tokens_of(const chat::Rendering& rendering) const {
  engine::MarkedText marked{.text = rendering.text, .boundaries = rendering.turn_ends};
  for (const chat::Segment& segment : rendering.segments) {
    if (segment.markup) marked.markup.push_back({segment.begin, segment.end});
  }
  return impl_->prompt(marked);
}

std::vector<Token> Runtime::tokenize(std::string_view text) const {
  return impl_->vocabulary().tokenize(text);
}

std::string Runtime::detokenize(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += impl_->vocabulary().piece(token, true);
  return text;
}

void Runtime::check(const Sampling& sampling) const {
  const engine::Sampler trial(impl_->vocabulary(), sampling, {});
}

void Runtime::open_store() { resources()->blocks(); }

Completion Runtime::generate(const Request& request) { return impl_->generate(request); }

Usage Runtime::share_prefix(std::span<const Request> requests) {
  return impl_->share_prefix(requests);
}

void Runtime::flush() { resources()->flush(); }

void Runtime::secure(const Completion& completion) {
  const Usage& usage = completion.usage;
  if (usage.computed_tokens + usage.decoded_tokens > store::kBlockTokens) flush();
}

}  // namespace kvgraft
