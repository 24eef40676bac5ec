// The commands that look after the knowledge: ls, show and rm.

#include <fmt/format.h>

#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::cli {
namespace {

int list(const Globals& globals) {
  const std::vector<Entry> entries = Knowledge(globals.options).list();
  size_t width = 0;
  for (const Entry& entry : entries) width = std::clamp<size_t>(entry.id.size(), width, 24);
  for (const Entry& entry : entries) {
    if (globals.json) {
      print_json(entry);
    } else {
      std::cout << fmt::format("{:<{}}  {}  {}\n", entry.id, width, to_string(entry.kind),
                               excerpt(entry.title, 400));
    }
  }
  return 0;
}

/// Prints JSON as an outline, with text of several lines as it is.
void print_outline(const Json& json, const std::string& indent) {
  for (const auto& [key, value] : json.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    if (text.empty() || value.empty()) continue;
    std::cout << indent << key << ':';
    if (value.is_structured()) {
      std::cout << '\n';
      print_outline(value, indent + "  ");
    } else if (text.find('\n') == std::string::npos) {
      std::cout << ' ' << text << '\n';
    } else {
      for (const std::string_view line : split_lines(text))
        std::cout << '\n' << indent << "  " << line;
      std::cout << '\n';
    }
  }
}

int show(const Globals& globals, const std::string& id) {
  const Json shown = Knowledge(globals.options).show(id);
  globals.json ? print_json(shown) : print_outline(shown, "");
  return 0;
}

int remove(const Globals& globals, const std::vector<std::string>& ids) {
  Knowledge knowledge(globals.options);
  for (const std::string& id : ids) {
    const Entry removed = knowledge.remove(id);
    if (globals.json) {
      print_json(removed);
    } else {
      std::cout << "removed " << removed.id << '\n';
    }
  }
  return 0;
}

}  // namespace

Command ls_command() {
  return {"ls", "List the solutions and documents", "kvgraft ls", [](CLI::App&) { return list; }};
}

Command show_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto id = std::make_shared<std::string>();
    app.add_option("id", *id, "An entry's id, or a document's path")->required();
    return [id](const Globals& globals) { return show(globals, *id); };
  };
  return {"show", "Show an entry with its evidence", "kvgraft show crates", setup};
}

Command rm_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto ids = std::make_shared<std::vector<std::string>>();
    app.add_option("id", *ids, "Entries' ids, or documents' paths")->required();
    return [ids](const Globals& globals) { return remove(globals, *ids); };
  };
  return {"rm", "Remove entries with their text and state", "kvgraft rm crates", setup};
}

}  // namespace kvgraft::cli
