#include "cli/transcript.h"

#include <algorithm>
#include <ranges>

#include "answering/kinds.h"
#include "base/error.h"
#include "base/log.h"
#include "library/removal.h"

namespace kvgraft::cli {

using knowledge::SavedChat;
using knowledge::Turn;

bool Transcript::has_store() const {
  return knowledge::Library::exists(options_.store.dir, options_.tenant);
}

knowledge::Library& Transcript::library() {
  if (!library_) library_.emplace(options_.store.dir, options_.tenant, knowledge::all_kinds());
  return *library_;
}

std::vector<SavedChat> Transcript::all_saved() {
  return has_store() ? chats().all() : std::vector<SavedChat>();
}

void Transcript::open(const std::string& name) {
  if (has_store()) chat_ = chats().named(name).value_or(SavedChat());
  chat_.name = name;
}

void Transcript::open(int64_t number) {
  std::optional<SavedChat> found = has_store() ? chats().numbered(number) : std::nullopt;
  if (!found) fail(ErrorKind::NotFound, "there is no chat {} (see kvgraft chat --list)", number);
  chat_ = std::move(*found);
}

void Transcript::start_afresh() { chat_ = {.system = chat_.system}; }

void Transcript::drop_erased_turns() {
  if (chat_.number != 0) chats().refresh(chat_);
}

size_t Transcript::turns_to_show() {
  drop_erased_turns();
  // Leaving out the same turns as last time, even in another process, finds their state again.
  const bool is_cut = chat_.shown > 0 && chat_.context == options_.model.context;
  return is_cut ? std::min(chat_.shown, chat_.turns.size()) : chat_.turns.size();
}

std::vector<Message> Transcript::history(size_t turns) const {
  std::vector<Message> messages;
  if (!chat_.system.empty()) messages.push_back({.role = "system", .content = chat_.system});
  for (const Turn& turn : chat_.turns | std::views::drop(chat_.turns.size() - turns)) {
    messages.push_back({.role = "user", .content = turn.message});
    messages.push_back({.role = "assistant", .content = turn.reply});
  }
  return messages;
}

void Transcript::add(Turn turn, size_t shown) {
  chat_.shown = shown < chat_.turns.size() ? shown + 1 : 0;
  chat_.context = options_.model.context;
  chat_.turns.push_back(std::move(turn));
  save();
}

void Transcript::correct_last(Turn turn) {
  drop_erased_turns();
  if (chat_.turns.empty() || chat_.turns.back().message != turn.message) return;
  turn.number = chat_.turns.back().number;
  chat_.turns.back() = std::move(turn);
  save();
}

void Transcript::save() try {
  if (saves_) save_turn(library(), chat_);
} catch (const Error& error) {
  log::warn("this turn was not saved: {}", error.what());
  library_.reset();  // The disk may have room by the next turn.
}

}  // namespace kvgraft::cli
