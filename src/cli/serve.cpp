#include <malloc.h>

#include <fstream>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/sampling_flags.h"
#include "cli/shared_flags.h"
#include "server/server.h"

namespace kvgraft::cli {
namespace {

struct ServeFlags {
  server::ServerOptions server;
  int parallel = 4;
  int max_models = 0;
  std::string hot = "256M";
  std::string remote;
  std::string key_file;
};

void add_keys_from_file(const std::string& path, std::string_view encoding,
                        std::vector<std::string>& keys) {
  std::ifstream file(path, std::ios::binary);
  const std::string text =
      decode_text(std::string(std::istreambuf_iterator<char>(file), {}), encoding);
  const size_t before = keys.size();
  for (const std::string_view line : split_lines(text)) {
    if (!trim(line).empty() && !trim(line).starts_with('#')) keys.emplace_back(trim(line));
  }
  if (keys.size() == before) fail(ErrorKind::InvalidInput, "cannot read any key from {}", path);
}

int serve(ServeFlags flags, const Globals& globals) {
#ifdef M_ARENA_MAX
  // glibc would spread the requests' threads over eight heaps a core, each keeping its own peak.
  mallopt(M_ARENA_MAX, 2);
#endif
  Options options = globals.options;
  options.model.parallel = flags.parallel;
  options.max_models = flags.max_models;
  // As in llama-server, so that a folder of models cannot fill the memory.
  if (flags.max_models == 0 && !flags.server.models_dir.empty()) options.max_models = 4;
  options.store.hot_bytes = parse_size(flags.hot);
  options.store.remote = flags.remote;
  if (!flags.key_file.empty())
    add_keys_from_file(flags.key_file, globals.encoding, flags.server.keys);

  server::serve(options, flags.server, globals.interrupted, [&](const std::string& url) {
    if (globals.json) return print_json({{"url", url}});
    std::cout << fmt::format("serving on {0} (base URL for clients: {0}/v1)\n", url) << std::flush;
  });
  return 0;
}

void add_access_flags(CLI::App& app, ServeFlags& flags) {
  server::ServerOptions& server = flags.server;
  CLI::App& group = *app.add_option_group("Access");
  group
      .add_option("--api-key", server.keys,
                  "Admit this key; ROLE is curate or ask; may be repeated")
      ->envname("KVGRAFT_API_KEY")
      ->type_name("KEY[:TENANT[:NAME[:ROLE]]]")
      ->delimiter(',');
  group.add_option("--api-key-file", flags.key_file, "Read such keys from a file, one a line")
      ->type_name("FILE")
      ->check(CLI::ExistingFile.description(""));
  group.add_option("--allow-host", server.hosts, "Answer to this host name too, as behind a proxy")
      ->type_name("NAME");
  group.add_option("--allow-origin", server.origins, "Let web pages from here call the API")
      ->type_name("URL");
  group.add_flag("--allow-code", server.allow_code, "Let learn and ask run programs, sandboxed");
}

Action set_up_serve(CLI::App& app) {
  const auto flags = std::make_shared<ServeFlags>();
  server::ServerOptions& server = flags->server;
  const auto add_number = [&app](const char* name, int& value, int least, int most,
                                 const char* help) {
    app.add_option(name, value, help)
        ->check(CLI::Range(least, most).description(""))
        ->capture_default_str();
  };
  app.add_option("--host", server.host, "Address; any but loopback needs a key")
      ->capture_default_str();
  add_number("--port", server.port, 0, 65535, "Port; 0 takes a free one");
  add_number("--parallel", flags->parallel, 1, 256, "Requests computed together");
  add_number("--queue", server.queue, 0, 1024, "Further requests that may wait");
  app.add_option("--hot", flags->hot, "Cap on recently used state kept in memory")
      ->type_name("SIZE")
      ->capture_default_str();
  app.add_flag("!--no-cache", server.use_cache, "Read and write no state for any prompt");
  app.add_option("--remote", flags->remote, "Share state through s3://bucket/prefix")
      ->type_name("URL");
  app.add_option("-a,--alias", server.alias, "The model's id in the API")->type_name("NAME");
  app.add_option("--models-max", flags->max_models,
                 "Serve any pulled model, and keep this many loaded")
      ->check(CLI::Range(1, 256).description(""));
  app.add_option("--models-dir", server.models_dir, "Serve the GGUF files in this folder too")
      ->type_name("DIR")
      ->check(CLI::ExistingDirectory.description(""));
  add_teacher_flags(app, server.teacher, server.teacher_model, "to solve what the model cannot");
  add_today_flag(app, server.today);
  add_access_flags(app, *flags);
  add_sampling_flags(app, "Sampling, where a request is silent", server.sampling,
                     server.samples_as_recommended);
  return [flags](const Globals& globals) { return serve(*flags, globals); };
}

}  // namespace

Command serve_command() {
  return {.name = "serve",
          .summary = "Serve OpenAI's and Anthropic's APIs, the knowledge and a web page",
          .example = "kvgraft serve --port 8080",
          .setup = set_up_serve};
}

}  // namespace kvgraft::cli
