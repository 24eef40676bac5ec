// The commands that answer from the knowledge: ask, route and call.

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/provenance.h"
#include "cli/records.h"
#include "cli/shared_flags.h"
#include "tables/rows.h"

namespace kvgraft::cli {
namespace {

struct AskFlags {
  std::optional<std::string> question;
  std::string batch;
  bool explain = false;
  bool csv = false;
  AskOptions options;
};

using Printer = std::function<void()>;

void add_question_flags(CLI::App& app, AskFlags& flags) {
  CLI::Option* question = app.add_option("question", flags.question, "The question");
  app.add_option("--batch", flags.batch, "A task file, of which only the questions are read")
      ->type_name("FILE")
      ->excludes(question);
  app.add_flag("--explain", flags.explain, "Show each step that led to the result");
  add_within_flag(app, flags.options.within);
  add_today_flag(app, flags.options.today);
}

int for_each_question(const Globals& globals, const AskFlags& flags, const std::string& label,
                      const std::function<Printer(const std::string&)>& handle) {
  if (flags.batch.empty()) {
    if (!flags.question) fail(ErrorKind::InvalidInput, "give a question, or --batch FILE");
    handle (*flags.question)();
    throw_if_cancelled(globals.interrupted);
    return 0;
  }
  // A bad record gets a line too, so that the results stay in step with the questions.
  const auto print_error = [&](size_t line, const std::string& error) {
    if (globals.json) return print_json({{"line", line}, {"error", error}});
    std::cout << "error\t" << error << '\n';
  };
  return for_each_record(
      globals, {.path = flags.batch,
                .label = label,
                .questions_only = true,
                .handle = [&](const Task& task, auto /*all*/) { return handle(task.question); },
                .on_bad = print_error});
}

/// Prints `result` as JSON, with its explanation only if that was asked for.
void print_result(Json result, const AskFlags& flags) {
  if (!flags.explain) result.erase("explanation");
  print_json(result);
}

void print_steps(const Route& route, const AskFlags& flags) {
  if (!flags.explain) return;
  std::cout.flush();
  for (const std::string& step : route.explanation) std::cerr << "  " << step << '\n';
}

/// Standard output gets nothing but the table. An answer that has no rows is its one cell.
void print_csv(const Answer& answer) {
  std::string_view text = answer.completion.text;
  if (answer.answer) {
    std::cout << (answer.rows
                      ? knowledge::csv_of(answer.columns, *answer.rows)
                      : knowledge::csv_of(std::array{std::string("answer")}, {{*answer.answer}}));
    if (text.ends_with(*answer.answer)) text.remove_suffix(answer.answer->size());
  }
  if (!trim(text).empty()) std::cerr << trim(text) << '\n';
}

CLI::Option* add_csv_flag(CLI::App& app, AskFlags& flags) {
  return app.add_flag("--csv", flags.csv, "Print a query's rows under their header, as CSV");
}

/// What a script reads keeps one form, whatever a terminal shows.
AskOptions options_for(const Globals& globals, const AskFlags& flags) {
  if (flags.csv && globals.json) fail(ErrorKind::InvalidInput, "give --csv or --json, not both");
  AskOptions options = flags.options;
  options.aligns_rows = !flags.csv && !globals.json && ::isatty(STDOUT_FILENO) != 0;
  return options;
}

void print_answer(const Answer& answer, const AskFlags& flags) {
  if (flags.csv) {
    print_csv(answer);
    print_provenance(answer, flags.options.via);
  } else if (flags.batch.empty()) {
    if (!answer.completion.text.ends_with('\n')) std::cout << '\n';
    print_provenance(answer, flags.options.via);
  } else {
    std::cout << fmt::format("{}\t{}\t{}\t{}\n", to_string(answer.basis),
                             citation(answer.route.source),
                             collapse_spaces(answer.answer.value_or("-")),
                             collapse_spaces(answer.restated.value_or("-")))
              << std::flush;
    print_notes(answer.notes);
  }
  print_steps(answer.route, flags);
}

int ask(const Globals& globals, const AskFlags& flags) {
  Knowledge knowledge(globals.options);
  AskOptions options = options_for(globals, flags);
  if (!globals.json && !flags.csv && flags.batch.empty()) {
    options.on_text = [](std::string_view text) { std::cout << text << std::flush; };
  }
  return for_each_question(globals, flags, "asking", [&](const std::string& question) -> Printer {
    return [&, answer = knowledge.ask(question, options, {.cancel = globals.interrupted})] {
      globals.json ? print_result(answer, flags) : print_answer(answer, flags);
    };
  });
}

int route(const Globals& globals, const AskFlags& flags) {
  Knowledge knowledge(globals.options);
  return for_each_question(globals, flags, "routing", [&](const std::string& question) -> Printer {
    return [&, chosen = knowledge.route(question, {.cancel = globals.interrupted}, flags.options)] {
      if (globals.json) return print_result(chosen, flags);
      if (!flags.batch.empty()) {
        std::cout << citation(chosen.source) << '\n';
      } else if (chosen.source) {
        std::cout << citation(chosen.source) << "\n\n" << trim(chosen.source->text) << '\n';
        if (!chosen.source->caution.empty()) std::cerr << chosen.source->caution << '\n';
      } else if (chosen.nearest) {
        std::cout << "the nearest deposit, " << citation(chosen.nearest) << ", does not fit\n";
      } else {
        std::cout << "nothing in the library is relevant\n";
      }
      print_steps(chosen, flags);
    };
  });
}

struct CallFlags : AskFlags {
  std::string id;
  std::vector<std::string> arguments;
};

int call(const Globals& globals, const CallFlags& flags) {
  Json arguments = Json::object();
  for (const std::string& argument : flags.arguments) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos)
      fail(ErrorKind::InvalidInput, "give '{}' as NAME=VALUE", excerpt(argument));
    const std::string name = repair_utf8(argument.substr(0, equals));
    if (arguments.contains(name)) fail(ErrorKind::InvalidInput, "{} is given twice", excerpt(name));
    arguments[name] = argument.substr(equals + 1);
  }
  const Answer answer = Knowledge(globals.options)
                            .call(flags.id, dump_json(arguments), options_for(globals, flags),
                                  {.cancel = globals.interrupted});
  if (!globals.json && !flags.csv) std::cout << answer.completion.text;
  globals.json ? print_result(answer, flags) : print_answer(answer, flags);
  return 0;
}

}  // namespace

Command call_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<CallFlags>();
    app.add_option("id", flags->id, "The deposit; `show` lists its parameters")->required();
    app.add_option("arguments", flags->arguments, "Values as in a question, such as weight='12 lb'")
        ->type_name("NAME=VALUE");
    app.add_flag("--explain", flags->explain, "Show each step that led to the result");
    add_today_flag(app, flags->options.today);
    add_csv_flag(app, *flags);
    return [flags](const Globals& globals) { return call(globals, *flags); };
  };
  return {"call", "Run a deposit on named values, with no search and no model",
          "kvgraft call remainder base=3 exponent=99 modulus=41", setup};
}

Command ask_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<AskFlags>();
    AskOptions& options = flags->options;
    add_question_flags(app, *flags);
    add_csv_flag(app, *flags)->excludes("--batch");
    app.add_option_function<std::string>(
           "--via", [&options](const std::string& name) { options.via = parse_via(name); },
           "graft: always use the model; paste: the same with no state; bare: no knowledge")
        ->type_name("WAY");
    app.add_option("--effort", options.effort, "Most replies to sample and vote over")
        ->capture_default_str();
    app.add_option("--passages", options.passages, "Passages to show the model")
        ->check(CLI::Range(1, 64))
        ->capture_default_str();
    app.add_option("-n,--max-tokens", options.max_tokens, "Most tokens in a reply")
        ->check(CLI::Range(1, 1 << 24))
        ->capture_default_str();
    app.add_option("--verify-with", options.verify_with, "Your own checker; exit code 0 passes")
        ->type_name("COMMAND");
    app.add_flag("--only-known", options.only_known,
                 "Answer from a deposit that fits, or not at all");
    app.add_flag("!--no-cache", options.use_cache, "Read and write no state");
    return [flags](const Globals& globals) { return ask(globals, *flags); };
  };
  return {"ask", "Answer a question from the knowledge",
          "kvgraft ask 'What is the remainder when 3 to the power of 99 is divided by 41?'", setup};
}

Command route_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<AskFlags>();
    add_question_flags(app, *flags);
    return [flags](const Globals& globals) { return route(globals, *flags); };
  };
  return {"route", "Show which entry a question would be answered from",
          "kvgraft route --batch examples/variants.jsonl", setup};
}

}  // namespace kvgraft::cli
