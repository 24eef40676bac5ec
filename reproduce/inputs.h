#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace kvgraft::experiments {

struct Question {
  std::string id;  ///< Unique among the inputs.
  std::string question;
  std::string answer;
};

/// A task, and the questions that are never deposited but may be answered from it.
struct Family : Question {
  std::string program;
  std::vector<Question> variants;    ///< The same problem with other numbers.
  std::vector<Question> lookalikes;  ///< Nearly the same words, but another problem.
};

/// All that the experiments read. Tasks with a ready program make the library, and the others are
/// held out. If none has one, two in three of the first `samples` with an answer are solved to
/// make it.
struct Inputs {
  /// Reads task files, text files and folders of them. Throws InvalidInput or NotFound.
  static Inputs load(std::span<const std::filesystem::path> paths, std::string_view encoding = {});

  /// Those with variants first.
  std::vector<Family> library(size_t samples) const;
  std::vector<Question> held_out(size_t samples) const;
  /// Those of them that can be scored, and that belong to the sample.
  std::vector<Question> unseen(size_t samples) const;
  bool has_programs() const;

  /// The tasks as a file that `load` reads back unchanged.
  std::string tasks_as_json_lines() const;

  std::vector<Family> tasks;
  std::string text;
};

}  // namespace kvgraft::experiments
