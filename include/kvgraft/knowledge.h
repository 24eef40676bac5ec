#pragma once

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
#include <vector>

#include "kvgraft/completion.h"
#include "kvgraft/conversation.h"
#include "kvgraft/json.h"
#include "kvgraft/options.h"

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
};

struct LearnOptions {
  bool solve = true;           ///< False checks ready candidates only.
  bool lazy = false;           ///< Compute the deposit's state on first use.
  int samples = 4;             ///< Most sampled tries after the greedy one, for each solver.
  size_t token_budget = 1024;  ///< Most tokens that each solver decodes for one task.
  std::string teacher;         ///< A larger model, or the URL of an OpenAI-compatible server.
  std::string teacher_model;   ///< The model to name to that server; empty for its first.
  std::string verify_with;     ///< The user's own checker: a shell command, run unsandboxed.
};

enum class LearnStatus { Deposited, Known, Rejected, Unsolved, Unverifiable };

struct Learned {
  std::string id;  ///< The task's, or else one made from its question.
  LearnStatus status = LearnStatus::Unsolved;
  std::string entry;   ///< The id of the deposit, if there is one.
  std::string rung;    ///< What solved it: ready, rebound, adapted, greedy, sampled or teacher.
  std::string reason;  ///< Why there is no deposit, and which old one fails the task's checks.
  Usage usage;
};

// Adding documents

/// A document that comes from memory rather than from a path. Its name's extension gives its type.
struct Upload {
  std::string name;
  std::string bytes;
};

struct AddOptions {
  bool lazy = false;             ///< Compute each passage's state on first use.
  size_t passage_tokens = 1024;  ///< Most tokens in a passage.
};

enum class AddStatus { Added, Updated, Unchanged, Skipped };

struct Added {
  std::string id;  ///< Empty if skipped.
  std::string name;
  AddStatus status = AddStatus::Skipped;
  std::string reason;  ///< Why the file, or some of its pages, were skipped.
  size_t passages = 0;
  Usage usage;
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
  int effort = 1;            ///< Most replies to sample and vote over, when the model answers.
  int max_tokens = 384;      ///< For each reply.
  int passages = 1;          ///< Passages shown to the model; all but the first are computed.
  bool run_programs = true;  ///< False runs no code: nothing is rebound, and programs stay text.
  std::string verify_with;   ///< As in LearnOptions.
  Sampling sampling;         ///< For replies in prose.
  std::vector<std::string> stop;  ///< For replies in prose.
  bool use_cache = true;          ///< False reads and writes no state, and changes no answer.
  std::string cache_salt;  ///< As in Request. State that was captured without it is not grafted.
  /// The system prompt and earlier turns. With any, nothing is recalled or rebound.
  std::vector<Message> history;
  /// Receives `Answer::completion.text` piece by piece, on the caller's thread, whatever the basis.
  std::function<void(std::string_view)> on_text;
  std::function<void(size_t)> on_wait;  ///< As `Request::on_wait`.
};

enum class Basis { Recalled, Rebound, Adapted, Document, Model };

struct Source {
  std::string id;
  std::string name;      ///< A document's path, or a solution's id.
  std::string text;      ///< The passage, or the question with its program.
  std::string location;  ///< Within a document, as "lines 10-42" or "page 3".
};

struct Route {
  std::optional<Source> source;          ///< Empty if the router abstains.
  std::vector<std::string> explanation;  ///< The steps that led here, one sentence each.
};

struct Answer {
  std::optional<std::string> answer;
  Basis basis = Basis::Model;
  bool verified = false;  ///< A check passed on this very question.
  Route route;
  Completion completion;  ///< Its `text` is the whole reply, also where no model ran.
};

// Looking after it

enum class EntryKind { Solution, Document };

struct Entry {
  std::string id;
  EntryKind kind = EntryKind::Solution;
  std::string title;       ///< The start of a solution's question, or a document's path.
  int64_t updated_ms = 0;  ///< Since 1970.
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

  /// Ingests files and folders, and reports on each file as it is done.
  void add(std::span<const std::filesystem::path> paths, const AddOptions& options,
           const std::function<void(const Added&)>& report, const Call& call = {});
  Added add(const Upload& upload, const AddOptions& options = {}, const Call& call = {});

  Route route(std::string_view question, const Call& call = {});
  Answer ask(std::string_view question, const AskOptions& options = {}, const Call& call = {});

  /// Entries, oldest first.
  std::vector<Entry> list(size_t offset = 0, size_t limit = SIZE_MAX, const Call& call = {});
  /// All that is stored about an entry, named by its id or a document's path. Throws NotFound.
  Json show(std::string_view id, const Call& call = {});
  /// Removes an entry with its routes, text and state. Throws NotFound.
  Entry remove(std::string_view id, const Call& call = {});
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

/// Reads JSON Lines, a JSON array, CSV or TSV, in any usual encoding. Throws InvalidInput only if
/// `bytes` is none of these. With `questions_only`, no other field is read or checked.
std::vector<TaskRecord> parse_tasks(std::string_view bytes, bool questions_only = false);

std::string_view to_string(LearnStatus status);
std::string_view to_string(AddStatus status);
std::string_view to_string(Basis basis);
std::string_view to_string(EntryKind kind);
/// "auto", "graft", "paste" or "bare". Throws InvalidInput.
Via parse_via(std::string_view name);

void to_json(Json& json, const Learned& learned);
void to_json(Json& json, const Added& added);
void to_json(Json& json, const Source& source);
void to_json(Json& json, const Route& route);
void to_json(Json& json, const Answer& answer);
void to_json(Json& json, const Entry& entry);
void to_json(Json& json, const Ledger& ledger);

}  // namespace kvgraft
#pragma GCC visibility pop
