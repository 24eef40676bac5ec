#pragma once

#include <bit>
#include <map>
#include <string>

#include "kernels/cases.h"
#include "kernels/recurrent.h"
#include "kernels/rope.h"
#include "kernels/rows.h"

// A hash of each kernel's output on fixed inputs. tests/fixtures/kernel_hashes.txt pins them.
namespace kvgraft::test {

using Hashes = std::map<std::string, uint64_t>;

inline void hash_products(kernels::ThreadPool& pool, Hashes& hashes) {
  for (const WeightFormat& format : weight_formats()) {
    const size_t columns = format.block_values() == 1 ? 77 : 3 * format.block_values();
    const RandomMatrix matrix(pool, format, 2, 83, columns);
    hashes[std::string("matmul_") + format.name] =
        hash_of(matrix.times(pool, Noise(1).floats(23 * columns)));
  }
}

inline void hash_attention(kernels::ThreadPool& pool, Hashes& hashes) {
  hashes["attention_prefill"] =
      hash_of(RandomAttention({300, 4, 2, 64, 64}).compute(pool, 230, 300));
  hashes["attention_decode"] =
      hash_of(RandomAttention({700, 3, 1, 128, 128}).compute(pool, 699, 700));
  hashes["attention_window_cap"] =
      hash_of(RandomAttention({300, 2, 2, 36, 20, 150, 5}).compute(pool, 270, 300));
}

inline void hash_rows(Hashes& hashes) {
  using namespace kernels;
  // Magnitudes from far below a float16's smallest to beyond its largest.
  std::vector<float> x = Noise(2).floats(1003, 8);
  const std::vector<float> y = x;
  for (size_t i = 0; i < x.size(); i += 3) x[i] *= 0x1p-30F * static_cast<float>(1ULL << i % 47);
  std::vector<float> out(x.size());

  for (const auto& [name, op] : {std::pair{"add", Arithmetic::Add},
                                 {"subtract", Arithmetic::Subtract},
                                 {"multiply", Arithmetic::Multiply},
                                 {"divide", Arithmetic::Divide}}) {
    combine(op, x, y, out);
    hashes[name] = hash_of(out);
  }
  for (const auto& [name, f] : {std::pair{"silu", Activation::Silu},
                                {"gelu", Activation::Gelu},
                                {"sigmoid", Activation::Sigmoid},
                                {"tanh", Activation::Tanh},
                                {"softplus", Activation::Softplus},
                                {"relu", Activation::Relu}}) {
    activate(f, x, y, out);
    hashes[name] = hash_of(out);
  }
  for (const auto& [name, kernel] : {std::pair{"rms_norm", &rms_norm},
                                     {"layer_norm", &layer_norm},
                                     {"l2_norm", &l2_norm},
                                     {"softmax", &softmax}}) {
    kernel(y, 0.5F, out);
    hashes[name] = hash_of(out);
  }
  clamped_swiglu(x, y, 1.702F, 7, out);
  hashes["clamped_swiglu"] = hash_of(out);
  hashes["sum"] = hash_of(std::vector{sum(x), sum(y)});
  std::vector<uint16_t> halves(x.size());
  to_halves(x, halves);
  hashes["to_halves"] = hash_of(halves);
}

inline void hash_rotations(Hashes& hashes) {
  using kernels::Rope;
  const std::vector<int32_t> positions = {0, 1, 511, 4096, 131071, 1000000, 7, 8};
  const std::vector<float> divisors(24, 3.0F);
  const std::map<std::string, Rope> ropes = {{"rope", {.dims = 48}},
                                             {"rope_yarn",
                                              {.dims = 48,
                                               .pairs = Rope::Pairs::Halves,
                                               .base = 1e6F,
                                               .scale = 0.25F,
                                               .yarn_mix = 1,
                                               .yarn_context = 32768,
                                               .divisors = divisors.data()}},
                                             {"rope_sections",
                                              {.dims = 32,
                                               .pairs = Rope::Pairs::Halves,
                                               .sections = Rope::Sections::InTurn,
                                               .section_sizes = {6, 5, 4, 0}}}};
  for (const auto& [name, rope] : ropes) {
    const kernels::Rotations rotations(rope, positions);
    std::vector<float> head = Noise(3).floats(48);
    const size_t tokens = positions.size() / (rope.sections == Rope::Sections::None ? 1 : 4);
    for (size_t token = 0; token < tokens; ++token) rotations.apply(token, head, head);
    hashes[name] = hash_of(head);
  }
}

inline void hash_recurrence(Hashes& hashes) {
  constexpr size_t kSize = 37;
  Noise noise(4);
  std::vector<float> state(kSize * kSize);
  std::vector<float> out(kSize);
  for (size_t token = 0; token < 9; ++token) {
    const std::vector<float> x = noise.floats(4 * kSize, 0.3F);
    const auto part = [&](size_t i) { return std::span(x).subspan(i * kSize, kSize); };
    kernels::delta_step({part(0), part(1), part(2), part(3).first(token % 2 ? kSize : 1), 0.7F},
                        state, out);
  }
  hashes["delta_step"] = hash_of(out) ^ hash_of(state);

  const std::vector<float> taps = noise.floats(4);
  kernels::convolve(noise.floats(kSize + 3), taps, out.data(), 1);
  hashes["convolve"] = hash_of(out);

  out.resize(85);
  state.assign(9 * out.size(), 0);
  for (size_t token = 0; token < 9; ++token) {
    const std::vector<float> x = noise.floats(85 + 9 + 9);
    const std::span all(x);
    kernels::scan_step({all.first(85), all.subspan(85, 9), all.last(9), 0.3F, -0.7F}, state, out);
  }
  hashes["scan_step"] = hash_of(out) ^ hash_of(state);
}

/// One line for each kernel: its name and hash.
inline std::string kernel_hashes(size_t threads) {
  kernels::ThreadPool pool(threads);
  Hashes hashes;
  hash_products(pool, hashes);
  hash_attention(pool, hashes);
  hash_rows(hashes);
  hash_rotations(hashes);
  hash_recurrence(hashes);
  std::string text;
  for (const auto& [name, hash] : hashes) text += name + ' ' + std::to_string(hash) + '\n';
  return text;
}

}  // namespace kvgraft::test
