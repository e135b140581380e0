// Depthwise convolution, which is memory-bound and so a sweep. The weights are `float`, packed as
// tap by channel.
#include "sweep.cuh"

struct DepthwiseForward {
    Sweep sweep;
    Window window;
    const void* input;
    const float* weights;
    Epilogue epilogue;

    template <class T, int V> DEVICE void run() const {
        const u32 channel = sweep.channel<V>();
        const auto start = [&](u64 source) { return fetch<T, V>(input, source * sweep.channels + channel); };
        epilogue.apply<T, V, 1>(sweep, [&](u32 pixel) {
            Floats<V> sum{};
            window.for_each_input(pixel, start, [&](int tap, const auto& fetched) {
                const Floats<V> x = widen(fetched);
                const Floats<V> w = load<float, V>(weights, u64(tap) * sweep.channels + channel);
                EACH(i) sum[i] = fmaf(x[i], w[i], sum[i]);
            });
            return sum;
        });
    }
};
SWEEP_KERNELS(depthwise_forward, DepthwiseForward)

struct DepthwiseInputGradient {
    Sweep sweep;
    Window window;
    const void* grad_output;
    const float* weights;
    InputGradient target;

    template <class T, int V> DEVICE void run() const {
        const u32 channel = sweep.channel<V>();
        const auto start = [&](u64 source) { return fetch<T, V>(grad_output, source * sweep.channels + channel); };
        target.receive<T, V, 1>(sweep, [&](u32 pixel) {
            Floats<V> sum{};
            window.for_each_output(pixel, start, [&](int tap, const auto& fetched) {
                const Floats<V> grad = widen(fetched);
                const Floats<V> w = load<float, V>(weights, u64(tap) * sweep.channels + channel);
                EACH(i) sum[i] = fmaf(grad[i], w[i], sum[i]);
            });
            return sum;
        });
    }
};
SWEEP_KERNELS(depthwise_input_gradient, DepthwiseInputGradient)

// Sweeps over the output. `blockIdx.z` picks nine taps, so a 3x3 window takes one pass.
struct DepthwiseWeightGradient {
    Sweep sweep;
    Window window;
    const void* input;
    const void* grad_output;
    float* partials;

    template <class T, int V> DEVICE void run() const {
        constexpr int TAPS = 9;
        const int first = blockIdx.z * TAPS, taps = window.size * window.size;
        const int first_row = first / window.size, first_column = first % window.size;
        const u32 channel = sweep.channel<V>();
        Floats<V> sums[TAPS] = {};
        sweep.for_each<V>([&](u32 pixel, u64 index) {
            const Position at = window.output.position(pixel);
            const Floats<V> grad = load<T, V>(grad_output, index);
            int row = first_row, column = first_column;
            UNROLL for (int tap = 0; tap < TAPS; ++tap) {
                const int y = at.y * window.stride + row - window.padding;
                const int x = at.x * window.stride + column - window.padding;
                if (row < window.size && window.input.holds(y, x)) {
                    const u64 source = window.input.pixel(at.image, y, x);
                    const Floats<V> values = load<T, V>(input, source * sweep.channels + channel);
                    EACH(i) sums[tap][i] = fmaf(grad[i], values[i], sums[tap][i]);
                }
                if (++column == window.size) column = 0, ++row;
            }
        });
        UNROLL for (int tap = 0; tap < TAPS; ++tap) {
            if (first + tap < taps) sweep.leave<V>(partials, first + tap, taps, sums[tap]);
        }
    }
};
SWEEP_KERNELS(depthwise_weight_gradient, DepthwiseWeightGradient)
