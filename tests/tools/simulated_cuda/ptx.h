#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

// An interpreter of the part of PTX that our kernels compile to. It throws at anything else, at an
// access that is out of bounds or misaligned, and at one that could race with an earlier kernel.
namespace kvgraft::test::ptx {

enum class Op {
  Add,
  Sub,
  Mul,
  Mad,
  Div,
  Rem,
  Min,
  Max,
  Neg,
  Abs,
  And,
  Or,
  Xor,
  Not,
  Shl,
  Shr,
  Fma,
  Rcp,
  Sqrt,
  Mov,
  Cvt,
  Selp,
  Setp,
  Prmt,
  Bfi,
  Bfe,
  Dp4a,
  Ld,
  St,
  Atom,
  Bra,
  Bar,
  Mma,
  Ldmatrix,
  Prefetch,
  Griddepcontrol,
  Ret
};

struct Type {
  char kind = 'b';  ///< b, u, s or f.
  int bits = 0;
};

struct Instruction {
  Op op = Op::Ret;
  std::string text;
  std::string variant;  ///< A space of memory, a comparison, or "wide".
  Type type;            ///< The last in its name: that of the sources.
  Type result;          ///< The first.
  int guard = 0;        ///< The register of its predicate.
  bool negated = false;
  /// Registers, with vectors flattened. An address is two, and the second holds its offset.
  std::vector<int> operands;
};

/// Constants, labels and the addresses of variables are registers too, that start with their value.
struct Kernel {
  static constexpr int kTrue = 0;
  static constexpr int kThread = 1;
  static constexpr int kBlock = 2;

  std::vector<Instruction> code;
  std::vector<uint64_t> registers = {1, 0, 0};
  std::vector<size_t> parameter_sizes;
  size_t shared_bytes = 0;
};

std::map<std::string, Kernel> parse(const std::string& text);

struct Allocation {
  std::vector<uint8_t> bytes;
  std::vector<bool> from_kernel;  ///< Whether a kernel wrote each byte last.
};

/// By their addresses.
using Memory = std::map<uint64_t, Allocation>;

/// An early read is one by a kernel that has not yet awaited those before it.
enum class Use { Read, EarlyRead, HostWrite, KernelWrite };

uint8_t* locate(Memory& memory, uint64_t address, size_t size, Use use);

struct Launch {
  unsigned blocks = 0;
  unsigned threads = 0;
  std::vector<uint8_t> parameters;
  bool is_early = false;  ///< Whether the kernels before it may still run.
};

void run(const Kernel& kernel, Launch launch, Memory& memory);

}  // namespace kvgraft::test::ptx
