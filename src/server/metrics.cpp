#include "server/metrics.h"

#include <fmt/format.h>

namespace kvgraft::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP kvgraft_{0} {2}\n# TYPE kvgraft_{0} {1}\n", name, type, help);
}

std::string counter(std::string_view name, std::string_view help, uint64_t value) {
  return heading(name, "counter", help) + fmt::format("kvgraft_{} {}\n", name, value);
}

std::string gauge(std::string_view name, std::string_view help, uint64_t value) {
  return heading(name, "gauge", help) + fmt::format("kvgraft_{} {}\n", name, value);
}

}  // namespace

void Metrics::count_request(std::string_view route, int status) {
  const std::scoped_lock lock(mutex_);
  ++requests_[{std::string(route), status}];
}

void Metrics::count_usage(const Usage& usage) {
  const std::scoped_lock lock(mutex_);
  usage_ += usage;
}

void Metrics::count_completion(const Completion& completion) {
  const std::scoped_lock lock(mutex_);
  usage_ += completion.usage;
  if (completion.finish == Finish::Cancelled) ++cancelled_;
  if (completion.tokens.empty()) return;
  const double seconds = completion.timings.first_token_ms / 1000;
  ++first_tokens_;
  first_token_seconds_ += seconds;
  for (size_t i = 0; i < kBucketSeconds.size(); ++i) {
    if (seconds <= kBucketSeconds[i]) ++first_tokens_within_[i];
  }
}

std::string Metrics::render() const {
  const std::scoped_lock lock(mutex_);
  std::string text = heading("requests_total", "counter", "Requests answered.");
  for (const auto& [key, count] : requests_) {
    text += fmt::format("kvgraft_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first,
                        key.second, count);
  }
  text += gauge("requests_in_progress", "Requests that run or wait.", in_progress_);
  text += counter("cancelled_total", "Completions whose client left.", cancelled_);
  text += counter("prompt_tokens_total", "Tokens in prompts.", usage_.prompt_tokens);
  text += counter("grafted_tokens_total", "Prompt tokens grafted.", usage_.grafted_tokens);
  text += counter("computed_tokens_total", "Prompt tokens computed.", usage_.computed_tokens);
  text += counter("decoded_tokens_total", "Tokens generated.", usage_.decoded_tokens);

  constexpr std::string_view kName = "kvgraft_first_token_seconds";
  text += heading("first_token_seconds", "histogram", "Time from a request to its first token.");
  for (size_t i = 0; i < kBucketSeconds.size(); ++i) {
    text += fmt::format("{}_bucket{{le=\"{}\"}} {}\n", kName, kBucketSeconds[i],
                        first_tokens_within_[i]);
  }
  return text + fmt::format("{0}_bucket{{le=\"+Inf\"}} {1}\n{0}_sum {2}\n{0}_count {1}\n", kName,
                            first_tokens_, first_token_seconds_);
}

}  // namespace kvgraft::server
