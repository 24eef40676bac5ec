#include "solutions/choices.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

/// The grammar doubles with each number whose use it tracks.
constexpr size_t kMaxTracked = 8;

std::string line_for(const Change& change) {
  return fmt::format(" was {} and becomes {}", change.old.text, change.now.text);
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
/// parameter. So each rule knows which of them are taken, and offers one again only if none is
/// left.
class Grammar {
 public:
  Grammar(const Choices& choices, bool narrow) : choices_(choices), narrow_(narrow) {
    for (size_t change = 0; change < choices.changes.size() && tracked_.size() < kMaxTracked;
         ++change) {
      const auto has_parted = [&ours = choices.changes[change]](const Change& other) {
        return other.old.text == ours.old.text && other.now.text != ours.now.text;
      };
      if (std::ranges::any_of(choices.changes, has_parted)) tracked_.insert(change);
    }
  }

  std::string text() && {
    const std::string first = rule(0, {});
    return fmt::format("root ::= {}\n{}", first, rules_);
  }

 private:
  using Taken = std::set<size_t>;

  /// The name of the rule for the lines from `parameter` on.
  std::string rule(size_t parameter, const Taken& taken) {
    if (parameter == choices_.parameters.size()) return "";
    const auto [named, is_new] =
        names_.try_emplace({parameter, taken}, fmt::format("line{}", names_.size()));
    if (!is_new) return named->second;
    std::vector<std::string> options;
    for (const auto& [line, change] : lines_for(choices_.parameters[parameter], taken)) {
      Taken then_taken = taken;
      if (tracked_.contains(change)) then_taken.insert(change);
      options.push_back(fmt::format(R"("{}\n" {})", line, rule(parameter + 1, then_taken)));
    }
    rules_ += fmt::format("{} ::= \"{}\" ({})\n", named->second,
                          escaped(choices_.parameters[parameter].name), fmt::join(options, " | "));
    return named->second;
  }

  /// Each line that a parameter may choose, with the first change that it describes.
  std::map<std::string, size_t> lines_for(const Parameter& parameter, const Taken& taken) const {
    std::map<std::string, size_t> lines;
    bool fits_any = false;
    for (size_t change = 0; change < choices_.changes.size(); ++change) {
      const bool fits = choices_.changes[change].value_for(parameter).has_value();
      if (taken.contains(change) || (narrow_ && !fits)) continue;
      lines.try_emplace(line_for(choices_.changes[change]), change);
      fits_any |= fits;
    }
    return fits_any || taken.empty() ? lines : lines_for(parameter, {});
  }

  const Choices& choices_;
  bool narrow_;
  Taken tracked_;
  std::map<std::pair<size_t, Taken>, std::string> names_;
  std::string rules_;
};

}  // namespace

std::optional<std::string> Change::value_for(const Parameter& parameter) const {
  if (parameter.value == old.value) return now.text;
  if (old.hundredths && parameter.value == old.scaled_value()) return now.scaled_text();
  if (old.is_price && old.value < 1 && parameter.value == std::round(100 * old.value)) {
    return fmt::format("{:.15g}", 100 * now.value);
  }
  return std::nullopt;
}

std::string list_of_changes(const Choices& choices) {
  std::string list;
  for (const Change& change : choices.changes)
    list += fmt::format("{} becomes {}\n", change.old.text, change.now.text);
  return std::string(trim(list));
}

std::string grammar_of(const Choices& choices, bool narrow) {
  return Grammar(choices, narrow).text();
}

std::string filled(std::string_view program, const Choices& choices, std::string_view reply) {
  const std::vector<std::string_view> lines = split_lines(reply);
  std::vector<Edit> edits;
  for (size_t i = 0; i < std::min(choices.parameters.size(), lines.size()); ++i) {
    const Parameter& parameter = choices.parameters[i];
    const auto chosen = std::ranges::find_if(choices.changes, [&](const Change& change) {
      return lines[i].ends_with(line_for(change));
    });
    if (chosen == choices.changes.end()) break;  // The reply was cut off.
    edits.push_back({parameter.span, chosen->value_for(parameter).value_or(chosen->now.text)});
  }
  return edited(program, std::move(edits));
}

}  // namespace kvgraft::knowledge
