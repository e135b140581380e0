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

// Elements as they were loaded. Nothing waits for memory until they are widened, so a thread can
// have several of these under way. Pairs of `bf16` stay in one register.
template <class T, int V> struct Fetched {
    static constexpr bool PAIRED = sizeof(T) == 2 && V % 2 == 0;
    template <bool, class = void> struct Form { using Type = Packed<T, V>; };
    template <class Unused> struct Form<true, Unused> { using Type = Packed<u32, V / 2>; };
    using Packing = typename Form<PAIRED>::Type;

    Packing packed;
};

template <class T, int V> DEVICE Fetched<T, V> fetch(const void* base, u64 index) {
    return *reinterpret_cast<const Fetched<T, V>*>(static_cast<const T*>(base) + index);
}

// Zeros where the elements are not `wanted`.
template <class T, int V> DEVICE Fetched<T, V> fetch(const void* base, u64 index, bool wanted) {
    Fetched<T, V> fetched{};
    if (wanted) fetched = fetch<T, V>(base, index);
    return fetched;
}

template <int V> DEVICE Floats<V> widen(const Floats<V>& values) { return values; }

template <class T, int V> DEVICE Floats<V> widen(const Fetched<T, V>& fetched) {
    const auto& values = fetched.packed.values;
    Floats<V> result;
    if constexpr (Fetched<T, V>::PAIRED) EACH(i) result[i] = __uint_as_float(i % 2 ? values[i / 2] & 0xffff0000 : values[i / 2] << 16);
    else EACH(i) result[i] = widen(values[i]);
    return result;
}

template <class T, int V> DEVICE Floats<V> load(const void* base, u64 index) { return widen(fetch<T, V>(base, index)); }

template <class T, int V> DEVICE void store(void* base, u64 index, const Floats<V>& values) {
    Fetched<T, V> narrowed;
    if constexpr (Fetched<T, V>::PAIRED) {
        UNROLL for (int i = 0; i < V / 2; ++i) narrowed.packed.values[i] = round_pair_to_bf16(values[2 * i], values[2 * i + 1]);
    } else {
        EACH(i) narrow(narrowed.packed.values[i], values[i]);
    }
    *reinterpret_cast<Fetched<T, V>*>(static_cast<T*>(base) + index) = narrowed;
}

template <class First, class Second> struct Both {
    First first;
    Second second;
};

template <class First, class Second> DEVICE Both<First, Second> both(First first, Second second) { return {first, second}; }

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
    DEVICE bool holds(int y, int x) const { return (u32(y) < rows.value) & (u32(x) < columns.value); }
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
    Divisor strides;

    // Calls `visit(tap, fetch(input pixel))` for what lies under the window at an output pixel.
    // Three taps are fetched at a time.
    template <class Fetch, class Visit> DEVICE void for_each_input(u32 output_pixel, Fetch fetch, Visit visit) const {
        const Position at = output.position(output_pixel);
        const int top = at.y * stride - padding, left = at.x * stride - padding;
        const int bottom = min(top + size, input.height()), right = min(left + size, input.width());
        NO_UNROLL for (int y = max(top, 0); y < bottom; ++y) {
            NO_UNROLL for (int x = max(left, 0); x < right; x += 3) {
                decltype(fetch(0)) fetched[3];
                UNROLL for (int i = 0; i < 3; ++i) fetched[i] = fetch(input.pixel(at.image, y, min(x + i, right - 1)));
                UNROLL for (int i = 0; i < 3; ++i) {
                    if (x + i < right) visit((y - top) * size + x + i - left, fetched[i]);
                }
            }
        }
    }

    // Calls `visit(tap, fetch(output pixel))` for each window that covers an input pixel, fetching
    // two by two. Gradients are gathered this way, because scattering them would need atomics,
    // whose order varies.
    template <class Fetch, class Visit> DEVICE void for_each_output(u32 input_pixel, Fetch fetch, Visit visit) const {
        const Position at = input.position(input_pixel);
        const int row = at.y + padding, column = at.x + padding;
        const int top = strides.divide(max(row - size + stride, 0)), bottom = min(int(strides.divide(row)) + 1, output.height());
        const int left = strides.divide(max(column - size + stride, 0)), right = min(int(strides.divide(column)) + 1, output.width());
        NO_UNROLL for (int y = top; y < bottom; y += 2) {
            NO_UNROLL for (int x = left; x < right; x += 2) {
                decltype(fetch(0)) fetched[4];
                UNROLL for (int i = 0; i < 4; ++i) {
                    fetched[i] = fetch(output.pixel(at.image, min(y + i / 2, bottom - 1), min(x + i % 2, right - 1)));
                }
                UNROLL for (int i = 0; i < 4; ++i) {
                    const int tap = (row - (y + i / 2) * stride) * size + column - (x + i % 2) * stride;
                    if (y + i / 2 < bottom && x + i % 2 < right) visit(tap, fetched[i]);
                }
            }
        }
    }
};

// The indices below `count` that fall to this thread.
#define FOR_EACH_INDEX(i, count) \
    for (u64 i = u64(blockIdx.x) * BLOCK + threadIdx.x; i < (count); i += u64(gridDim.x) * BLOCK)

// One kernel per type of activation, from a struct with `template <class T> void run()`.
#define TYPED_KERNELS(name, Arguments)                          \
    KERNEL(name##_f32, BLOCK, 1, Arguments, op.run<float>())    \
    AMPERE_KERNEL(name##_bf16, BLOCK, 1, Arguments, op.run<bf16>())
