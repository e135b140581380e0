// The twins of `ops/tensor`'s reductions, indexing, matrix product and layer norm.
#include "array.cuh"
#include "select.cuh"

// A block is `groups` outer indices by a `team` along the axis by `lanes` along the inner one. Each
// `blockIdx.y` takes `share` of the axis, and leaves results of its own for a second pass.
struct Reduce {
    Array input, output;
    u32 outer, len, inner, share, lanes, team, is_max;

    DEVICE void run() const {
        __shared__ float table[BLOCK];
        const u32 across = (inner + lanes - 1) / lanes, member = threadIdx.x / lanes % team;
        const u32 column = blockIdx.x % across * lanes + threadIdx.x % lanes;
        const u32 row = blockIdx.x / across * (BLOCK / lanes / team) + threadIdx.x / lanes / team;
        const bool works = row < outer && column < inner;
        const auto join = [&](float a, float b) { return is_max ? larger(a, b) : a + b; };
        const float none = is_max ? __uint_as_float(MINUS_INFINITY) : 0;
        constexpr int V = 4;
        float total = none;
        const u32 end = works ? min(len, (blockIdx.y + 1) * share) : 0;
        for (u32 first = blockIdx.y * share + member; first < end; first += V * team) {
            Floats<V> values;
            EACH(i) values[i] = first + i * team < end ? input[(u64(row) * len + first + i * team) * inner + column] : none;
            total = join(total, join(join(values[0], values[1]), join(values[2], values[3])));
        }
        for (u32 half = team / 2; half > 0; half /= 2) {
            if (member / half == 1) table[threadIdx.x] = total;
            __syncthreads();
            if (member < half) total = join(total, table[threadIdx.x + half * lanes]);
        }
        if (works && member == 0) output.set((u64(row) * gridDim.y + blockIdx.y) * inner + column, total);
    }
};
KERNEL(reduce, BLOCK, 1, Reduce, op.run())

struct Indices {
    const float* values;
    Divisor inner, count;
    u32 len, whole_rows;

    // `len` in place of a value that is no index.
    DEVICE u32 at(u32 line, u32 column) const {
        const float index = values[whole_rows ? line : line * inner.value + column];
        return index >= 0 && index < float(len) && index == floorf(index) ? u32(index) : len;
    }
};

struct Gather {
    Indices indices;
    Array input, output;
    u32 chosen;

    DEVICE void run() const {
        FOR_EACH_INDEX(at, chosen) {
            const u32 line = indices.inner.divide(u32(at)), column = u32(at) - line * indices.inner.value;
            const u32 index = indices.at(line, column);
            const u64 source = (u64(indices.count.divide(line)) * indices.len + index) * indices.inner.value + column;
            output.set(at, index < indices.len ? input[source] : __uint_as_float(NOT_A_NUMBER));
        }
    }
};
KERNEL(gather, BLOCK, 1, Gather, op.run())

// A thread owns one column of a `band` of the axis, and goes through all indices in order.
struct ScatterAdd {
    Indices indices;
    Array input;
    // Zeros.
    float* output;
    Divisor bands;
    u32 band, owners;

    DEVICE void run() const {
        const u32 inner = indices.inner.value, count = indices.count.value;
        FOR_EACH_INDEX(owner, owners) {
            const u32 part = indices.inner.divide(u32(owner)), column = u32(owner) - part * inner;
            const u32 row = bands.divide(part), first = (part - row * bands.value) * band, end = min(first + band, indices.len);
            for (u32 line = row * count; line < (row + 1) * count; ++line) {
                const u32 index = indices.at(line, column);
                if (first <= index && index < end) output[(u64(row) * indices.len + index) * inner + column] += input[u64(line) * inner + column];
            }
        }
    }
};
KERNEL(scatter_add, BLOCK, 1, ScatterAdd, op.run())

// One block per row.
struct TopK {
    Array input;
    u64* room;
    float* indices;
    u32 len, count;

    DEVICE void run() const {
        const u64 row = blockIdx.x;
        const auto key = [&](u32 i) { return key_of(input[row * len + i], i); };
        for_each_best(key, len, count, room + row * count, [&](u32 place, u32 index) { indices[row * count + place] = float(index); });
    }
};
KERNEL(top_k, BLOCK, 1, TopK, op.run())

// One of the two stacks of matrices, as lines by depth.
struct Factor {
    Array array;
    u32 lines, is_depth_inner;
};

// Exact products in tiles of 64 x 64. Weights and attention have kernels of their own, so what is
// left for this one is small.
struct MatMul {
    Factor left, right;
    Array output;
    u32 depth;

    static constexpr int SIDE = 64, STEP = 16, V = 4;
    using Tile = float[STEP][SIDE + 1];

    DEVICE void fill(Tile& tile, const Factor& factor, u64 matrix, u32 first_line, u32 first_depth) const {
        for (u32 at = threadIdx.x; at < SIDE * STEP; at += BLOCK) {
            const u32 i = factor.is_depth_inner ? at / STEP : at % SIDE, k = factor.is_depth_inner ? at % STEP : at / SIDE;
            const u64 line = first_line + i, along = first_depth + k;
            const u64 index = factor.is_depth_inner ? line * depth + along : along * factor.lines + line;
            tile[k][i] = line < factor.lines && along < depth ? factor.array[matrix * factor.lines * depth + index] : 0;
        }
    }

    DEVICE void run() const {
        __shared__ Tile a, b;
        const u32 down = (left.lines + SIDE - 1) / SIDE, across = (right.lines + SIDE - 1) / SIDE;
        const u32 matrix = blockIdx.x / (down * across), first_row = blockIdx.x / across % down * SIDE;
        const u32 first_column = blockIdx.x % across * SIDE, y = threadIdx.x / 16, x = threadIdx.x % 16;
        float sums[V][V] = {};
        for (u32 first = 0; first < depth; first += STEP) {
            fill(a, left, matrix, first_row, first), fill(b, right, matrix, first_column, first);
            __syncthreads();
            UNROLL for (int k = 0; k < STEP; ++k) {
                EACH(i) EACH(j) sums[i][j] = fmaf(a[k][y + 16 * i], b[k][x + 16 * j], sums[i][j]);
            }
            __syncthreads();
        }
        EACH(i) EACH(j) {
            const u32 row = first_row + y + 16 * i, column = first_column + x + 16 * j;
            if (row < left.lines && column < right.lines) output.set((u64(matrix) * left.lines + row) * right.lines + column, sums[i][j]);
        }
    }
};
KERNEL(matmul, BLOCK, 1, MatMul, op.run())

// A warp takes a row, which its later passes find in the cache.
struct Rows {
    Array input;
    const float* gamma;
    u32 rows, width;
    float eps;

    DEVICE u32 own() const { return blockIdx.x * (BLOCK / 32) + threadIdx.x / 32; }

    template <class Term> DEVICE float mean(Term term) const {
        float sum = 0;
        for (u32 c = threadIdx.x % 32; c < width; c += 32) sum += term(u64(own()) * width + c, c);
        return add_lanes<32>(sum) / float(width);
    }

    // The mean, and one over the deviation.
    DEVICE Floats<2> statistics() const {
        const float centre = mean([&](u64 at, u32) { return input[at]; });
        const float variance = mean([&](u64 at, u32) { return (input[at] - centre) * (input[at] - centre); });
        return {{centre, 1 / sqrtf(variance + eps)}};
    }
};

struct LayerNorm {
    Rows rows;
    const float* beta;
    Array output;

    DEVICE void run() const {
        if (rows.own() >= rows.rows) return;
        const Floats<2> of_row = rows.statistics();
        for (u32 c = threadIdx.x % 32; c < rows.width; c += 32) {
            const u64 at = u64(rows.own()) * rows.width + c;
            output.set(at, fmaf(rows.gamma[c], (rows.input[at] - of_row[0]) * of_row[1], beta[c]));
        }
    }
};
KERNEL(layer_norm, BLOCK, 1, LayerNorm, op.run())

struct LayerNormBackward {
    Rows rows;
    Array grad_output, grad_input;
    // Two for each row, which the first kernel leaves for the second.
    float* statistics;
    float* partials;

    DEVICE void of_input() const {
        if (rows.own() >= rows.rows) return;
        const Floats<2> of_row = rows.statistics();
        const auto standard = [&](u64 at) { return (rows.input[at] - of_row[0]) * of_row[1]; };
        // Unfused, so that a row of one element cancels exactly.
        const auto scaled = [&](u64 at, u32 c) { return __fmul_rn(grad_output[at], rows.gamma[c]); };
        const float mean = rows.mean(scaled), along = rows.mean([&](u64 at, u32 c) { return scaled(at, c) * standard(at); });
        for (u32 c = threadIdx.x % 32; c < rows.width; c += 32) {
            const u64 at = u64(rows.own()) * rows.width + c;
            grad_input.set(at, of_row[1] * (scaled(at, c) - mean - standard(at) * along));
        }
        if (threadIdx.x % 32 == 0) store<float, 2>(statistics, 2 * u64(rows.own()), of_row);
    }

    // `blockIdx.y` interleaves the rows, and leaves one row for `add_partials`.
    DEVICE void of_affine() const {
        FOR_EACH_INDEX(c, rows.width) {
            float of_gamma = 0, of_beta = 0;
            for (u64 row = blockIdx.y; row < rows.rows; row += gridDim.y) {
                const Floats<2> of_row = load<float, 2>(statistics, 2 * row);
                const float grad = grad_output[row * rows.width + c];
                of_gamma = fmaf(grad, (rows.input[row * rows.width + c] - of_row[0]) * of_row[1], of_gamma);
                of_beta += grad;
            }
            float* own = partials + 2 * u64(blockIdx.y) * rows.width;
            own[c] = of_gamma, own[rows.width + c] = of_beta;
        }
    }
};
KERNEL(layer_norm_input_gradient, BLOCK, 1, LayerNormBackward, op.of_input())
KERNEL(layer_norm_affine_gradient, BLOCK, 1, LayerNormBackward, op.of_affine())
