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

// Which taps of a window lie inside the source, in a form that one addition tests. Each byte holds
// a distance to one end of the taps' range plus 128, so a tap is inside if all four top bits are set.
struct TapRange {
    u32 distances;

    // For a window of fewer than 128 taps a side, whose first tap reads index `start` of `length`.
    static DEVICE u32 along(const Axis& axis, int start, int length) {
        const int first = axis.direction > 0 ? -start : start - length + 1;
        const auto clamp = [&](int tap) { return u32(max(min(tap, axis.taps), 0)); };
        return (128 - clamp(first)) | (127 + clamp(first + length)) << 8;
    }

    static DEVICE u32 probe(u32 tap_y, u32 tap_x) { return tap_y * (1u - 0x100) + tap_x * (0x10000 - 0x1000000u); }
    DEVICE bool holds(u32 probe) const { return (~(distances + probe) & 0x80808080) == 0; }
};

// The forward pass, or with `transposed` weights the input's gradient.
// Rows are target pixels, columns are target channels, and the depth is taps by source channels.
// `blockIdx.x` counts tiles row by row, so that neighbours share pixels, and `blockIdx.z` is the phase.
struct Convolve {
    Window window;
    const void* source;
    const void* weights;
    void* target;
    // Of a source pixel.
    Divisor chunks;
    int images, target_channels, transposed;

    // The channel whose weights go to a line of the tile. In this order, a thread's columns make up
    // whole chunks of the target.
    template <int V> static DEVICE u32 channel_of(u32 line) {
        return line / (4 * V) * (4 * V) + line % 8 / 2 * V + line % (4 * V) / 8 * 2 + line % 2;
    }

    template <Math MATH, int ROWS, int COLUMNS> DEVICE void run() const {
        using Tiles = Product<MATH, ROWS, COLUMNS, DepthInnerTile>;
        using T = typename Tiles::T;
        constexpr int V = PER_CHUNK<T>;
        const Plane from = transposed ? window.output : window.input;
        const Plane to = transposed ? window.input : window.output;
        const int phases_across = min(window.stride, to.width());
        const Axis down = transposed ? Axis::backward(window, to.height(), blockIdx.z / phases_across)
                                     : Axis::forward(window, to.height());
        const Axis across = transposed ? Axis::backward(window, to.width(), blockIdx.z % phases_across)
                                       : Axis::forward(window, to.width());
        const u32 rows = images * down.count * across.count, tiles_across = (target_channels + COLUMNS - 1) / COLUMNS;
        const u32 first_row = blockIdx.x / tiles_across * ROWS, first_column = blockIdx.x % tiles_across * COLUMNS;
        if (first_row >= rows) return;
        const auto locate = [&](u32 row) {
            if (down.spacing == 1) return to.position(row);
            const u32 line = row / u32(across.count), image = line / u32(down.count);
            return Position{int(image), int(line - image * down.count), int(row - line * across.count)};
        };

        // A thread copies one chunk of depth for every 32nd line of both tiles. Indices count chunks,
        // and wrap around where a window starts outside the source. Lines past the end repeat the
        // last one, and are never stored.
        const u32 first_line = threadIdx.x / 4, taps = window.size * window.size;
        u32 corners[ROWS / 32], filters[COLUMNS / 32];
        TapRange ranges[ROWS / 32];
        UNROLL for (int i = 0; i < ROWS / 32; ++i) {
            const Position at = locate(min(first_row + first_line + 32 * i, rows - 1));
            const int y = down.origin + at.y * down.step, x = across.origin + at.x * across.step;
            corners[i] = u32(from.pixel(at.image, y, x)) * chunks.value;
            ranges[i] = {TapRange::along(down, y, from.height()) | TapRange::along(across, x, from.width()) << 16};
        }
        UNROLL for (int i = 0; i < COLUMNS / 32; ++i) {
            const u32 filter = min(first_column + channel_of<V>(first_line + 32 * i), u32(target_channels - 1));
            filters[i] = (filter * taps + down.first_tap * window.size + across.first_tap) * chunks.value;
        }

        // Both offsets are linear in the depth, the tap's number and its row.
        const u32 taps_across = max(across.taps, 1), depths = down.taps * across.taps * chunks.value;
        const u32 by_tap[2] = {(across.direction - 1) * chunks.value, (across.spacing - 1) * chunks.value};
        const u32 by_row[2] = {(from.width() - taps_across) * down.direction * chunks.value,
                               (window.size - taps_across) * down.spacing * chunks.value};
        const u32 inverse = (1 << 23) / taps_across + 1;
        u32 depth = threadIdx.x % 4;
        Tiles product;
        product.accumulate((depths + 3) / 4, [&](typename Tiles::Stage& stage) {
            const u32 tap = chunks.divide(min(depth, depths)), tap_y = tap * inverse >> 23;
            const u32 probe = TapRange::probe(tap_y, tap - tap_y * taps_across);
            Chunk *a = stage.a.at(first_line, threadIdx.x % 4), *b = stage.b.at(first_line, threadIdx.x % 4);
            const u32 pixel = depth + tap * by_tap[0] + tap_y * by_row[0], weight = depth + tap * by_tap[1] + tap_y * by_row[1];
            UNROLL for (int i = 0; i < ROWS / 32; ++i) Tiles::copy(a + 128 * i, source, corners[i] + pixel, ranges[i].holds(probe));
            UNROLL for (int i = 0; i < COLUMNS / 32; ++i) Tiles::copy(b + 128 * i, weights, filters[i] + weight, depth < depths);
            depth += 4;
        });

        UNROLL for (int i = 0; i < 2 * Tiles::DOWN; ++i) {
            u64 pixel = first_row + Tiles::row(i);
            if (pixel >= rows) break;
            if (down.spacing > 1) {
                const Position at = locate(u32(pixel));
                pixel = to.pixel(at.image, down.phase + at.y * down.spacing, across.phase + at.x * across.spacing);
            }
            UNROLL for (int j = 0; j < 2 * Tiles::ACROSS; j += V) {
                const int channel = first_column + Tiles::first_column() + lane() % 4 * V + 4 * j;
                Floats<V> values;
                EACH(k) values[k] = product.sum(i, j + k);
                if (channel < target_channels) store<T, V>(target, pixel * target_channels + channel, values);
            }
        }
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
    // Of an input pixel and of an output pixel.
    u32 input_chunks, output_chunks;
    u32 pixels, share;

    template <Math MATH, int ROWS, int COLUMNS> DEVICE void run() const {
        using Tiles = Product<MATH, ROWS, COLUMNS, DepthOuterTile>;
        using T = typename Tiles::T;
        constexpr int V = PER_CHUNK<T>, A_COPIES = ROWS / V / 8, B_COPIES = COLUMNS / V / 8;
        const u32 size = window.size, rows = size * size * input_chunks * V, filters = output_chunks * V;
        const u32 first_row = blockIdx.x * ROWS, first_column = blockIdx.y * COLUMNS;
        const u32 start = blockIdx.z * share, end = start + min(share, pixels - start);

        // Eight threads copy a pixel, each every eighth chunk of both tiles, so their taps never
        // change. Chunks past the end repeat the last one, and are never stored.
        const u32 first_chunk = threadIdx.x % 8, first_depth = threadIdx.x / 8;
        int dy[A_COPIES], dx[A_COPIES];
        u32 offsets[A_COPIES], columns[B_COPIES];
        UNROLL for (int i = 0; i < A_COPIES; ++i) {
            const u32 chunk = min(first_row / V + first_chunk + 8 * i, rows / V - 1), tap = chunk / input_chunks;
            dy[i] = int(tap / size) - window.padding, dx[i] = int(tap % size) - window.padding;
            offsets[i] = u32(window.input.pixel(0, dy[i], dx[i])) * input_chunks + chunk % input_chunks;
        }
        UNROLL for (int i = 0; i < B_COPIES; ++i) columns[i] = min(first_column / V + first_chunk + 8 * i, output_chunks - 1);

        u32 pixel = start + first_depth;
        Tiles product;
        product.accumulate((end - start + DEPTH<T> - 1) / DEPTH<T>, [&](typename Tiles::Stage& stage) {
            UNROLL for (int depth = 0; depth < DEPTH<T>; depth += 16, pixel += 16) {
                const Position at = window.output.position(pixel);
                const int y = at.y * window.stride, x = at.x * window.stride;
                const u32 corner = u32(window.input.pixel(at.image, y, x)) * input_chunks;
                Chunk *a = stage.a.at(first_depth + depth, first_chunk), *b = stage.b.at(first_depth + depth, first_chunk);
                UNROLL for (int i = 0; i < A_COPIES; ++i) {
                    Tiles::copy(a + 8 * i, input, corner + offsets[i], (pixel < end) & window.input.holds(y + dy[i], x + dx[i]));
                }
                UNROLL for (int i = 0; i < B_COPIES; ++i) {
                    Tiles::copy(b + 8 * i, grad_output, pixel * output_chunks + columns[i], pixel < end);
                }
            }
        });

        float* part = parts + u64(blockIdx.z) * filters * rows;
        UNROLL for (int j = 0; j < 2 * Tiles::ACROSS; ++j) {
            const u32 filter = first_column + Tiles::column(j);
            if (filter >= filters) break;
            UNROLL for (int i = 0; i < 2 * Tiles::DOWN; ++i) {
                const u32 row = first_row + Tiles::row(i);
                if (row < rows) part[filter * rows + row] = product.sum(i, j);
            }
        }
    }
};
GEMM_KERNELS(weight_gradient, WeightGradient)
