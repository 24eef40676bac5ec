// encoder_bench THREADS MODEL...: how fast embedders and cross-encoders load and run.

#include "engine/encoder/encoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "kvgraft/hub.h"

namespace {

using kvgraft::engine::Encoder;

template <class Work>
double best_seconds(const Work& work) {
  double best = INFINITY;
  for (int run = 0; run < 5; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count());
  }
  return best;
}

void measure(const Encoder& encoder, size_t count, size_t tokens) {
  std::string text;
  for (size_t i = 0; i < tokens; ++i) text += i % 2 == 0 ? "the " : "water ";
  const std::vector<std::string_view> texts(count, text);
  const std::vector<Encoder::Pair> pairs(count, {"", text});
  const double seconds = best_seconds([&] {
    if (encoder.scores_pairs()) {
      encoder.score(pairs);
    } else {
      encoder.embed(texts, Encoder::Role::Passage);
    }
  });
  fmt::print("  {:2} texts of {:3} tokens: {:7.2f} ms, {:6.0f} tokens/s\n", count, tokens,
             1e3 * seconds, static_cast<double>(count * tokens) / seconds);
}

}  // namespace

int main(int argc, char** argv) try {
  kvgraft::kernels::ThreadPool pool(std::stoul(argc > 1 ? argv[1] : "1"));
  for (int i = 2; i < argc; ++i) {
    const std::filesystem::path path = kvgraft::pull_model(argv[i]);
    fmt::print("{}: loads in {:.0f} ms\n", argv[i],
               1e3 * best_seconds([&] { const Encoder loaded(path, pool); }));
    const Encoder encoder(path, pool);
    measure(encoder, 1, 16);
    measure(encoder, 64, 16);
    measure(encoder, 8, 120);
    measure(encoder, 4, std::min<size_t>(encoder.max_tokens(), 250));
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
