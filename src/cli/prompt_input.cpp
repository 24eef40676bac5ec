#include "cli/prompt_input.h"

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace kvgraft::cli {
namespace {

constexpr size_t kLargestPrompt = size_t{64} << 20;

// Line ends stay as they are: -f and -p must give the same tokens.
std::string read_text(const std::string& path, std::string_view encoding) {
  const std::string bytes = read_file(path == "-" ? "/dev/stdin" : path, kLargestPrompt);
  if (looks_binary(bytes, encoding)) fail(ErrorKind::InvalidInput, "{} is not text", path);
  return to_utf8(bytes, encoding);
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

std::optional<std::string> PromptInput::read(std::string_view encoding) const {
  if (!text_ && !path_) return std::nullopt;
  std::string text = text_ ? repair_utf8(*text_) : read_text(*path_, encoding);
  if (text.empty()) fail(ErrorKind::InvalidInput, "the prompt is empty");
  return text;
}

}  // namespace kvgraft::cli
