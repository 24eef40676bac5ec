#include "solutions/form.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

/// The grammar doubles with each number whose use it tracks.
constexpr size_t kMaxTracked = 8;

std::string change_of(const Slot& slot) {
  return fmt::format(" was {} and becomes {}", slot.old.text, slot.now.text);
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') result += '\\';
    result += byte;
  }
  return result;
}

/// Where equal numbers have become different ones, a model tends to give the first of them to every
/// blank. So each rule knows which of them are taken, and offers one again only if none is left.
class Grammar {
 public:
  Grammar(const Form& form, bool narrow) : form_(form), narrow_(narrow) {
    for (size_t slot = 0; slot < form.slots.size() && tracked_.size() < kMaxTracked; ++slot) {
      const auto has_parted = [&ours = form.slots[slot]](const Slot& other) {
        return other.old.text == ours.old.text && other.now.text != ours.now.text;
      };
      if (std::ranges::any_of(form.slots, has_parted)) tracked_.insert(slot);
    }
  }

  std::string text() && {
    const std::string first = rule(0, {});
    return fmt::format("root ::= {}\n{}", first, rules_);
  }

 private:
  using Slots = std::set<size_t>;

  /// The name of the rule for the lines from `blank` on.
  std::string rule(size_t blank, const Slots& taken) {
    if (blank == form_.blanks.size()) return "";
    const auto [named, is_new] =
        names_.try_emplace({blank, taken}, fmt::format("line{}", names_.size()));
    if (!is_new) return named->second;
    std::vector<std::string> choices;
    for (const auto& [change, slot] : changes_for(form_.blanks[blank], taken)) {
      Slots then_taken = taken;
      if (tracked_.contains(slot)) then_taken.insert(slot);
      choices.push_back(fmt::format(R"("{}\n" {})", change, rule(blank + 1, then_taken)));
    }
    rules_ += fmt::format("{} ::= \"{}\" ({})\n", named->second, escaped(form_.blanks[blank].name),
                          fmt::join(choices, " | "));
    return named->second;
  }

  /// Each change that a blank may choose, with the first slot that has it.
  std::map<std::string, size_t> changes_for(const Parameter& blank, const Slots& taken) const {
    std::map<std::string, size_t> changes;
    bool fits_any = false;
    for (size_t slot = 0; slot < form_.slots.size(); ++slot) {
      const bool fits = form_.slots[slot].value_for(blank).has_value();
      if (taken.contains(slot) || (narrow_ && !fits)) continue;
      changes.try_emplace(change_of(form_.slots[slot]), slot);
      fits_any |= fits;
    }
    return fits_any || taken.empty() ? changes : changes_for(blank, {});
  }

  const Form& form_;
  bool narrow_;
  Slots tracked_;
  std::map<std::pair<size_t, Slots>, std::string> names_;
  std::string rules_;
};

}  // namespace

std::optional<std::string> Slot::value_for(const Parameter& parameter) const {
  if (parameter.value == old.value) return now.text;
  if (old.hundredths && parameter.value == old.scaled_value()) return now.scaled_text();
  return std::nullopt;
}

std::string list_of_changes(const Form& form) {
  std::string list;
  for (const Slot& slot : form.slots)
    list += fmt::format("{} becomes {}\n", slot.old.text, slot.now.text);
  return std::string(trim(list));
}

std::string grammar_of(const Form& form, bool narrow) { return Grammar(form, narrow).text(); }

std::string filled(std::string_view program, const Form& form, std::string_view reply) {
  const std::vector<std::string_view> lines = split_lines(reply);
  std::vector<Edit> edits;
  for (size_t i = 0; i < std::min(form.blanks.size(), lines.size()); ++i) {
    const Parameter& blank = form.blanks[i];
    const auto chosen = std::ranges::find_if(
        form.slots, [&](const Slot& slot) { return lines[i].ends_with(change_of(slot)); });
    if (chosen == form.slots.end()) break;  // The reply was cut off.
    edits.push_back({blank.span, chosen->value_for(blank).value_or(chosen->now.text)});
  }
  return edited(program, std::move(edits));
}

}  // namespace kvgraft::knowledge
