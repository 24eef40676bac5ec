#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/knowledge.h"
#include "solutions/checks.h"
#include "solutions/values.h"

namespace kvgraft::knowledge {

/// Another way to ask a deposit's question, which a person has confirmed.
struct Wording {
  std::string question;
  std::string pattern;  ///< The question with the deposit's values in place of its own.
  std::string answer;   ///< Empty if it is the deposit's own, or is computed afresh.

  bool operator==(const Wording&) const = default;
};

/// A deposit: a question; the program, query or text that answers it; and the evidence.
struct Solution {
  std::string id;
  std::string key;
  Task task;  ///< Its `program` or `sql` is the solution; its `answer` and `test` the checks.
  std::string answer;  ///< What a repeat of the question is told, unless a file may have changed.

  bool checked_by_command = false;
  std::string rung;
  std::string model;  ///< That wrote the program; empty if it came ready.
  uint64_t tokens_spent = 0;

  bool confirmed = false;  ///< A person vouches for it.
  std::vector<TextParameter> parameters;
  std::vector<Wording> wordings;
  /// The questions that a person has said it does not answer, by their `question_hash`. Each is a
  /// prompt, so its words are known only where it was asked, and are otherwise empty.
  std::map<std::string, std::string> rejected;
  /// When each question was last confirmed or rejected, by its hash; see solutions/combine.h.
  std::map<std::string, int64_t> feedback_ms;

  std::string file;  ///< The name of the file that it reads, if any.
  /// Where the user attached that file. It never leaves this machine, and is empty after an import.
  std::filesystem::path path;

  bool is_query() const { return !task.sql.empty(); }
  bool is_text() const { return code().empty(); }
  const std::string& code() const { return is_query() ? task.sql : task.program; }
  /// Whether the answer is what the program prints, rather than the program itself.
  bool prints_answer() const { return task.test.empty() || !task.answer.empty(); }
  /// How many of the last lines that its program prints are the answer.
  size_t answer_lines() const;
  /// Whether its program has words of `question` in a string, so that their spelling may matter.
  bool quotes(std::string_view question) const;

  /// Wording 0 is the deposit's own question, and the others follow from 1.
  const std::string& question(size_t wording) const {
    return wording == 0 ? task.question : wordings.at(wording - 1).question;
  }
  const std::string& pattern(size_t wording) const {
    return wording == 0 ? task.question : wordings.at(wording - 1).pattern;
  }
  bool rejects(std::string_view question) const;
  void lift_rejection(std::string_view question);

  /// Those that it passed when it was deposited.
  Checks checks() const;
  Source source() const;
  /// A hash of its question, code, answer, checks and file name.
  std::string digest() const;
  /// Of its state. It lasts as long as the digest does.
  std::string owner() const;
};

/// One wording of a deposit that a search has found.
struct Candidate {
  Solution solution;
  size_t wording = 0;   ///< See `Solution::pattern`.
  int64_t row = 0;      ///< Of that wording, in the indexes.
  double coverage = 0;  ///< See Hit.
  double cosine = 0;    ///< Rescaled; 0 if it was found by its words alone.

  const std::string& pattern() const { return solution.pattern(wording); }
};

/// Questions have the same key only if they have the same bytes, but for their line ends and the
/// space around them.
std::string solution_key(std::string_view question);

/// The same for all questions that differ in style alone. Stores and buckets keep it without its
/// question, so it can never be derived anew: changing it would void their rejections.
std::string question_hash(std::string_view question);

/// What is sent of a solution. Its id, key and path are not part of it, nor is any prompt.
Json json_of(const Solution& solution);
/// What is stored and shown of it: that, and the words of the questions that were rejected here.
Json local_json_of(const Solution& solution);
/// The inverse of both. Throws Corrupt if `content` is malformed or fails its own hashes.
Solution solution_from_json(const Json& content);

}  // namespace kvgraft::knowledge
