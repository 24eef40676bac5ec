// The command that lists what waits for a person, and at a terminal goes through it.

#include <fmt/format.h>
#include <unistd.h>

#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/line_reader.h"
#include "cli/provenance.h"
#include "cli/shared_flags.h"

namespace kvgraft::cli {
namespace {

/// Others' words reach the reviewer's terminal whole, but for control characters.
void print_field(std::string_view name, std::string_view text) {
  for (const std::string_view line : split_lines(text)) {
    const size_t indent = std::min(line.find_first_not_of(" \t"), line.size());
    std::cout << fmt::format("    {:<10}{}{}\n", std::exchange(name, ""), line.substr(0, indent),
                             excerpt(line, kMaxFieldBytes));
  }
}

void print_item(const ReviewItem& item) {
  std::cout << fmt::format("{}  {}{}, asked {}\n", item.id, to_string(item.why),
                           item.attestation ? " (" + attribution(*item.attestation) + ")" : "",
                           count_of(item.asked, "time", "times"));
  print_field("question", item.question);
  for (const std::string& like : item.like) print_field("like", excerpt(like, 160));
  if (trim(item.code) != trim(item.answer)) print_field("code", item.code);
  print_field("answer", item.answer);
  print_field(item.why == ReviewItem::Why::Conflict ? "deposit" : "nearest", item.entry);
  print_field("note", item.note);
}

/// Goes through the list, which it reads anew after each decision.
class Reviewer {
 public:
  Reviewer(const Globals& globals, Knowledge& knowledge, ReviewOptions options)
      : call_{.cancel = globals.interrupted}, knowledge_(knowledge), options_(std::move(options)) {}

  void run() {
    while (!finished_) {
      const std::vector<ReviewItem> items = knowledge_.review(options_, call_);
      options_.solve = false;
      const auto next = std::ranges::find_if(
          items, [this](const ReviewItem& item) { return !skipped_.contains(item.id); });
      if (next == items.end()) {
        std::cout << (items.empty() ? "Nothing waits for review.\n" : "That was the last one.\n");
        return;
      }
      std::cout << '\n';
      print_item(*next);
      try {
        decide(*next);
      } catch (const Error& error) {
        if (!error.is_bad_input()) throw;
        std::cerr << "kvgraft: error: " << error.what() << '\n';
      }
    }
  }

 private:
  void decide(const ReviewItem& item) {
    const std::string choice =
        read(fmt::format("{}[a]nswer, [p]rogram, [u]se a deposit, [d]ismiss, [s]kip, [q]uit: ",
                         item.answer.empty() ? "" : "[c]onfirm, "));
    ConfirmOptions options{.id = item.id};
    if (choice == "q") finished_ = true;
    if (choice == "s") skipped_.insert(item.id);
    if (choice == "d") std::cout << knowledge_.reject_answer(item.id, call_).effect << '\n';
    if (choice == "a") options.answer = read_lines("The answer, or a SELECT");
    if (choice == "p")
      options.program = read_lines("Python that names the values, and prints the answer");
    if (choice == "u") options.as = read("Its id: ");
    if (choice != "c" && (options.answer + options.program + options.as).empty()) return;
    const std::string question =
        item.needs_a_question ? read("The question, standing alone: ") : "";
    if (!finished_) std::cout << knowledge_.confirm(question, options, call_).effect << '\n';
  }

  std::optional<std::string> read_raw(const std::string& prompt) {
    flush_output();
    std::optional<std::string> line = finished_ ? std::nullopt : editor_.read(prompt, call_.cancel);
    finished_ = !line;
    return line;
  }

  std::string read(const std::string& prompt) {
    return std::string(trim(read_raw(prompt).value_or("")));
  }

  std::string read_lines(std::string_view what) {
    std::cout << what << ". An empty line ends it.\n";
    std::string text;
    for (std::optional<std::string> line; (line = read_raw("  ")) && !line->empty();)
      text += *line + '\n';
    return finished_ ? "" : text;
  }

  const Call call_;
  Knowledge& knowledge_;
  ReviewOptions options_;
  LineEditor editor_;
  std::set<std::string> skipped_;
  bool finished_ = false;
};

struct ReviewFlags {
  ReviewOptions options;
  bool list = false;
};

int review(const Globals& globals, const ReviewFlags& flags) {
  Knowledge knowledge(globals.options);
  if (!flags.list && !globals.json && ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0) {
    Reviewer(globals, knowledge, flags.options).run();
    return 0;
  }
  const std::vector<ReviewItem> items =
      knowledge.review(flags.options, {.cancel = globals.interrupted});
  for (const ReviewItem& item : items) globals.json ? print_json(item) : print_item(item);
  if (items.empty()) log::info("nothing waits for review");
  if (items.size() == flags.options.limit) log::info("more may wait; see --limit");
  return 0;
}

}  // namespace

Command review_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<ReviewFlags>();
    ReviewOptions& options = flags->options;
    app.add_flag("--list", flags->list, "Only list them, also at a terminal");
    app.add_option("-n,--limit", options.limit, "Most items")
        ->check(CLI::Range(1, 1000).description(""))
        ->capture_default_str();
    CLI::Option* solve = app.add_flag("--solve", options.solve,
                                      "Have the model propose a deposit for each question");
    app.add_option("--id", options.id, "Solve this item alone")->type_name("ID")->needs(solve);
    add_teacher_flags(app, options.teacher, options.teacher_model, "to solve with")->needs(solve);
    return [flags](const Globals& globals) { return review(globals, *flags); };
  };
  return {"review", "Go through the questions, proposals and conflicts that wait for a person",
          "kvgraft review --solve", setup};
}

}  // namespace kvgraft::cli
