// Prepares the products with a stack of experts.

#include "products.cl"

/// Deals the products into tiles that each take one slice. Their order within a slice is left to
/// chance, since no product depends on another. One block.
KERNEL deal_products(GLOBAL const int* choices, GLOBAL int* order, struct ProductArguments p) {
  SHARED int next[kMostExperts];
  take_turn();
  for (int i = THREAD; i < p.slices; i += kThreads) next[i] = 0;
  for (int i = THREAD; i < p.tiles * p.tile_inputs; i += kThreads) order[i] = -1;
  SYNC_ALL();
  for (int n = THREAD; n < p.count; n += kThreads) count_in(&next[slice_of(choices, p, n)]);
  SYNC();
  if (THREAD == 0) {
    int start = 0;
    for (int slice = 0; slice < p.slices; ++slice) {
      const int count = next[slice];
      next[slice] = start;
      start += pieces(count, p.tile_inputs) * p.tile_inputs;
    }
  }
  SYNC();
  for (int n = THREAD; n < p.count; n += kThreads) {
    order[count_in(&next[slice_of(choices, p, n)])] = n;
  }
}
