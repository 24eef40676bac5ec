#include "cli/prompt_input.h"

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace kvgraft::cli {
namespace {

constexpr size_t kLargestPrompt = size_t{64} << 20;

// UTF-8 stays as it is, line ends included: -f and -p must give the same tokens.
std::string read_text(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string bytes = read_file(path == "-" ? "/dev/stdin" : path, kLargestPrompt);
  if (looks_binary(bytes)) fail(ErrorKind::InvalidInput, "{} is not text", path);
  if (!is_utf8(bytes) || bytes.find('\0') != std::string::npos) return decode_text(bytes);
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  return bytes;
}

}  // namespace

void PromptInput::add_flags(CLI::App& app) {
  CLI::Option* text = app.add_option_function<std::string>(
      "-p,--prompt", [this](const std::string& value) { text_ = value; }, "The text");
  app.add_option_function<std::string>(
         "-f,--file", [this](const std::string& value) { path_ = value; },
         "A file that holds the text; - is standard input")
      ->type_name("FILE")
      ->excludes(text);
}

std::optional<std::string> PromptInput::read() const {
  if (!text_ && !path_) return std::nullopt;
  std::string text = text_ ? repair_utf8(*text_) : read_text(*path_);
  if (text.empty()) fail(ErrorKind::InvalidInput, "the prompt is empty");
  return text;
}

}  // namespace kvgraft::cli
