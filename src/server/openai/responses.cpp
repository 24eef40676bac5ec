// POST /v1/responses

#include <climits>
#include <ctime>

#include "server/blocks.h"
#include "server/openai/response_request.h"
#include "server/settings.h"

namespace kvgraft::server {
namespace {

class ResponseWriter : public BlockWriter {
 public:
  ResponseWriter(const Visit& visit, bool is_stream, Json response,
                 std::map<std::string, ClientTool> tools)
      : BlockWriter(visit, is_stream), response_(std::move(response)), tools_(std::move(tools)) {}

  /// A stream that has only the failure.
  HttpReply refuse(const std::exception& error) {
    ensure_begun();
    return reply(fail(error));
  }

 private:
  ClientTool tool_of(const Block& call) const {
    return tools_.contains(call.name) ? tools_.at(call.name) : ClientTool{call.name};
  }

  /// A call's arguments, or the free text that they stand for.
  std::string payload_of(const Block& call) const {
    if (!tool_of(call).is_custom || call.text.empty()) return call.text;
    const Json input = Json::parse(call.text).value("input", Json());
    return input.is_string() ? input.get<std::string>() : call.text;
  }

  static Json part_of(const Block& block) {
    if (block.kind == Block::Kind::Reasoning)
      return {{"type", "reasoning_text"}, {"text", block.text}};
    return {{"type", "output_text"},
            {"text", block.text},
            {"annotations", Json::array()},
            {"logprobs", Json::array()}};
  }

  Json item_of(const Block& block, const char* status) const {
    Json item = {{"id", item_id_}, {"status", status}};
    const Json content = block.text.empty() ? Json::array() : Json::array({part_of(block)});
    if (block.kind == Block::Kind::Reasoning) {
      item.update({{"type", "reasoning"}, {"summary", Json::array()}, {"content", content}});
    } else if (block.kind == Block::Kind::Content) {
      item.update({{"type", "message"}, {"role", "assistant"}, {"content", content}});
    } else if (const ClientTool tool = tool_of(block); !tool.holder.empty()) {
      item.update({{"type", tool.name + "_call"},
                   {"call_id", block.call_id},
                   {tool.holder, block.text.empty() ? Json::object() : Json::parse(block.text)}});
    } else {
      item.update({{"type", tool.is_custom ? "custom_tool_call" : "function_call"},
                   {"call_id", block.call_id},
                   {"name", tool.name},
                   {tool.is_custom ? "input" : "arguments", payload_of(block)}});
      if (!tool.name_space.empty()) item["namespace"] = tool.name_space;
    }
    return item;
  }

  Json event(const std::string& type, const Json& fields) {
    Json json = {{"type", "response." + type}, {"sequence_number", sequence_++}};
    json.update(fields);
    return json;
  }

  /// An event about the text of the last block.
  void send_part(const Block& block, const std::string& type, Json fields) {
    if (!tool_of(block).holder.empty()) return;  // A typed tool's call comes only whole.
    fields.update({{"item_id", item_id_}, {"output_index", last_index()}});
    if (block.kind != Block::Kind::Call) fields["content_index"] = 0;
    if (type.starts_with("output_text")) fields["logprobs"] = Json::array();
    send(event(type, fields));
  }

  std::string text_event(const Block& block) const {
    if (block.kind == Block::Kind::Content) return "output_text";
    if (block.kind == Block::Kind::Reasoning) return "reasoning_text";
    return tool_of(block).is_custom ? "custom_tool_call_input" : "function_call_arguments";
  }

  void begin() override {
    send(event("created", {{"response", response_}}));
    keep_alive();
  }

  /// OpenAI's Node SDK takes this event's `output` for the whole reply so far.
  void keep_alive() override {
    response_["output"] = output_;
    if (const Block* block = open_block())
      response_["output"].push_back(item_of(*block, "in_progress"));
    send(event("in_progress", {{"response", response_}}));
  }

  void open(const Block& block) override {
    const bool is_call = block.kind == Block::Kind::Call;
    item_id_ = random_id(is_call ? "fc_" : block.kind == Block::Kind::Content ? "msg_" : "rs_");
    send(event("output_item.added",
               {{"output_index", last_index()}, {"item", item_of(block, "in_progress")}}));
    if (!is_call) send_part(block, "content_part.added", {{"part", part_of(block)}});
  }

  void grow(const Block& block, std::string_view text) override {
    const std::string delta =
        block.kind == Block::Kind::Call ? payload_of(block) : std::string(text);
    send_part(block, text_event(block) + ".delta", {{"delta", delta}});
  }

  void close(const Block& block) override {
    const Json& item = output_.emplace_back(item_of(block, "completed"));
    if (block.kind == Block::Kind::Call) {
      const char* field = item.contains("input") ? "input" : "arguments";
      send_part(block, text_event(block) + ".done",
                {{field, payload_of(block)}, {"name", tool_of(block).name}});
    } else {
      send_part(block, text_event(block) + ".done", {{"text", block.text}});
      send_part(block, "content_part.done", {{"part", part_of(block)}});
    }
    send(event("output_item.done", {{"output_index", last_index()}, {"item", item}}));
  }

  Json finish(const ChatResult& result, bool is_context_full, const Json& facts) override {
    const Usage& usage = result.completion.usage;
    response_["usage"] = {
        {"input_tokens", usage.prompt_tokens},
        {"input_tokens_details",
         {{"cached_tokens", usage.grafted_tokens}, {"cache_write_tokens", 0}}},
        {"output_tokens", usage.decoded_tokens},
        {"output_tokens_details", {{"reasoning_tokens", result.reasoning_tokens}}},
        {"total_tokens", usage.prompt_tokens + usage.decoded_tokens}};
    response_.update(facts);
    if (result.completion.finish != Finish::Length) return conclude("completed");
    if (is_context_full) {
      return fail(Error(ErrorKind::ContextOverflow, "the reply has filled the context (see -c)"));
    }
    response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    return conclude("incomplete");
  }

  Json fail(const std::exception& error) override {
    const HttpError http = classify(error);
    response_["error"] = {{"code", http.status() < 500 ? http.code() : "server_error"},
                          {"message", http.what()}};
    return conclude("failed");
  }

  Json conclude(const char* status) {
    response_["status"] = status;
    response_["output"] = output_;
    return is_stream() ? event(status, {{"response", response_}}) : response_;
  }

  Json response_;
  Json output_ = Json::array();
  std::map<std::string, ClientTool> tools_;
  std::string item_id_;
  size_t sequence_ = 0;
};

/// A response before it has any output. It does not repeat the tools and the instructions, since a
/// stream sends it once a second.
Json empty_response(const Json& body, const Model& model, const ChatRequest& chat) {
  return {{"id", random_id("resp_")},
          {"object", "response"},
          {"created_at", std::time(nullptr)},
          {"status", "in_progress"},
          {"model", model.id},
          {"output", Json::array()},
          {"error", nullptr},
          {"incomplete_details", nullptr},
          {"parallel_tool_calls", chat.parallel_calls},
          {"tool_choice",
           body.value("tool_choice", Json()).is_null() ? Json("auto") : body["tool_choice"]},
          {"tools", Json::array()},
          {"metadata", body.value("metadata", Json())},
          {"store", false},
          {"usage", nullptr}};
}

}  // namespace

HttpReply create_response(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const Model model = visit.plain_model(fields);
  Request settings = read_settings(fields, visit, *model.runtime, "stop");
  settings.max_tokens =
      static_cast<int>(fields.integer("max_output_tokens", 0, INT_MAX).value_or(-1));
  const bool is_stream = fields.flag("stream").value_or(false);
  ResponseRequest request = read_response_request(fields);
  fields.refuse_the_rest();

  ResponseWriter writer(visit, is_stream, empty_response(body, model, request.chat),
                        std::move(request.tools));
  try {
    const ChatTurn turn =
        prepare_turn(*model.runtime, std::move(request.chat), {"input", "text.format"});
    return writer.run(model, turn, std::move(settings));
  } catch (const Error& error) {
    // Codex knows an overflow only as a stream's failure.
    if (!is_stream || error.kind() != ErrorKind::ContextOverflow) throw;
    return writer.refuse(error);
  }
}

}  // namespace kvgraft::server
