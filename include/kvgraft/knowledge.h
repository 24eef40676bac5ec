#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kvgraft/completion.h"
#include "kvgraft/conversation.h"
#include "kvgraft/json.h"
#include "kvgraft/options.h"
#include "kvgraft/solving.h"

#pragma GCC visibility push(default)
namespace kvgraft {

class Host;
class Runtime;

/// What every call of `Knowledge` takes.
struct Call {
  std::optional<std::string> tenant;  ///< Overrides `Options::tenant`.
  /// Ends the call early; finished work is kept. `ask` then returns what it has, with
  /// `Finish::Cancelled`, and the others throw Cancelled.
  std::stop_token cancel;
  std::string by;            ///< Overrides `Options::by`.
  bool keep_prompts = true;  ///< False keeps no words of a question that is rejected.
};

/// What stands behind a deposit. Where two disagree, the later in this list holds.
enum class Attester { Import, Agent, Teacher, Check, Person };

struct Attestation {
  Attester attested_by = Attester::Check;
  std::string by;  ///< The name. Empty for what an earlier release stored.

  bool operator==(const Attestation&) const = default;
};

// Learning

/// A problem, and the means to check a solution of it. Empty fields are absent.
struct Task {
  std::string id;
  std::string question;
  std::string answer;       ///< A verifier: what the program must print.
  std::string test;         ///< A verifier: Python that raises if the program is wrong.
  std::string entry_point;  ///< The function that `test` checks.
  std::string program;      ///< A ready candidate.
  std::string sql;          ///< In place of `program`: one SELECT on the attached file.
  /// A JSON object of values by name. The question then has `{name}` in their places, a program
  /// has each as a variable, and a query as `:name`. Without it, parameters are inferred.
  std::string arguments;
  std::string parameters;  ///< A JSON object with a JSON schema for any of the `arguments`.
};

struct LearnOptions {
  bool solve = true;           ///< False checks ready candidates only.
  bool lazy = true;            ///< Compute the deposit's state on first use.
  int samples = 4;             ///< Most sampled tries after the greedy one, for each solver.
  size_t token_budget = 1024;  ///< Most tokens that each solver decodes for one task.
  std::string teacher;         ///< A larger model, or the URL of an OpenAI-compatible server.
  std::string teacher_model;   ///< The model to name to that server; empty for its first.
  std::string verify_with;     ///< The user's own checker: a shell command, run unsandboxed.
  /// A SQLite, CSV, JSON or .xlsx file that programs and queries may read, or a postgresql:// URL
  /// for queries. Deposits remember it, but not a URL's password.
  std::filesystem::path attach;
  bool confirmed = false;  ///< The user vouches for the task's answer, program or query.
  bool embed = true;       ///< False leaves the vectors for a later `Knowledge::embed`.
  /// The tasks that follow in the same batch. Of several for one question the last wins, so a task
  /// does not replace a deposit that one of these would bring back.
  std::span<const Task> later_tasks;
  bool eager = false;  ///< Compute the state at once, as `lazy = false` does.
  /// The tasks that came before. If one of them answered otherwise, that conflict goes to review.
  std::span<const Task> earlier_tasks;
  bool by_agent = false;  ///< An agent brings both code and checks, so passing verifies nothing.
  Reasoning reasoning = Reasoning::Auto;
  size_t tokens_a_try = SIZE_MAX;  ///< The most of `token_budget` that one reply may take.
  Watch watch = Watch();
};

enum class LearnStatus { Deposited, Known, Rejected, Unsolved, Unverifiable };

struct Learned {
  std::string id;  ///< The task's, or else one made from its question.
  LearnStatus status = LearnStatus::Unsolved;
  std::string entry;   ///< The id of the deposit, if there is one.
  std::string rung;    ///< What solved it: ready, rebound, adapted, greedy, sampled or teacher.
  std::string reason;  ///< Why there is no deposit, or which answer it replaces or contradicts.
  Usage usage;

  // Of the deposit.
  std::string question_template;  ///< Its question, with each parameter's name in braces.
  std::string arguments;          ///< Its own, as a JSON object.
  std::string answer;
  std::vector<std::string> doubts;  ///< Why some values of the question are not parameters.
  std::optional<Attestation> attestation;

  /// If a solver made no deposit: the try that came nearest. Its `failure` is the verdict on it.
  std::optional<Try> attempt;
  std::string proposal;         ///< The id of the item in review, if programs agreed on an answer.
  bool teacher_failed = false;  ///< Its server gave no reply, so another run may solve the task.
  std::vector<std::string> notes;  ///< How the attached tables were read, if its query ran on them.
};

// Adding documents

/// A document that comes from memory rather than from a path. Its name's extension gives its type.
struct Upload {
  std::string name;
  std::string bytes;
  bool replace = false;  ///< It is a new version of the document of this name.
};

struct AddOptions {
  bool lazy = true;              ///< Compute each passage's state on first use.
  size_t passage_tokens = 1024;  ///< Most tokens in a passage.
  bool embed = true;             ///< As in LearnOptions.
  bool prune = false;            ///< Remove the documents under a folder whose files are gone.
  std::string encoding;          ///< Of text files; empty to detect it.
  bool eager = false;            ///< As in LearnOptions.
};

enum class AddStatus { Added, Updated, Unchanged, Skipped, Removed };

struct Added {
  std::string id;  ///< Empty if skipped.
  std::string name;
  AddStatus status = AddStatus::Skipped;
  std::string reason;  ///< Why the file, or some of its pages, were skipped.
  size_t passages = 0;
  Usage usage;
  std::string encoding;            ///< That a text file was read in.
  std::vector<std::string> notes;  ///< How its tables are read for queries.
};

// Asking

enum class Via {
  Auto,   ///< The cheapest way: no model if the answer can be recalled or rebound.
  Graft,  ///< Always the model, on the routed entry's state.
  Paste,  ///< The same prompt as Graft, computed cold.
  Bare,   ///< The model with no knowledge.
};

struct AskOptions {
  Via via = Via::Auto;
  int effort = 1;        ///< Most replies to sample and vote over, when the model answers.
  int max_tokens = 384;  ///< For each reply.
  int passages = 1;      ///< Passages shown to the model; all but the first are computed.
  bool run_programs =
      true;  ///< False runs no code: programs stay text. Deposited queries still run.
  std::string verify_with;         ///< As in LearnOptions.
  Sampling sampling = Sampling();  ///< For replies in prose.
  std::vector<std::string> stop;   ///< For replies in prose.
  bool use_cache = true;           ///< False uses no state and keeps no last answer.
  std::string cache_salt;  ///< As in Request. State that was captured without it is not grafted.
  /// The system prompt and earlier turns. With any, a deposit's answer is `Adapted`. A short
  /// question may change or supply the values of the last.
  std::vector<Message> history;
  /// Receives `Answer::completion.text` piece by piece, on the caller's thread, whatever the basis.
  std::function<void(std::string_view)> on_text;
  std::function<void(size_t)> on_wait;  ///< As `Request::on_wait`.
  bool only_known = false;   ///< Answer from a deposit that fits, or else with `Basis::None`.
  std::string within;        ///< Use only the documents with this name or under this folder.
  std::string today;         ///< The day from which "last month" is reckoned, as "2027-03-15".
  bool aligns_rows = false;  ///< The text shows a query's rows in columns, under their names.
};

enum class Basis { Recalled, Rebound, Adapted, Document, Model, None };

/// What can verify an answer: a task's `answer` or `test`, `verify_with`, or the user's word.
enum class Check { Answer, Test, Command, Person };

/// The result of a query. A cell is null, a number or text.
using Cell = std::variant<std::monostate, int64_t, double, std::string>;
using Rows = std::vector<std::vector<Cell>>;

struct Source {
  std::string id;
  std::string name;                        ///< A document's path, or a solution's id.
  std::string text;                        ///< The passage, or the question with its program.
  std::string location;                    ///< Within a document, as "lines 10-42" or "page 3".
  std::optional<Attestation> attestation;  ///< Of a deposit.
  std::string quote;  ///< The sentences of a passage that support an answer, exactly as in `text`.
  std::string caution;  ///< Why a passage may not be what its file says now.
};

struct Route {
  std::optional<Source> source;          ///< Empty if the router abstains.
  std::vector<std::string> explanation;  ///< The steps that led here, one sentence each.
  std::optional<Source> nearest;         ///< The closest deposit that was judged not to fit.
};

struct Answer {
  std::optional<std::string> answer;
  Basis basis = Basis::Model;
  bool verified = false;  ///< Checks ran on this very question, and all passed.
  Route route;
  Completion completion;            ///< Its `text` is the whole reply, also where no model ran.
  std::optional<Check> checked_by;  ///< The last of those checks; empty unless `verified`.
  std::optional<Rows> rows;
  std::string reasoning;  ///< A reasoning model's thoughts. No other field's text holds them.

  std::optional<std::string> restated;  ///< The question that the deposit really answered.
  std::string arguments;                ///< The values that were bound, as a JSON object, or empty.
  std::vector<std::string> missing;     ///< The parameters that `route.nearest` still needs.
  std::vector<std::string> columns;     ///< The names that go with `rows`.
  std::string tests;                    ///< Those that a deposited function passed.

  std::string id;       ///< Names it for `confirm` and `reject_answer`. Empty if it was not kept.
  std::string caution;  ///< Why a deposit's label does not hold for it, if that is so.
  bool needs_a_question = false;  ///< To be confirmed: its own refers to the turns before it.

  /// Every passage that is quoted, each with its `quote`. The first is `route.source`.
  std::vector<Source> sources;
  std::vector<std::string> notes;  ///< On rows and cells of a file that its query did not count.
};

/// How the deposits did on questions whose answers are known.
struct Evaluation {
  struct Mistake {
    std::string question;
    std::string expected;  ///< Empty if it had to be declined.
    Answer given;
  };

  size_t right = 0;
  size_t declined = 0;          ///< Whether or not they had to be.
  std::vector<Mistake> wrong;   ///< Answered otherwise, or though they had to be declined.
  std::vector<Mistake> missed;  ///< Declined, though they have an answer.

  Evaluation& operator+=(const Evaluation& other);
};

struct SearchOptions {
  size_t limit = 5;
  std::string within;  ///< As in AskOptions.
};

struct SearchResult : Source {
  double score = 0;  ///< From 0 to 1.
};

// Confirming and rejecting

/// What a person vouches for. With no `answer`, `program` or `as`, it is the answer `id`, or else
/// the question's last.
struct ConfirmOptions {
  std::string answer;        ///< This text answers the question.
  std::string as;            ///< The question is another wording of the deposit with this id.
  bool run_programs = true;  ///< As in AskOptions.
  /// Of an answer, or of an item in review. A question is then needed only if that one's does not
  /// stand alone.
  std::string id;
  bool propose = false;  ///< It only waits in review, for a curator to decide.
  std::string program;   ///< This Python answers the question, as a confirmed task's would.
};

struct Feedback {
  std::string id;          ///< Of the deposit that changed, or of the item in review.
  bool confirmed = false;  ///< Otherwise rejected.
  std::string effect;      ///< What changed, as a sentence.
  bool proposed = false;   ///< It waits in review, and no deposit has changed.
};

// Review and history

struct ReviewOptions {
  size_t limit = 100;
  /// First has a model propose an answer for each listed question that has no proposal.
  bool solve = false;
  std::string id;             ///< Solve this item alone.
  std::string teacher;        ///< As in LearnOptions; empty for the model of `Options`.
  std::string teacher_model;  ///< As in LearnOptions.
  bool run_programs = true;   ///< As in AskOptions.
};

/// Something that waits for a person. `confirm` takes its answer, and `reject_answer` drops it.
struct ReviewItem {
  enum class Why { Unanswered, Guessed, Proposed, Conflict };

  std::string id;
  Why why = Why::Unanswered;
  std::string question;
  std::string answer;  ///< Empty if there is none.
  uint64_t asked = 0;  ///< How often it and the questions `like` it were.
  std::vector<std::string> like;

  std::string code;                        ///< The program or query that gave `answer`, if any.
  std::optional<Attestation> attestation;  ///< Of a proposal, or of `answer` in a conflict.
  std::string entry;                       ///< The deposit that it concerns, or that is nearest.
  std::string note;                        ///< What `answer` conflicts with, as a sentence.
  bool needs_a_question = false;  ///< Its own followed other turns, and does not stand alone.
};

struct HistoryOptions {
  std::string id;  ///< Of an entry; empty for all.
  size_t offset = 0;
  size_t limit = 1000;
};

/// One change to the knowledge. Texts that do not apply are empty.
struct Change {
  std::string id;
  std::string entry;
  std::string action;  ///< One word; see docs/team.md.
  std::string by;
  int64_t at_ms = 0;  ///< Since 1970.
  std::string question;
  std::string before;  ///< The answer; for a wording, "confirmed" or "rejected".
  std::string after;
  std::string code_before;
  std::string code_after;
  bool can_undo = false;
};

// Looking after it

enum class EntryKind { Solution, Document };

struct Entry {
  std::string id;
  EntryKind kind = EntryKind::Solution;
  std::string title;       ///< The start of a solution's question, or a document's path.
  int64_t updated_ms = 0;  ///< Since 1970.
  std::optional<Attestation> attestation;  ///< Of a deposit.
  uint64_t uses = 0;                       ///< Questions that it has answered in this store.
};

/// How the questions of one week were answered.
struct Week {
  std::string monday;  ///< As "2027-03-15".
  uint64_t asked = 0;
  uint64_t from_library = 0;  ///< From a deposit or a document.
};

/// Whether the library pays off.
struct Demand {
  std::array<uint64_t, 6> questions{};  ///< By `Basis`.
  std::vector<Week> weeks;              ///< Up to the last 52 with any question, oldest first.
  std::vector<Entry> most_used;         ///< Up to 1,000, the most used first.
};

/// What learning cost, against what it has saved since.
struct Ledger {
  uint64_t solutions = 0;
  uint64_t documents = 0;
  uint64_t tokens_spent = 0;  ///< Computed and decoded by `learn`, failures and teachers included.
  uint64_t tokens_saved = 0;  ///< Grafted by `ask`, or not needed at all; see docs/knowledge.md.
  uint64_t recalled = 0;
  uint64_t rebound = 0;
  uint64_t adapted = 0;
};

/// Verified solutions and documents, and the answers that come from them. Thread-safe, and safe
/// beside other processes on the same store. A model is loaded only when a call needs one.
class Knowledge {
 public:
  explicit Knowledge(const Options& options);
  /// Shares a loaded model, which must outlive this object and use the same store.
  Knowledge(const Options& options, Runtime& runtime);
  /// Uses the options, the store and the models of `host`, which must outlive this object.
  explicit Knowledge(Host& host);
  ~Knowledge();

  /// Solves, verifies and deposits one task. A deposit is durable when this returns.
  Learned learn(const Task& task, const LearnOptions& options = {}, const Call& call = {});

  /// Has the model try a question, with no library and no check, all tries in one batch. The
  /// replies in prose come first. Nothing is stored.
  std::vector<Try> try_out(std::string_view question, const TryOptions& options = {},
                           const Call& call = {});

  /// Ingests files and folders, and reports on each file as it is done.
  void add(std::span<const std::filesystem::path> paths, const AddOptions& options,
           const std::function<void(const Added&)>& report, const Call& call = {});
  Added add(const Upload& upload, const AddOptions& options = {}, const Call& call = {});

  /// The route that `ask` would take with these options.
  Route route(std::string_view question, const Call& call = {}, const AskOptions& options = {});
  Answer ask(std::string_view question, const AskOptions& options = {}, const Call& call = {});
  /// Runs a deposit on `arguments`, a JSON object, with no search and no model. A text may be
  /// written as in a question: "12 lb", "yesterday". Throws NotFound or InvalidInput.
  Answer call(std::string_view id, std::string_view arguments, const AskOptions& options = {},
              const Call& call = {});
  /// Asks each question with `only_known`, and compares with its `answer`. A task with none must be
  /// declined. It records nothing.
  Evaluation eval(std::span<const Task> tasks, const AskOptions& options = {},
                  const Call& call = {});
  /// The best passages and deposits. No language model loads.
  std::vector<SearchResult> search(std::string_view query, const SearchOptions& options = {},
                                   const Call& call = {});

  /// Deposits an answer on a person's word, or adds a wording to a deposit. Throws NotFound if
  /// there is no such deposit or last answer.
  Feedback confirm(std::string_view question, const ConfirmOptions& options = {},
                   const Call& call = {});
  /// Never again routes the question to the deposit `as`; if that is empty, to the one that
  /// answered it last. If none did, it takes the question out of review, or else rejects the
  /// deposit that would answer it now. Throws NotFound if there is none.
  Feedback reject(std::string_view question, std::string_view as = "", const Call& call = {});
  /// The same for the answer, or the item in review, with this id.
  Feedback reject_answer(std::string_view id, const Call& call = {});

  /// What waits for a person, the most asked first.
  std::vector<ReviewItem> review(const ReviewOptions& options = {}, const Call& call = {});
  /// Changes, newest first. Throws NotFound for an entry that never was.
  std::vector<Change> history(const HistoryOptions& options = {}, const Call& call = {});
  /// Takes a change back by a further one, which it returns. Throws NotFound, or InvalidInput if
  /// a later change has replaced it.
  Change undo(std::string_view change, const Call& call = {});

  /// Gives `file` to the deposits that were written for it and have none, as after an import.
  /// Returns how many there are. If their results do not show that, `as` must name one of them, or
  /// be "*" for all that read a file of its name, provided that they read the same one.
  size_t attach(const std::filesystem::path& file, const Call& call = {},
                std::string_view as = "*");
  /// How an attached file's tables are read: each column's type, and what is left out or unclear.
  /// An `encoding` is remembered for the file. Throws InvalidInput if it has no tables to read.
  std::vector<std::string> notes_on(const std::filesystem::path& file, const Call& call = {},
                                    std::string_view encoding = "");

  /// Computes the vectors that entries lack, so that they are found by meaning.
  void embed(const Call& call = {});

  /// Entries, oldest first.
  std::vector<Entry> list(size_t offset = 0, size_t limit = SIZE_MAX, const Call& call = {});
  /// All that is stored about an entry, named by its id or a document's path. Throws NotFound.
  /// A program from a bundle has to be run once before its parameters are known.
  Json show(std::string_view id, const Call& call = {}, bool run_programs = true);
  /// Removes an entry with its routes, text and state. Throws NotFound.
  Entry remove(std::string_view id, const Call& call = {});
  /// The same for many, all or none, at far less cost for each. Copies of their answers under other
  /// spellings go too, and come last in the result.
  std::vector<Entry> remove_all(std::span<const std::string> ids, const Call& call = {});
  Ledger ledger(const Call& call = {});

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Reads one task record: aliases, any letter case, numbers for text. Throws InvalidInput.
Task task_from_json(const Json& record);

/// Bytes in a question, and in any other field of a task.
inline constexpr size_t kMaxQuestionBytes = size_t{64} << 10;
inline constexpr size_t kMaxFieldBytes = size_t{1} << 20;

/// A record of a task file, or what is wrong with it.
struct TaskRecord {
  size_t line = 0;
  Task task;
  std::string error;  ///< Empty if `task` is good.
};

/// Reads JSON Lines, a JSON array, CSV or TSV in any usual encoding, or a workbook. Throws
/// InvalidInput only if `bytes` is none of these. With `questions_only`, no other field is read or
/// checked.
std::vector<TaskRecord> parse_tasks(std::string_view bytes, bool questions_only = false,
                                    std::string_view encoding = "");

std::string_view to_string(LearnStatus status);
std::string_view to_string(AddStatus status);
std::string_view to_string(Basis basis);
std::string_view to_string(Check check);
std::string_view to_string(EntryKind kind);
std::string_view to_string(Attester attester);
std::string_view to_string(ReviewItem::Why why);
/// "auto", "graft", "paste" or "bare". Throws InvalidInput.
Via parse_via(std::string_view name);

void to_json(Json& json, const Learned& learned);
void to_json(Json& json, const Added& added);
void to_json(Json& json, const Source& source);
void to_json(Json& json, const Route& route);
void to_json(Json& json, const Answer& answer);
void to_json(Json& json, const Evaluation& evaluation);
void to_json(Json& json, const SearchResult& result);
void to_json(Json& json, const Feedback& feedback);
void to_json(Json& json, const ReviewItem& item);
void to_json(Json& json, const Change& change);
void to_json(Json& json, const Entry& entry);
void to_json(Json& json, const Demand& demand);
void to_json(Json& json, const Ledger& ledger);

}  // namespace kvgraft
#pragma GCC visibility pop
