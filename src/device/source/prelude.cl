// The words in which the kernels are written, spelt for OpenCL C and for CUDA, and the elementary
// functions of docs/kernels.md.

#include "arguments.h"

#ifdef __OPENCL_VERSION__

// FUSED makes a wrong build on purpose, to show that the self-test catches it.
#ifndef FUSED
#pragma OPENCL FP_CONTRACT OFF
#endif

#define KERNEL_FOR(blocks) __kernel __attribute__((reqd_work_group_size(kThreads, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local __attribute__((aligned(16)))
#define IN_SHARED __local
#define THREAD ((int)get_local_id(0))
#define BLOCK ((int)get_group_id(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define SYNC_ALL() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define make_float2(x, y) ((float2)(x, y))
#define make_float4(x, y, z, w) ((float4)(x, y, z, w))
#define make_uint4(x, y, z, w) ((uint4)(x, y, z, w))
#define count_in(counter) atomic_inc(counter)

FUNCTION void let_next_start() {}
FUNCTION void await_previous() {}
FUNCTION void prefetch_line(GLOBAL const void* address) {}

FUNCTION float fused(float a, float b, float c) { return fma(a, b, c); }
FUNCTION float root(float x) { return sqrt(x); }
FUNCTION float from_bits(uint bits) { return as_float(bits); }
FUNCTION uint to_bits(float x) { return as_uint(x); }
FUNCTION float from_half(ushort bits) { return vload_half(0, (const half*)&bits); }

FUNCTION ushort round_to_half(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}

/// Adds the products of sixteen pairs of signed bytes to `sum`.
FUNCTION int dot_bytes(uint4 a, uint4 b, int sum) {
#ifdef __opencl_c_integer_dot_product_input_4x8bit_packed
  return sum + dot_4x8packed_ss_int(a.x, b.x) + dot_4x8packed_ss_int(a.y, b.y) +
         dot_4x8packed_ss_int(a.z, b.z) + dot_4x8packed_ss_int(a.w, b.w);
#else
  const int16 all = convert_int16(as_char16(a)) * convert_int16(as_char16(b));
  const int8 eight = all.even + all.odd;
  const int4 four = eight.lo + eight.hi;
  return sum + four.x + four.y + four.z + four.w;
#endif
}

#else

typedef unsigned short ushort;
typedef unsigned int uint;

#define KERNEL_FOR(blocks) extern "C" __global__ __launch_bounds__(kThreads, blocks) void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__ __align__(16)
#define IN_SHARED
#define THREAD ((int)threadIdx.x)
#define BLOCK ((int)blockIdx.x)
#define SYNC() __syncthreads()
#define SYNC_ALL() __syncthreads()
#define count_in(counter) atomicAdd(counter, 1)

// From compute capability 9.0 a kernel may start while those before it still run. Until it has
// awaited them it writes nothing, and reads only what the host wrote. Every kernel must await them,
// or its own end would not stand for theirs. cuda.cpp takes these two lines out of their comments.
FUNCTION void let_next_start() { asm volatile("//sm_90 griddepcontrol.launch_dependents;"); }
FUNCTION void await_previous() { asm volatile("//sm_90 griddepcontrol.wait;" ::: "memory"); }

FUNCTION void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// In assembly, so that a reader of the PTX can tell ours from any that the compiler made.
FUNCTION float fused(float a, float b, float c) {
  float sum;
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(sum) : "f"(a), "f"(b), "f"(c));
  return sum;
}

FUNCTION float root(float x) { return __fsqrt_rn(x); }
FUNCTION float from_bits(uint bits) { return __uint_as_float(bits); }
FUNCTION uint to_bits(float x) { return __float_as_uint(x); }

FUNCTION float from_half(ushort bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

FUNCTION ushort round_to_half(float x) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

FUNCTION int dot_word(uint a, uint b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

FUNCTION int dot_bytes(uint4 a, uint4 b, int sum) {
  return dot_word(a.w, b.w, dot_word(a.z, b.z, dot_word(a.y, b.y, dot_word(a.x, b.x, sum))));
}

#endif

// KERNEL_FOR leaves registers for that many blocks on one multiprocessor.
#define KERNEL KERNEL_FOR(4)

// On a GPU, unrolling keeps small arrays in registers. On a CPU, much of it only slows the
// compiler.
#define PRAGMA(words) _Pragma(#words)
#define ALWAYS_UNROLL PRAGMA(unroll)
#ifdef ON_CPU
#define UNROLL
#define UNROLL_BY(count)
#else
#define UNROLL ALWAYS_UNROLL
#define UNROLL_BY(count) PRAGMA(unroll(count))
#endif

#define LOWEST from_bits(0xFF800000u)

// A small integer added to this float stands in the low bits of the sum. That turns integers into
// floats and back with an addition, which a GPU does at several times the rate of a conversion.
#define CARRIER 0x1.8p23f
#define CARRIER_BITS 0x4B400000

/// Begins a kernel that has nothing to fetch while it waits.
FUNCTION void take_turn() {
  let_next_start();
  await_previous();
}

FUNCTION int pieces(int count, int size) { return (count + size - 1) / size; }

/// The thread's place `k` in a table of `width` columns that the block goes through row by row.
/// Written so, its places are a constant apart.
FUNCTION int own_row(int k, int width) { return THREAD / width + k * kThreads / width; }
FUNCTION int own_column(int k, int width) { return THREAD % width + k * kThreads % width; }

FUNCTION int wrapped(int i, int size) { return i < size ? i : i % size; }
FUNCTION float greater(float a, float b) { return a < b ? b : a; }
FUNCTION float lesser(float a, float b) { return b < a ? b : a; }
FUNCTION ushort to_half(float x) { return round_to_half(greater(lesser(x, 65504.0f), -65504.0f)); }

/// Where row `n` of `shape` lies in `view`, which is repeated if it is the smaller.
FUNCTION long row_in(struct View view, struct View shape, int n) {
  const int outer = n / shape.size[1];
  const long row = view.offset + wrapped(n % shape.size[1], view.size[1]) * view.stride[1];
  if (outer == 0) return row;
  return row + wrapped(outer % shape.size[2], view.size[2]) * view.stride[2] +
         wrapped(outer / shape.size[2], view.size[3]) * view.stride[3];
}

FUNCTION long row_at(struct View view, int n) { return row_in(view, view, n); }

FUNCTION float exponential(float x) {
  const float bounded = fmax(fmin(x, 88.0f), -87.0f);
  const float shifted = fused(bounded, 0x1.715476p0f, CARRIER);
  const float n = shifted - CARRIER;
  const float r = fused(n, -0x1.7f7d1cp-20f, fused(n, -0x1.62e4p-1f, bounded));
  float p = fused(1.0f / 5040, r, 1.0f / 720);
  p = fused(fused(fused(p, r, 1.0f / 120), r, 1.0f / 24), r, 1.0f / 6);
  p = fused(fused(fused(p, r, 0.5f), r, 1.0f), r, 1.0f);
  return x < -87.0f ? 0.0f : from_bits(to_bits(p) + (to_bits(shifted) << 23));
}

FUNCTION float sigmoid(float x) { return 1.0f / (1.0f + exponential(-x)); }

FUNCTION float hyperbolic_tangent(float x) {
  if (fabs(x) < 0.25f) {
    const float square = x * x;
    const float p = fused(fused(62.0f / 2835, square, -17.0f / 315), square, 2.0f / 15);
    return fused(fused(p, square, -1.0f / 3), square, 1.0f) * x;
  }
  const float e = exponential(fabs(x) * -2.0f);
  return from_bits(to_bits((1.0f - e) / (1.0f + e)) | (to_bits(x) & 0x80000000u));
}

/// Adds sixteen partial sums, which lie `stride` apart, as the tree that `rowsum` ends with.
FUNCTION float add_partials(IN_SHARED const float* partials, int stride) {
  float p[8];
  UNROLL for (int i = 0; i < 8; ++i) p[i] = partials[i * stride] + partials[(i + 8) * stride];
  return ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
}
