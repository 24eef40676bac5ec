#pragma once

// Chooses the targets that Highway compiles. Include this before any of its headers.

// Targets without fused multiply-add would round differently, and those with vectors of unknown
// size cannot hold tiles in arrays. CPUs with nothing else run the one-lane scalar target.
#define HWY_DISABLED_TARGETS \
  (~(HWY_SCALAR | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL | HWY_NEON_WITHOUT_AES))
#define HWY_BROKEN_EMU128 1

#ifndef HWY_COMPILE_ONLY_STATIC
#define HWY_COMPILE_ALL_ATTAINABLE
#endif
