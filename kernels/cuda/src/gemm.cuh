// The tensor-core matrix product under all three passes of a dense convolution.
//
// A block of four warps, two by two, computes 128 x N results. The depth advances 64 bytes at a
// time through three stages of shared memory, which asynchronous copies fill two steps ahead.
// Tiles are stored in 16-byte chunks, swizzled so that no read has a bank conflict.
//
// `bf16` takes one instruction per 16 x 8 x 16 products. `float` is split into two TF32 numbers and
// takes three per 16 x 8 x 8, which keeps about 21 bits of each product. Sums are `float`.
#pragma once

#include "values.cuh"

constexpr int GEMM_THREADS = 128, TILE_ROWS = 128, STAGES = 3;

struct alignas(16) Chunk {
    u32 words[4];
};

template <class T> constexpr int PER_CHUNK = 16 / sizeof(T);
template <class T> constexpr int DEPTH = 4 * PER_CHUNK<T>;

DEVICE int lane() { return threadIdx.x % 32; }

// Both tiles load 16 lines by half the depth as the four registers of an A fragment: lines 0-7 and
// 8-15 of the first quarter, then of the second. Read in pairs, they are also two B fragments.

// Each of `LINES` lines holds its four chunks of depth side by side.
template <class T, int LINES> struct DepthInnerTile {
    Chunk chunks[LINES * 4];

    DEVICE Chunk* at(int line, int chunk) { return &chunks[line * 4 + (chunk ^ (line >> 1 & 3))]; }
    DEVICE void load(u32 (&fragment)[4], int first_line, int half) {
        load_matrices(fragment, at(first_line + lane() % 16, 2 * half + lane() / 16));
    }
};

// Each step of depth holds all `LINES` lines side by side.
template <class T, int LINES> struct DepthOuterTile {
    static constexpr int WIDTH = LINES / PER_CHUNK<T>;
    Chunk chunks[LINES * 4];

    DEVICE Chunk* at(int depth, int chunk) {
        return &chunks[depth * WIDTH + (chunk ^ (sizeof(T) == 2 ? depth & 7 : (depth & 3) * 2))];
    }
    DEVICE void load(u32 (&fragment)[4], int first_line, int half) {
        if constexpr (sizeof(T) == 2) {
            const int depth = 16 * half + lane() / 16 * 8 + lane() % 8;
            load_matrices_transposed(fragment, at(depth, first_line / 8 + lane() / 8 % 2));
        } else {
            // The matrix load transposes only 16-bit elements.
            UNROLL for (int i = 0; i < 4; ++i) {
                const int line = first_line + i % 2 * 8 + lane() / 4;
                fragment[i] = at(8 * half + i / 2 * 4 + lane() % 4, line / 4)->words[line % 4];
            }
        }
    }
};

// Rounds `values` to TF32 and leaves what that lost in `rest`.
DEVICE void split(u32 (&values)[4], u32 (&rest)[4]) {
    UNROLL for (int i = 0; i < 4; ++i) {
        const float exact = __uint_as_float(values[i]);
        values[i] = round_to_tf32(exact);
        rest[i] = round_to_tf32(exact - __uint_as_float(values[i]));
    }
}

template <class T, int N, template <class, int> class Tile> struct Product {
    static constexpr int DOWN = TILE_ROWS / 2 / 16, ACROSS = N / 2 / 8;

    struct Stage {
        Tile<T, TILE_ROWS> a;
        Tile<T, N> b;
    };

    float sums[DOWN][ACROSS][4] = {};

    static DEVICE int first_row() { return threadIdx.x / 64 * (TILE_ROWS / 2); }
    static DEVICE int first_column() { return threadIdx.x / 32 % 2 * (N / 2); }

    // `fetch(stage)` starts the copies for the next step of depth.
    template <class Fetch> DEVICE void accumulate(int steps, Fetch fetch) {
        __shared__ Stage stages[STAGES];
        UNROLL for (int step = 0; step < STAGES - 1; ++step) {
            if (step < steps) fetch(stages[step]);
            commit_copies();
        }
        for (int step = 0; step < steps; ++step) {
            await_copies<STAGES - 2>();
            // Past this barrier the step's tiles are whole, and the previous step's are free.
            __syncthreads();
            if (step + STAGES - 1 < steps) fetch(stages[(step + STAGES - 1) % STAGES]);
            commit_copies();
            UNROLL for (int half = 0; half < 2; ++half) multiply(stages[step % STAGES], half);
        }
    }

    DEVICE void multiply(Stage& stage, int half) {
        u32 a[DOWN][4], a_rest[DOWN][4];
        UNROLL for (int i = 0; i < DOWN; ++i) {
            stage.a.load(a[i], first_row() + 16 * i, half);
            if constexpr (sizeof(T) == 4) split(a[i], a_rest[i]);
        }
        UNROLL for (int pair = 0; pair < ACROSS / 2; ++pair) {
            u32 b[4], b_rest[4];
            stage.b.load(b, first_column() + 16 * pair, half);
            if constexpr (sizeof(T) == 4) split(b, b_rest);
            UNROLL for (int i = 0; i < DOWN; ++i) {
                UNROLL for (int j = 0; j < 2; ++j) {
                    float(&sum)[4] = sums[i][2 * pair + j];
                    if constexpr (sizeof(T) == 2) {
                        multiply_bf16(sum, a[i], b[j], b[2 + j]);
                    } else {
                        // Tensor cores truncate as they add, and the bias would grow with the
                        // depth. So the running sum is kept outside them.
                        float part[4] = {};
                        multiply_tf32(part, a_rest[i], b[j], b[2 + j]);
                        multiply_tf32(part, a[i], b_rest[j], b_rest[2 + j]);
                        multiply_tf32(part, a[i], b[j], b[2 + j]);
                        UNROLL for (int k = 0; k < 4; ++k) sum[k] += part[k];
                    }
                }
            }
        }
    }

    // For each of this thread's rows of the tile, `open(row)` gives a function that then takes
    // `(column, the results there and in the next column)`.
    template <class Open> DEVICE void for_each_row(Open open) const {
        UNROLL for (int i = 0; i < 2 * DOWN; ++i) {
            const auto take = open(first_row() + 8 * i + lane() / 4);
            UNROLL for (int j = 0; j < ACROSS; ++j) {
                const float(&sum)[4] = sums[i / 2][j];
                take(first_column() + 8 * j + lane() % 4 * 2, Floats<2>{{sum[i % 2 * 2], sum[i % 2 * 2 + 1]}});
            }
        }
    }
};

// `float` has no wide tile: with its split operands that would not fit the registers.
#define GEMM_KERNELS(name, Arguments)                                       \
    KERNEL(name##_f32_64, GEMM_THREADS, Arguments, op.run<float, 64>())     \
    KERNEL(name##_bf16_64, GEMM_THREADS, Arguments, op.run<bf16, 64>())     \
    KERNEL(name##_bf16_128, GEMM_THREADS, Arguments, op.run<bf16, 128>())
