#include "learning/local_solver.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "runtime/thinking.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

class LocalSolver : public Solver {
 public:
  LocalSolver(Session& session, const std::string& model, Watch watch)
      : Solver(session, std::move(watch)),
        model_(model.empty() ? session.options().model.name : model),
        base_(session.request()) {}

  std::string model() override { return model_; }
  bool is_local() const override { return true; }
  bool can_reason() override { return runtime::Thinking(load()).is_possible(); }

 private:
  Runtime& load() { return *(runtime_ = &session().teacher(model_)); }

  Usage prepare(std::span<const Order* const> orders) override try {
    load();
    std::vector<Request> requests;
    for (const Order* order : orders) requests.push_back(first_request(*order));
    return runtime_->share_prefix(requests);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::ContextOverflow) throw;
    return {};  // Its draft says so.
  }

  Request first_request(const Order& order) const {
    Request request = base_;
    request.sampling = sampling_for(order.seed);
    if (order.reasoning == Reasoning::On) {
      // Greedy thoughts go round in circles, and so their makers advise this.
      request.sampling = {.temperature = 0.6F, .seed = order.seed, .top_k = 40, .top_p = 0.95F};
      request = runtime::Thinking(*runtime_).begin(conversation_of(order.dialogue), request);
    } else {
      request = request_for(*runtime_, order.dialogue, std::move(request));
    }
    // Nobody asks for a failed try again, and its text would outlive the deposit's removal.
    request.most_captured = request.owner ? request.owner->tokens : 0;
    return request;
  }

  Draft compose(const Order& order, const std::stop_token& cancel,
                std::atomic<size_t>& decoded) override try {
    const Dialogue& dialogue = order.dialogue;
    Request request = first_request(order);
    request.cancel = cancel;
    request.on_step = [&](const Step& /*step*/) { ++decoded; };
    Draft draft;
    Sha256 logits;
    const auto room = [&] {
      const size_t context = runtime_->model().context;
      return context - std::min(context, request.prompt.tokens.size());
    };
    const auto generate = [&](size_t most) {
      request.max_tokens = static_cast<int>(std::min(most, room()));
      Completion completion{.finish = Finish::Length};
      if (request.max_tokens > 0) completion = runtime_->generate(request);
      logits.field(completion.logits_sha256.value_or(""));
      draft.ran_out |= completion.finish == Finish::Length;
      return completion;
    };

    if (order.reasoning == Reasoning::On) {
      const size_t all = std::min(order.max_tokens, room());
      const Completion thoughts = generate(all - std::min(dialogue.usual_tokens, all / 3));
      log::debug("thoughts: {}", thoughts.text);
      draft.usage = thoughts.usage;
      if (const size_t box = thoughts.text.rfind("\\boxed"); box != std::string::npos)
        draft.boxed = draft.ran_out ? "" : boxed_answer(thoughts.text.substr(box)).value_or("");
      request.prompt =
          runtime::Thinking(*runtime_).conclude(request.prompt, thoughts, dialogue.opening);
      request.sampling = sampling_for(order.seed);
      request.sampling.grammar = dialogue.grammar;
      request.stop = dialogue.stop;
      request.control_text = false;
    }

    const size_t left = order.max_tokens - draft.usage.decoded_tokens;
    Completion answer = generate(left);
    // The thoughts are no prompt, though they came to the answer as one.
    if (order.reasoning == Reasoning::On)
      answer.usage.prompt_tokens = answer.usage.grafted_tokens = 0;
    draft.usage += answer.usage;
    draft.reply = dialogue.opening + answer.text;
    if (answer.finish != Finish::Length)
      draft.boxed = boxed_answer(draft.reply).value_or(draft.boxed);
    draft.logits_sha256 = to_hex(logits.finish());
    if (answer.finish == Finish::Length) {
      draft.failure =
          room() < left
              ? fmt::format("the reply was cut off, as the context of {} tokens is full; see -c",
                            runtime_->model().context)
              : fmt::format("the reply was cut off after {} tokens; see --token-budget",
                            draft.usage.decoded_tokens);
    }
    return draft;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::ContextOverflow) throw;
    return {.failure = error.what()};  // A teacher may have more room.
  }

  const std::string model_;
  const Request base_;
  Runtime* runtime_ = nullptr;
};

}  // namespace

std::unique_ptr<Solver> local_solver(Session& session, const std::string& model, Watch watch) {
  return std::make_unique<LocalSolver>(session, model, std::move(watch));
}

}  // namespace kvgraft::knowledge
