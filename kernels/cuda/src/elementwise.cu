// The twins of `ops/elementwise.rs`.
#include "sweep.cuh"

struct Combine {
    Sweep sweep;
    Operand input, residual;
    Activation activation;
    void* output;

    template <class T, int V> DEVICE void run() const {
        const Reader<T, V> first(input, sweep), second(residual, sweep);
        const auto start = [&](u32, u64 index) { return both(first.start(index), second.start(index)); };
        sweep.for_each<V, 3>(start, [&](u32, u64 index, const auto& loads) {
            Floats<V> values = first(loads.first);
            const Floats<V> term = second(loads.second);
            EACH(i) values[i] = activation.apply(values[i] + term[i]);
            store<T, V>(output, index, values);
        });
    }
};
SWEEP_KERNELS(combine, Combine)

struct ActivationBackward {
    u64 groups;
    Activation activation;
    const void* output;
    void* grad;

    template <class T, int V> DEVICE void run() const {
        FOR_EACH_INDEX(group, groups) {
            const Floats<V> values = load<T, V>(output, group * V);
            Floats<V> gated = load<T, V>(grad, group * V);
            EACH(i) gated[i] = activation.gate(values[i], gated[i]);
            store<T, V>(grad, group * V, gated);
        }
    }
};
SWEEP_KERNELS(activation_backward, ActivationBackward)

// `T` is the output's type.
struct Convert {
    u64 groups;
    const void* input;
    void* output;
    u32 from_bf16, accumulate;

    template <class T, int V> DEVICE void run() const {
        FOR_EACH_INDEX(group, groups) {
            const u64 index = group * V;
            Floats<V> values = from_bf16 ? load<bf16, V>(input, index) : load<float, V>(input, index);
            if (accumulate) {
                const Floats<V> old = load<T, V>(output, index);
                EACH(i) values[i] += old[i];
            }
            store<T, V>(output, index, values);
        }
    }
};
SWEEP_KERNELS(convert, Convert)

struct NormalisePixels {
    u64 groups;
    const u8* pixels;
    void* output;
    float scale[3], shift[3];

    template <class T, int V> DEVICE void run() const {
        FOR_EACH_INDEX(group, groups) {
            Floats<V> values = load<u8, V>(pixels, group * V);
            const u32 first = group * V % 3;
            EACH(i) values[i] = fmaf(scale[(first + i) % 3], values[i], shift[(first + i) % 3]);
            store<T, V>(output, group * V, values);
        }
    }
};
SWEEP_KERNELS(normalise_pixels, NormalisePixels)
