#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fit/judge.h"

namespace kvgraft::knowledge {

/// Says what a test wants it to.
class ScriptedReader : public Reader {
 public:
  double odds_of_yes(const Dialogue& dialogue) override {
    return says(judged.emplace_back(dialogue.opening.substr(dialogue.shared_opening))) ? yes : no;
  }
  std::string next_line(const Dialogue& dialogue) override {
    grammars.push_back(dialogue.grammar);
    return lines.at(grammars.size() - 1);
  }

  std::function<bool(const std::string&)> says = [](const std::string&) { return true; };
  double yes = 9;
  double no = -9;
  std::vector<std::string> lines;
  std::vector<std::string> judged;
  std::vector<std::string> grammars;
};

}  // namespace kvgraft::knowledge
