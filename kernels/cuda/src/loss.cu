// The twins of `ops/loss/`. Each block leaves its part of the sums for `add_partials`.
#include "grid.cuh"
#include "reduce.cuh"

struct CenterTotals {
    Grid grid;
    Boxes boxes;
    float* partials;

    DEVICE void run() const {
        double centres = 0, cells = 0;
        FOR_EACH_INDEX(cell, grid.images * grid.area()) {
            const Position at = grid.plane.position(u32(cell));
            const Splats splats = boxes.of(at.image);
            if (at.y == 0 && at.x == 0) {
                for (const Splat& splat : splats) centres += splat.hit;
            }
            float weight;
            if (splats.regressed(at, weight)) cells += weight;
        }
        centres = block_sum(centres), cells = block_sum(cells);
        if (threadIdx.x == 0) store<float, 2>(partials, 2 * blockIdx.x, {{float(centres), float(cells)}});
    }
};
KERNEL(center_totals, BLOCK, 1, CenterTotals, op.run())

// One minus the generalised intersection over union, and its derivative by each predicted edge.
DEVICE double giou_loss(const double (&p)[4], const float (&t)[4], double (&slopes)[4]) {
    constexpr double EPS = 1e-7;
    double size[2], overlap[2], hull[2], wanted[2];
    UNROLL for (int i = 0; i < 2; ++i) {
        const double low = t[i], high = t[i + 2];
        size[i] = p[i + 2] - p[i];
        wanted[i] = high - low;
        overlap[i] = fmax(fmin(p[i + 2], high) - fmax(p[i], low), 0.0);
        hull[i] = fmax(p[i + 2], high) - fmin(p[i], low);
    }
    const double intersection = overlap[0] * overlap[1], enclosure = hull[0] * hull[1] + EPS;
    const double united = size[0] * size[1] + wanted[0] * wanted[1] - intersection + EPS;
    const double by_union = intersection / (united * united) - 1 / enclosure;
    const double by_intersection = -1 / united - by_union, by_enclosure = united / (enclosure * enclosure);
    UNROLL for (int i = 0; i < 4; ++i) {
        const int outwards = i < 2 ? -1 : 1, across = 1 - i % 2;
        // An edge bounds either the hull or the intersection.
        const double bound = outwards * (p[i] - t[i]) > 0 ? by_enclosure * hull[across]
                             : intersection > 0           ? by_intersection * overlap[across]
                                                          : 0;
        slopes[i] = outwards * (by_union * size[across] + bound);
    }
    return 2 - intersection / united - united / enclosure;
}

struct CenterLoss {
    Grid grid;
    Boxes boxes;
    const float *totals, *scale;
    const void *logits, *sides;
    void *grad_logits, *grad_sides;
    float* partials;
    // Already multiplied by the number of ranks.
    float focal_weight, box_weight;

    template <class T> DEVICE float focal(u32 index, float factor) const {
        const u32 cell = grid.classes.divide(index);
        const float label = float(index - cell * grid.classes.value);
        const Position at = grid.plane.position(cell);
        float nearest = __uint_as_float(0x7f800000u), hit = 0;
        for (const Splat& splat : boxes.of(at.image)) {
            if (splat.label != label) continue;
            if (splat.weight > 0) nearest = fminf(nearest, splat.falloff(at));
            else if (splat.covers(grid.middle(at.x), grid.middle(at.y))) nearest = 0;
            if (splat.centre[0] == float(at.x) && splat.centre[1] == float(at.y)) hit = fmaxf(hit, splat.hit);
        }
        // A centre costs what the opposite logit would cost elsewhere.
        const float cold = expm1f(-nearest) * expm1f(-nearest);
        const float sign = hit > 0 ? -1 : 1, weight = hit > 0 ? hit : cold * cold;
        const float logit = sign * widen(static_cast<const T*>(logits)[index]), tail = expf(-fabsf(logit));
        const float p = (logit > 0 ? 1 : tail) / (1 + tail), rest = (logit > 0 ? tail : 1) / (1 + tail);
        const float softplus = fmaxf(logit, 0) + log1pf(tail);
        narrow(static_cast<T*>(grad_logits)[index], factor * weight * sign * p * p * (2 * rest * softplus + p));
        return weight * p * p * softplus;
    }

    template <class T> DEVICE double box(u32 cell, float factor) const {
        const Position at = grid.plane.position(cell);
        float weight = 0;
        double cost = 0, edges[4], offsets[4] = {}, slopes[4] = {};
        if (const Splat* splat = boxes.of(at.image).regressed(at, weight)) {
            grid.decode<T>(sides, cell, edges, offsets);
            cost = giou_loss(edges, splat->corners, slopes);
        }
        UNROLL for (int i = 0; i < 4; ++i) {
            narrow(static_cast<T*>(grad_sides)[4 * u64(cell) + i], float(slopes[i] * offsets[i] * factor * weight));
        }
        return weight * cost;
    }

    template <class T> DEVICE void run() const {
        const float per_focal = focal_weight / fmaxf(totals[0], 1), per_box = box_weight / fmaxf(totals[1], 1e-6f);
        const float factor = scale ? *scale : 1;
        const u32 cells = grid.images * grid.area();
        double focal_sum = 0, box_sum = 0;
        FOR_EACH_INDEX(index, cells * grid.classes.value) focal_sum += focal<T>(u32(index), factor * per_focal);
        FOR_EACH_INDEX(cell, cells) box_sum += box<T>(u32(cell), factor * per_box);
        focal_sum = per_focal * block_sum(focal_sum), box_sum = per_box * block_sum(box_sum);
        if (threadIdx.x != 0) return;
        float* row = partials + 3 * blockIdx.x;
        row[0] = float(focal_sum + box_sum), row[1] = float(focal_sum), row[2] = float(box_sum);
    }
};
TYPED_KERNELS(center_loss, CenterLoss)

// One block per row.
struct CrossEntropy {
    const void* logits;
    const float *labels, *scale;
    void* grad_logits;
    float* partials;
    u32 classes;
    float smoothing;

    template <class T> DEVICE void run() const {
        const u64 start = u64(blockIdx.x) * classes;
        const T* row = static_cast<const T*>(logits) + start;
        double top = -1e300, mass = 0, sum = 0, loss = 0;
        for (u32 i = threadIdx.x; i < classes; i += BLOCK) {
            top = fmax(top, double(widen(row[i])));
            mass += labels[start + i];
        }
        top = reduce_block(top, [](double a, double b) { return fmax(a, b); });
        mass = block_sum(mass);
        for (u32 i = threadIdx.x; i < classes; i += BLOCK) sum += exp(widen(row[i]) - top);
        const double log_sum = top + log(block_sum(sum)), factor = (scale ? *scale : 1.0) / gridDim.x;
        for (u32 i = threadIdx.x; i < classes; i += BLOCK) {
            const double target = (1.0 - smoothing) * labels[start + i] + smoothing * mass / classes;
            const double log_p = widen(row[i]) - log_sum;
            loss -= target * log_p;
            narrow(static_cast<T*>(grad_logits)[start + i], float(factor * (mass * exp(log_p) - target)));
        }
        loss = block_sum(loss);
        if (threadIdx.x == 0) partials[blockIdx.x] = float(loss / gridDim.x);
    }
};
TYPED_KERNELS(cross_entropy, CrossEntropy)
