#include <nlohmann/json.hpp>

#include "answering/kinds.h"
#include "base/json.h"
#include "kvgraft/store.h"

namespace kvgraft {
namespace {

std::string key_of_chat(std::string_view name) { return "chat " + std::string(name); }

}  // namespace

void save_chat(const Options& options, std::string_view name, std::span<const Message> messages) {
  Json turns = Json::array();
  for (const Message& message : messages) {
    turns.push_back(Json::array({message.role, message.content}));
  }
  knowledge::Library(options.store.dir, options.tenant, knowledge::all_kinds())
      .remember(key_of_chat(name), dump_json(turns), /*lasting=*/true);
}

std::vector<Message> saved_chat(const Options& options, std::string_view name) {
  if (!knowledge::Library::exists(options.store.dir, options.tenant)) return {};
  knowledge::Library library(options.store.dir, options.tenant, knowledge::all_kinds());
  const std::string text = library.recollect(key_of_chat(name)).value_or("");
  std::vector<Message> messages;
  for (const Json& turn : try_parse_json(text).value_or(Json::array())) {
    messages.push_back({.role = turn.at(0), .content = turn.at(1)});
  }
  return messages;
}

}  // namespace kvgraft
