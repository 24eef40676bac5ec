#pragma once

#include <string>
#include <vector>

#include "kvgraft/completion.h"

namespace kvgraft::server {

struct ServerOptions {
  std::string host = "127.0.0.1";       ///< Any but a loopback address needs `keys`.
  int port = 8080;                      ///< 0: any free one.
  int queue = 64;                       ///< Requests that may wait beyond `ModelOptions::parallel`.
  std::string alias;                    ///< The model's id. Empty: its hub name or its file's name.
  bool use_cache = true;                ///< False overrules every request.
  Sampling sampling;                    ///< For what a request leaves out.
  std::vector<std::string> keys;        ///< Each "KEY[:TENANT[:NAME[:ROLE]]]"; see docs/http.md.
  std::vector<std::string> hosts;       ///< Host names to accept on loopback, besides its own.
  std::vector<std::string> origins;     ///< Other web origins whose pages may call the API.
  bool allow_code = false;              ///< Run programs, in the sandbox, for `learn` and `ask`.
  bool samples_as_recommended = false;  ///< Each model's own advice fills in for `sampling`.
  std::string models_dir;  ///< A folder of GGUF files that requests may name, or empty.
  std::string teacher;     ///< As in LearnOptions.
  std::string teacher_model;
  std::string today;  ///< As in AskOptions.
};

}  // namespace kvgraft::server
