// The twin of `ops/tensor/pointwise.rs`: an interpreter of formulas. The formula is part of the
// arguments, so all threads branch alike. A step's result stays in registers for the next step, and
// later ones find it in a slot of shared memory.
#include "array.cuh"

constexpr int MOST_AXES = 6, MOST_INPUTS = 24, MOST_STEPS = 64;

enum Code : u8 {
    INPUT, NUMBER, SELECT,
    ADD, SUB, MUL, DIV, MAX, MIN, LESS, EQUAL,
    ABS, FLOOR, SQRT, EXP, LOG, SIN, COS, ATAN, TANH, SIGMOID, SOFTPLUS, ERF, POWER,
};

// In place of a slot: the result of the step before, and the number in `extra`.
[[maybe_unused]] constexpr u8 LAST = 255, EXTRA = 254;

struct Step {
    Code code;
    u8 target, a, b;
    // The third slot, the input's index, or the bits of a number.
    u32 extra;
};

DEVICE u32 mix(u32 bits) {
    bits = (bits ^ bits >> 16) * 0x85ebca6b;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35;
    return bits ^ bits >> 16;
}

template <int V> DEVICE Floats<V> repeated(float value) {
    Floats<V> values;
    EACH(i) values[i] = value;
    return values;
}

// A thread's values lie in pieces of at most 16 bytes, so that a warp meets no bank twice.
template <int V> struct Slots {
    static constexpr int PIECE = V < 4 ? V : 4;

    DEVICE static u32 place(u32 slot, int first) { return (slot * V + first) * BLOCK + threadIdx.x * PIECE; }

    DEVICE static Floats<V> read(u32 slot) {
        Floats<V> values;
        UNROLL for (int first = 0; first < V; first += PIECE) {
            const Floats<PIECE> piece = load<float, PIECE>(launch_memory(), place(slot, first));
            UNROLL for (int i = 0; i < PIECE; ++i) values[first + i] = piece[i];
        }
        return values;
    }

    DEVICE static void write(u32 slot, const Floats<V>& values) {
        UNROLL for (int first = 0; first < V; first += PIECE) {
            Floats<PIECE> piece;
            UNROLL for (int i = 0; i < PIECE; ++i) piece[i] = values[first + i];
            store<float, PIECE>(launch_memory(), place(slot, first), piece);
        }
    }
};

// Axes count from the innermost.
struct View {
    // The keys, if `per_sample` is not 0.
    Array array;
    u32 offset, strides[MOST_AXES];
    // Whether a thread's elements can be read with one instruction.
    u32 is_packed;
    Divisor per_sample;
    u32 stream;

    DEVICE float draw(u32 index) const {
        const u32 sample = per_sample.divide(index), *key = static_cast<const u32*>(array.values) + 2 * sample;
        const u32 first = mix(key[0] ^ mix(stream)), second = mix(key[1] + stream);
        return float(mix(mix(index - sample * per_sample.value + first) ^ second) >> 8) / float(1 << 24);
    }

    template <int V> DEVICE Floats<V> read(const u32 (&position)[MOST_AXES]) const {
        u32 index = offset;
        UNROLL for (int axis = 0; axis < MOST_AXES; ++axis) index += position[axis] * strides[axis];
        if (is_packed) return array.read<V>(index);
        Floats<V> values;
        if (per_sample.value) EACH(i) values[i] = draw(index + i * strides[0]);
        else if (strides[0]) EACH(i) values[i] = array[index + i * strides[0]];
        else values = repeated<V>(array[index]);
        return values;
    }
};

template <int V> DEVICE Floats<V> apply(Step step, Floats<V> a, const Floats<V>& b) {
    // `sinf` would keep a table for its largest arguments in local memory.
    constexpr double HALF_TURNS = 0.318309886183790671538;
#define CASE(code, result)                              \
    case code:                                          \
        EACH(i) {                                       \
            [[maybe_unused]] const float x = a[i], y = b[i]; \
            a[i] = result;                              \
        }                                               \
        break;
    switch (step.code) {
        CASE(ADD, x + y)
        CASE(SUB, x - y)
        CASE(MUL, x * y)
        CASE(DIV, x / y)
        CASE(MAX, larger(x, y))
        CASE(MIN, -larger(-x, -y))
        CASE(LESS, float(x < y))
        CASE(EQUAL, float(x == y))
        CASE(ABS, fabsf(x))
        CASE(FLOOR, floorf(x))
        CASE(SQRT, sqrtf(x))
        CASE(EXP, expf(x))
        CASE(LOG, logf(x))
        CASE(SIN, float(sinpi(x * HALF_TURNS)))
        CASE(COS, float(cospi(x * HALF_TURNS)))
        CASE(ATAN, atanf(x))
        CASE(TANH, tanhf(x))
        CASE(SIGMOID, 1 / (1 + expf(-x)))
        CASE(SOFTPLUS, fmaxf(x, 0) + log1pf(expf(-fabsf(x))))
        CASE(ERF, erff(x))
        CASE(POWER, expf(__uint_as_float(step.extra) * logf(x)))
        default: break;
    }
    return a;
}

struct Pointwise {
    View inputs[MOST_INPUTS];
    Step steps[MOST_STEPS];
    Divisor sizes[MOST_AXES];
    Array output;
    Divisor run_length;
    u32 pitch, rank, step_count, count;

    // A thread takes `V` neighbours along the innermost axis.
    template <int V> DEVICE void run() const {
        FOR_EACH_INDEX(group, count / V) {
            const u32 first = u32(group) * V;
            u32 position[MOST_AXES] = {}, rest = first;
            UNROLL for (u32 axis = 0; axis < MOST_AXES; ++axis) {
                if (axis >= rank) break;
                const u32 outer = sizes[axis].divide(rest);
                position[axis] = rest - outer * sizes[axis].value, rest = outer;
            }
            Floats<V> result{};
            NO_UNROLL for (u32 at = 0; at < step_count; ++at) {
                const Step step = steps[at];
                const auto operand = [&](u32 slot) {
                    return slot == LAST ? result : slot == EXTRA ? repeated<V>(__uint_as_float(step.extra)) : Slots<V>::read(slot);
                };
                if (step.code == INPUT) {
                    result = inputs[step.extra].read<V>(position);
                } else if (step.code == NUMBER) {
                    result = operand(EXTRA);
                } else {
                    const Floats<V> a = operand(step.a), b = operand(step.b);
                    if (step.code == SELECT) {
                        const Floats<V> otherwise = operand(step.extra);
                        EACH(i) result[i] = a[i] != 0 ? b[i] : otherwise[i];
                    } else {
                        result = apply(step, a, b);
                    }
                }
                if (step.target != LAST) Slots<V>::write(step.target, result);
            }
            const u32 runs = run_length.divide(first);
            output.write<V>(u64(runs) * pitch + (first - runs * run_length.value), result);
        }
    }
};
KERNEL(pointwise_x8, BLOCK, 3, Pointwise, op.run<8>())
KERNEL(pointwise_x4, BLOCK, 3, Pointwise, op.run<4>())
KERNEL(pointwise_x1, BLOCK, 3, Pointwise, op.run<1>())
