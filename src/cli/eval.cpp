#include <fmt/format.h>

#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/records.h"
#include "cli/shared_flags.h"

namespace kvgraft::cli {
namespace {

struct EvalFlags {
  std::string file;
  bool explain = false;
  AskOptions options;
};

void print(const Evaluation& evaluation, bool explain) {
  constexpr size_t kShownBytes = 400;
  for (const auto& [question, expected, given] : evaluation.wrong) {
    std::cout << fmt::format(
        "wrong   {}\n  {} gave {}, and {}\n  It answered: {}\n", excerpt(question, kShownBytes),
        given.route.source->id, excerpt(*given.answer),
        expected.empty() ? "it had to be declined" : "not " + excerpt(expected),
        excerpt(given.restated.value_or(""), kShownBytes));
  }
  for (const auto& [question, expected, given] :
       explain ? evaluation.missed : std::vector<Evaluation::Mistake>()) {
    std::cout << "missed  " << excerpt(question, kShownBytes) << '\n';
    for (const std::string& step : given.route.explanation) std::cout << "  " << step << '\n';
  }
  std::cout << fmt::format("{} right, {} wrong, {} declined; {} of those had an answer\n",
                           evaluation.right, evaluation.wrong.size(), evaluation.declined,
                           evaluation.missed.size());
}

int eval(const Globals& globals, const EvalFlags& flags) {
  Knowledge knowledge(globals.options);
  Evaluation all;
  const auto ask_one = [&](const Task& task, auto /*all*/) {
    all += knowledge.eval(std::span(&task, 1), flags.options, {.cancel = globals.interrupted});
    return [] {};
  };
  const int status =
      for_each_record(globals, {.path = flags.file, .label = "evaluating", .handle = ask_one});
  globals.json ? print_json(all) : print(all, flags.explain);
  return status != 0 || all.wrong.empty() ? status : 1;
}

}  // namespace

Command eval_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<EvalFlags>();
    app.add_option("file", flags->file, "A task file; a question with no answer must be declined")
        ->required();
    app.add_flag("--explain", flags->explain,
                 "Also say why questions that have an answer were declined");
    add_today_flag(app, flags->options.today);
    return [flags](const Globals& globals) { return eval(globals, *flags); };
  };
  return {"eval", "Measure how well the deposits answer your own questions",
          "kvgraft eval examples/variants.jsonl", setup};
}

}  // namespace kvgraft::cli
