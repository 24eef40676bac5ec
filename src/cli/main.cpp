#include <algorithm>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <map>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "library/entry.h"

namespace kvgraft::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

void add_global_flags(CLI::App& app, Globals& globals) {
  constexpr const char* kGroup = "Options of every command";
  Options& options = globals.options;
  app.add_option("-m,--model", options.model.name, "GGUF file or Hugging Face name")
      ->envname("KVGRAFT_MODEL")
      ->capture_default_str()
      ->group(kGroup);
  app.add_option("--judge", options.judge, "Model that reads other words, or none (default: -m)")
      ->envname("KVGRAFT_JUDGE")
      ->type_name("NAME")
      ->group(kGroup);
  app.add_option("--embedder", options.embedder, "Model that finds by meaning, or none")
      ->envname("KVGRAFT_EMBEDDER")
      ->capture_default_str()
      ->group(kGroup);
  app.add_option("--reranker", options.reranker, "Model that reorders what was found, or none")
      ->envname("KVGRAFT_RERANKER")
      ->capture_default_str()
      ->group(kGroup);
  app.add_option("--store", options.store.dir, "Folder of state and knowledge")
      ->envname("KVGRAFT_STORE")
      ->type_name("DIR")
      ->group(kGroup);
  app.add_option_function<std::string>(
         "--budget",
         [&options](const std::string& text) { options.store.budget = parse_size(text); },
         "Cap on stored state, as 500M or 20G; the store remembers it (at first 10G)")
      ->envname("KVGRAFT_BUDGET")
      ->type_name("SIZE")
      ->group(kGroup);
  app.add_option("-t,--threads", options.model.threads, "Threads (default: one for each core)")
      ->group(kGroup);
  app.add_option("-c,--ctx-size", options.model.context, "Context size in tokens")->group(kGroup);
  app.add_option("--gpu-layers", options.model.gpu_layers, "Layers to run on the GPU (also -ngl)")
      ->group(kGroup);
  app.add_option_function<std::string>(
         "--device",
         [&options](const std::string& name) {
           using enum DeviceKind;
           options.model.device = name == "cuda" ? Cuda : name == "opencl" ? OpenCl : Cpu;
         },
         "Where our own kernels run (default cpu)")
      ->check(CLI::IsMember({"cpu", "cuda", "opencl"}))
      ->group(kGroup);
  app.add_option("--device-layers", options.model.device_layers,
                 "Layers to run there, and not on the CPU (default: as many as fit)")
      ->type_name("N")
      ->group(kGroup);
  const auto add_cache_type = [&](const char* name, CacheType& type, const char* description) {
    const auto set = [&type](const std::string& text) {
      type = text == "f16" ? CacheType::F16 : CacheType::Q8_0;
    };
    app.add_option_function<std::string>(name, set, description)
        ->check(CLI::IsMember({"f16", "q8_0"}))
        ->group(kGroup);
  };
  add_cache_type("--cache-type-k", options.model.cache_type_k, "Type of cached keys (also -ctk)");
  add_cache_type("--cache-type-v", options.model.cache_type_v, "Type of cached values (also -ctv)");
  app.add_option("--draft-model", options.model.draft_model, "Smaller model that proposes tokens")
      ->type_name("NAME")
      ->group(kGroup);
  app.add_option("--tenant", options.tenant, "Keep state and knowledge apart under this name")
      ->group(kGroup);
  app.add_option("--by", options.by, "Who makes a change (default: the login name)")
      ->envname("KVGRAFT_BY")
      ->type_name("NAME")
      ->group(kGroup);
  app.add_option("--encoding", globals.encoding, "Of text files, as windows-1251 (default: guess)")
      ->each([](const std::string& name) { to_utf8("", name); })  // Refuses an unknown one.
      ->type_name("NAME")
      ->group(kGroup);
  app.add_flag("--json", globals.json, "Print results as JSON")->group(kGroup);
}

// The arguments, last first as CLI11 takes them. It would read llama.cpp's -ngl as -n. Flags that
// stand before the command are moved behind it; `any_command` tells which of them take a value.
std::vector<std::string> arguments(int argc, char** argv, const CLI::App& any_command) {
  std::vector<std::string> list(argv + 1, argv + argc);
  std::ranges::replace(list, std::string("-ngl"), std::string("--gpu-layers"));
  std::ranges::replace(list, std::string("-ctk"), std::string("--cache-type-k"));
  std::ranges::replace(list, std::string("-ctv"), std::string("--cache-type-v"));
  auto command = list.begin();
  while (command != list.end() && command->starts_with('-')) {
    const CLI::Option* flag = any_command.get_option_no_throw(*command++);
    if (flag != nullptr && flag->get_expected_min() > 0 && command != list.end()) ++command;
  }
  if (command != list.end()) std::rotate(list.begin(), command, command + 1);
  std::ranges::reverse(list);
  return list;
}

// How many letters must be added, dropped or changed to turn one word into the other.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t changed = diagonal + (letter != to[at - 1]);
      diagonal = std::exchange(row[at], std::min({changed, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

void require_command(const std::string& typed) {
  const auto distance = [word = fold_case(excerpt(typed))](const Command& command) {
    return edit_distance(word, command.name);
  };
  const Command nearest = std::ranges::min(all_commands(), {}, distance);
  if (nearest.name == typed) return;
  const bool is_near = distance(nearest) <= (nearest.name.size() + 1) / 2;
  fail(ErrorKind::InvalidInput, "there is no command '{}'{}", excerpt(typed),
       is_near ? fmt::format("; did you mean '{}'?", nearest.name) : " (see --help)");
}

int run(int argc, char** argv) {
  Globals globals;
  globals.interrupted = watch_for_interrupt();
  CLI::App app("Exact KV-cache grafting for local language models.", "kvgraft");
  app.set_version_flag("--version", "kvgraft " + std::string(version()));
  app.footer("kvgraft COMMAND --help lists its flags, among them -m, --store and --json.");
  app.require_subcommand(0, 1);

  std::map<const CLI::App*, Action> actions;
  for (const Command& command : all_commands()) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    parser->footer("Example: " + command.example);
    actions[parser] = command.setup(*parser);
    add_global_flags(*parser, globals);
  }

  try {
    std::vector<std::string> list = arguments(argc, argv, *app.get_subcommand("status"));
    if (!list.empty() && !list.back().starts_with('-')) require_command(list.back());
    app.parse(list);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw Error(ErrorKind::InvalidInput, std::string(error.what()) + " (see --help)");
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kBadInput;
  }
  if (!globals.options.by.empty()) knowledge::author_called(globals.options.by);  // Or refuses it.
  // Unless told otherwise, llama.cpp starts every Vulkan driver, which takes tens of megabytes.
  if (globals.options.model.gpu_layers == 0) ::setenv("GGML_DISABLE_VULKAN", "1", 0);
  const int status = actions.at(app.get_subcommands().front())(globals);
  flush_output();
  return status;
}

}  // namespace
}  // namespace kvgraft::cli

int main(int argc, char** argv) {
  namespace cli = kvgraft::cli;
  try {
    return cli::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kvgraft: error: " << error.what() << '\n';
    const auto* ours = dynamic_cast<const kvgraft::Error*>(&error);
    return ours != nullptr && ours->is_bad_input() ? cli::kBadInput : cli::kFailed;
  }
}
