// The twin of `ops/loss/peaks.rs`: list each image's peaks, then select and order the best.
//
// The lists' order varies from run to run, but the result does not depend on it.
#include "grid.cuh"
#include "select.cuh"

struct ListPeaks {
    Grid grid;
    const void* logits;
    // Each image has room for all its logits.
    u64* keys;
    u32* lengths;

    template <class T> DEVICE void run() const {
        const u32 classes = grid.classes.value, per_image = grid.area() * classes;
        const T* all = static_cast<const T*>(logits);
        FOR_EACH_INDEX(index, grid.images * per_image) {
            const u32 cell = grid.classes.divide(u32(index)), label = u32(index) - cell * classes;
            const Position at = grid.plane.position(cell);
            const float logit = widen(all[index]);
            bool is_peak = logit == logit;
            for (int y = at.y - 1; y <= at.y + 1; ++y) {
                for (int x = at.x - 1; x <= at.x + 1; ++x) {
                    if (grid.plane.holds(y, x) && widen(all[grid.plane.pixel(at.image, y, x) * classes + label]) > logit) {
                        is_peak = false;
                    }
                }
            }
            if (is_peak) keys[at.image * per_image + atomicAdd(&lengths[at.image], 1u)] = key_of(logit, u32(index));
        }
    }
};
TYPED_KERNELS(list_peaks, ListPeaks)

// One block per image.
struct SelectPeaks {
    Grid grid;
    const void *logits, *sides;
    const u64* keys;
    const u32* lengths;
    // Room for `count` keys an image.
    u64* chosen;
    float* output;
    u32 count;

    template <class T> DEVICE void run() const {
        const u64* list = keys + blockIdx.x * grid.area() * grid.classes.value;
        const u32 length = lengths[blockIdx.x], kept = length < count ? length : count;
        u64* best = chosen + u64(blockIdx.x) * count;
        float* rows = output + u64(blockIdx.x) * count * 6;

        for_each_best([&](u32 i) { return list[i]; }, length, count, best, [&](u32 place, u32 index) {
            const u32 cell = grid.classes.divide(index);
            double edges[4], offsets[4];
            grid.decode<T>(sides, cell, edges, offsets);
            float* row = rows + 6 * place;
            UNROLL for (int edge = 0; edge < 4; ++edge) row[edge] = float(edges[edge]);
            row[4] = float(index - cell * grid.classes.value);
            row[5] = 1 / (1 + expf(-widen(static_cast<const T*>(logits)[index])));
        });
        for (u32 i = 6 * kept + threadIdx.x; i < 6 * count; i += BLOCK) rows[i] = 0;
    }
};
TYPED_KERNELS(select_peaks, SelectPeaks)
