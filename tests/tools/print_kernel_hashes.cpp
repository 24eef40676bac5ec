// Prints tests/fixtures/kernel_hashes.txt. It needs only the kernels, so it can be cross-compiled.

#include <cstdio>

#include "kernels/golden.h"

int main() { std::fputs(kvgraft::test::kernel_hashes(2).c_str(), stdout); }
