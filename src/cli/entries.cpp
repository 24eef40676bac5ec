// The commands that look after the knowledge: ls, show and rm.

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/provenance.h"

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
      std::cout << fmt::format("{:<{}}  {}  {}  [{}{}]\n", entry.id, width, to_string(entry.kind),
                               excerpt(entry.title, 400),
                               entry.attestation ? attribution(*entry.attestation) + "; " : "",
                               count_of(entry.uses, "use", "uses"));
    }
  }
  return 0;
}

/// Prints JSON as an outline, with text of several lines as it is.
void print_outline(const Json& json, const std::string& indent) {
  for (const auto& [key, value] : json.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    if (text.empty() || value.empty() || value == false) continue;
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

/// Documents go by their absolute paths, and people type relative ones.
std::string absolute_name(const std::string& path) {
  std::error_code error;
  return decode_name(
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error).native());
}

/// What the library calls the entries that `name` stands for: an id, a document's name, or the ids
/// of all documents in a folder. A name that stands for none is returned as it is.
std::vector<std::string> ids_for(const std::string& name, const std::vector<Entry>& entries) {
  const std::string path = absolute_name(name);
  const std::string folder = path.ends_with('/') ? path : path + '/';
  std::vector<std::string> ids;
  for (const Entry& entry : entries) {
    if (entry.id == name) return {name};
    if (entry.kind != EntryKind::Document || name.empty() || path.empty()) continue;
    if (entry.title == name) return {name};
    if (entry.title == path) ids.push_back(path);
    if (entry.title.starts_with(folder)) ids.push_back(entry.id);
  }
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  return ids.empty() ? std::vector{name} : ids;
}

int show(const Globals& globals, const std::string& name) {
  Knowledge knowledge(globals.options);
  const std::vector<std::string> ids = ids_for(name, knowledge.list());
  const Json shown = knowledge.show(ids.size() == 1 ? ids.front() : name);
  globals.json ? print_json(shown) : print_outline(shown, "");
  return 0;
}

int remove(const Globals& globals, const std::vector<std::string>& names) {
  Knowledge knowledge(globals.options);
  const std::vector<Entry> entries = knowledge.list();
  std::vector<std::string> ids;
  for (const std::string& name : names)
    std::ranges::copy(ids_for(name, entries), std::back_inserter(ids));
  std::set<std::string> present;
  for (const Entry& entry : entries) {
    present.insert(entry.id);
    if (entry.kind == EntryKind::Document) present.insert(entry.title);
  }
  const auto unknown = std::ranges::stable_partition(
      ids, [&](const std::string& id) { return present.contains(id); });

  const auto print = [&](const Entry& removed) {
    if (globals.json) {
      print_json(removed);
    } else {
      const bool by_path = removed.kind == EntryKind::Document;
      std::cout << "removed " << (by_path ? excerpt(removed.title, 400) : removed.id) << '\n';
    }
  };
  std::ranges::for_each(knowledge.remove_all({ids.begin(), unknown.begin()}), print);
  // Unless they are withdrawn these fail, so they go last and keep no other from its turn.
  std::ranges::for_each(knowledge.remove_all(unknown), print);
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
    app.add_option("id", *ids, "Entries' ids, or paths of documents or their folders")->required();
    return [ids](const Globals& globals) { return remove(globals, *ids); };
  };
  return {"rm", "Remove entries with their text and state", "kvgraft rm crates", setup};
}

}  // namespace kvgraft::cli
