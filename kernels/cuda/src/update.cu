// The twin of `ops/update.rs` in three launches, whatever the number of tensors: measure the
// gradients, decide, apply. A block takes one chunk of one tensor, which it finds in a table.
#include "reduce.cuh"

constexpr u32 CHUNK = 8192;
constexpr float SMALLEST_NORMAL = 1.17549435e-38f;

enum Algorithm : u32 { ADAM, PLAIN_SGD, MOMENTUM, NESTEROV };

struct Tensor {
    float* value;
    const float* gradient;
    float *first_moment, *second_moment, *max_second_moment, *average, *backup;
    u64 length;
    u32 first_chunk;
    // Whether all the addresses are multiples of 16.
    u32 aligned;
    Algorithm algorithm;
    // `gradient += decay * value`, and `value *= shrink`.
    float lr, decay, shrink, eps;
    // `moment = keep * moment + take * news`
    float keep[2], take[2], log_keep[2];
};

struct Status {
    float loss_scale, growth_tracker, gradient_norm, skipped;
};

struct Tensors {
    const Tensor* all;
    const float* present;
    u32 count;

    DEVICE bool has_gradient(u32 index) const { return all[index].gradient && (!present || present[index] != 0); }

    // The last tensor that starts at or before `chunk`, which skips the empty ones.
    DEVICE u32 owner(u32 chunk) const {
        u32 low = 0, high = count;
        while (high - low > 1) {
            const u32 middle = (low + high) / 2;
            if (all[middle].first_chunk <= chunk) low = middle;
            else high = middle;
        }
        return low;
    }
};

// Calls `work.at<V>(index)` for this thread's part of a chunk, four elements at a time if possible.
template <class Work> DEVICE void for_each_in_chunk(const Tensor& tensor, u32 chunk, Work& work) {
    const u64 start = u64(chunk - tensor.first_chunk) * CHUNK;
    const u32 length = tensor.length - start < CHUNK ? u32(tensor.length - start) : CHUNK;
    const u32 wide = tensor.aligned ? length / 4 * 4 : 0;
    for (u32 i = threadIdx.x * 4; i < wide; i += BLOCK * 4) work.template at<4>(start + i);
    for (u32 i = wide + threadIdx.x; i < length; i += BLOCK) work.template at<1>(start + i);
}

struct Squares {
    const float* gradient;
    float unscale, sum;

    template <int V> DEVICE void at(u64 index) {
        const Floats<V> values = load<float, V>(gradient, index);
        EACH(i) sum = fmaf(values[i] * unscale, values[i] * unscale, sum);
    }
};

struct Measure {
    Tensors tensors;
    const Status* status;
    double* partials;
    float gradient_factor;

    DEVICE void run() const {
        const u32 index = tensors.owner(blockIdx.x);
        Squares squares{tensors.all[index].gradient, gradient_factor / status->loss_scale, 0};
        if (tensors.has_gradient(index)) for_each_in_chunk(tensors.all[index], blockIdx.x, squares);
        const double total = block_sum(squares.sum);
        if (threadIdx.x == 0) partials[blockIdx.x] = total;
    }
};
KERNEL(measure_gradients, BLOCK, 1, Measure, op.run())

// One block.
struct Decide {
    Tensors tensors;
    const double* partials;
    Status* status;
    float *steps, *factor;
    u32 chunks;
    float gradient_factor, max_norm;
    u32 has_scaler;
    float growth_factor, backoff_factor, growth_interval;

    DEVICE void run() const {
        double squares = 0;
        for (u32 chunk = threadIdx.x; chunk < chunks; chunk += BLOCK) squares += partials[chunk];
        squares = block_sum(squares);
        const bool skipped = !is_finite(float(squares));
        for (u32 i = threadIdx.x; i < tensors.count; i += BLOCK) steps[i] += !skipped && tensors.has_gradient(i);
        if (threadIdx.x != 0) return;

        const float norm = float(sqrt(squares));
        float scale = status->loss_scale, good_steps = 0;
        *factor = gradient_factor / scale * fminf(max_norm / (norm + 1e-6f), 1);
        if (has_scaler && skipped) {
            scale = fmaxf(scale * backoff_factor, SMALLEST_NORMAL);
        } else if (has_scaler && status->growth_tracker + 1 < growth_interval) {
            good_steps = status->growth_tracker + 1;
        } else if (has_scaler && is_finite(scale * growth_factor)) {
            scale *= growth_factor;
        }
        *status = {scale, good_steps, norm, float(skipped)};
    }
};
KERNEL(decide_update, BLOCK, 1, Decide, op.run())

DEVICE float flush_subnormal(float value) { return fabsf(value) < SMALLEST_NORMAL ? 0 : value; }

template <bool AMSGRAD> struct Step {
    Tensor tensor;
    bool moves, skipped, is_first;
    float factor, average_rate, step_size, inverse_correction;

    template <int V> DEVICE void at(u64 index) const {
        // All loads come before the first store, so that they are in flight together.
        const bool has_first = moves && tensor.algorithm != PLAIN_SGD, has_second = moves && tensor.algorithm == ADAM;
        const bool restores = skipped && tensor.backup;
        Floats<V> value = load<float, V>(restores ? tensor.backup : tensor.value, index);
        Floats<V> gradient{}, first{}, second{}, max_second{}, average{};
        if (moves) gradient = load<float, V>(tensor.gradient, index);
        if (has_first) first = load<float, V>(tensor.first_moment, index);
        if (has_second) second = load<float, V>(tensor.second_moment, index);
        if (AMSGRAD) max_second = load<float, V>(tensor.max_second_moment, index);
        if (tensor.average) average = load<float, V>(tensor.average, index);

        if (moves) EACH(i) value[i] = advance(value[i], gradient[i], first[i], second[i], max_second[i]);
        EACH(i) average[i] = fmaf(average_rate, value[i] - average[i], average[i]);

        if (moves || restores) store<float, V>(tensor.value, index, value);
        if (has_first) store<float, V>(tensor.first_moment, index, first);
        if (has_second) store<float, V>(tensor.second_moment, index, second);
        if (AMSGRAD) store<float, V>(tensor.max_second_moment, index, max_second);
        if (tensor.average) store<float, V>(tensor.average, index, average);
        if (tensor.backup && !skipped) store<float, V>(tensor.backup, index, value);
    }

    DEVICE float advance(float value, float gradient, float& first, float& second, float& max_second) const {
        const float g = fmaf(tensor.decay, value, gradient * factor);
        const bool starts = is_first && tensor.algorithm != ADAM;
        first = flush_subnormal(starts ? g : fmaf(tensor.keep[0], first, tensor.take[0] * g));
        float direction = g;
        if (tensor.algorithm == ADAM) {
            second = flush_subnormal(fmaf(tensor.keep[1], second, tensor.take[1] * g * g));
            if (AMSGRAD) max_second = fmaxf(max_second, second);
            direction = first / fmaf(sqrtf(AMSGRAD ? max_second : second), inverse_correction, tensor.eps);
        } else if (tensor.algorithm != PLAIN_SGD) {
            direction = tensor.algorithm == NESTEROV ? fmaf(tensor.keep[0], first, g) : first;
        }
        return fmaf(-step_size, direction, value * tensor.shrink);
    }
};

struct Apply {
    Tensors tensors;
    const Status* status;
    const float *steps, *factor;
    float average_rate;

    DEVICE void run() const {
        // Backwards, because the gradients that were measured last are still in the cache.
        const u32 chunk = gridDim.x - 1 - blockIdx.x, index = tensors.owner(chunk);
        const Tensor tensor = tensors.all[index];
        const bool skipped = status->skipped != 0, moves = !skipped && tensors.has_gradient(index);
        if (!moves && !tensor.average && !tensor.backup) return;
        if (moves && tensor.algorithm == ADAM && tensor.max_second_moment) apply<true>(tensor, index, chunk, moves, skipped);
        else apply<false>(tensor, index, chunk, moves, skipped);
    }

    template <bool AMSGRAD> DEVICE void apply(const Tensor& tensor, u32 index, u32 chunk, bool moves, bool skipped) const {
        Step<AMSGRAD> step{tensor, moves, skipped, steps[index] == 1, *factor, average_rate, tensor.lr, 1};
        if (moves && tensor.algorithm == ADAM) {
            // 1 - keep^step, without the cancellation of that form.
            step.step_size /= -expm1f(steps[index] * tensor.log_keep[0]);
            step.inverse_correction /= sqrtf(-expm1f(steps[index] * tensor.log_keep[1]));
        }
        for_each_in_chunk(tensor, chunk, step);
    }
};
KERNEL(apply_update, BLOCK, 1, Apply, op.run())
