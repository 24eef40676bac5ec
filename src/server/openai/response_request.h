#pragma once

#include <map>
#include <string>

#include "base/fields.h"
#include "kvgraft/chat.h"

namespace kvgraft::server {

/// A tool as the client knows it. The model sees each as a function with a name of its own.
struct ClientTool {
  std::string name;
  std::string name_space;
  bool is_custom = false;  ///< It takes free text, which the model writes as the argument `input`.
  /// If `name` is the tool's type, the field of its calls that holds their arguments.
  std::string holder;
};

/// The fields of a request to /v1/responses that decide its prompt.
struct ResponseRequest {
  ChatRequest chat;
  std::map<std::string, ClientTool> tools;  ///< By the name that the model sees.
};

ResponseRequest read_response_request(Fields& fields);

}  // namespace kvgraft::server
