// The matrix product under all three passes of a dense convolution. A block of four warps computes
// one tile of the result, while the depth passes through shared memory 64 bytes at a time. Sums are
// `float`.
#pragma once

#include "tiles.cuh"

constexpr int GEMM_THREADS = 128, STAGES = 4;

// What is multiplied: `bf16` or `float` rounded to TF32 on tensor cores, or `float` as it is.
enum class Math { Bf16, Tf32, Exact };

template <Math> struct Stored { using Type = float; };
template <> struct Stored<Math::Bf16> { using Type = bf16; };

template <Math MATH, int ROWS, int COLUMNS, template <class, int> class Tile> struct Product {
    using T = typename Stored<MATH>::Type;
    static constexpr int WARPS_ACROSS = ROWS > 2 * COLUMNS ? 1 : 2;
    // A warp's share, in results of 16 x 8.
    static constexpr int DOWN = ROWS * WARPS_ACROSS / 4 / 16, ACROSS = COLUMNS / WARPS_ACROSS / 8;

    struct Stage {
        Tile<T, ROWS> a;
        Tile<T, COLUMNS> b;
    };

    // A warp's operands for half the depth of a stage.
    struct Fragments {
        u32 a[DOWN][4], b[ACROSS / 2][4];
    };

    float sums[DOWN][ACROSS][4] = {};

    static DEVICE u32 first_row() { return threadIdx.x / 32 / WARPS_ACROSS * (16 * DOWN); }
    static DEVICE u32 first_column() { return threadIdx.x / 32 % WARPS_ACROSS * (8 * ACROSS); }

    // This thread holds `2 * DOWN` rows by `2 * ACROSS` columns of the tile.
    static DEVICE u32 row(int i) { return first_row() + lane() / 4 + 8 * i; }
    static DEVICE u32 column(int j) { return first_column() + lane() % 4 * 2 + (j / 2 * 8 + j % 2); }
    DEVICE float& sum(int i, int j) { return sums[i / 2][j / 2][i % 2 * 2 + j % 2]; }

    // Fills a chunk of a stage with `source[index]`, or with zeros.
    static DEVICE void copy(Chunk* to, const void* source, u32 index, bool real) {
        const Chunk* from = static_cast<const Chunk*>(source) + index;
        if constexpr (MATH == Math::Exact) *to = real ? *from : Chunk{};
        else start_copy(to, from, real);
    }

    // `fetch(stage)` copies the next step of depth, and zeros once there is none.
    template <class Fetch> DEVICE void accumulate(int steps, Fetch fetch) {
        Stage* stages = reinterpret_cast<Stage*>(launch_memory());
        if constexpr (MATH == Math::Exact) {
            for (int step = 0; step < steps; ++step) {
                fetch(stages[step % 2]);
                __syncthreads();
                multiply_exactly(stages[step % 2]);
            }
        } else {
            accumulate_on_tensor_cores(stages, steps, fetch);
        }
    }

    // Copies run three stages ahead of the products, and loads of fragments half a stage.
    template <class Fetch> DEVICE void accumulate_on_tensor_cores(Stage* stages, int steps, Fetch fetch) {
        UNROLL for (int step = 0; step < STAGES - 1; ++step) fetch(stages[step]), commit_copies();
        await_copies<STAGES - 2>();
        __syncthreads();
        Fragments first, second;
        load(first, stages[0], 0);
        NO_UNROLL for (u32 step = 0; step < u32(steps); ++step) {
            load(second, stages[step % STAGES], 1);
            fetch(stages[(step + STAGES - 1) % STAGES]), commit_copies();
            multiply(first);
            await_copies<STAGES - 2>();
            // Past this barrier the next stage is whole, and this one is free.
            __syncthreads();
            load(first, stages[(step + 1) % STAGES], 0);
            multiply(second);
        }
        await_copies<0>();
    }

    static DEVICE void load(Fragments& to, Stage& stage, int half) {
        UNROLL for (int i = 0; i < DOWN; ++i) stage.a.load(to.a[i], first_row(), i, half);
        UNROLL for (int j = 0; j < ACROSS / 2; ++j) stage.b.load(to.b[j], first_column(), j, half);
    }

    // Tensor cores would truncate, which biases every product towards zero.
    template <int COUNT> static DEVICE void round(u32 (&fragments)[COUNT][4]) {
        UNROLL for (int i = 0; i < 4 * COUNT; ++i) {
            fragments[i / 4][i % 4] = round_to_tf32(__uint_as_float(fragments[i / 4][i % 4]));
        }
    }

    DEVICE void multiply(Fragments& from) {
        if constexpr (MATH == Math::Tf32) round(from.a), round(from.b);
        UNROLL for (int j = 0; j < ACROSS; ++j) {
            const u32 b0 = from.b[j / 2][j % 2], b1 = from.b[j / 2][2 + j % 2];
            UNROLL for (int i = 0; i < DOWN; ++i) {
                if constexpr (MATH == Math::Tf32) multiply_tf32(sums[i][j], from.a[i], b0, b1);
                else multiply_bf16(sums[i][j], from.a[i], b0, b1);
            }
        }
    }

    DEVICE void multiply_exactly(Stage& stage) {
        NO_UNROLL for (int chunk = 0; chunk < 4; ++chunk) {
            Chunk a[2 * DOWN];
            UNROLL for (int i = 0; i < 2 * DOWN; ++i) a[i] = stage.a.quarter(row(i), chunk);
            UNROLL for (int j = 0; j < 2 * ACROSS; ++j) {
                const Chunk b = stage.b.quarter(column(j), chunk);
                UNROLL for (int i = 0; i < 2 * DOWN; ++i) {
                    UNROLL for (int k = 0; k < 4; ++k) {
                        sum(i, j) = fmaf(__uint_as_float(a[i].words[k]), __uint_as_float(b.words[k]), sum(i, j));
                    }
                }
            }
        }
    }
};

#define GEMM_KERNEL(KIND, name, type, MATH, ROWS, COLUMNS, Arguments) \
    KIND(name##_##type##_##ROWS##x##COLUMNS, GEMM_THREADS, 2, Arguments, op.run<Math::MATH, ROWS, COLUMNS>())

#define GEMM_KERNELS(name, Arguments)                                   \
    GEMM_KERNEL(KERNEL, name, f32, Exact, 128, 64, Arguments)           \
    GEMM_KERNEL(AMPERE_KERNEL, name, tf32, Tf32, 64, 64, Arguments)     \
    GEMM_KERNEL(AMPERE_KERNEL, name, tf32, Tf32, 192, 64, Arguments)    \
    GEMM_KERNEL(AMPERE_KERNEL, name, tf32, Tf32, 128, 128, Arguments)   \
    GEMM_KERNEL(AMPERE_KERNEL, name, bf16, Bf16, 64, 64, Arguments)     \
    GEMM_KERNEL(AMPERE_KERNEL, name, bf16, Bf16, 192, 64, Arguments)    \
    GEMM_KERNEL(AMPERE_KERNEL, name, bf16, Bf16, 128, 128, Arguments)
