// One pass over NHWC feature maps, which is the shape of every memory-bound kernel.
//
// A block is `BLOCK / lanes` pixels by `lanes` groups of `V` channels. A thread keeps its channels,
// so per-channel values stay in registers, and a warp reads whole pixels, so accesses coalesce.
// `blockIdx.x` interleaves the pixels and `blockIdx.y` tiles the channels.
//
// Sums go from threads to one row of `partials` per block, and `add_partials` adds the rows. The
// order depends on the shape alone.
#pragma once

#include "values.cuh"

struct Sweep {
    u32 pixels, channels, lanes;

    DEVICE u32 rows() const { return BLOCK / lanes; }
    DEVICE u32 row() const { return threadIdx.x / lanes; }

    // This thread's first channel. A thread with no work gets 0, so that it may read the tables.
    template <int V> DEVICE u32 channel() const { return works<V>() ? unclamped<V>() : 0; }
    template <int V> DEVICE u32 unclamped() const { return (blockIdx.y * lanes + threadIdx.x % lanes) * V; }
    template <int V> DEVICE bool works() const { return row() < rows() && unclamped<V>() < channels; }

    // Calls `visit(pixel, index, fetch(pixel, index))` for this thread's share, where `index` is that
    // of the first element. `AHEAD` pixels are fetched at a time: with one, too few bytes would be
    // under way to keep the memory busy.
    template <int V, int AHEAD, class Fetch, class Visit> DEVICE void for_each(Fetch fetch, Visit visit) const {
        if (!works<V>()) return;
        const auto index = [&](u32 pixel) { return u64(pixel) * channels + unclamped<V>(); };
        const u32 stride = gridDim.x * rows();
        NO_UNROLL for (u32 first = blockIdx.x * rows() + row(); first < pixels; first += AHEAD * stride) {
            decltype(fetch(0, 0)) fetched[AHEAD];
            UNROLL for (int i = 0; i < AHEAD; ++i) {
                const u32 pixel = first + i * stride < pixels ? first + i * stride : first;
                fetched[i] = fetch(pixel, index(pixel));
            }
            UNROLL for (int i = 0; i < AHEAD; ++i) {
                if (first + i * stride < pixels) visit(first + i * stride, index(first + i * stride), fetched[i]);
            }
        }
    }

    template <int V, class Visit> DEVICE void for_each(Visit visit) const {
        for_each<V, 1>([](u32, u64) { return 0; }, [&](u32 pixel, u64 index, int) { visit(pixel, index); });
    }

    // Adds `values` over the block's rows and calls `take(channel, total)`. All threads must call it.
    template <int V, class Take> DEVICE void add_rows(const Floats<V>& values, Take take) const {
        __shared__ float table[BLOCK * V];
        EACH(i) table[threadIdx.x * V + i] = values[i];
        __syncthreads();
        const u32 width = lanes * V, first = blockIdx.y * width;
        for (u32 column = threadIdx.x; column < width && first + column < channels; column += BLOCK) {
            float total = 0;
            for (u32 r = 0; r < rows(); ++r) total += table[r * width + column];
            take(first + column, total);
        }
        __syncthreads();
    }

    // Leaves this block's part of the `index`th of `count` per-channel sums.
    template <int V> DEVICE void leave(float* partials, u32 index, u32 count, const Floats<V>& values) const {
        float* row = partials + (u64(blockIdx.x) * count + index) * channels;
        add_rows<V>(values, [&](u32 channel, float total) { row[channel] = total; });
    }
};

// Feature maps, perhaps with a norm (`table`) or a norm's gradient (`input` too) still to apply.
struct Operand {
    const void* values;
    const void* input;
    const float* table;
    Activation activation;
};

template <class T, int V> struct Reader {
    using Loads = Both<Fetched<T, V>, Fetched<T, V>>;
    const Operand& operand;
    Floats<V> a, b, c;

    DEVICE Reader(const Operand& operand, const Sweep& sweep) : operand(operand) {
        const u32 channel = sweep.channel<V>();
        a = load_channels<V>(operand.table, channel);
        b = load_channels<V>(operand.table, sweep.channels + channel);
        c = load_channels<V>(operand.table, 2 * sweep.channels + channel);
    }

    // Zeros if there is no operand.
    DEVICE Loads start(u64 index) const {
        return {fetch<T, V>(operand.values, index, operand.values), fetch<T, V>(operand.input, index, operand.input)};
    }

    DEVICE Floats<V> operator()(const Loads& loads) const {
        Floats<V> values = widen(loads.first);
        if (operand.input) {
            const Floats<V> input = widen(loads.second);
            EACH(i) values[i] = fmaf(a[i], values[i], fmaf(b[i], input[i], c[i]));
        } else if (operand.table) {
            EACH(i) values[i] = operand.activation.apply(fmaf(a[i], values[i], b[i]));
        }
        return values;
    }
};

// The end of a convolution: `output = activation(scale * x + bias + residual)`, and its statistics.
struct Epilogue {
    const float* scale;
    const float* bias;
    const void* residual;
    void* output;
    float* partials;
    Activation activation;

    // `source(pixel)` gives this thread's channels of `x`.
    template <class T, int V, int AHEAD, class Source> DEVICE void apply(const Sweep& sweep, Source source) const {
        const Floats<V> factor = load_channels<V>(scale, sweep.channel<V>(), 1);
        const Floats<V> term = load_channels<V>(bias, sweep.channel<V>());
        Floats<V> sum{}, squares{};
        const auto start = [&](u32 pixel, u64 index) {
            const auto shortcut = fetch<T, V>(residual, index, residual);
            return both(source(pixel), shortcut);
        };
        sweep.for_each<V, AHEAD>(start, [&](u32, u64 index, const auto& loads) {
            Floats<V> values = widen(loads.first);
            const Floats<V> shortcut = widen(loads.second);
            EACH(i) {
                values[i] = activation.apply(fmaf(factor[i], values[i], term[i]) + shortcut[i]);
                sum[i] += values[i];
                squares[i] = fmaf(values[i], values[i], squares[i]);
            }
            if (output) store<T, V>(output, index, values);
        });
        if (!partials) return;
        sweep.leave<V>(partials, 0, 2, sum);
        sweep.leave<V>(partials, 1, 2, squares);
    }
};

// Where a gradient goes: added to `values` or not, then back through a norm's activation, if there is one.
struct InputGradient {
    void* values;
    const void* norm_input;
    const float* affine;
    const void* activated;
    float* partials;
    Activation activation;
    u32 accumulate;

    // `source(pixel)` gives this thread's channels of the gradient.
    template <class T, int V, int AHEAD, class Source> DEVICE void receive(const Sweep& sweep, Source source) const {
        const u32 channel = sweep.channel<V>();
        const Floats<V> scale = load_channels<V>(affine, channel);
        const Floats<V> shift = load_channels<V>(affine, sweep.channels + channel);
        const Floats<V> mean = load_channels<V>(affine, 2 * sweep.channels + channel);
        Floats<V> sum{}, centred{};
        struct Own {
            Fetched<T, V> old, input, output;
        };
        const auto start = [&](u32 pixel, u64 index) {
            const Own own{fetch<T, V>(values, index, accumulate), fetch<T, V>(norm_input, index, affine),
                          fetch<T, V>(activated, index, activated)};
            return both(source(pixel), own);
        };
        sweep.for_each<V, AHEAD>(start, [&](u32, u64 index, const auto& loads) {
            Floats<V> grad = widen(loads.first);
            if (accumulate) {
                const Floats<V> old = widen(loads.second.old);
                EACH(i) grad[i] += old[i];
            }
            if (affine) {
                const Floats<V> input = widen(loads.second.input);
                Floats<V> output;
                if (activated) output = widen(loads.second.output);
                else EACH(i) output[i] = fmaf(scale[i], input[i], shift[i]);
                EACH(i) {
                    grad[i] = activation.gate(output[i], grad[i]);
                    sum[i] += grad[i];
                    centred[i] = fmaf(grad[i], input[i] - mean[i], centred[i]);
                }
            }
            store<T, V>(values, index, grad);
        });
        if (!affine) return;
        sweep.leave<V>(partials, 0, 2, sum);
        sweep.leave<V>(partials, 1, 2, centred);
    }
};

// Four kernels from a struct with `template <class T, int V> void run()`: 16 bytes a thread where
// channels and addresses allow it, and single elements for the rest.
#define SWEEP_KERNELS(name, Arguments)                                      \
    KERNEL(name##_f32x4, BLOCK, 2, Arguments, op.run<float, 4>())           \
    KERNEL(name##_f32x1, BLOCK, 2, Arguments, op.run<float, 1>())           \
    AMPERE_KERNEL(name##_bf16x8, BLOCK, 2, Arguments, op.run<bf16, 8>())    \
    AMPERE_KERNEL(name##_bf16x1, BLOCK, 2, Arguments, op.run<bf16, 1>())
