// The host's stand-in for `device/platform.cuh` and for CUDA's built-in names. For tests only.
#pragma once

#include <math.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "threads.h"

#define DEVICE inline
#define UNROLL
#define NO_UNROLL
// One block runs at a time.
#define __shared__ static

#define AMPERE_KERNEL KERNEL
#define KERNEL(name, threads, resident, Arguments, ...)                                \
    const bool name = emulation::add_kernel(#name, {threads, sizeof(Arguments), [](const void* bytes) { \
        const Arguments& op = *static_cast<const Arguments*>(bytes);                    \
        __VA_ARGS__;                                                                    \
    }});

using emulation::blockIdx, emulation::gridDim, emulation::threadIdx, std::max, std::min;

inline void __syncthreads() { emulation::meet_block(); }
inline float __uint_as_float(u32 bits) { return std::bit_cast<float>(bits); }
inline u32 __float_as_uint(float value) { return std::bit_cast<u32>(value); }
inline double __longlong_as_double(u64 bits) { return std::bit_cast<double>(bits); }
inline u64 __double_as_longlong(double value) { return std::bit_cast<u64>(value); }
inline u32 __umulhi(u32 a, u32 b) { return u32(u64(a) * b >> 32); }
inline u32 __ffs(u32 bits) { return bits ? std::countr_zero(bits) + 1 : 0; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }

inline double sinpi(double half_turns) { return sin(M_PI * half_turns); }
inline double cospi(double half_turns) { return cos(M_PI * half_turns); }

inline u32 atomicAdd(u32* target, u32 value) { return (*target += value) - value; }

// To the nearest, with ties to even.
inline u16 round_to_bf16(float value) {
    const u32 bits = __float_as_uint(value);
    return value != value ? 0x7fff : u16((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

inline u32 round_pair_to_bf16(float low, float high) { return round_to_bf16(low) | u32(round_to_bf16(high)) << 16; }

inline u8* launch_memory() { return emulation::launched; }

// To the nearest, with ties away from zero.
inline u32 round_to_tf32(float value) {
    return value != value ? 0x7fffe000 : (__float_as_uint(value) + 0x1000) & 0xffffe000;
}

u32 exchange(u32 value, int mask);

inline u32 ballot(bool vote) {
    u32 votes = u32(vote) << threadIdx.x % 32;
    for (int mask = 1; mask < 32; mask *= 2) votes |= exchange(votes, mask);
    return votes;
}

void start_copy(void* shared, const void* global, bool real);
void commit_copies();
void finish_copies(unsigned pending);
template <int PENDING> void await_copies() { finish_copies(PENDING); }
void load_matrices(u32 (&to)[4], const void* row);
void load_matrices_transposed(u32 (&to)[4], const void* row);
void multiply_bf16(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1);
void multiply_tf32(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1);
