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
        const auto start = [&](u64 source) { return read.start(source * sweep.channels + channel); };
        sweep.for_each<V>([&](u32 pixel, u64 index) {
            Floats<V> best{};
            Packed<u8, V> winner{};
            bool first = true;
            window.for_each_input(pixel, start, [&](int tap, const auto& loads) {
                const Floats<V> values = read(loads);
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

// The taps that won in `V` channels, four to a register.
template <int V> struct Winners {
    Packed<u32, V / 4> words;
    DEVICE bool is(int i, u32 tap) const { return ((words.values[i / 4] ^ tap * 0x01010101) & 0xffu << i % 4 * 8) == 0; }
};

template <> struct Winners<1> {
    u8 only;
    DEVICE bool is(int, u32 tap) const { return only == tap; }
};

struct MaxPoolBackward {
    Sweep sweep;
    Window window;
    const u8* winners;
    const void* grad_output;
    InputGradient target;

    template <class T, int V> DEVICE void run() const {
        const u32 channel = sweep.channel<V>();
        const auto start = [&](u64 source) {
            const u64 index = source * sweep.channels + channel;
            return both(fetch<T, V>(grad_output, index), *reinterpret_cast<const Winners<V>*>(winners + index));
        };
        target.receive<T, V, 1>(sweep, [&](u32 pixel) {
            Floats<V> sum{};
            window.for_each_output(pixel, start, [&](int tap, const auto& loads) {
                const Floats<V> grad = widen(loads.first);
                EACH(i) if (loads.second.is(i, tap)) sum[i] += grad[i];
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
            const Floats<V> values = read(read.start(source * sweep.channels + sweep.channel<V>()));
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
        target.receive<T, V, 1>(sweep, [&](u32 pixel) {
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
        const auto start = [&](u32 pixel, u64 index) {
            const Position at = to.position(pixel);
            const int y = to.rows.divide(at.y * from.height()), x = to.columns.divide(at.x * from.width());
            return both(coarse.start(from.pixel(at.image, y, x) * sweep.channels + channel), fine.start(index));
        };
        sweep.for_each<V, 2>(start, [&](u32, u64 index, const auto& loads) {
            Floats<V> values = coarse(loads.first);
            const Floats<V> term = fine(loads.second);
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
        target.receive<T, V, 1>(sweep, [&](u32 pixel) {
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
