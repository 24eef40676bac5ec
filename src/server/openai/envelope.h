#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/stopwatch.h"
#include "server/openai/generation.h"

namespace kvgraft::server {

/// Wraps a reply's choices, made one after another, as one object or as a stream of chunks.
class Envelope {
 public:
  enum class Kind { Chat, Text };

  /// `visit` and `generation` must outlive this.
  Envelope(const Visit& visit, const Generation& generation, Kind kind, Model model);

  bool is_stream() const { return generation_.streaming.enabled; }

  /// The request for the current choice, with callbacks that time it and keep a stream alive.
  Request watched(Request request, size_t prompt_tokens);

  /// Keeps a stream alive while `done` of the prompt's `total` tokens are through.
  void wait(size_t done, std::optional<size_t> total);

  /// Streams a part of the current choice. Without a stream this does nothing.
  void send(const Json& part);

  /// Ends the current choice with all of it, or in a stream with its last part. `facts` are further
  /// fields that describe it.
  void close(Json choice, const Completion& completion, const Json& facts = Json::object());

  HttpReply finish();

 private:
  Json indexed(const Json& choice) const;
  void send_chunk(const Json& choices, const Json& fields) const;

  const Visit& visit_;
  const Generation& generation_;
  Kind kind_;
  Model model_;
  Json header_;
  Json choices_ = Json::array();
  Json first_facts_;
  Usage usage_;
  int index_ = 0;

  Stopwatch since_start_;
  Stopwatch since_first_token_;
  size_t tokens_ = 0;  ///< Of the current choice.
};

}  // namespace kvgraft::server
