// The twin of `ops/tensor/sampling.rs`. A row is one head of one query.
#include "array.cuh"

constexpr int MOST_LEVELS = 8;

struct Level {
    u32 height, width, first_cell, first_point, end_point;
};

struct Sampling {
    Level levels[MOST_LEVELS];
    // `result` is the output, or in the backward pass its gradient.
    Array value, result, grad_locations, grad_weights;
    const float *locations, *weights;
    // Zeros.
    float* grad_value;
    Divisor width, heads, queries, points, lines;
    u32 level_count, cells, count;

    // Calls `visit(where the head starts in the value, the cell's share, its slopes along x and y)` for
    // the cells around a point that lie in the rows from `top` up to `bottom`.
    template <class Visit> DEVICE void for_each_cell(const Level& level, u32 row, u32 point, u32 top, u32 bottom, Visit visit) const {
        const float columns = float(level.width), rows = float(level.height);
        const u64 at = 2 * (u64(row) * points.value + point);
        const float x = fmaf(locations[at], columns, -0.5f), y = fmaf(locations[at + 1], rows, -0.5f);
        const u32 query = heads.divide(row), head = row - query * heads.value;
        UNROLL for (int corner = 0; corner < 4; ++corner) {
            const float cell_x = floorf(x) + corner % 2, cell_y = floorf(y) + corner / 2;
            if (!(0 <= cell_x && cell_x < columns && float(top) <= cell_y && cell_y < float(bottom))) continue;
            const u64 cell = u64(queries.divide(query)) * cells + level.first_cell + u32(cell_y) * level.width + u32(cell_x);
            const float along_x = 1 - fabsf(x - cell_x), along_y = 1 - fabsf(y - cell_y);
            visit((cell * heads.value + head) * width.value, along_x * along_y, (corner % 2 ? columns : -columns) * along_y,
                  (corner / 2 ? rows : -rows) * along_x);
        }
    }

    // A thread for each channel of each row.
    DEVICE void forward() const {
        FOR_EACH_INDEX(at, count) {
            const u32 row = width.divide(u32(at)), c = u32(at) - row * width.value;
            float sum = 0;
            for (u32 index = 0; index < level_count; ++index) {
                const Level& level = levels[index];
                for (u32 point = level.first_point; point < level.end_point; ++point) {
                    const float weight = weights[u64(row) * points.value + point];
                    for_each_cell(level, row, point, 0, level.height, [&](u64 start, float share, float, float) {
                        sum = fmaf(weight * share, value[start + c], sum);
                    });
                }
            }
            result.set(at, sum);
        }
    }

    // A thread for each point.
    DEVICE void of_points() const {
        FOR_EACH_INDEX(at, count) {
            const u32 row = points.divide(u32(at)), point = u32(at) - row * points.value;
            u32 index = 0;
            while (point >= levels[index].end_point) ++index;
            float of_weight = 0, of_x = 0, of_y = 0;
            for_each_cell(levels[index], row, point, 0, levels[index].height, [&](u64 start, float share, float slope_x, float slope_y) {
                float product = 0;
                for (u32 c = 0; c < width.value; ++c) product = fmaf(result[u64(row) * width.value + c], value[start + c], product);
                of_weight = fmaf(share, product, of_weight), of_x = fmaf(slope_x, product, of_x), of_y = fmaf(slope_y, product, of_y);
            });
            grad_weights.set(at, of_weight);
            grad_locations.set(2 * at, weights[at] * of_x), grad_locations.set(2 * at + 1, weights[at] * of_y);
        }
    }

    // A warp owns one line of the map `blockIdx.y` for one head. Its lanes look through that head's
    // points for those that touch the line, and add them in order. So no sum needs atomics.
    DEVICE void of_value() const {
        const Level& level = levels[blockIdx.y];
        const u32 owner = blockIdx.x * (BLOCK / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
        const u32 stack = lines.divide(owner), line = owner - stack * lines.value, sample = heads.divide(stack);
        if (owner >= count || line >= level.height) return;
        const u32 first_row = sample * queries.value * heads.value + stack - sample * heads.value;
        const u32 each = level.end_point - level.first_point, all = queries.value * each;
        for (u32 first = 0; first < all; first += 32) {
            const auto row_of = [&](u32 at) { return first_row + at / each * heads.value; };
            const auto point_of = [&](u32 at) { return level.first_point + at % each; };
            const u32 own = min(first + lane, all - 1);
            const float y = locations[2 * (u64(row_of(own)) * points.value + point_of(own)) + 1];
            const float above = floorf(fmaf(y, float(level.height), -0.5f));
            u32 touching = ballot(first + lane < all && (above == float(line) || above + 1 == float(line)));
            for (; touching; touching &= touching - 1) {
                const u32 at = first + __ffs(touching) - 1, row = row_of(at), point = point_of(at);
                const float weight = weights[u64(row) * points.value + point];
                for (u32 c = lane; c < width.value; c += 32) {
                    const float grad = result[u64(row) * width.value + c];
                    for_each_cell(level, row, point, line, line + 1, [&](u64 start, float share, float, float) {
                        grad_value[start + c] += weight * share * grad;
                    });
                }
            }
        }
    }
};
KERNEL(sample, BLOCK, 1, Sampling, op.forward())
KERNEL(sample_point_gradient, BLOCK, 1, Sampling, op.of_points())
KERNEL(sample_value_gradient, BLOCK, 1, Sampling, op.of_value())
