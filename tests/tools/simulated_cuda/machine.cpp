#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <stdexcept>

#include "ptx.h"

namespace kvgraft::test::ptx {
namespace {

using enum Op;

constexpr size_t kWarp = 32;

/// The low bits of a register, extended as their type says.
int64_t as(Type type, uint64_t bits) {
  const int spare = 64 - type.bits;
  return type.kind == 's' ? static_cast<int64_t>(bits << spare) >> spare
                          : static_cast<int64_t>(bits << spare >> spare);
}

float to_float(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
uint64_t to_bits(float x) { return std::bit_cast<uint32_t>(x); }

int64_t dot_bytes(uint64_t a, uint64_t b) {
  int64_t sum = 0;
  for (int at = 0; at < 32; at += 8) sum += as({'s', 8}, a >> at) * as({'s', 8}, b >> at);
  return sum;
}

template <class T>
bool compare(std::string_view how, T a, T b) {
  if (a != a || b != b) return how == "nan" || how.ends_with('u');  // NOLINT: this finds NaNs.
  how = how.substr(0, 2);
  return how == "eq"   ? a == b
         : how == "ne" ? a != b
         : how == "lt" ? a < b
         : how == "le" ? a <= b
         : how == "gt" ? a > b
         : how == "ge" ? a >= b
                       : how == "nu";
}

uint64_t convert(const Instruction& in, uint64_t x) {
  if (in.type.kind != 'f') {
    return in.result.kind == 'f' ? to_bits(static_cast<float>(as(in.type, x))) : as(in.type, x);
  }
  if (in.type.bits == 16) return to_bits(std::bit_cast<_Float16>(static_cast<uint16_t>(x)));
  if (in.result.kind == 'f') return std::bit_cast<uint16_t>(static_cast<_Float16>(to_float(x)));
  return std::llrint(to_float(x));
}

uint64_t compute_float(const Instruction& in, float a, float b, float c) {
  switch (in.op) {
    case Add:
      return to_bits(a + b);
    case Sub:
      return to_bits(a - b);
    case Mul:
      return to_bits(a * b);
    case Div:
      return to_bits(a / b);
    case Fma:
      return to_bits(std::fma(a, b, c));
    case Rcp:
      return to_bits(1 / a);
    case Sqrt:
      return to_bits(std::sqrt(a));
    case Neg:
      return to_bits(-a);
    case Abs:
      return to_bits(std::fabs(a));
    case Min:
      return to_bits(std::fmin(a, b));
    case Max:
      return to_bits(std::fmax(a, b));
    case Setp:
      return compare(in.variant, a, b) ? 1 : 0;
    default:
      throw std::runtime_error("the simulator lacks " + in.text);
  }
}

uint64_t compute(const Instruction& in, const uint64_t* r) {
  const auto raw = [&](size_t i) { return i < in.operands.size() ? r[in.operands[i]] : 0; };
  if (in.op == Mov) return raw(1);
  if (in.op == Cvt) return convert(in, raw(1));
  if (in.op == Selp) return (raw(3) & 1) != 0 ? raw(1) : raw(2);
  if (in.type.kind == 'f')
    return compute_float(in, to_float(raw(1)), to_float(raw(2)), to_float(raw(3)));
  const int64_t a = as(in.type, raw(1));
  const int64_t b = as(in.type, raw(2));
  const uint64_t x = a;
  const uint64_t y = b;
  const uint32_t shift = std::min<uint32_t>(raw(2), 63);
  switch (in.op) {
    case Add:
      return x + y;
    case Sub:
      return x - y;
    case Mul:
    case Mad:
      return (in.variant == "hi" ? x * y >> in.type.bits : x * y) + raw(3);
    case Div:
      return b != 0 ? a / b : -1;
    case Rem:
      return b != 0 ? a % b : -1;
    case Min:
      return std::min(a, b);
    case Max:
      return std::max(a, b);
    case Neg:
      return -x;
    case And:
      return x & y;
    case Or:
      return x | y;
    case Xor:
      return x ^ y;
    case Not:
      return ~x;
    case Shl:
      return x << shift;
    case Shr:
      return in.type.kind == 's' ? a >> shift : x >> shift;
    case Setp:
      return (in.type.kind == 's' ? compare(in.variant, a, b) : compare(in.variant, x, y)) ? 1 : 0;
    case Dp4a:
      return dot_bytes(x, y) + raw(3);
    case Bfe:
      return as({in.type.kind, static_cast<int>(raw(3))}, x >> shift);
    case Bfi: {
      const uint64_t field = ((uint64_t{1} << raw(4)) - 1) << raw(3);
      return (y & ~field) | (x << raw(3) & field);
    }
    case Prmt: {
      uint64_t word = 0;
      for (int i = 0; i < 4; ++i) {
        const uint64_t choice = raw(3) >> 4 * i;
        const int64_t byte = as({'s', 8}, (x | y << 32) >> (choice & 7) * 8);
        word |= (((choice & 8) != 0 ? byte >> 7 : byte) & 255) << 8 * i;
      }
      return word;
    }
    default:
      throw std::runtime_error("the simulator lacks " + in.text);
  }
}

/// Runs one thread at a time, as far as it can go alone. That is the schedule which a missing
/// barrier likes least, the more so as odd blocks take their threads in reverse.
class Block {
 public:
  Block(const Kernel& kernel, Launch& launch, Memory& memory, unsigned index)
      : kernel_(kernel),
        parameters_(launch.parameters),
        memory_(memory),
        reversed_(index % 2 != 0),
        threads_(launch.threads, {kernel.registers, launch.is_early}),
        shared_(kernel.shared_bytes, 0xFF) {
    for (unsigned i = 0; i < launch.threads; ++i) {
      threads_[i].registers[Kernel::kThread] = i;
      threads_[i].registers[Kernel::kBlock] = index;
    }
  }

  void run() {
    for (;;) {
      for (size_t first = 0; first < threads_.size(); first += kWarp) {
        run_warp(std::span(threads_).subspan(reversed_ ? threads_.size() - kWarp - first : first,
                                             kWarp));
      }
      if (std::ranges::all_of(threads_, [&](const Thread& t) { return next(t).op == Ret; })) return;
      require_together(threads_);
      for (Thread& thread : threads_) ++thread.at;
    }
  }

 private:
  struct Thread {
    std::vector<uint64_t> registers;
    bool is_early;
    size_t at = 0;
  };

  static bool needs_warp(const Instruction& in) { return in.op == Mma || in.op == Ldmatrix; }

  const Instruction& next(const Thread& thread) const { return kernel_.code[thread.at]; }

  void require_together(std::span<const Thread> threads) const {
    if (std::ranges::all_of(threads, [&](const Thread& t) { return t.at == threads[0].at; }))
      return;
    throw std::runtime_error("only some threads reach " + next(threads[0]).text);
  }

  void run_warp(std::span<Thread> warp) {
    for (;;) {
      for (size_t i = 0; i < kWarp; ++i) run_thread(warp[reversed_ ? kWarp - 1 - i : i]);
      if (std::ranges::none_of(warp, [&](const Thread& t) { return needs_warp(next(t)); })) return;
      require_together(warp);
      const Instruction& in = next(warp[0]);
      in.op == Mma ? multiply(in, warp) : load_matrices(in, warp);
      for (Thread& thread : warp) ++thread.at;
    }
  }

  void run_thread(Thread& thread) {
    uint64_t* r = thread.registers.data();
    for (;; ++thread.at) {
      const Instruction& in = next(thread);
      if (((r[in.guard] & 1) != 0) == in.negated) continue;
      if (in.op == Ret && thread.is_early) throw std::runtime_error("a kernel never awaits");
      if (in.op == Bar || in.op == Ret || needs_warp(in)) return;
      if (in.op == Bra) {
        thread.at = r[in.operands[0]] - 1;
      } else if (in.op == Ld || in.op == St || in.op == Atom) {
        access(in, thread);
      } else if (in.op == Griddepcontrol) {
        thread.is_early = thread.is_early && in.variant != "wait";
      } else if (in.op == Mov && in.operands.size() > 2) {
        throw std::runtime_error("the simulator lacks " + in.text);
      } else if (in.op != Prefetch) {
        r[in.operands[0]] = compute(in, r);
      }
    }
  }

  static uint8_t* within(std::span<uint8_t> space, uint64_t address, size_t size,
                         const Instruction& in) {
    address &= UINT32_MAX;
    if (address % size != 0) throw std::runtime_error("misaligned: " + in.text);
    if (address + size > space.size()) throw std::runtime_error("out of bounds: " + in.text);
    return &space[address];
  }

  void access(const Instruction& in, Thread& thread) {
    uint64_t* r = thread.registers.data();
    const size_t size = in.type.bits / 8;
    const size_t count = in.op == Atom ? 1 : in.operands.size() - 2;
    const size_t place = in.op == St ? 0 : count;
    const uint64_t address = r[in.operands[place]] + r[in.operands[place + 1]];
    uint8_t* bytes = nullptr;
    if (in.variant[0] == 'g') {
      if (address % (count * size) != 0) throw std::runtime_error("misaligned: " + in.text);
      if (thread.is_early && in.op != Ld) throw std::runtime_error("an early write: " + in.text);
      const Use use = in.op != Ld ? Use::KernelWrite : thread.is_early ? Use::EarlyRead : Use::Read;
      bytes = locate(memory_, address, count * size, use);
    } else {
      bytes = within(in.variant[0] == 's' ? shared_ : parameters_, address, count * size, in);
    }
    for (size_t i = 0; i < count; ++i, bytes += size) {
      uint64_t value = 0;
      std::memcpy(&value, bytes, size);
      const uint64_t stored = in.op == St ? r[in.operands[2 + i]] : value + r[in.operands.back()];
      if (in.op != Ld) std::memcpy(bytes, &stored, size);
      if (in.op != St) r[in.operands[i]] = as(in.type, value);
    }
  }

  /// m16n8k16 or m16n8k32 on signed bytes. Lane 4g + t has the results of the rows g and g + 8 and
  /// the columns 2t and 2t + 1. Of each 16 bytes it brings word t: of those two rows, and of column
  /// g.
  static void multiply(const Instruction& in, std::span<Thread> warp) {
    const size_t halves = (in.operands.size() - 8) / 3;
    const auto operand = [&](size_t lane, size_t i) -> uint64_t& {
      return warp[lane].registers[in.operands[i]];
    };
    std::array<uint64_t, 4 * kWarp> results{};
    for (size_t n = 0; n < results.size(); ++n) {
      const size_t lane = n / 4;
      const size_t column = lane % 4 * 2 + n % 2;
      results[n] = operand(lane, 4 + 3 * halves + n % 4);
      for (size_t k = 0; k < 4 * halves; ++k) {
        results[n] += dot_bytes(operand(lane / 4 * 4 + k % 4, 4 + k / 4 * 2 + n % 4 / 2),
                                operand(4 * column + k % 4, 4 + 2 * halves + k / 4));
      }
    }
    for (size_t n = 0; n < results.size(); ++n) operand(n / 4, n % 4) = results[n];
  }

  /// Lane 8m + g brings the address of row g of matrix m, and lane 4g + t gets word t of it.
  void load_matrices(const Instruction& in, std::span<Thread> warp) {
    const size_t count = in.operands.size() - 2;
    std::array<std::array<uint32_t, 4>, kWarp> rows{};
    for (size_t lane = 0; lane < 8 * count; ++lane) {
      const std::vector<uint64_t>& r = warp[lane].registers;
      const uint64_t address = r[in.operands[count]] + r[in.operands[count + 1]];
      std::memcpy(&rows[lane], within(shared_, address, sizeof rows[0], in), sizeof rows[0]);
    }
    for (size_t n = 0; n < count * kWarp; ++n) {
      warp[n % kWarp].registers[in.operands[n / kWarp]] = rows[n / 4][n % 4];
    }
  }

  const Kernel& kernel_;
  std::span<uint8_t> parameters_;
  Memory& memory_;
  bool reversed_;
  std::vector<Thread> threads_;
  std::vector<uint8_t> shared_;
};

}  // namespace

uint8_t* locate(Memory& memory, uint64_t address, size_t size, Use use) {
  const auto found = std::make_reverse_iterator(memory.upper_bound(address));
  if (found == memory.rend() || address - found->first + size > found->second.bytes.size()) {
    throw std::runtime_error("an access to global memory is out of bounds");
  }
  const auto from_kernel =
      found->second.from_kernel.begin() + static_cast<ptrdiff_t>(address - found->first);
  if (use == Use::EarlyRead && *from_kernel) {
    throw std::runtime_error("a kernel reads another's result before it awaits it");
  }
  if (use == Use::HostWrite || use == Use::KernelWrite) {
    std::fill_n(from_kernel, size, use == Use::KernelWrite);
  }
  return &found->second.bytes[address - found->first];
}

void run(const Kernel& kernel, Launch launch, Memory& memory) {
  for (unsigned index = 0; index < launch.blocks; ++index)
    Block(kernel, launch, memory, index).run();
}

}  // namespace kvgraft::test::ptx
