// The twin of `ops/loss/peaks.rs`: list each image's peaks, then select and order the best.
//
// A peak is a 64-bit key, its logit above its index, so that keys are unique and the larger is the
// better. The lists' order varies from run to run, but the result does not depend on it.
#include "grid.cuh"

DEVICE u64 key_of(float logit, u32 index) {
    const u32 bits = __float_as_uint(logit == 0 ? 0.0f : logit);
    return u64(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~index;
}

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

    // The `rank`th largest key, from 1, found a byte at a time.
    static DEVICE u64 select(const u64* list, u32 length, u32 rank) {
        __shared__ u32 histogram[BLOCK];
        u64 prefix = 0;
        for (int shift = 56; shift >= 0; shift -= 8) {
            histogram[threadIdx.x] = 0;
            __syncthreads();
            for (u32 i = threadIdx.x; i < length; i += BLOCK) {
                const u64 leading = list[i] >> shift;
                if (leading >> 8 == prefix) atomicAdd(&histogram[leading & 255], 1u);
            }
            __syncthreads();
            u32 byte = 255;
            for (; rank > histogram[byte]; --byte) rank -= histogram[byte];
            prefix = prefix << 8 | byte;
            __syncthreads();
        }
        return prefix;
    }

    template <class T> DEVICE void run() const {
        __shared__ u32 taken;
        const u64* list = keys + blockIdx.x * grid.area() * grid.classes.value;
        const u32 length = lengths[blockIdx.x], kept = length < count ? length : count;
        u64* best = chosen + u64(blockIdx.x) * count;
        float* rows = output + u64(blockIdx.x) * count * 6;

        const u64 least = length > count ? select(list, length, count) : 0;
        if (threadIdx.x == 0) taken = 0;
        __syncthreads();
        for (u32 i = threadIdx.x; i < length; i += BLOCK) {
            if (list[i] >= least) best[atomicAdd(&taken, 1u)] = list[i];
        }
        __syncthreads();

        for (u32 i = threadIdx.x; i < kept; i += BLOCK) {
            const u64 key = best[i];
            u32 place = 0;
            for (u32 other = 0; other < kept; ++other) place += best[other] > key;
            const u32 index = ~u32(key), cell = grid.classes.divide(index);
            double edges[4], offsets[4];
            grid.decode<T>(sides, cell, edges, offsets);
            float* row = rows + 6 * place;
            UNROLL for (int edge = 0; edge < 4; ++edge) row[edge] = float(edges[edge]);
            row[4] = float(index - cell * grid.classes.value);
            row[5] = 1 / (1 + expf(-widen(static_cast<const T*>(logits)[index])));
        }
        for (u32 i = 6 * kept + threadIdx.x; i < 6 * count; i += BLOCK) rows[i] = 0;
    }
};
TYPED_KERNELS(select_peaks, SelectPeaks)
