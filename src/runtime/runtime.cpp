#include "kvgraft/runtime.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"
#include "chat/chat_template.h"
#include "engine/engine.h"
#include "engine/sampler.h"
#include "kvgraft/hub.h"
#include "runtime/chain.h"
#include "runtime/reply.h"
#include "runtime/scheduler.h"
#include "store/block_store.h"

namespace kvgraft {
namespace {

using runtime::Chain;
using runtime::Job;
using runtime::Reply;

ModelInfo describe(const std::string& name, engine::Engine& engine) {
  const std::vector<uint32_t>& rows = engine.context().row_sizes();
  return {.name = name,
          .architecture = engine.model().architecture(),
          .exactness = engine.shape().level,
          .pinned_reason = engine.pinned_reason(),
          .identity = to_hex(engine.identity()),
          .chat_template = engine.model().chat_template(),
          .context = engine.shape().tokens,
          .vocabulary = engine.vocabulary().size(),
          .state_bytes_per_token = std::reduce(rows.begin(), rows.end(), size_t{0})};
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
  Impl(const Options& options, const std::filesystem::path& model_path, const Stopwatch& loading)
      : options_(options),
        engine_(model_path, options.model),
        info_(describe(options.model.name, engine_)),
        slots_(options.model.parallel),
        scheduler_(engine_, slots_, options.model.ubatch) {
    info_.load_ms = loading.elapsed_ms();
  }

  const ModelInfo& info() const { return info_; }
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
    Reply reply(request);
    const auto job = std::make_shared<Job>(request, engine_);
    store::BlockStore* store = job->plan().use_cache ? &open_store() : nullptr;
    Completion completion = serve(request, job, store, reply);
    completion.exactness = info_.exactness;
    completion.timings.load_ms = info_.load_ms;
    if (store != nullptr) store->count(completion.usage);
    return completion;
  }

  void flush() {
    std::unique_lock lock(store_mutex_);
    if (!store_) return;
    lock.unlock();
    store_->flush();
  }

  store::BlockStore& open_store() {
    const std::scoped_lock lock(store_mutex_);
    if (!store_) store_.emplace(options_.store);
    return *store_;
  }

 private:
  /// One request's path: take a slot, find, graft, and follow the computation.
  Completion serve(const Request& request, const std::shared_ptr<Job>& job,
                   store::BlockStore* store, Reply& reply) {
    const runtime::Plan& plan = job->plan();
    const auto scope = store::Scope::of(info_.identity, request.tenant.value_or(options_.tenant),
                                        request.cache_salt);
    auto lease = slots_.acquire(holding(scope, job->tokens().first(plan.most_grafted), plan),
                                request.cancel, [&] {
                                  if (request.on_wait) request.on_wait(0);
                                });
    if (!lease) return reply.finish(Finish::Cancelled);

    const Stopwatch restoring;
    std::optional<Chain> chain;
    if (store != nullptr)
      chain.emplace(*store, engine_.context(), lease->slot(), scope, request, plan);
    if (chain && chain->found() == plan.prompt_tokens) {
      Completion nothing_to_capture = reply.finish(Finish::Length);
      nothing_to_capture.usage.grafted_tokens = plan.prompt_tokens;
      return nothing_to_capture;
    }
    job->place(lease->slot(), chain ? chain->restore(lease->reusable()) : runtime::Graft());
    const double restore_ms = restoring.elapsed_ms();

    scheduler_.submit(job);
    Completion completion = reply.finish(follow(request, *job, chain, reply));
    if (chain) {
      lease->leave(holding(scope, job->tokens().first(job->progress()), plan));
      completion.diverged_at = chain->diverged_at();
      completion.timings.restore_ms = restore_ms;
    }
    completion.usage.grafted_tokens = job->grafted();
    completion.usage.computed_tokens = plan.prompt_tokens - job->prompt_left() - job->grafted();
    completion.timings.prefill_ms = job->prefill_ms();
    completion.prompt_logprobs = job->take_prompt_logprobs();
    return completion;
  }

  /// Reports a job's tokens and stores its blocks until it ends. Even if a callback throws, it
  /// goes on to that end: until then the scheduler is using the slot, and blocks are coming.
  Finish follow(const Request& request, Job& job, std::optional<Chain>& chain, Reply& reply) {
    std::exception_ptr failure;
    Stopwatch silence;
    while (true) {
      const std::optional<runtime::Event> event = job.mailbox().take();
      scheduler_.wake();
      if (const auto* ended = event ? std::get_if<runtime::Ended>(&*event) : nullptr) {
        if (failure || ended->error) std::rethrow_exception(failure ? failure : ended->error);
        return ended->finish;
      }
      try {
        if (const auto* token = event ? std::get_if<runtime::Generated>(&*event) : nullptr) {
          reply.add(*token);
          silence = {};
          continue;
        }
        if (event) chain->append(reply.tokens(), std::get<runtime::BlockReady>(*event));
        if (request.on_wait && !failure && (!event || silence.elapsed_ms() >= kWaitIntervalMs)) {
          request.on_wait(std::min(job.progress(), job.plan().prompt_tokens));
          silence = {};
        }
      } catch (...) {
        if (!failure) failure = std::current_exception();
        reply.mute();
        job.abandon();
      }
    }
  }

  static constexpr double kWaitIntervalMs =
      std::chrono::duration<double, std::milli>(runtime::kWaitInterval).count();

  const Options options_;
  engine::Engine engine_;
  ModelInfo info_;
  std::mutex template_mutex_;
  std::optional<chat::ChatTemplate> template_;
  std::mutex store_mutex_;
  std::optional<store::BlockStore> store_;
  runtime::Slots slots_;
  runtime::Scheduler scheduler_;
};

Runtime::Runtime(const Options& options, const std::stop_token& cancel) {
  const std::filesystem::path path = pull_model(options.model.name, {.cancel = cancel});
  impl_ = std::make_unique<Impl>(options, path, Stopwatch());
}

Runtime::~Runtime() = default;

const ModelInfo& Runtime::model() const { return impl_->info(); }

Prompt Runtime::raw_prompt(std::string_view text) const {
  return impl_->prompt({.text = text, .markup = {{0, text.size()}}});
}

Prompt Runtime::chat_prompt(const Conversation& conversation) const {
  const chat::Rendering rendering = impl_->chat_template().render(conversation);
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

void Runtime::open_store() { impl_->open_store(); }

Completion Runtime::generate(const Request& request) { return impl_->generate(request); }

void Runtime::flush() { impl_->flush(); }

void Runtime::secure(const Completion& completion) {
  const Usage& usage = completion.usage;
  if (usage.computed_tokens + usage.decoded_tokens > store::kBlockTokens) flush();
}

}  // namespace kvgraft
