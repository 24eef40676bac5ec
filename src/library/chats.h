#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "library/ledger.h"

namespace kvgraft::knowledge {

struct Turn {
  std::string message;
  std::string reply;
  /// The id of the entry that answered: empty if none did, and nothing if that is not known.
  std::optional<std::string> source;
  int64_t number = 0;  ///< Ascending over all chats. 0 until it is saved.
};

struct SavedChat {
  std::string name;  ///< May be empty.
  std::string system;
  std::vector<Turn> turns;
  /// How many of the last turns fitted the model's prompt, when the chat last ran with this
  /// `context`. 0 if all did.
  size_t shown = 0;
  int context = 0;
  int64_t number = 0;  ///< 0 until it is saved.

  /// What to call it in a message.
  std::string label() const;
};

/// One tenant's conversations. They are the user's own data: durable, never sent anywhere, and
/// never overwritten. A turn is added as one row, so any number of processes may go on with one
/// chat.
class Chats {
 public:
  explicit Chats(LedgerFile& file) : file_(file) {}

  /// The least recently used first.
  std::vector<SavedChat> all();
  /// With an empty `name`, the last one used of those that have none.
  std::optional<SavedChat> named(std::string_view name);
  std::optional<SavedChat> numbered(int64_t number);

  /// Writes the chat's settings and its last turn, be that new or changed.
  void save_last_turn(SavedChat& chat);
  /// Drops from `chat` the turns that have been erased since it was read.
  void refresh(SavedChat& chat);

  void erase(const std::vector<int64_t>& turns);
  void erase_all();

 private:
  template <class... Args>
  std::vector<SavedChat> select(std::string_view condition, const Args&... args);

  LedgerFile& file_;
};

}  // namespace kvgraft::knowledge
