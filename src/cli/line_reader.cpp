#include "cli/line_reader.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <clocale>
#include <cwchar>
#include <deque>

#include "base/error.h"
#include "base/size.h"

namespace kvgraft::cli {
namespace {

std::deque<char> unread_input;

/// Adds what arrives within `wait_ms` to `unread_input`. Returns how many bytes that is, or nothing
/// at the end of the input.
std::optional<size_t> receive_input(int wait_ms) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (::poll(&input, 1, wait_ms) <= 0) return 0;
  std::array<char, 4096> buffer;
  const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count <= 0) return std::nullopt;
  unread_input.insert(unread_input.end(), buffer.begin(), buffer.begin() + count);
  return count;
}

/// Signals go to a thread of their own and interrupt no read, so this looks at `stop` as it waits.
std::optional<char> next_input_byte(const std::stop_token& stop) {
  constexpr int kTickMs = 50;
  while (unread_input.empty()) {
    if (stop.stop_requested() || !receive_input(kTickMs)) return std::nullopt;
  }
  const char byte = unread_input.front();
  unread_input.pop_front();
  return byte;
}

/// Takes the lines that were typed during a reply. A Ctrl-D among them is only a mark in the
/// terminal's buffer, which would not survive the change to editing mode.
void keep_lines_typed_ahead() {
  constexpr char kCtrlD = 4;
  std::optional<size_t> count;
  do count = receive_input(0);
  while (count > 0U);
  if (!count) unread_input.push_back(kCtrlD);
}

}  // namespace

std::optional<std::string> read_line(size_t max_bytes, const std::stop_token& stop) {
  std::string line;
  std::optional<char> byte;
  while ((byte = next_input_byte(stop)) && byte != '\n') {
    if (line.size() <= max_bytes) line += *byte;
  }
  if (stop.stop_requested() || (!byte && line.empty())) return std::nullopt;
  if (line.size() > max_bytes) {
    fail(ErrorKind::InvalidInput, "a line is longer than {}", format_size(max_bytes));
  }
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

struct LineEditor::Impl {
  static Impl& of(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return *static_cast<Impl*>(self);
  }

  static const char* show_prompt(EditLine* editor) { return of(editor).prompt.c_str(); }

  static int read_character(EditLine* editor, wchar_t* character) {
    std::mbstate_t state{};
    while (const std::optional<char> byte = next_input_byte(of(editor).stop)) {
      const size_t result = std::mbrtowc(character, &*byte, 1, &state);
      if (result <= 1) return 1;
      if (result == static_cast<size_t>(-1)) state = {};  // It is no UTF-8.
    }
    return 0;
  }

  std::unique_ptr<History, void (*)(History*)> lines{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor{el_init("kvgraft", stdin, stdout, stderr),
                                                        el_end};
  std::string prompt;
  std::stop_token stop;
};

LineEditor::LineEditor() {
  constexpr int kHistoryLines = 1000;
  std::setlocale(LC_CTYPE, "C.UTF-8");
  impl_ = std::make_unique<Impl>();
  HistEvent event;
  history(impl_->lines.get(), &event, H_SETSIZE, kHistoryLines);
  EditLine* editor = impl_->editor.get();
  el_set(editor, EL_CLIENTDATA, impl_.get());
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_PROMPT, &Impl::show_prompt);
  el_set(editor, EL_GETCFN, &Impl::read_character);
  el_set(editor, EL_HIST, history, impl_->lines.get());
  el_source(editor, nullptr);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read(const std::string& prompt,
                                            const std::stop_token& stop) {
  impl_->prompt = prompt;
  impl_->stop = stop;
  el_resize(impl_->editor.get());
  keep_lines_typed_ahead();
  // Left to itself, libedit shows the prompt first, and the terminal then edits the earliest keys.
  el_set(impl_->editor.get(), EL_PREP_TERM, 1);
  int count = 0;
  const char* typed = el_gets(impl_->editor.get(), &count);
  if (typed == nullptr || stop.stop_requested()) return std::nullopt;
  std::string line(typed);
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

void LineEditor::add_to_history(const std::string& line) {
  HistEvent event;
  history(impl_->lines.get(), &event, H_ENTER, line.c_str());
}

}  // namespace kvgraft::cli
