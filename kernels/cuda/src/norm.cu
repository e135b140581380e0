// The twins of `ops/norm.rs`, and the passes that follow a dense convolution.
#include "sweep.cuh"

// An epilogue for maps whose pixels lie `pitch` elements apart. With no output it takes statistics.
struct Finish {
    Sweep sweep;
    const void* source;
    u32 pitch;
    Epilogue epilogue;

    template <class T, int V> DEVICE void run() const {
        const u32 channel = sweep.channel<V>();
        epilogue.apply<T, V, 4>(sweep, [&](u32 pixel) { return fetch<T, V>(source, u64(pixel) * pitch + channel); });
    }
};
SWEEP_KERNELS(finish, Finish)

// Hands on a gradient whose pixels lie `pitch` elements apart. It may be the target's own memory.
struct Deliver {
    Sweep sweep;
    const void* source;
    u32 pitch;
    InputGradient target;

    template <class T, int V> DEVICE void run() const {
        const u32 channel = sweep.channel<V>();
        target.receive<T, V, 3>(sweep, [&](u32 pixel) { return fetch<T, V>(source, u64(pixel) * pitch + channel); });
    }
};
SWEEP_KERNELS(deliver, Deliver)

// Adds up the rows that a sweep left, in double precision. A block takes eight columns, one memory
// sector of each row.
struct AddPartials {
    const float* partials;
    float* output;
    u32 rows, pitch, columns;
    // Above 1, a row is that many lines of channels, and the output is its transpose.
    u32 interleave;
    u32 accumulate;
    // Unless it is 0, this is written after the sums.
    float pixels;

    DEVICE void run() const {
        constexpr int COLUMNS = 8, ROWS = BLOCK / COLUMNS, V = 9;
        __shared__ double table[BLOCK];
        const u32 column = blockIdx.x * COLUMNS + threadIdx.x % COLUMNS;
        double total = 0;
        if (column < columns) {
            for (u32 first = threadIdx.x / COLUMNS; first < rows; first += V * ROWS) {
                Floats<V> parts;
                EACH(i) parts[i] = first + i * ROWS < rows ? partials[u64(first + i * ROWS) * pitch + column] : 0;
                EACH(i) total += parts[i];
            }
        }
        table[threadIdx.x] = total;
        __syncthreads();
        if (threadIdx.x >= COLUMNS || column >= columns) return;
        for (int row = 1; row < ROWS; ++row) total += table[row * COLUMNS + threadIdx.x];
        const u32 channels = columns / interleave;
        float& target = output[column % channels * interleave + column / channels];
        target = float(accumulate ? target + total : total);
        if (column == 0 && pixels != 0) output[columns] = pixels;
    }
};
KERNEL(add_partials, BLOCK, 1, AddPartials, op.run())

struct NormAffine {
    const float *sums, *gamma, *beta;
    float *running_mean, *running_var, *affine;
    u32 channels;
    float momentum, eps;

    DEVICE void run() const {
        FOR_EACH_INDEX(c, channels) {
            double mean = running_mean[c], variance = running_var[c];
            if (sums) {
                const double count = sums[2 * channels];
                mean = sums[c] / count;
                variance = fmax(sums[channels + c] / count - mean * mean, 0.0);
                if (is_finite(sums[c]) && is_finite(sums[channels + c])) {
                    const double unbiased = variance * count / fmax(count - 1, 1.0);
                    running_mean[c] += momentum * (float(mean) - running_mean[c]);
                    running_var[c] += momentum * (float(unbiased) - running_var[c]);
                }
            }
            const double inverse_deviation = 1 / sqrt(variance + eps), scale = gamma[c] * inverse_deviation;
            affine[c] = float(scale);
            affine[channels + c] = float(beta[c] - scale * mean);
            affine[2 * channels + c] = float(mean);
            affine[3 * channels + c] = float(inverse_deviation);
        }
    }
};
KERNEL(norm_affine, BLOCK, 1, NormAffine, op.run())

struct NormSlopes {
    const float *sums, *batch_sums, *affine;
    float *grad_gamma, *grad_beta, *slopes;
    u32 channels, accumulate;

    DEVICE void run() const {
        FOR_EACH_INDEX(c, channels) {
            const float scale = affine[c], mean = affine[2 * channels + c];
            const float inverse_deviation = affine[3 * channels + c];
            if (grad_gamma) grad_gamma[c] = (accumulate ? grad_gamma[c] : 0) + sums[channels + c] * inverse_deviation;
            if (grad_beta) grad_beta[c] = (accumulate ? grad_beta[c] : 0) + sums[c];
            double by_input = 0, constant = 0;
            if (batch_sums) {
                const double share = -double(scale) / batch_sums[2 * channels];
                by_input = share * batch_sums[channels + c] * inverse_deviation * inverse_deviation;
                constant = share * batch_sums[c] - by_input * mean;
            }
            slopes[c] = scale;
            slopes[channels + c] = float(by_input);
            slopes[2 * channels + c] = float(constant);
        }
    }
};
KERNEL(norm_slopes, BLOCK, 1, NormSlopes, op.run())
