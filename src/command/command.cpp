#include "command/command.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "base/error.h"
#include "base/json.h"

namespace kvgraft::cli {

std::vector<std::string> arguments_of(int argc, char** argv) {
  std::vector<std::string> list(argv + 1, argv + argc);
  std::ranges::replace(list, std::string("-ngl"), std::string("--gpu-layers"));
  std::ranges::replace(list, std::string("-ctk"), std::string("--cache-type-k"));
  std::ranges::replace(list, std::string("-ctv"), std::string("--cache-type-v"));
  return list;
}

std::optional<int> parse(CLI::App& app, std::vector<std::string> arguments) try {
  std::ranges::reverse(arguments);
  app.parse(arguments);
  return std::nullopt;
} catch (const CLI::Success& request) {
  return app.exit(request);
} catch (const CLI::ParseError& error) {
  throw Error(ErrorKind::InvalidInput, std::string(error.what()) + " (see --help)");
}

int perform(const Action& action, const Globals& globals) {
  // Unless told otherwise, llama.cpp starts every Vulkan driver, which takes tens of megabytes.
  if (globals.options.model.gpu_layers == 0) ::setenv("GGML_DISABLE_VULKAN", "1", 0);
  const int status = action(globals);
  flush_output();
  return status;
}

int exit_code_of(const std::function<int()>& main) try {
  return main();
} catch (const std::exception& error) {
  std::cerr << "kvgraft: error: " << error.what() << '\n';
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr && ours->is_bad_input() ? kBadInput : kFailed;
}

void print_json(const Json& json) { std::cout << dump_json(json) << '\n' << std::flush; }

void flush_output() {
  if (!std::cout.flush()) fail(ErrorKind::Io, "cannot write to standard output");
}

}  // namespace kvgraft::cli
