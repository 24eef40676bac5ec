// The Model Context Protocol on standard input and output: JSON-RPC 2.0, one message a line.

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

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
/// Oldest first. What we use of the protocol is the same in all.
constexpr std::array<std::string_view, 4> kMcpVersions = {"2024-11-05", "2025-03-26", "2025-06-18",
                                                          "2025-11-25"};

enum class RpcError : int16_t {
  Parse = -32700,
  InvalidRequest = -32600,
  UnknownMethod = -32601,
  InvalidParams = -32602,
};

/// A member of what may be no object at all; null if there is none.
Json member(const Json& json, const char* name) {
  return json.contains(name) ? json[name] : Json();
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
    if (method == "ping") return reply(id, Json::object());
    if (method == "tools/list") return reply(id, {{"tools", mcp_tools()}});
    if (method == "tools/call") return enqueue(id, params);
    refuse(id, RpcError::UnknownMethod, "there is no method " + excerpt(method.dump()));
  }

  static Json introduction(const Json& wanted) {
    const bool known =
        wanted.is_string() && std::ranges::count(kMcpVersions, wanted.get<std::string>()) > 0;
    return {{"protocolVersion", known ? wanted : Json(kMcpVersions.back())},
            {"capabilities", {{"tools", Json::object()}}},
            {"serverInfo", {{"name", "kvgraft"}, {"version", version()}}}};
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
      if (!stop.stop_requested()) reply(id, result);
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
