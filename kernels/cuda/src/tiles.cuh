// The operands of a matrix product in shared memory: `LINES` rows or columns by 64 bytes of depth.
// They are stored in 16-byte chunks, swizzled or padded so that no access has a bank conflict.
//
// `load` reads 16 lines by half the depth as the four registers of an A fragment: lines 0-7 and 8-15
// of the first quarter, then of the second. Read in pairs, they are also two B fragments. It takes
// the warp's first line, a multiple of 16, apart from the constant `group` of 16 lines after it,
// which leaves the compiler few addresses to keep.
#pragma once

#include "values.cuh"

struct alignas(16) Chunk {
    u32 words[4];
};

template <class T> constexpr int PER_CHUNK = 16 / sizeof(T);
template <class T> constexpr int DEPTH = 4 * PER_CHUNK<T>;

DEVICE u32 lane() { return threadIdx.x % 32; }

// Each line holds its four chunks of depth side by side.
template <class T, int LINES> struct DepthInnerTile {
    Chunk chunks[LINES * 4];

    DEVICE Chunk* at(u32 line, u32 chunk) { return chunks + (line * 4 + (chunk ^ (line >> 1 & 3))); }

    DEVICE void load(u32 (&fragment)[4], u32 first_line, int group, int half) {
        load_matrices(fragment, at(first_line + lane() % 16, 2 * half + lane() / 16) + 64 * group);
    }

    // Four steps of depth on one line of floats.
    DEVICE Chunk quarter(u32 line, int chunk) { return *at(line, chunk); }
};

// Each step of depth holds all lines side by side, and then some padding.
template <class T, int LINES> struct DepthOuterTile {
    static constexpr int PITCH = LINES / PER_CHUNK<T> + sizeof(T) / 2;
    Chunk chunks[DEPTH<T> * PITCH];

    DEVICE Chunk* at(u32 depth, u32 chunk) { return chunks + (depth * PITCH + chunk); }
    DEVICE const u32* word(u32 depth, u32 line) { return reinterpret_cast<u32*>(chunks) + (depth * 4 * PITCH + line); }

    DEVICE void load(u32 (&fragment)[4], u32 first_line, int group, int half) {
        if constexpr (sizeof(T) == 2) {
            const Chunk* row = at(lane() / 16 * 8 + lane() % 8, first_line / 8 + lane() / 8 % 2);
            load_matrices_transposed(fragment, row + (16 * half * PITCH + 2 * group));
        } else {
            // The matrix load transposes only 16-bit elements.
            const u32* first = word(lane() % 4, first_line + lane() / 4);
            UNROLL for (int i = 0; i < 4; ++i) fragment[i] = first[(8 * half + i / 2 * 4) * 4 * PITCH + 16 * group + i % 2 * 8];
        }
    }

    DEVICE Chunk quarter(u32 line, int chunk) {
        Chunk values;
        UNROLL for (int i = 0; i < 4; ++i) values.words[i] = *word(4 * chunk + i, line);
        return values;
    }
};
