#include "learning/proposal.h"

#include "base/error.h"
#include "base/text.h"
#include "deposits/storage.h"
#include "learning/examples.h"
#include "learning/prompts.h"
#include "learning/reply.h"
#include "learning/tries.h"
#include "learning/verifier.h"
#include "tables/dataset.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

class Proposer {
 public:
  Proposer(Session& session, Solver& solver, const Told& miss)
      : session_(session), solver_(solver), limits_(limits_of(session)) {
    told_.question = miss.question;
  }

  std::optional<Told> run(std::string_view nearest, const std::filesystem::path& file,
                          bool run_programs) && {
    Library& library = session_.library();
    const std::optional<StoredEntry> entry = library.find(nearest);
    const std::optional<Deposit> near = entry ? deposits::at(library, *entry) : std::nullopt;
    const bool is_a_query = write_query(near, file);
    if (is_a_query) told_.source = nearest;
    const bool is_written =
        is_a_query || (run_programs && !find_numerals(told_.question).empty() && write_program()) ||
        write_text();
    if (!is_written) return std::nullopt;
    told_.proposer = {Attester::Teacher, solver_.name()};
    return std::move(told_);
  }

 private:
  /// On the file of the nearest deposit, or else on the added table that a guess has read.
  bool write_query(const std::optional<Deposit>& near, const std::filesystem::path& guessed_on) {
    const bool follows = near && near->is(Body::Kind::Query) && !near->lack_of_file();
    if (std::error_code error; !follows && (near || !std::filesystem::exists(guessed_on, error)))
      return false;
    Limits limits = limits_;
    limits.file = follows ? near->path : guessed_on;
    const std::vector<Task> examples =
        follows ? example_queries({&*near, 1}, near->path) : std::vector<Task>();
    Task task{.question = told_.question};
    task.sql =
        trim(write_code(query_dialogue(Dataset(limits.file, limits).describe(solver_.is_local()),
                                       examples, task.question),
                        Language::Sql));
    if (task.sql.empty() || !runs(task, limits)) return false;
    told_.path = limits.file;
    return true;
  }

  bool write_program() {
    Task task{.question = told_.question};
    task.program = whole_program(task, write_code(solve_dialogue(task), Language::Python));
    return runs(task, limits_);
  }

  bool write_text() {
    told_.answer = trim(without_thoughts(write(bare_dialogue(told_.question, {}))));
    return !told_.answer.empty();
  }

  bool runs(const Task& task, const Limits& limits) {
    const Verdict verdict = verify(task, task.program, "", limits);
    if (!verdict.passed()) return false;
    told_.answer = verdict.answer;
    told_.task = {.program = task.program, .sql = task.sql};
    return true;
  }

  std::string write_code(const Dialogue& dialogue, Language language) {
    const std::vector<std::string> codes = code_in(write(dialogue), language);
    return codes.empty() ? "" : codes.front();
  }

  /// Empty if it is not whole.
  std::string write(const Dialogue& dialogue) {
    const size_t tokens = LearnOptions().token_budget;
    const Draft draft =
        solver_.write({dialogue, 0, tokens, reasoning_for(solver_, Reasoning::Auto, 0, tokens)});
    session_.library().charge(
        {.tokens_spent = draft.usage.computed_tokens + draft.usage.decoded_tokens});
    if (draft.is_lost) fail(ErrorKind::Io, "{}", draft.failure);
    return draft.failure.empty() ? draft.reply : "";
  }

  Session& session_;
  Solver& solver_;
  Limits limits_;
  Told told_;
};

}  // namespace

std::optional<Told> proposal_for(Session& session, Solver& solver, const Told& miss,
                                 bool run_programs) {
  return Proposer(session, solver, miss).run(miss.source, miss.path, run_programs);
}

}  // namespace kvgraft::knowledge
