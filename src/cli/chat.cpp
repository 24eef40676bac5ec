// A conversation in the terminal, answered from the knowledge.

#include <fmt/format.h>
#include <unistd.h>

#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/line_reader.h"
#include "cli/provenance.h"
#include "cli/sampling_flags.h"
#include "cli/shared_flags.h"
#include "cli/transcript.h"
#include "command/interrupt.h"
#include "kvgraft/host.h"
#include "runtime/recommended.h"

namespace kvgraft::cli {
namespace {

constexpr std::string_view kChatHelp = R"(/confirm        the last answer is right: deposit it
/correct TEXT   this is the right answer, or the right SELECT: deposit it
/reject         the deposit that answered is not about this question
/question TEXT  what the last message asked, if it needs the turns before it
/source         show what the last answer was read from
/new            start afresh; this conversation stays saved
/quit           leave, as Ctrl-D does
End a line with \ to go on in the next. Ctrl-C stops a reply.
)";

struct ChatFlags {
  AskOptions options{.max_tokens = 1024};
  std::string system;
  std::string name;
  std::optional<int64_t> resume;  ///< A number, or 0 for the last.
  bool list = false;
  bool is_recommended = false;
};

class Chat {
 public:
  Chat(const Globals& globals, const ChatFlags& flags)
      : globals_(globals),
        flags_(flags),
        host_(globals.options),
        knowledge_(host_),
        transcript_(globals.options, flags.options.use_cache) {
    if (flags.is_recommended) {
      const auto loaded = host_.model({}, globals.interrupted);
      flags_.options.sampling = runtime::with_recommended(flags.options.sampling, loaded->model());
    }
    if (flags.resume > 0) {
      transcript_.open(*flags.resume);
    } else if (flags.resume || !flags.name.empty()) {
      transcript_.open(flags.name);
    }
    if (flags.resume && turns().empty()) log::info("there is no conversation to resume");
    if (!flags.system.empty()) transcript_.set_system(flags.system);
  }

  int run_piped() {
    int status = 0;
    while (!finished_) {
      try {
        const auto line = read_line(kMaxQuestionBytes, globals_.interrupted);
        if (!line) break;
        handle(decode_text(*line, globals_.encoding), globals_.interrupted);
      } catch (const Error& error) {
        // With a model that is missing, every later line would fail in the same way.
        if (!error.is_bad_input() || error.kind() == ErrorKind::NotFound) throw;
        report(error);
        status = 1;
      }
      flush_output();
    }
    throw_if_cancelled(globals_.interrupted);
    return status;
  }

  int run_at_terminal() {
    LineEditor editor;
    for (const knowledge::Turn& turn : turns()) {
      editor.add_to_history(turn.message);
      std::cout << "> " << turn.message << '\n' << turn.reply << '\n';
    }
    std::cout << "/help lists the commands.\n";
    while (!finished_ && !globals_.interrupted.stop_requested()) {
      const std::string message = read_message(editor);
      const Interruptible reply;
      try {
        handle(message, reply.token());
      } catch (const Error& error) {
        report(error);
      }
    }
    return 0;
  }

 private:
  /// Empty after Ctrl-C or Ctrl-D.
  std::string read_message(LineEditor& editor) {
    const Interruptible typing;
    flush_output();
    std::string message;
    while (const auto line = editor.read(message.empty() ? "> " : "  ", typing.token())) {
      if (!trim(*line).empty()) editor.add_to_history(*line);
      message += *line;
      if (!line->ends_with('\\')) return message;
      message.back() = '\n';
    }
    std::cout << '\n';
    finished_ = !typing.token().stop_requested();
    return "";
  }

  /// A line that starts with any other word, such as a path, is a message.
  void handle(std::string_view typed, const std::stop_token& cancel) {
    const std::string_view line = trim(typed);
    const std::string_view word = line.substr(0, line.find_first_of(" \t\n"));
    if (word == "/quit" || word == "/exit") {
      finished_ = true;
    } else if (word == "/help") {
      std::cerr << kChatHelp;
    } else if (word == "/new") {
      if (!transcript_.chat().name.empty()) {
        log::info("{} stays as it is; --resume goes on with this new one",
                  transcript_.chat().label());
      }
      transcript_.start_afresh();
      last_.reset();
    } else if (word == "/source") {
      const std::optional<Source>& source = last_answer().route.source;
      if (!source) fail(ErrorKind::InvalidInput, "the last answer has no source");
      globals_.json ? print_json(*source) : void(std::cout << trim(source->text) << '\n');
    } else if (word == "/confirm") {
      confirm(cancel);
    } else if (word == "/correct") {
      correct(std::string(trim(line.substr(word.size()))), cancel);
    } else if (word == "/question") {
      last_answer();
      meant_ = trim(line.substr(word.size()));
      if (meant_.empty()) fail(ErrorKind::InvalidInput, "give the whole question after /question");
    } else if (word == "/reject") {
      reject(cancel);
    } else if (!line.empty()) {
      reply_to(repair_utf8(line), cancel);
    }
  }

  void reply_to(const std::string& message, const std::stop_token& cancel) {
    AskOptions options = flags_.options;
    if (!globals_.json) {
      options.aligns_rows = ::isatty(STDOUT_FILENO) != 0;
      options.on_text = [](std::string_view text) { std::cout << text << std::flush; };
    }
    size_t shown = transcript_.turns_to_show();
    const Answer answer = ask_within_context(message, options, shown, cancel);
    const std::string& reply = answer.completion.text;
    if (!globals_.json) std::cout << (reply.ends_with('\n') ? "" : "\n") << std::flush;
    if (answer.completion.finish != Finish::Cancelled || !reply.empty()) {
      transcript_.add({message, reply, answer.route.source ? answer.route.source->id : ""}, shown);
      last_ = answer;
      last_question_ = message;
      meant_.clear();
    }
    if (globals_.json) {
      Json result = answer;
      result.erase("explanation");
      print_json(result);
    } else {
      print_provenance(answer, options.via);
    }
  }

  // Half of the `shown` turns go at once, since each cut costs the stored state of all that remain.
  Answer ask_within_context(const std::string& message, AskOptions& options, size_t& shown,
                            const std::stop_token& cancel) {
    for (const size_t at_first = shown;; shown /= 2) {
      try {
        options.history = transcript_.history(shown);
        Answer answer = knowledge_.ask(message, options, {.cancel = cancel});
        if (shown < at_first) {
          log::info("the model was not shown the first {}, to fit the context (see -c)",
                    count_of(turns().size() - shown, "turn", "turns"));
        }
        return answer;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::ContextOverflow || shown == 0) throw;
      }
    }
  }

  void confirm(const std::stop_token& cancel) {
    const Answer& answer = last_answer();
    if (answer.completion.finish == Finish::Length ||
        answer.completion.finish == Finish::Cancelled) {
      fail(ErrorKind::InvalidInput, "the last answer was cut off; give it with /correct");
    }
    if (answer.basis == Basis::None)
      fail(ErrorKind::InvalidInput, "there is no answer to confirm; see /correct");
    // The library keeps an answer with its code or source, unless it keeps no prompt.
    const bool is_a_guess =
        answer.basis == Basis::Model && answer.completion.text.find("```") == std::string::npos;
    const std::string shown =
        is_a_guess ? answer.completion.text : answer.answer.value_or(answer.completion.text);
    deposit(answer.id.empty() ? shown : "", answer.completion.text, cancel);
  }

  void correct(const std::string& text, const std::stop_token& cancel) {
    last_answer();
    if (text.empty()) fail(ErrorKind::InvalidInput, "give the right answer after /correct");
    deposit(text, text, cancel);  // Or the model would go on from its mistake.
  }

  /// The last turn then has `reply`, and quotes the deposit.
  void deposit(const std::string& answer, const std::string& reply, const std::stop_token& cancel) {
    if (last_->needs_a_question && meant_.empty()) {
      fail(ErrorKind::InvalidInput,
           "{:?} needs the turns before it; first say what it asks, with /question TEXT",
           excerpt(last_question_));
    }
    const bool is_named = !meant_.empty() || !last_->id.empty();
    const Feedback feedback =
        knowledge_.confirm(is_named ? meant_ : last_->restated.value_or(last_question_),
                           {.answer = answer, .id = last_->id}, {.cancel = cancel});
    transcript_.correct_last({last_question_, reply, feedback.id});
    show(feedback);
  }

  void reject(const std::stop_token& cancel) {
    const Answer& answer = last_answer();
    if (!answer.route.source || answer.basis == Basis::Document) {
      fail(ErrorKind::InvalidInput, "the last answer came from no deposit; see /correct");
    }
    show(knowledge_.reject(last_question_, answer.route.source->id, {.cancel = cancel}));
  }

  void show(const Feedback& feedback) const {
    globals_.json ? print_json(feedback) : void(std::cout << feedback.effect << '\n');
  }

  void report(const Error& error) const {
    if (globals_.json) print_json({{"error", error.what()}});
    std::cerr << "kvgraft: error: " << error.what() << '\n';
  }

  const std::vector<knowledge::Turn>& turns() const { return transcript_.chat().turns; }

  const Answer& last_answer() const {
    if (!last_) fail(ErrorKind::InvalidInput, "nothing has been answered yet");
    return *last_;
  }

  const Globals& globals_;
  ChatFlags flags_;
  Host host_;
  Knowledge knowledge_;
  Transcript transcript_;
  std::optional<Answer> last_;
  std::string last_question_;
  std::string meant_;  ///< What the user says that it asked, if they have.
  bool finished_ = false;
};

int list_chats(const Globals& globals) {
  for (const knowledge::SavedChat& chat : Transcript(globals.options, false).all_saved()) {
    const std::string opening = chat.turns.empty() ? "" : chat.turns.front().message;
    if (globals.json) {
      print_json({{"number", chat.number},
                  {"name", chat.name.empty() ? Json() : Json(chat.name)},
                  {"turns", chat.turns.size()},
                  {"opening", opening}});
    } else {
      std::cout << fmt::format("{:>4}  {:<12}  {:<9}  {}\n", chat.number, excerpt(chat.name),
                               count_of(chat.turns.size(), "turn", "turns"), excerpt(opening));
    }
  }
  return 0;
}

}  // namespace

Command chat_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<ChatFlags>();
    AskOptions& options = flags->options;
    app.add_option("-n,--max-tokens", options.max_tokens, "Most tokens in a reply")
        ->check(CLI::Range(1, 1 << 24))
        ->capture_default_str();
    app.add_option("--system", flags->system, "The system prompt")->type_name("TEXT");
    app.add_flag("--list", flags->list, "List the saved conversations, and leave");
    app.add_option("--resume", flags->resume, "Go on with the last conversation, or with number N")
        ->expected(0, 1)
        ->default_str("0")
        ->type_name("[N]");
    app.add_option("--name", flags->name,
                   "Keep the conversation under this name, or go on with it");
    app.add_flag_callback(
        "--bare", [&options] { options.via = Via::Bare; },
        "Use the model alone, with no knowledge");
    add_today_flag(app, options.today);
    app.add_flag("!--no-cache", options.use_cache, "Keep no state and no conversation");
    add_sampling_flags(app, "Sampling", options.sampling, flags->is_recommended)
        .add_option("--seed", options.sampling.seed,
                    "The same seed gives the same text (default 0)");
    return [flags](const Globals& globals) {
      if (flags->list) return list_chats(globals);
      Chat chat(globals, *flags);
      const bool at_terminal = ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0;
      return at_terminal && !globals.json ? chat.run_at_terminal() : chat.run_piped();
    };
  };
  return {"chat", "Hold a conversation that uses the knowledge", "kvgraft chat --resume", setup};
}

}  // namespace kvgraft::cli
