#include "base/tool.h"

#include <algorithm>

#include "base/cancel.h"
#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "base/programs.h"
#include "base/temp_dir.h"

namespace kvgraft {

ToolResult run_tool(const std::filesystem::path& tool, std::vector<std::string> arguments,
                    std::string_view bytes, const std::stop_token& cancel) {
  constexpr uint64_t kMemoryGib = 4;
  constexpr uint64_t kOutputBytes = uint64_t{1} << 30;
  constexpr uint64_t kBlockBytes = 512;
  constexpr size_t kBaseSeconds = 20;
  constexpr size_t kSecondsPerMib = 20;
  constexpr int kFirstSignalStatus = 128;

  const std::string name = tool.filename();
  const auto program = find_program(tool.native());
  if (!program) fail(ErrorKind::Unavailable, "reading it needs {}, which is not installed", name);
  const TempDir folder;
  File::create(folder / "input").write(bytes_of(bytes));
  std::ranges::replace(arguments, std::string("{}"), (folder / "input").native());
  const size_t seconds = kBaseSeconds + kSecondsPerMib * (bytes.size() >> 20);
  const std::string script =
      fmt::format(R"(ulimit -c 0; ulimit -v {}; ulimit -t {}; ulimit -f {}; exec "$@" >"$0")",
                  kMemoryGib << 20, seconds, kOutputBytes / kBlockBytes);
  arguments.insert(arguments.begin(), {"/bin/sh", "-c", script, folder / "output", *program});

  Process process(arguments, {"LC_ALL=C.UTF-8"});
  const auto keep_waiting = [&] { return !cancel.stop_requested(); };
  std::string last_error;
  while (auto line = process.read_line(keep_waiting)) last_error = std::move(*line);
  const std::optional<int> status = process.wait(keep_waiting);
  throw_if_cancelled(cancel);
  if (status > kFirstSignalStatus) {
    fail(ErrorKind::InvalidInput, "{} could not read it within {} GiB and {} s of CPU time", name,
         kMemoryGib, seconds);
  }
  if (status != 0) return {false, std::move(last_error)};
  return {true, read_file(folder / "output", kOutputBytes)};
}

}  // namespace kvgraft
