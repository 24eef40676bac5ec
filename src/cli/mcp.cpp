// The Model Context Protocol on standard input and output: JSON-RPC 2.0, one message a line.

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <span>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/line_reader.h"
#include "cli/mcp_tools.h"
#include "store/worker.h"

namespace kvgraft::cli {
namespace {

constexpr size_t kMaxMcpMessage = size_t{16} << 20;
constexpr uint64_t kMaxWaitingCalls = 64;
/// Newest first. In the first each request names its version, and the others agree on one by
/// `initialize`. Tools are the same in all.
constexpr std::array<std::string_view, 5> kMcpVersions = {"2026-07-28", "2025-11-25", "2025-06-18",
                                                          "2025-03-26", "2024-11-05"};
constexpr auto kHandshakeVersions = std::span(kMcpVersions).subspan<1>();

enum class RpcError : int16_t {
  Parse = -32700,
  InvalidRequest = -32600,
  UnknownMethod = -32601,
  InvalidParams = -32602,
  UnsupportedVersion = -32022,
};

/// A member of what may be no object at all; null if there is none.
Json member(const Json& json, const char* name) {
  return json.contains(name) ? json[name] : Json();
}

bool is_among(std::span<const std::string_view> versions, const Json& version) {
  return version.is_string() && std::ranges::count(versions, version.get<std::string>()) > 0;
}

Json server_info() { return {{"name", "kvgraft"}, {"version", version()}}; }

/// The result of a method that only describes the server, or null. Some clients ask for resources
/// and prompts although the capabilities offer none.
Json description_by(const Json& method) {
  if (method == "server/discover")
    return {{"supportedVersions", kMcpVersions}, {"capabilities", {{"tools", Json::object()}}}};
  if (method == "tools/list") return {{"tools", mcp_tools()}};
  if (method == "resources/list") return {{"resources", Json::array()}};
  if (method == "resources/templates/list") return {{"resourceTemplates", Json::array()}};
  if (method == "prompts/list") return {{"prompts", Json::array()}};
  return nullptr;
}

/// With the fields that the newest version asks of each result, and that older ones let pass.
Json completed(Json result) {
  result["resultType"] = "complete";
  result["_meta"]["io.modelcontextprotocol/serverInfo"] = server_info();
  return result;
}

/// Tools run in turn on a thread of their own, so pings and cancellations are heard meanwhile.
class McpServer {
 public:
  explicit McpServer(const Globals& globals) : globals_(globals), knowledge_(globals.options) {}

  /// Ends with the input, once the calls that it holds are answered.
  void run() {
    for (;;) {
      try {
        const auto line = read_line(kMaxMcpMessage, globals_.interrupted);
        if (!line) return;
        if (!trim(*line).empty()) handle(parse_json(*line, "the message"));
      } catch (const Error& error) {
        if (!error.is_bad_input()) throw;
        refuse(nullptr, RpcError::Parse, error.what());
      }
    }
  }

 private:
  void handle(const Json& message) {
    const Json id = member(message, "id");
    const Json method = member(message, "method");
    const Json params = member(message, "params");
    if (!method.is_string() || id.is_structured()) {
      if (message.contains("result") || message.contains("error")) return;  // We asked nothing.
      return refuse(id.is_primitive() ? id : Json(), RpcError::InvalidRequest,
                    "expected one object with a method");
    }
    if (method == "notifications/cancelled") return cancel(member(params, "requestId"));
    if (id.is_null()) return;  // A notification gets no reply.
    if (method == "initialize") return reply(id, introduction(member(params, "protocolVersion")));
    const Json wanted = member(member(params, "_meta"), "io.modelcontextprotocol/protocolVersion");
    if (!wanted.is_null() && !is_among(kMcpVersions, wanted)) {
      return send(id, "error",
                  {{"code", RpcError::UnsupportedVersion},
                   {"message", "this version of the protocol is not supported"},
                   {"data", {{"supported", kMcpVersions}, {"requested", wanted}}}});
    }
    if (method == "ping") return reply(id, Json::object());
    if (method == "tools/call") return enqueue(id, params);
    if (Json result = description_by(method); !result.is_null()) {
      result.update({{"ttlMs", 0}, {"cacheScope", "public"}});
      return reply(id, completed(std::move(result)));
    }
    refuse(id, RpcError::UnknownMethod, "there is no method " + excerpt(method.dump()));
  }

  static Json introduction(const Json& wanted) {
    const bool known = is_among(kHandshakeVersions, wanted);
    return {{"protocolVersion", known ? wanted : Json(kHandshakeVersions.front())},
            {"capabilities", {{"tools", Json::object()}}},
            {"serverInfo", server_info()}};
  }

  void enqueue(const Json& id, const Json& params) {
    const Json name = member(params, "name");
    if (std::ranges::none_of(mcp_tools(), [&](const Json& tool) { return tool["name"] == name; })) {
      return refuse(id, RpcError::InvalidParams, "there is no tool " + excerpt(name.dump()));
    }
    std::stop_source stop;
    {
      const std::scoped_lock lock(mutex_);
      pending_[id.dump()] = stop;
    }
    calls_.push(1, [this, id, name, arguments = member(params, "arguments"), stop]() mutable {
      const std::stop_callback on_signal(globals_.interrupted, [&] { stop.request_stop(); });
      const Json result = stop.stop_requested() ? Json() : call(name, arguments, stop.get_token());
      if (!stop.stop_requested()) reply(id, completed(result));
      const std::scoped_lock lock(mutex_);
      pending_.erase(id.dump());
    });
  }

  Json call(const std::string& name, const Json& arguments, const std::stop_token& stop) {
    const auto as_text = [](const std::string& text) {
      return Json::array({{{"type", "text"}, {"text", text}}});
    };
    try {
      const Json result = call_mcp_tool(
          knowledge_, name, arguments.is_null() ? Json::object() : arguments, {.cancel = stop});
      return {{"content", as_text(dump_json(result))},
              {"structuredContent", result},
              {"isError", false}};
    } catch (const std::exception& error) {
      return {{"content", as_text(error.what())}, {"isError", true}};
    }
  }

  void cancel(const Json& id) {
    const std::scoped_lock lock(mutex_);
    if (const auto call = pending_.find(id.dump()); call != pending_.end()) {
      call->second.request_stop();
    }
  }

  void reply(const Json& id, const Json& result) { send(id, "result", result); }

  void refuse(const Json& id, RpcError code, const std::string& why) {
    send(id, "error", {{"code", code}, {"message", why}});
  }

  void send(const Json& id, const char* kind, const Json& body) {
    const std::scoped_lock lock(mutex_);
    print_json({{"jsonrpc", "2.0"}, {"id", id}, {kind, body}});
    flush_output();
  }

  const Globals& globals_;
  Knowledge knowledge_;
  std::mutex mutex_;  ///< For `pending_` and standard output.
  std::map<std::string, std::stop_source> pending_;
  store::Worker calls_{kMaxWaitingCalls};
};

}  // namespace

Command mcp_command() {
  const auto setup = [](CLI::App& /*app*/) -> Action {
    return [](const Globals& globals) {
      McpServer(globals).run();
      return 0;
    };
  };
  return {"mcp", "Offer the knowledge to an agent, by the Model Context Protocol", "kvgraft mcp",
          setup};
}

}  // namespace kvgraft::cli
