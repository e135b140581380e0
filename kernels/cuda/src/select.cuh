// The best few of a list, by one block. A key is a value above its index, so that keys are unique
// and the larger is the better.
#pragma once

#include "values.cuh"

// NaN is the best, and of equal values the earlier.
DEVICE u64 key_of(float value, u32 index) {
    const u32 bits = value != value ? 0x7fffffff : __float_as_uint(value == 0 ? 0.0f : value);
    return u64(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~index;
}

// The `rank`th largest key, from 1, found a byte at a time.
template <class Key> DEVICE u64 select(Key key, u32 length, u32 rank) {
    __shared__ u32 histogram[BLOCK];
    u64 prefix = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
        histogram[threadIdx.x] = 0;
        __syncthreads();
        for (u32 i = threadIdx.x; i < length; i += BLOCK) {
            const u64 leading = key(i) >> shift;
            if (leading >> 8 == prefix) atomicAdd(&histogram[leading & 255], 1u);
        }
        __syncthreads();
        u32 byte = 255;
        for (; rank > histogram[byte]; --byte) rank -= histogram[byte];
        prefix = prefix << 8 | byte;
        __syncthreads();
    }
    return prefix;
}

// Calls `take(place, index)` for the `count` largest of `length` keys. `room` holds `count` keys.
template <class Key, class Take> DEVICE void for_each_best(Key key, u32 length, u32 count, u64* room, Take take) {
    const auto rank = [&](auto among, u32 candidates) {
        for (u32 i = threadIdx.x; i < candidates; i += BLOCK) {
            const u64 own = among(i);
            u32 place = 0;
            for (u32 other = 0; other < candidates; ++other) place += among(other) > own;
            if (place < count) take(place, ~u32(own));
        }
    };
    if (length <= max(count, u32(BLOCK))) return rank(key, length);
    __shared__ u32 taken;
    const u64 least = select(key, length, count);
    if (threadIdx.x == 0) taken = 0;
    __syncthreads();
    for (u32 i = threadIdx.x; i < length; i += BLOCK) {
        if (key(i) >= least) room[atomicAdd(&taken, 1u)] = key(i);
    }
    __syncthreads();
    rank([&](u32 i) { return room[i]; }, count);
}
