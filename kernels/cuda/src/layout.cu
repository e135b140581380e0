// Moves maps and weights to and from the layout that the matrix kernels and cuDNN want, in which
// channels and filters are padded with zeros to a multiple of 16 bytes.
#include "values.cuh"

// The index of the group of `V` padded channels runs over `groups` a pixel.
struct PadChannels {
    const void* input;
    void* output;
    Divisor groups;
    u32 total_groups, channels;

    template <class T> DEVICE void run() const {
        constexpr int V = 16 / sizeof(T);
        FOR_EACH_INDEX(group, total_groups) {
            const u32 pixel = groups.divide(u32(group)), first = (u32(group) - pixel * groups.value) * V;
            const T* source = static_cast<const T*>(input) + u64(pixel) * channels;
            Floats<V> values;
            EACH(i) values[i] = first + i < channels ? widen(source[first + i]) : 0;
            store<T, V>(output, group * V, values);
        }
    }
};
TYPED_KERNELS(pad_channels, PadChannels)

// Weights as filter, tap, channel; or, transposed, as channel, tap, filter. A thread writes up to `V`
// neighbours of the innermost axis, and a warp reads along the channels either way.
struct PackWeights {
    const float* weights;
    void* packed;
    // `across` counts the threads along the padded channels.
    Divisor taps, across;
    u32 count, filters, channels, inner, transposed;

    template <class T> DEVICE void run() const {
        constexpr int V = 16 / sizeof(T);
        FOR_EACH_INDEX(index, count) {
            const u32 line = across.divide(u32(index)), down = taps.divide(line);
            const u32 last = u32(index) - line * across.value, tap = line - down * taps.value;
            const u32 outer = transposed ? last : down, first = V * (transposed ? down : last);
            Floats<V> values;
            EACH(i) {
                const u32 filter = transposed ? first + i : outer, channel = transposed ? outer : first + i;
                values[i] = filter < filters && channel < channels ? weights[(filter * taps.value + tap) * channels + channel] : 0;
            }
            const u32 target = (outer * taps.value + tap) * inner + first;
            if (inner % V == 0) store<T, V>(packed, target, values);
            else EACH(i) if (first + i < inner) narrow(static_cast<T*>(packed)[target + i], values[i]);
        }
    }
};
TYPED_KERNELS(pack_weights, PackWeights)

// Adds the `parts` of a weight gradient in order, and drops the padding.
struct UnpackGradient {
    const void* packed;
    float* grad;
    Divisor channels;
    u32 count, padded_channels, part_size, parts, accumulate;

    template <class T> DEVICE void run() const {
        constexpr int V = 8;
        FOR_EACH_INDEX(index, count) {
            const u32 line = channels.divide(u32(index)), channel = u32(index) - line * channels.value;
            const T* source = static_cast<const T*>(packed) + line * padded_channels + channel;
            float total = 0;
            for (u32 first = 0; first < parts; first += V) {
                Floats<V> values;
                EACH(i) values[i] = first + i < parts ? widen(source[u64(first + i) * part_size]) : 0;
                EACH(i) total += values[i];
            }
            grad[index] = accumulate ? grad[index] + total : total;
        }
    }
};
TYPED_KERNELS(unpack_gradient, UnpackGradient)
