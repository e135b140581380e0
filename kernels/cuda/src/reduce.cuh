// Reductions over a block, in a fixed order. All threads must call them, and all get the result.
#pragma once

#include "values.cuh"

DEVICE double exchange(double value, int mask) {
    const u64 bits = __double_as_longlong(value);
    return __longlong_as_double(u64(exchange(u32(bits >> 32), mask)) << 32 | exchange(u32(bits), mask));
}

// `join` must be commutative, so that both sides of an exchange get the same bits.
template <class Join> DEVICE double reduce_block(double value, Join join) {
    __shared__ double warps[BLOCK / 32];
    UNROLL for (int mask = 16; mask > 0; mask /= 2) value = join(value, exchange(value, mask));
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = warps[0];
    UNROLL for (int warp = 1; warp < BLOCK / 32; ++warp) value = join(value, warps[warp]);
    __syncthreads();
    return value;
}

DEVICE double block_sum(double value) {
    return reduce_block(value, [](double a, double b) { return a + b; });
}
