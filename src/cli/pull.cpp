#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "kvgraft/hub.h"

namespace kvgraft::cli {
namespace {

struct PullFlags {
  std::string name;
  std::string quant;
};

int pull(const PullFlags& flags, const Globals& globals) {
  std::string name = flags.name.empty() ? globals.options.model.name : flags.name;
  if (flags.name.empty() && !flags.quant.empty() && name == ModelOptions().name)
    name.erase(name.rfind(':'));
  const std::filesystem::path path =
      pull_model(name, {.quant = flags.quant, .verify = true, .cancel = globals.interrupted});
  if (globals.json) {
    print_json({{"path", path.string()}});
  } else {
    std::cout << path.string() << '\n';
  }
  return 0;
}

}  // namespace

Command pull_command() {
  return {"pull", "Download a model, convert it if need be, and print its path",
          "kvgraft pull HuggingFaceTB/SmolLM2-135M-Instruct --quant q8_0",
          [](CLI::App& app) -> Action {
            auto flags = std::make_shared<PullFlags>();
            app.add_option("name", flags->name,
                           "owner/name, owner/name:TYPE or a checkpoint's folder (default: -m)");
            app.add_option("--quant", flags->quant,
                           "Type of the weights (default q8_0); use it later as -m NAME:TYPE")
                ->type_name("TYPE");
            return [flags](const Globals& globals) { return pull(*flags, globals); };
          }};
}

}  // namespace kvgraft::cli
