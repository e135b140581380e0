// Elements in memory and in registers, where they are always `float`.
#pragma once

#include <platform.cuh>

constexpr int BLOCK = 256;

struct bf16 {
    u16 bits;
};

DEVICE float widen(float value) { return value; }
DEVICE float widen(bf16 value) { return __uint_as_float(u32(value.bits) << 16); }
DEVICE float widen(u8 value) { return float(value); }
DEVICE void narrow(float& to, float value) { to = value; }
DEVICE void narrow(bf16& to, float value) { to.bits = round_to_bf16(value); }
DEVICE void narrow(u8& to, float value) { to = u8(value); }

DEVICE bool is_finite(float value) { return (__float_as_uint(value) & 0x7f800000u) != 0x7f800000u; }

template <int V> struct Floats {
    float values[V];
    DEVICE float& operator[](int i) { return values[i]; }
    DEVICE float operator[](int i) const { return values[i]; }
};

#define EACH(i) UNROLL for (int i = 0; i < V; ++i)

// The alignment lets the compiler move all `V` elements with one instruction.
template <class T, int V> struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Packed {
    T values[V];
};

template <class T, int V> DEVICE Floats<V> load(const void* base, u64 index) {
    const Packed<T, V> packed = *reinterpret_cast<const Packed<T, V>*>(static_cast<const T*>(base) + index);
    Floats<V> result;
    EACH(i) result[i] = widen(packed.values[i]);
    return result;
}

template <class T, int V> DEVICE void store(void* base, u64 index, const Floats<V>& values) {
    Packed<T, V> packed;
    EACH(i) narrow(packed.values[i], values[i]);
    *reinterpret_cast<Packed<T, V>*>(static_cast<T*>(base) + index) = packed;
}

// Per-channel values, which need no alignment, or `absent` for each if there is no table.
template <int V> DEVICE Floats<V> load_channels(const float* table, u32 index, float absent = 0) {
    Floats<V> result;
    EACH(i) result[i] = table ? table[index + i] : absent;
    return result;
}

// Every activation is a clamp. NaN passes through.
struct Activation {
    float low, high;
    DEVICE float apply(float value) const { return value < low ? low : value > high ? high : value; }
    DEVICE float gate(float value, float grad) const { return value <= low || value >= high ? 0 : grad; }
};

// Divides numbers below 2^31 by a constant with one multiplication.
struct Divisor {
    u32 value, multiplier, shift;
    DEVICE u32 divide(u32 n) const { return (__umulhi(n, multiplier) + n) >> shift; }
};

struct Position {
    int image, y, x;
};

// The rows and columns of a batch of feature maps.
struct Plane {
    Divisor rows, columns;

    DEVICE int height() const { return int(rows.value); }
    DEVICE int width() const { return int(columns.value); }
    DEVICE bool holds(int y, int x) const { return u32(y) < rows.value && u32(x) < columns.value; }
    DEVICE u64 pixel(int image, int y, int x) const { return (u32(image) * rows.value + y) * columns.value + x; }

    DEVICE Position position(u32 pixel) const {
        const u32 line = columns.divide(pixel), image = rows.divide(line);
        return {int(image), int(line - image * rows.value), int(pixel - line * columns.value)};
    }
};

// A square window that slides over `input` and has one position per pixel of `output`.
struct Window {
    Plane input, output;
    int size, stride, padding;

    // Calls `visit(tap, input pixel)` for what lies under the window at an output pixel.
    template <class Visit> DEVICE void for_each_input(u32 output_pixel, Visit visit) const {
        const Position at = output.position(output_pixel);
        for (int row = 0; row < size; ++row) {
            for (int column = 0; column < size; ++column) {
                const int y = at.y * stride + row - padding, x = at.x * stride + column - padding;
                if (input.holds(y, x)) visit(row * size + column, input.pixel(at.image, y, x));
            }
        }
    }

    // Calls `visit(tap, output pixel)` for each window that covers an input pixel. Gradients are
    // gathered this way, because scattering them would need atomics, whose order varies.
    template <class Visit> DEVICE void for_each_output(u32 input_pixel, Visit visit) const {
        const Position at = input.position(input_pixel);
        const int last_y = (at.y + padding) / stride, last_x = (at.x + padding) / stride;
        const int first_row = at.y + padding - last_y * stride;
        const int first_column = at.x + padding - last_x * stride;
        for (int row = first_row, y = last_y; row < size; row += stride, --y) {
            for (int column = first_column, x = last_x; column < size; column += stride, --x) {
                if (output.holds(y, x)) visit(row * size + column, output.pixel(at.image, y, x));
            }
        }
    }
};

// The indices below `count` that fall to this thread.
#define FOR_EACH_INDEX(i, count) \
    for (u64 i = u64(blockIdx.x) * BLOCK + threadIdx.x; i < (count); i += u64(gridDim.x) * BLOCK)

// One kernel per type of activation, from a struct with `template <class T> void run()`.
#define TYPED_KERNELS(name, Arguments)                          \
    KERNEL(name##_f32, BLOCK, Arguments, op.run<float>())       \
    KERNEL(name##_bf16, BLOCK, Arguments, op.run<bf16>())
