#include "command/flags.h"

#include <algorithm>

#include "base/size.h"
#include "base/text.h"

namespace kvgraft::cli {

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

CLI::Option* add_teacher_flags(CLI::App& app, std::string& teacher, std::string& model,
                               const std::string& purpose) {
  CLI::Option* flag =
      app.add_option("--teacher", teacher, "Larger model, or OpenAI-compatible URL, " + purpose)
          ->type_name("MODEL_OR_URL");
  app.add_option("--teacher-model", model, "Model to ask that URL for");
  return flag;
}

CLI::Option* add_reasoning_flag(CLI::App& app, std::string& reasoning) {
  return app
      .add_option("--reasoning", reasoning,
                  "Whether the solver thinks first (default auto: after its first try)")
      ->check(CLI::IsMember({"on", "off", "auto"}));
}

void add_parallel_flag(CLI::App& app, int& parallel) {
  app.add_option("--parallel", parallel, "Tries computed together (default: all, or 1 on a GPU)")
      ->check(CLI::Range(1, 256));
}

ModelOptions with_room_for(ModelOptions model, int parallel, int tries, size_t tokens) {
  // A slot takes the CPU's memory as it fills, but a GPU's at once.
  const bool is_on_cpu = model.gpu_layers == 0 && model.device == DeviceKind::Cpu;
  model.parallel = parallel > 0 ? parallel : is_on_cpu ? std::clamp(tries, 1, 8) : 1;
  model.longest_reply = tokens;
  return model;
}

}  // namespace kvgraft::cli
