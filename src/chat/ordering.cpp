#include "chat/ordering.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/json.h"

namespace kvgraft::chat {
namespace {

/// The place of each name in some order.
using Ranks = std::map<std::string, size_t, std::less<>>;

/// Each object of a call is compared with at most this many of its tool's `properties`.
constexpr size_t kMostPropertyLists = 256;

/// Names that have no rank come last, by their bytes.
std::pair<size_t, std::string> place_in(const Ranks& ranks, const std::string& name) {
  const auto found = ranks.find(name);
  return {found == ranks.end() ? SIZE_MAX : found->second, name};
}

void sort_keys(Json& object, const Ranks& ranks) {
  std::set<std::pair<size_t, std::string>> places;
  for (const auto& member : object.items()) places.insert(place_in(ranks, member.key()));
  Json sorted = Json::object();
  for (const auto& [rank, key] : places) sorted[key] = std::move(object[key]);
  object = std::move(sorted);
}

/// Orders a tool or a part of it, and adds each `properties` to `lists`, the outer ones first.
void order_keywords(Json& node, std::vector<Ranks>& lists) {
  static const Ranks kUsual = {{"type", 0},     {"name", 1},       {"description", 2},
                               {"function", 3}, {"parameters", 4}, {"properties", 5},
                               {"required", 6}};
  if (node.is_array()) {
    for (Json& item : node) order_keywords(item, lists);
  }
  if (!node.is_object()) return;
  sort_keys(node, kUsual);
  Ranks declared;
  for (const auto& [keyword, value] : node.items()) {
    if (keyword == "properties" && value.is_object()) {
      for (const auto& property : value.items()) declared.emplace(property.key(), declared.size());
      if (lists.size() < kMostPropertyLists) lists.push_back(declared);
      for (Json& schema : value) order_keywords(schema, lists);
    } else if (keyword == "required" && value.is_array()) {
      std::ranges::stable_sort(value.get_ref<Json::array_t&>(), {}, [&](const Json& name) {
        return place_in(declared, name.is_string() ? name.get<std::string>() : "");
      });
    } else {
      order_keywords(value, lists);
    }
  }
}

/// Each object takes the order of the first list that has the most of its keys.
void order_arguments(Json& value, const std::vector<Ranks>& lists) {
  if (!value.is_structured()) return;
  for (Json& part : value) order_arguments(part, lists);
  if (!value.is_object()) return;
  const auto known_keys = [&](const Ranks& list) {
    return std::ranges::count_if(value.get_ref<const Json::object_t&>(),
                                 [&](const auto& member) { return list.contains(member.first); });
  };
  static const Ranks kNone;
  const auto best = std::ranges::max_element(lists, {}, known_keys);
  sort_keys(value, best == lists.end() ? kNone : *best);
}

std::string name_of_tool(const Json& tool) {
  const Json& function = tool.contains("function") ? tool["function"] : tool;
  return function.contains("name") ? dump_json(function["name"]) : "";
}

}  // namespace

Conversation in_one_order(Conversation conversation) {
  std::map<std::string, std::vector<Ranks>> lists;  // By the tool's name, as JSON.
  Json tools = conversation.tools.empty() ? Json() : parse_json(conversation.tools, "`tools`");
  if (tools.is_array()) {
    std::ranges::stable_sort(tools.get_ref<Json::array_t&>(), {}, name_of_tool);
    for (Json& tool : tools) order_keywords(tool, lists[name_of_tool(tool)]);
    conversation.tools = dump_json(tools);
  }
  for (Message& message : conversation.messages) {
    for (ToolCall& call : message.tool_calls) {
      std::optional<Json> arguments = try_parse_json(call.arguments);
      if (!arguments) continue;
      order_arguments(*arguments, lists[dump_json(call.name)]);
      call.arguments = dump_json(*arguments);
    }
  }
  return conversation;
}

}  // namespace kvgraft::chat
