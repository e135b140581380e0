// Shuffles and matrix instructions. Lane `4 * g + t` holds what the PTX manual and CUTLASS's
// `MMA_Traits` give group `g`, thread `t`. They touch only registers, so they are not instrumented.
#include <platform.cuh>

using emulation::meet_warp, emulation::WARP;

namespace {

struct Exchange {
    u32 value, result;
    int mask;
};

struct Load {
    u32* to;
    const u16* row;
};

template <bool TRANSPOSED> void load_all(void* const* lanes) {
    for (u32 lane = 0; lane < WARP; ++lane) {
        const u32 g = lane / 4, t = lane % 4;
        for (u32 matrix = 0; matrix < 4; ++matrix) {
            const auto at = [&](u32 row, u32 column) -> u32 {
                if (TRANSPOSED) std::swap(row, column);
                return static_cast<Load*>(lanes[8 * matrix + row])->row[column];
            };
            static_cast<Load*>(lanes[lane])->to[matrix] = at(g, 2 * t) | at(g, 2 * t + 1) << 16;
        }
    }
}

template <bool TRANSPOSED> void load(u32* to, const void* row) {
    if (reinterpret_cast<size_t>(row) % 16) emulation::fault("a matrix row is not aligned");
    Load own{to, static_cast<const u16*>(row)};
    meet_warp(load_all<TRANSPOSED>, &own);
}

struct Multiply {
    float* sum;
    const u32* a;
    u32 b[2];
};

// A register holds `PACKED` neighbours in depth: two bf16, or one TF32, whose low bits are ignored.
template <int PACKED> void multiply_all(void* const* lanes) {
    constexpr int DEPTH = 8 * PACKED;
    const auto unpack = [](u32 word, int i) {
        return __uint_as_float(PACKED == 1 ? word & 0xffffe000 : i ? word & 0xffff0000 : word << 16);
    };
    float a[16][DEPTH], b[DEPTH][8], products[16][8] = {};
    for (u32 lane = 0; lane < WARP; ++lane) {
        const Multiply& own = *static_cast<Multiply*>(lanes[lane]);
        const u32 g = lane / 4, t = lane % 4;
        for (int i = 0; i < PACKED; ++i) {
            for (int r = 0; r < 4; ++r) a[g + r % 2 * 8][(t + r / 2 * 4) * PACKED + i] = unpack(own.a[r], i);
            for (int r = 0; r < 2; ++r) b[(t + r * 4) * PACKED + i][g] = unpack(own.b[r], i);
        }
    }
    for (int row = 0; row < 16; ++row) {
        for (int k = 0; k < DEPTH; ++k) {
            for (int column = 0; column < 8; ++column) products[row][column] += a[row][k] * b[k][column];
        }
    }
    for (u32 lane = 0; lane < WARP; ++lane) {
        float* sum = static_cast<Multiply*>(lanes[lane])->sum;
        for (int r = 0; r < 4; ++r) sum[r] += products[lane / 4 + r / 2 * 8][lane % 4 * 2 + r % 2];
    }
}

}  // namespace

u32 exchange(u32 value, int mask) {
    Exchange own{value, 0, mask};
    meet_warp([](void* const* lanes) {
        for (u32 lane = 0; lane < WARP; ++lane) {
            Exchange& to = *static_cast<Exchange*>(lanes[lane]);
            to.result = static_cast<Exchange*>(lanes[lane ^ to.mask])->value;
        }
    }, &own);
    return own.result;
}

void load_matrices(u32 (&to)[4], const void* row) { load<false>(to, row); }
void load_matrices_transposed(u32 (&to)[4], const void* row) { load<true>(to, row); }

void multiply_bf16(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    Multiply own{sum, a, {b0, b1}};
    meet_warp(multiply_all<2>, &own);
}

void multiply_tf32(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    Multiply own{sum, a, {b0, b1}};
    meet_warp(multiply_all<1>, &own);
}
