// An argument of the operations on tensors of any rank, each of which has a float type of its own.
// One kernel takes all mixtures, so it rounds without Ampere's instructions.
#pragma once

#include "values.cuh"

constexpr u32 NOT_A_NUMBER = 0x7fffffff, MINUS_INFINITY = 0xff800000;

// To the nearest, with ties to even.
DEVICE u32 bf16_bits(float value) {
    const u32 bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

struct Array {
    void* values;
    u32 is_bf16;

    template <int V> DEVICE Floats<V> read(u64 index) const {
        return is_bf16 ? load<bf16, V>(values, index) : load<float, V>(values, index);
    }

    template <int V> DEVICE void write(u64 index, const Floats<V>& floats) const {
        if (!is_bf16) return store<float, V>(values, index, floats);
        Packed<u16, V> packed;
        EACH(i) packed.values[i] = u16(bf16_bits(floats[i]));
        *reinterpret_cast<Packed<u16, V>*>(static_cast<u16*>(values) + index) = packed;
    }

    DEVICE float operator[](u64 index) const { return read<1>(index)[0]; }
    DEVICE void set(u64 index, float value) const { write<1>(index, {{value}}); }
};

// NaN if either is.
DEVICE float larger(float a, float b) { return a > b || a != a ? a : b; }

DEVICE float exchange(float value, int mask) { return __uint_as_float(exchange(__float_as_uint(value), mask)); }

// The sum over each `LANES` neighbours in a warp. All 32 lanes must call it.
template <int LANES> DEVICE float add_lanes(float value) {
    UNROLL for (int mask = LANES / 2; mask > 0; mask /= 2) value += exchange(value, mask);
    return value;
}
