// Dense convolution as implicit matrix products: windows are gathered straight into the tiles.
// Channels and filters are multiples of 16 bytes (see `layout.cu`), so no chunk straddles two taps.
#include "gemm.cuh"

// How one axis of the target maps to the source. Target index `phase + i * spacing` reads source
// index `origin + i * step + j * direction` with tap `first_tap + j * spacing`, for `j < taps`.
struct Axis {
    int count, phase, spacing, origin, step, direction, first_tap, taps;

    static DEVICE Axis forward(const Window& window, int length) {
        return {length, 0, 1, -window.padding, window.stride, 1, 0, window.size};
    }

    // Input pixels that agree modulo the stride meet the same taps. Taking each such phase alone
    // avoids multiplying by the zeros of a dilated gradient.
    static DEVICE Axis backward(const Window& window, int length, int phase) {
        const int stride = window.stride, shifted = phase + window.padding, first_tap = shifted % stride;
        const int count = (length - phase + stride - 1) / stride, taps = (window.size - first_tap + stride - 1) / stride;
        return {count, phase, stride, shifted / stride, 1, -1, first_tap, taps};
    }
};

// The forward pass, or with `transposed` weights the input's gradient.
// Rows are target pixels, columns are target channels, and the depth is taps by source channels.
// `blockIdx.z` is the phase.
struct Convolve {
    Window window;
    const void* source;
    const void* weights;
    void* target;
    int images, source_channels, target_channels, transposed;

    template <class T, int N> DEVICE void run() const {
        const Plane from = transposed ? window.output : window.input;
        const Plane to = transposed ? window.input : window.output;
        const int phases_across = min(window.stride, to.width());
        const Axis down = transposed ? Axis::backward(window, to.height(), blockIdx.z / phases_across)
                                     : Axis::forward(window, to.height());
        const Axis across = transposed ? Axis::backward(window, to.width(), blockIdx.z % phases_across)
                                       : Axis::forward(window, to.width());
        const int rows = images * down.count * across.count;
        const int first_row = blockIdx.x * TILE_ROWS, first_column = blockIdx.y * N;
        if (first_row >= rows) return;
        const auto locate = [&](int row) {
            const int line = row / across.count;
            return Position{line / down.count, line % down.count, row % across.count};
        };

        // A thread copies one chunk of depth for every 32nd line of both tiles.
        const int chunk = threadIdx.x % 4, first_line = threadIdx.x / 4;
        Position corners[TILE_ROWS / 32];
        UNROLL for (int i = 0; i < TILE_ROWS / 32; ++i) {
            // Rows past the end repeat the last one, and are never stored.
            const Position at = locate(min(first_row + first_line + 32 * i, rows - 1));
            corners[i] = {at.image, down.origin + at.y * down.step, across.origin + at.x * across.step};
        }

        int channel = chunk * PER_CHUNK<T>, tap_y = 0, tap_x = 0;
        using Tiles = Product<T, N, DepthInnerTile>;
        Tiles product;
        const int steps = (down.taps * across.taps * source_channels + DEPTH<T> - 1) / DEPTH<T>;
        product.accumulate(steps, [&](typename Tiles::Stage& stage) {
            for (; channel >= source_channels; channel -= source_channels) {
                if (++tap_x == across.taps) tap_x = 0, ++tap_y;
            }
            const bool within = tap_y < down.taps;
            UNROLL for (int i = 0; i < TILE_ROWS / 32; ++i) {
                const int y = corners[i].y + tap_y * down.direction, x = corners[i].x + tap_x * across.direction;
                const bool real = within && from.holds(y, x);
                const u64 index = real ? from.pixel(corners[i].image, y, x) * source_channels + channel : 0;
                start_copy(stage.a.at(first_line + 32 * i, chunk), static_cast<const T*>(source) + index, real);
            }
            const int tap = (down.first_tap + tap_y * down.spacing) * window.size + across.first_tap + tap_x * across.spacing;
            UNROLL for (int i = 0; i < N / 32; ++i) {
                const int column = first_column + first_line + 32 * i;
                const bool real = within && column < target_channels;
                const int index = real ? (column * window.size * window.size + tap) * source_channels + channel : 0;
                start_copy(stage.b.at(first_line + 32 * i, chunk), static_cast<const T*>(weights) + index, real);
            }
            channel += DEPTH<T>;
        });

        product.for_each_row([&](int row) {
            const bool real = first_row + row < rows;
            u64 pixel = first_row + row;
            if (real && down.spacing > 1) {
                const Position at = locate(first_row + row);
                pixel = to.pixel(at.image, down.phase + at.y * down.spacing, across.phase + at.x * across.spacing);
            }
            return [&, real, pixel](int column, Floats<2> pair) {
                column += first_column;
                if (real && column < target_channels) store<T, 2>(target, pixel * target_channels + column, pair);
            };
        });
    }
};
GEMM_KERNELS(convolve, Convolve)

// Rows are taps by channels, columns are filters, and the depth is output pixels. Each `blockIdx.z`
// takes `share` pixels and leaves a whole gradient in `parts`, for `unpack_gradient` to add.
struct WeightGradient {
    Window window;
    const void* input;
    const void* grad_output;
    float* parts;
    int pixels, share, channels, filters;

    template <class T, int N> DEVICE void run() const {
        constexpr int A_WIDTH = TILE_ROWS / PER_CHUNK<T>, B_WIDTH = N / PER_CHUNK<T>;
        const int rows = window.size * window.size * channels;
        const int first_row = blockIdx.x * TILE_ROWS, first_column = blockIdx.y * N;
        int pixel = blockIdx.z * share;
        const int end = pixel + min(share, pixels - pixel);

        // A thread copies one chunk of each tile for every few pixels, so its tap never changes.
        const int a_chunk = threadIdx.x % A_WIDTH, b_chunk = threadIdx.x % B_WIDTH;
        const int row = first_row + a_chunk * PER_CHUNK<T>, filter = first_column + b_chunk * PER_CHUNK<T>;
        const int tap = row / channels, channel = row % channels;
        const int dy = tap / window.size - window.padding, dx = tap % window.size - window.padding;

        using Tiles = Product<T, N, DepthOuterTile>;
        Tiles product;
        product.accumulate((end - pixel + DEPTH<T> - 1) / DEPTH<T>, [&](typename Tiles::Stage& stage) {
            UNROLL for (int i = 0; i < TILE_ROWS / 32; ++i) {
                const int depth = threadIdx.x / A_WIDTH + i * (GEMM_THREADS / A_WIDTH);
                const Position at = window.output.position(pixel + depth);
                const int y = at.y * window.stride + dy, x = at.x * window.stride + dx;
                const bool real = pixel + depth < end && row < rows && window.input.holds(y, x);
                const u64 index = real ? window.input.pixel(at.image, y, x) * channels + channel : 0;
                start_copy(stage.a.at(depth, a_chunk), static_cast<const T*>(input) + index, real);
            }
            UNROLL for (int i = 0; i < N / 32; ++i) {
                const int depth = threadIdx.x / B_WIDTH + i * (GEMM_THREADS / B_WIDTH);
                const bool real = pixel + depth < end && filter < filters;
                const u64 index = real ? u64(pixel + depth) * filters + filter : 0;
                start_copy(stage.b.at(depth, b_chunk), static_cast<const T*>(grad_output) + index, real);
            }
            pixel += DEPTH<T>;
        });

        float* part = parts + u64(blockIdx.z) * filters * rows;
        product.for_each_row([&](int tile_row) {
            return [&, row = first_row + tile_row](int column, Floats<2> pair) {
                column += first_column;
                if (row >= rows || column >= filters) return;
                part[column * rows + row] = pair[0];
                part[(column + 1) * rows + row] = pair[1];
            };
        });
    }
};
GEMM_KERNELS(weight_gradient, WeightGradient)
