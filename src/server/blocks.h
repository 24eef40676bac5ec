#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/stopwatch.h"
#include "kvgraft/chat.h"
#include "server/routes.h"

namespace kvgraft::server {

/// A stretch of reasoning, a stretch of content, or one call.
struct Block {
  enum class Kind { Reasoning, Content, Call };

  Kind kind;
  std::string text;  ///< For a call, its arguments.
  std::string call_id;
  std::string name;
};

/// Runs a turn for a protocol whose reply is a list of blocks, which a stream opens, grows and
/// closes with typed events. The hooks are called with or without a stream.
class BlockWriter {
 public:
  BlockWriter(const Visit& visit, bool is_stream) : visit_(visit), is_stream_(is_stream) {}
  virtual ~BlockWriter() = default;

  /// A failure before the stream has begun is thrown; a later one is its last event.
  HttpReply run(const Model& model, const ChatTurn& turn, Request settings);

 protected:
  virtual void begin() = 0;
  /// Clients that ignore SSE comments give up on a stream with no events.
  virtual void keep_alive() = 0;
  /// These concern the last block, which is opened empty.
  virtual void open(const Block& block) = 0;
  virtual void grow(const Block& block, std::string_view text) = 0;
  virtual void close(const Block& block) = 0;
  /// The whole reply, or a stream's last event. `facts` are our own further fields.
  /// `is_context_full` tells a reply that the context cut short from one that met its own limit.
  virtual Json finish(const ChatResult& result, bool is_context_full, const Json& facts) = 0;
  virtual Json fail(const std::exception& error) = 0;

  /// Streams an event, which has its name in `type`.
  void send(const Json& event);
  /// Calls `begin` unless it has been called.
  void ensure_begun();
  HttpReply reply(const Json& json) const;

  bool is_stream() const { return is_stream_; }
  size_t last_index() const { return blocks_.size() - 1; }
  /// The block that is still growing, or null.
  const Block* open_block() const { return is_open_ ? &blocks_.back() : nullptr; }

 private:
  void add(Block piece);
  void close_last();

  const Visit& visit_;
  bool is_stream_;
  bool has_begun_ = false;
  bool is_open_ = false;
  std::vector<Block> blocks_;
  Stopwatch silence_;
};

}  // namespace kvgraft::server
