#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "deposits/checks.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

/// What answers a deposit's question.
struct Body {
  enum class Kind {
    Text,      ///< The deposit's `answer` alone.
    Program,   ///< Python that prints the answer.
    Function,  ///< Python that passed tests, and is itself the answer.
    Query,     ///< One SELECT on the deposit's file.
  };

  Kind kind = Kind::Text;
  std::string code;

  /// The task's program or query, or else a text.
  static Body of(const Task& task);
  /// Whether it runs to give an answer, and so can take arguments.
  bool computes() const { return kind == Kind::Program || kind == Kind::Query; }
};

/// The parameters that a task declared; see `Task::arguments`.
struct Declaration {
  std::string question;  ///< With its holes.
  std::string arguments;
  std::string parameters;

  bool operator==(const Declaration&) const = default;
};

/// The checks that a deposit passed.
struct Verifier {
  std::string answer;
  std::string test;
  std::string entry_point;
  bool by_command = false;
  bool by_person = false;
};

/// A program or query that gives another result than a person did.
struct Contradiction {
  std::string stamp;  ///< See `Deposit::stamp`.
  std::string result;
};

/// One verified example of a function: a question, the body that answers it, and the evidence. Its
/// parameters are derived from these; see signature.h.
struct Deposit {
  std::string id;
  std::string key;
  int64_t row = 0;  ///< Of its entry.

  std::string question;
  std::optional<Declaration> declared;
  Body body = Body();
  std::string answer;  ///< What a repeat of the question is told, unless it `runs_afresh`.
  Verifier verifier = Verifier();

  std::string rung;
  std::string model;  ///< That wrote the body; empty if it came ready.
  uint64_t tokens_spent = 0;

  Attestation attestation = Attestation();
  /// What a person answered to its own question, in place of the result of its code.
  std::string correction;
  std::string corrected_result;  ///< Code that `runs_afresh` is corrected only while it gives this.
  std::optional<Contradiction> contradicts;  ///< Until a person has looked at that.
  std::string passage;  ///< The owner of the passage that a text was confirmed from, if any.

  std::string file;       ///< The name of the file that it reads, if any.
  std::string file_mark;  ///< Tells files of one name apart: a short hash of its first path.

  // These never leave this machine.
  std::filesystem::path path;  ///< Where the user attached the file. Empty after an import.
  bool is_its_file = true;     ///< False if nothing shows that it was written for that file.
  bool knows_types = true;     ///< False if it may have been written for untyped cells.
  std::string settled;         ///< Its signature as it is stored, or empty before its first use.

  /// With the task's question, code and checks.
  static Deposit of(const Task& task, std::string answer);
  /// The inverse.
  Task task() const;

  bool is(Body::Kind kind) const { return body.kind == kind; }
  /// Whether its body came with its task, and no model of ours wrote it.
  bool is_ready() const { return model.empty(); }
  /// Whether its answer can change though its question does not: it comes from a file, or from a
  /// program that `may_vary`.
  bool runs_afresh() const;
  /// Whether it is a task's own answer, which a solver reached without a program.
  bool is_a_solved_text() const;
  /// How many of the last lines that its program prints are the answer.
  size_t answer_lines() const;
  /// Says that it cannot read its file, and how to mend that. Nothing if it can, or has none.
  std::optional<std::string> lack_of_file() const;

  /// Whether nobody but its author vouches for it.
  bool is_hearsay() const { return attestation.attested_by < Attester::Check; }
  void drop_correction();
  const std::string& told() const { return correction.empty() ? answer : correction; }
  /// Those that it passed, whoever brought them; see answering/label.h.
  Checks checks() const;
  Source source() const;
  /// A hash of its question, code, answer, checks and file name.
  std::string digest() const;
  /// A hash of what it answers with: its question, and its text or its code and file name. What a
  /// person says of a deposit holds for as long as this does.
  std::string stamp() const;
  /// The same, but it changes with a `correction` too.
  std::string answer_stamp() const;
  /// Of its state. It lasts as long as the digest does.
  std::string owner() const;
};

/// A deposit as it is stored and sent, but for its rulings. It has no id, key or path.
Json json_of(const Deposit& deposit);
/// The inverse. Throws Corrupt if `content` is malformed or fails its own hashes.
Deposit deposit_from_json(const Json& content);

}  // namespace kvgraft::knowledge
