#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kvgraft/conversation.h"
#include "kvgraft/options.h"
#include "library/chats.h"
#include "library/library.h"

namespace kvgraft::cli {

/// The turns of the conversation at hand, which of them the model is shown, and their saving.
class Transcript {
 public:
  /// Starts with no turns. Without `saves`, it writes nothing to the store.
  Transcript(const Options& options, bool saves) : options_(options), saves_(saves) {}

  /// The least recently used first.
  std::vector<knowledge::SavedChat> all_saved();
  /// Goes on with the chat of this name, or begins it. No name means the last one that has none.
  void open(const std::string& name);
  /// Throws NotFound if there is no such chat.
  void open(int64_t number);
  /// Leaves the chat as it is saved, and begins one with no name and the same system prompt.
  void start_afresh();
  void set_system(const std::string& text) { chat_.system = text; }

  const knowledge::SavedChat& chat() const { return chat_; }

  /// How many turns there are to show the model. Those that `rm` or `gc` has erased are gone.
  size_t turns_to_show();
  /// The system prompt and the last `turns` turns.
  std::vector<Message> history(size_t turns) const;

  /// Adds a turn, which was answered behind `history(shown)`.
  void add(knowledge::Turn turn, size_t shown);
  /// Replaces the last turn, if it has the same message.
  void correct_last(knowledge::Turn turn);

 private:
  bool has_store() const;
  knowledge::Library& library();
  knowledge::Chats chats() { return knowledge::Chats(library().ledger_file()); }
  void drop_erased_turns();
  void save();

  const Options& options_;
  bool saves_;
  std::optional<knowledge::Library> library_;
  knowledge::SavedChat chat_;
};

}  // namespace kvgraft::cli
