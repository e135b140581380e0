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

// Weights as filter, tap, channel; or, transposed, as channel, tap, filter.
struct PackWeights {
    const float* weights;
    void* packed;
    Divisor taps, inner;
    u32 count, filters, channels, transposed;

    template <class T> DEVICE void run() const {
        FOR_EACH_INDEX(index, count) {
            const u32 line = inner.divide(u32(index)), outer = taps.divide(line);
            const u32 last = u32(index) - line * inner.value, tap = line - outer * taps.value;
            const u32 filter = transposed ? last : outer, channel = transposed ? outer : last;
            const bool real = filter < filters && channel < channels;
            narrow(static_cast<T*>(packed)[index], real ? weights[(filter * taps.value + tap) * channels + channel] : 0);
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
        FOR_EACH_INDEX(index, count) {
            const u32 line = channels.divide(u32(index)), channel = u32(index) - line * channels.value;
            const T* source = static_cast<const T*>(packed) + line * padded_channels + channel;
            float total = 0;
            for (u32 part = 0; part < parts; ++part) total += widen(source[u64(part) * part_size]);
            grad[index] = accumulate ? grad[index] + total : total;
        }
    }
};
TYPED_KERNELS(unpack_gradient, UnpackGradient)
