#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/size.h"
#include "cli/commands.h"
#include "kvgraft/hub.h"

namespace kvgraft::cli {
namespace {

struct ModelsFlags {
  std::string verb;
  std::vector<std::string> names;
};

void print_model(const PulledModel& model, const Globals& globals, std::string_view lead) {
  if (globals.json) {
    print_json({{"name", model.name}, {"path", model.path.string()}, {"bytes", model.bytes}});
  } else {
    std::cout << fmt::format("{}{:>10}  {}\n", lead, format_size(model.bytes), model.name);
  }
}

int models(const ModelsFlags& flags, const Globals& globals) {
  if (flags.verb.empty()) {
    for (const PulledModel& model : pulled_models()) print_model(model, globals, "");
  } else if (flags.names.empty()) {
    fail(ErrorKind::InvalidInput, "models rm needs a name that `kvgraft models` lists");
  }
  for (const std::string& name : flags.names) {
    print_model(remove_model(name, {.cancel = globals.interrupted}), globals, "removed ");
  }
  return 0;
}

}  // namespace

Command models_command() {
  const auto setup = [](CLI::App& app) -> Action {
    auto flags = std::make_shared<ModelsFlags>();
    app.add_option("verb", flags->verb, "rm, to remove models")->check(CLI::IsMember({"rm"}));
    app.add_option("name", flags->names, "Their names, as listed");
    return [flags](const Globals& globals) { return models(*flags, globals); };
  };
  return {"models", "List the pulled models, or remove some",
          "kvgraft models rm HuggingFaceTB/SmolLM2-1.7B-Instruct:q4_k_m", setup};
}

}  // namespace kvgraft::cli
