#include "answering/ask.h"

#include "answering/router.h"
#include "base/error.h"
#include "base/text.h"
#include "documents/prompt.h"
#include "solutions/answers.h"
#include "solutions/prompts.h"
#include "solutions/solver.h"
#include "solutions/tasks.h"
#include "solutions/verifier.h"
#include "solutions/vote.h"

namespace kvgraft::knowledge {
namespace {

constexpr int kMaxEffort = 256;
constexpr size_t kBytesPerToken = 4;
/// While a reply is not streamed, the caller still hears from us after this many tokens.
constexpr size_t kQuietTokens = 16;

/// A completion, with the answer read from it and the checks that ran on that.
struct Attempt {
  Completion completion;
  std::optional<std::string> answer;
  Checks checks;
  std::string remark;  ///< For the explanation.
};

/// What answering from a deposit spares: solving it again, which takes at least binding the
/// question and writing the program.
uint64_t worth_of(const Solution& solution) {
  return std::max<uint64_t>(solution.tokens_spent, solution.source().text.size() / kBytesPerToken);
}

class Answerer {
 public:
  Answerer(Session& session, std::string_view question, const AskOptions& options)
      : session_(session),
        task_{.question = checked_question(question)},
        options_(options),
        limits_{.cancel = session.request().cancel} {
    if (options.effort < 1 || options.effort > kMaxEffort) {
      fail(ErrorKind::InvalidInput, "the effort must be between 1 and {}", kMaxEffort);
    }
    if (options.passages < 1) fail(ErrorKind::InvalidInput, "at least one passage is needed");
  }

  Answer run() && {
    try {
      answer();
    } catch (const Error&) {
      if (!session_.cancelled()) throw;
      result_.completion.finish = Finish::Cancelled;
    }
    result_.checked_by = checked_by(checks_);
    result_.verified = result_.checked_by.has_value();
    if (options_.on_text && !streamed_ && !result_.completion.text.empty()) {
      options_.on_text(result_.completion.text);
    }
    if (result_.route.source && result_.completion.finish != Finish::Cancelled) {
      saved_.tokens_saved += result_.completion.usage.grafted_tokens;
      session_.library().charge(saved_);
    }
    return std::move(result_);
  }

 private:
  void answer() {
    if (options_.via == Via::Bare) return from_model();
    const Routed routed = route(session_.library(), task_.question, options_.passages);
    result_.route = routed.route;
    if (routed.match == Match::None) return from_model();
    if (routed.match == Match::Passage) return from_passages(routed.passages);

    const bool may_skip_model = options_.via == Via::Auto && options_.history.empty();
    if (options_.via == Via::Auto && !may_skip_model) {
      explain("It was verified without this conversation, so the model answers.");
    }
    const Solution& best = routed.solutions.front();
    if (may_skip_model && routed.match == Match::Exact && recall(best)) return;
    if (may_skip_model && routed.match == Match::SameWording && rebind(routed.solutions)) return;
    adapt(best, routed.match);
  }

  // Without the model

  bool recall(const Solution& solution) {
    Checks checks = solution.checks();
    if (!checker_accepts(solution.task.program, solution.answer, checks)) return false;
    checks_ = std::move(checks);
    result_.basis = Basis::Recalled;
    result_.answer = result_.completion.text = solution.answer;
    saved_ = {.tokens_saved = worth_of(solution), .recalled = 1};
    return true;
  }

  bool rebind(const std::vector<Solution>& candidates) {
    if (!options_.run_programs) return false;
    const Solution* used = nullptr;
    std::string answer;
    Checks checks;
    for (const Solution& solution : candidates) {
      const Rebinding::Result rebound = Rebinding(solution, task_.question, limits_).run();
      explain(rebound.explanation);
      refuted_ = refuted_ || rebound.refuted;
      if (!rebound.answer) continue;
      if (used != nullptr && !same_answer(answer, *rebound.answer)) {
        explain("Their answers differ, so neither is used.");
        return false;
      }
      if (used == nullptr) std::tie(used, answer) = std::pair(&solution, *rebound.answer);
      if (!checker_accepts(rebound.program, answer, checks)) return false;
    }
    if (used == nullptr) return false;
    checks_ = std::move(checks);
    result_.basis = Basis::Rebound;
    result_.route.source = used->source();
    result_.answer = result_.completion.text = answer;
    saved_ = {.tokens_saved = worth_of(*used), .rebound = 1};
    return true;
  }

  /// Runs the user's checker, if there is one, and adds its result to `checks`.
  bool checker_accepts(std::string_view program, std::string_view answer, Checks& checks) {
    if (options_.verify_with.empty()) return true;
    const Verdict verdict = ask_command(options_.verify_with, task_, program, answer, limits_);
    explain(verdict.passed() ? "The checker accepts it." : "Not verified: " + verdict.reason + ".");
    checks.push_back({Check::Command, verdict.passed()});
    refuted_ = refuted_ || !verdict.passed();
    return verdict.passed();
  }

  // With the model

  void adapt(const Solution& solution, Match match) {
    result_.basis = Basis::Adapted;
    saved_.adapted = 1;
    // A conversation may ask for something else than the deposit's program computes.
    const bool alone = options_.history.empty();
    const bool fits = alone && !refuted_;
    if (match == Match::Exact && solution.prints_answer() && fits) return restate(solution);
    if (match == Match::SameWording && options_.run_programs && fits) {
      const Choices choices = Rebinding(solution, task_.question, limits_).choices();
      if (!choices.parameters.empty()) return fill(solution, choices);
    }
    // The deposit's checks hold for its own question only.
    const Task& task = match == Match::Exact && alone ? solution.task : task_;
    const Dialogue dialogue = adapt_dialogue(solution, task, options_.history);
    explain("The model wrote a program with the deposit as its example.");
    vote(request_for(dialogue), false, [&](Attempt& reply) {
      const std::string code = code_in(dialogue.opening + reply.completion.text);
      run_program(reply, task, whole_program(task, code), solution.prints_answer());
    });
  }

  void restate(const Solution& solution) {
    explain("The model read the answer from the deposit.");
    Request request = request_for(recall_dialogue(solution));
    const size_t enough = session_.runtime().tokenize(solution.answer).size() + 2;
    request.max_tokens = static_cast<int>(enough);
    vote(std::move(request), false, [&](Attempt& reply) {
      reply.answer = trim(reply.completion.text);
      reply.checks = {{Check::Answer, same_answer(solution.answer, *reply.answer)}};
      if (checked_by(reply.checks))
        checker_accepts(solution.task.program, *reply.answer, reply.checks);
    });
  }

  void fill(const Solution& solution, const Choices& choices) {
    explain("The model chose the values of the program's parameters.");
    // --via graft shows what the model makes of the graft, so there it may choose any number.
    const bool narrow = options_.via == Via::Auto;
    vote(request_for(fill_dialogue(solution, task_.question, choices, narrow)), false,
         [&](Attempt& reply) {
           run_program(reply, task_, filled(solution.task.program, choices, reply.completion.text),
                       true);
         });
  }

  void run_program(Attempt& reply, const Task& task, const std::string& program, bool prints) {
    reply.completion.text = fenced(program);
    if (reply.completion.finish == Finish::Length) {
      reply.remark = "The program was cut off.";
      return;
    }
    if (!prints) reply.answer = program;
    if (!options_.run_programs) return;
    if (!task.test.empty()) {
      const Verdict verdict = verify(task, program, "", limits_);
      reply.checks = verdict.checks;
      if (verdict.passed()) reply.answer = verdict.answer;
      reply.remark = verdict.passed() ? "" : fmt::format("It fails its tests: {}.", verdict.reason);
    } else if (prints) {
      const Outcome outcome = Python(limits_).run(program);
      const std::string printed = printed_answer(outcome.output);
      if (printed.empty()) {
        reply.remark =
            fmt::format("The program failed: {}.", outcome.ok() ? "no output" : outcome.error);
        return;
      }
      reply.answer = printed;
      reply.completion.text += "\nAnswer: " + printed;
    }
    if (reply.answer) checker_accepts(program, *reply.answer, reply.checks);
  }

  void from_passages(std::span<const documents::Passage> passages) {
    result_.basis = Basis::Document;
    if (!options_.verify_with.empty()) explain("The checker is not asked about a document.");
    Request request = documents::question_request(session_.runtime(), passages, options_.history,
                                                  task_.question, base_request());
    vote(std::move(request), true, [&](Attempt& reply) {
      const std::string_view text = trim(reply.completion.text);
      if (!text.empty()) reply.answer = text;
    });
  }

  void from_model() {
    result_.basis = Basis::Model;
    vote(request_for(bare_dialogue(task_.question, options_.history)), true, [&](Attempt& reply) {
      if (reply.completion.finish == Finish::Length) {
        reply.remark = "The reply was cut off.";
        return;
      }
      reply.answer = stated_answer(task_.question, reply.completion.text);
      if (reply.answer) checker_accepts("", *reply.answer, reply.checks);
    });
  }

  /// Generates replies until one is verified or the vote is decided, and keeps the winner.
  void vote(Request request, bool is_prose, const std::function<void(Attempt&)>& read) {
    if (is_prose) {
      request.sampling = options_.sampling;
      request.stop = options_.stop;
    }
    listen(request, is_prose && options_.effort == 1);
    Vote votes(options_.effort);
    std::vector<Attempt> replies;
    Usage usage;
    for (bool done = false; !done;) {
      Attempt& reply = replies.emplace_back(Attempt{session_.runtime().generate(request)});
      usage += reply.completion.usage;
      if (reply.completion.finish != Finish::Cancelled) read(reply);
      // A failed check outweighs any number of votes.
      const bool verified = checked_by(reply.checks).has_value();
      votes.add(reply.checks.empty() || verified ? reply.answer : std::nullopt);
      done = verified || votes.is_decided() || session_.cancelled();

      const std::string grammar = std::move(request.sampling.grammar);
      request.sampling = sampling_for(options_.sampling.seed + replies.size());
      request.sampling.grammar = grammar;
    }
    const bool settled = checked_by(replies.back().checks) || session_.cancelled();
    if (replies.size() > 1 && !settled) {
      explain(fmt::format("{} of {} replies agree.", votes.votes(), replies.size()));
    }
    const Timings first_timings = replies.front().completion.timings;
    Attempt& winner = settled ? replies.back() : replies[votes.winner()];
    if (!winner.remark.empty()) explain(winner.remark);
    result_.answer = std::move(winner.answer);
    checks_ = std::move(winner.checks);
    result_.completion = std::move(winner.completion);
    result_.completion.usage = usage;
    result_.completion.timings.first_token_ms = first_timings.first_token_ms;
  }

  void listen(Request& request, bool stream) {
    streamed_ = stream;
    request.on_step = [this, prompt = request.prompt.tokens.size(),
                       tokens = size_t{0}](const Step& step) mutable {
      if (streamed_ && options_.on_text && !step.text.empty()) options_.on_text(step.text);
      if (!streamed_ && options_.on_wait && ++tokens % kQuietTokens == 0) options_.on_wait(prompt);
    };
    request.on_wait = options_.on_wait;
  }

  Request base_request() const {
    Request request = session_.request();
    request.max_tokens = options_.max_tokens;
    request.use_cache = options_.use_cache && options_.via != Via::Paste;
    request.cache_salt = options_.cache_salt;
    return request;
  }

  Request request_for(const Dialogue& dialogue) {
    return knowledge::request_for(session_.runtime(), dialogue, base_request());
  }

  void explain(std::string step) { result_.route.explanation.push_back(std::move(step)); }

  Session& session_;
  Task task_;
  const AskOptions& options_;
  Limits limits_;
  Answer result_;
  Checks checks_;  // Those that ran on the answer in `result_`.
  Ledger saved_;
  bool streamed_ = false;
  bool refuted_ = false;  // The deposit's program is known not to answer this question.
};

}  // namespace

Answer ask(Session& session, std::string_view question, const AskOptions& options) {
  return Answerer(session, question, options).run();
}

}  // namespace kvgraft::knowledge
