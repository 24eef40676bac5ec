// The commands by which a person checks answers: confirm and reject.

#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::cli {
namespace {

struct FeedbackFlags {
  std::string question;
  ConfirmOptions options;
};

int print_feedback(const Globals& globals, const Feedback& feedback) {
  if (globals.json) {
    print_json(feedback);
  } else {
    std::cout << feedback.effect << '\n';
  }
  return 0;
}

/// An empty value would silently mean the last answer.
std::string refuse_blank(const std::string& value) {
  return trim(value).empty() ? "it is empty" : "";
}

CLI::Option* add_id_flag(CLI::App& app, FeedbackFlags& flags) {
  return app.add_option("--id", flags.options.id, "The answer that is meant, or an item in review")
      ->type_name("ANSWER")
      ->check(refuse_blank);
}

}  // namespace

Command confirm_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<FeedbackFlags>();
    app.add_option("question", flags->question, "The question whose last answer was right");
    add_id_flag(app, *flags);
    CLI::Option* answer =
        app.add_option("--answer", flags->options.answer, "This text is the answer")
            ->type_name("TEXT")
            ->check(refuse_blank);
    app.add_option("--as", flags->options.as, "It is another wording of this deposit")
        ->type_name("ID")
        ->check(refuse_blank)
        ->excludes(answer);
    app.add_option("--program", flags->options.program, "This Python computes the answer")
        ->type_name("CODE")
        ->check(refuse_blank);
    return [flags](const Globals& globals) {
      Knowledge knowledge(globals.options);
      return print_feedback(globals, knowledge.confirm(flags->question, flags->options,
                                                       {.cancel = globals.interrupted}));
    };
  };
  return {"confirm", "Vouch for an answer, so that it is deposited",
          "kvgraft confirm 'When is the office open?' --answer 'Weekdays, 9 to 5.'", setup};
}

Command reject_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<FeedbackFlags>();
    app.add_option("question", flags->question, "The question that went to the wrong deposit");
    CLI::Option* id = add_id_flag(app, *flags);
    app.add_option("--as", flags->options.as,
                   "That deposit; by default, the one that answered last")
        ->type_name("ID")
        ->check(refuse_blank)
        ->excludes(id);
    return [flags](const Globals& globals) {
      Knowledge knowledge(globals.options);
      const Call call{.cancel = globals.interrupted};
      const ConfirmOptions& options = flags->options;
      return print_feedback(globals, options.id.empty()
                                         ? knowledge.reject(flags->question, options.as, call)
                                         : knowledge.reject_answer(options.id, call));
    };
  };
  return {"reject", "Stop a deposit from answering a question, or dismiss what is in review",
          "kvgraft reject 'When is the shop open?'", setup};
}

}  // namespace kvgraft::cli
