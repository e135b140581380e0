// The twins of `ops/pool.rs`. Each sweeps over the maps that it writes.
#include "sweep.cuh"

struct MaxPool {
    Sweep sweep;
    Window window;
    Operand input;
    void* output;
    u8* winners;

    template <class T, int V> DEVICE void run() const {
        const Reader<T, V> read(input, sweep);
        const u32 channel = sweep.channel<V>();
        sweep.for_each<V>([&](u32 pixel, u64 index) {
            Floats<V> best{};
            Packed<u8, V> winner{};
            bool first = true;
            window.for_each_input(pixel, [&](int tap, u64 source) {
                const Floats<V> values = read(source * sweep.channels + channel);
                EACH(i) {
                    if (first || values[i] > best[i] || values[i] != values[i]) {
                        best[i] = values[i];
                        winner.values[i] = u8(tap);
                    }
                }
                first = false;
            });
            store<T, V>(output, index, best);
            if (winners) *reinterpret_cast<Packed<u8, V>*>(winners + index) = winner;
        });
    }
};
SWEEP_KERNELS(max_pool, MaxPool)

struct MaxPoolBackward {
    Sweep sweep;
    Window window;
    const u8* winners;
    const void* grad_output;
    InputGradient target;

    template <class T, int V> DEVICE void run() const {
        const u32 channel = sweep.channel<V>();
        target.receive<T, V>(sweep, [&](u32 pixel) {
            Floats<V> sum{};
            window.for_each_output(pixel, [&](int tap, u64 source) {
                const u64 index = source * sweep.channels + channel;
                const Packed<u8, V> winner = *reinterpret_cast<const Packed<u8, V>*>(winners + index);
                const Floats<V> grad = load<T, V>(grad_output, index);
                EACH(i) sum[i] += winner.values[i] == tap ? grad[i] : 0;
            });
            return sum;
        });
    }
};
SWEEP_KERNELS(max_pool_backward, MaxPoolBackward)

// The sweep is that of one image, and `blockIdx.x` says which.
struct AveragePool {
    Sweep sweep;
    Operand input;
    void* output;

    template <class T, int V> DEVICE void run() const {
        const Reader<T, V> read(input, sweep);
        Floats<V> sum{};
        for (u32 pixel = sweep.row(); sweep.works<V>() && pixel < sweep.pixels; pixel += sweep.rows()) {
            const u64 source = u64(blockIdx.x) * sweep.pixels + pixel;
            const Floats<V> values = read(source * sweep.channels + sweep.channel<V>());
            EACH(i) sum[i] += values[i];
        }
        T* means = static_cast<T*>(output) + u64(blockIdx.x) * sweep.channels;
        sweep.add_rows<V>(sum, [&](u32 channel, float total) { narrow(means[channel], total / sweep.pixels); });
    }
};
SWEEP_KERNELS(average_pool, AveragePool)

struct AveragePoolBackward {
    Sweep sweep;
    Divisor area;
    const void* grad_output;
    InputGradient target;

    template <class T, int V> DEVICE void run() const {
        const u32 channel = sweep.channel<V>();
        const float share = 1.0f / area.value;
        target.receive<T, V>(sweep, [&](u32 pixel) {
            Floats<V> grad = load<T, V>(grad_output, u64(area.divide(pixel)) * sweep.channels + channel);
            EACH(i) grad[i] *= share;
            return grad;
        });
    }
};
SWEEP_KERNELS(average_pool_backward, AveragePoolBackward)

struct Upsample {
    Sweep sweep;
    Plane from, to;
    Operand input, lateral;
    void* output;

    template <class T, int V> DEVICE void run() const {
        const Reader<T, V> coarse(input, sweep), fine(lateral, sweep);
        const u32 channel = sweep.channel<V>();
        sweep.for_each<V>([&](u32 pixel, u64 index) {
            const Position at = to.position(pixel);
            const int y = to.rows.divide(at.y * from.height()), x = to.columns.divide(at.x * from.width());
            Floats<V> values = coarse(from.pixel(at.image, y, x) * sweep.channels + channel);
            const Floats<V> term = lateral.values ? fine(index) : Floats<V>{};
            EACH(i) values[i] += term[i];
            store<T, V>(output, index, values);
        });
    }
};
SWEEP_KERNELS(upsample, Upsample)

struct UpsampleBackward {
    Sweep sweep;
    Plane from, to;
    const void* grad_output;
    InputGradient target;

    // The first fine index whose source is the coarse index `i` or a later one.
    static DEVICE int first_copy(int i, const Divisor& coarse, int fine) {
        return coarse.divide(i * fine + coarse.value - 1);
    }

    template <class T, int V> DEVICE void run() const {
        const u32 channel = sweep.channel<V>();
        target.receive<T, V>(sweep, [&](u32 pixel) {
            const Position at = from.position(pixel);
            const int bottom = first_copy(at.y + 1, from.rows, to.height());
            const int right = first_copy(at.x + 1, from.columns, to.width());
            Floats<V> sum{};
            for (int y = first_copy(at.y, from.rows, to.height()); y < bottom; ++y) {
                for (int x = first_copy(at.x, from.columns, to.width()); x < right; ++x) {
                    const Floats<V> grad = load<T, V>(grad_output, to.pixel(at.image, y, x) * sweep.channels + channel);
                    EACH(i) sum[i] += grad[i];
                }
            }
            return sum;
        });
    }
};
SWEEP_KERNELS(upsample_backward, UpsampleBackward)
