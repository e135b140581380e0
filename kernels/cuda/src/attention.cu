// The twin of `ops/tensor/attention.rs`. A block owns 64 tokens of one head, 16 for each warp, and
// the tokens on the other side pass through shared memory 32 at a time. Scores stay in registers.
//
// The gradients of the queries and those of the keys are two kernels, so that every sum has one owner.
// Tensor cores take TF32, which holds every `bf16` exactly.
#include "array.cuh"

constexpr int ATTENTION_THREADS = 128, OWN = 64, PASSING = 32;

// Lane `4 * g + t` holds rows `g` and `g + 8` of its warp's, and columns `2 * t` and `2 * t + 1` of every eight.
template <int COLUMNS> struct Sums {
    float values[COLUMNS / 8][4] = {};

    // Calls `visit(value, 0 or 1 for the row, column)`.
    template <class Visit> DEVICE void for_each(Visit visit) {
        UNROLL for (int i = 0; i < COLUMNS / 2; ++i) visit(values[i / 4][i % 4], i % 4 / 2, i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2);
    }
};

DEVICE u32 own_row(int half) { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half; }

// Tokens of one head, padded with zeros to `WIDTH` channels.
template <int TOKENS, int WIDTH, bool EXACT> struct Tile {
    // The padding avoids bank conflicts.
    float values[TOKENS][WIDTH + 4];

    DEVICE u32 bits(u32 token, u32 channel) const { return __float_as_uint(values[token][channel]); }

    // The products of this warp's tokens with each of `other`.
    DEVICE Sums<PASSING> dot(const Tile<PASSING, WIDTH, EXACT>& other) const {
        Sums<PASSING> sums;
        const u32 g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
        if constexpr (EXACT) {
            NO_UNROLL for (int c = 0; c < WIDTH; ++c) {
                sums.for_each([&](float& sum, int half, u32 token) { sum = fmaf(values[own_row(half)][c], other.values[token][c], sum); });
            }
        } else {
            UNROLL for (int first = 0; first < WIDTH; first += 8) {
                const u32 c = first + t, a[4] = {bits(own_row(0), c), bits(own_row(1), c), bits(own_row(0), c + 4), bits(own_row(1), c + 4)};
                UNROLL for (int j = 0; j < PASSING / 8; ++j) multiply_tf32(sums.values[j], a, other.bits(8 * j + g, c), other.bits(8 * j + g, c + 4));
            }
        }
        return sums;
    }

    // Adds these tokens to `sums`, each by its `weights`.
    DEVICE void add_to(Sums<WIDTH>& sums, const Sums<PASSING>& weights) const {
        const u32 g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
        UNROLL for (int j = 0; j < PASSING / 8; ++j) {
            const float(&own)[4] = weights.values[j];
            if constexpr (EXACT) {
                NO_UNROLL for (int mask = 0; mask < 4; ++mask) {
                    const float theirs[4] = {exchange(own[0], mask), exchange(own[1], mask), exchange(own[2], mask), exchange(own[3], mask)};
                    const u32 token = 8 * j + 2 * (t ^ mask);
                    sums.for_each([&](float& sum, int half, u32 c) {
                        sum = fmaf(theirs[2 * half], values[token][c], fmaf(theirs[2 * half + 1], values[token + 1][c], sum));
                    });
                }
            } else {
                // The depth is taken in the order in which the lanes already hold the weights.
                const u32 a[4] = {round_to_tf32(own[0]), round_to_tf32(own[2]), round_to_tf32(own[1]), round_to_tf32(own[3])};
                UNROLL for (int n = 0; n < WIDTH / 8; ++n) {
                    multiply_tf32(sums.values[n], a, bits(8 * j + 2 * t, 8 * n + g), bits(8 * j + 2 * t + 1, 8 * n + g));
                }
            }
        }
    }
};

// A softmax's largest score and the sum of its terms, as they grow tile by tile.
struct Running {
    float top[2] = {-1e30f, -1e30f}, total[2] = {};

    // Turns scores into terms, and returns the factors by which earlier terms shrink.
    DEVICE Floats<2> take(Sums<PASSING>& scores) {
        float highest[2] = {top[0], top[1]};
        scores.for_each([&](float& score, int half, u32) { highest[half] = fmaxf(highest[half], score); });
        Floats<2> shrink;
        UNROLL for (int half = 0; half < 2; ++half) {
            UNROLL for (int mask = 1; mask < 4; mask *= 2) highest[half] = fmaxf(highest[half], exchange(highest[half], mask));
            shrink[half] = exp2f(top[half] - highest[half]);
            top[half] = highest[half], total[half] *= shrink[half];
        }
        scores.for_each([&](float& score, int half, u32) { total[half] += score = exp2f(score - top[half]); });
        return shrink;
    }

    // Zero for a query that sees no key.
    DEVICE float inverse_total(int half) const {
        const float whole = add_lanes<4>(total[half]);
        return whole == 0 ? 0 : 1 / whole;
    }
};

// What the gradients of the keys need of each query's softmax.
struct alignas(16) Softmax {
    float top, inverse_total, mean_slope;
};

struct Attention {
    Array query, key, value, grad_output;
    // The output, or the gradients of the queries, the keys and the values.
    Array results[3];
    const float* blocked;
    Softmax* softmaxes;
    u32 mask_per_sample, mask_per_query, queries, keys, heads, width;
    // One over the root of the width.
    float scale;

    // `blockIdx.x` counts heads, then samples, and `blockIdx.y` the tiles of own tokens.
    DEVICE u32 sample() const { return blockIdx.x / heads; }
    DEVICE u32 own_token(int half) const { return blockIdx.y * OWN + own_row(half); }
    DEVICE u64 start_of(u32 token, u32 tokens) const { return ((u64(sample()) * tokens + token) * heads + blockIdx.x % heads) * width; }

    template <class T, int V, int TOKENS, int WIDTH, bool EXACT>
    DEVICE void fill_from(Tile<TOKENS, WIDTH, EXACT>& tile, const void* from, u32 first, u32 tokens) const {
        constexpr int APART = ATTENTION_THREADS * V / WIDTH, AHEAD = 2;
        const u32 c = threadIdx.x * V % WIDTH;
        NO_UNROLL for (u32 row = threadIdx.x * V / WIDTH; row < TOKENS; row += AHEAD * APART) {
            Fetched<T, V> fetched[AHEAD];
            UNROLL for (int k = 0; k < AHEAD; ++k) {
                const u32 token = first + row + k * APART;
                fetched[k] = fetch<T, V>(from, start_of(token, tokens) + c, c < width && token < tokens);
            }
            UNROLL for (int k = 0; k < AHEAD; ++k) {
                Floats<V> values = widen(fetched[k]);
                if constexpr (!EXACT && sizeof(T) == 4) EACH(i) values[i] = __uint_as_float(round_to_tf32(values[i]));
                store<float, V>(tile.values[row + k * APART], c, values);
            }
        }
    }

    template <class Target> DEVICE void fill(Target& tile, const Array& from, u32 first, u32 tokens) const {
        const bool is_packed = width % 4 == 0 && reinterpret_cast<u64>(from.values) % 16 == 0;
        if (from.is_bf16 && is_packed) fill_from<bf16, 4>(tile, from.values, first, tokens);
        else if (from.is_bf16) fill_from<bf16, 1>(tile, from.values, first, tokens);
        else if (is_packed) fill_from<float, 4>(tile, from.values, first, tokens);
        else fill_from<float, 1>(tile, from.values, first, tokens);
    }

    template <int WIDTH> DEVICE void write(const Array& to, Sums<WIDTH>& sums, u32 tokens, Floats<2> factors) const {
        sums.for_each([&](float& sum, int half, u32 c) {
            if (c < width && own_token(half) < tokens) to.set(start_of(own_token(half), tokens) + c, sum * factors[half]);
        });
    }

    // Turns the products with the tokens from `first` on into powers of two, and into minus infinity
    // for the pairs that take no part.
    template <bool OWNS_QUERIES> DEVICE void to_scores(Sums<PASSING>& products, u32 first) const {
        const float hidden = __uint_as_float(MINUS_INFINITY), factor = scale * 1.44269504f;
        const u32 own = OWNS_QUERIES ? queries : keys, passing = OWNS_QUERIES ? keys : queries;
        products.for_each([&](float& product, int, u32 token) { product = first + token < passing ? product * factor : hidden; });
        if (!blocked) return;
        products.for_each([&](float& score, int half, u32 token) {
            const u32 row = min(own_token(half), own - 1), column = min(first + token, passing - 1);
            const u32 at = OWNS_QUERIES ? row * mask_per_query + column : column * mask_per_query + row;
            score = blocked[sample() * mask_per_sample + at] != 0 ? hidden : score;
        });
    }

    template <int WIDTH, bool EXACT> struct Tiles {
        Tile<OWN, WIDTH, EXACT> own[2];
        Tile<PASSING, WIDTH, EXACT> passing[2];
        Softmax softmaxes[PASSING];
    };

    template <int WIDTH, bool EXACT> static DEVICE Tiles<WIDTH, EXACT>& tiles() {
        return *reinterpret_cast<Tiles<WIDTH, EXACT>*>(launch_memory());
    }

    // Calls `visit(scores)` with each tile of keys, and of their values, in `passing`.
    template <class Shared, class Visit> DEVICE void for_each_key_tile(Shared& shared, Visit visit) const {
        NO_UNROLL for (u32 first = 0; first < keys; first += PASSING) {
            fill(shared.passing[0], key, first, keys), fill(shared.passing[1], value, first, keys);
            __syncthreads();
            Sums<PASSING> scores = shared.own[0].dot(shared.passing[0]);
            to_scores<true>(scores, first);
            visit(scores);
            __syncthreads();
        }
    }

    template <int WIDTH, bool EXACT> DEVICE void forward() const {
        auto& shared = tiles<WIDTH, EXACT>();
        fill(shared.own[0], query, blockIdx.y * OWN, queries);
        Running softmax;
        Sums<WIDTH> sums;
        for_each_key_tile(shared, [&](Sums<PASSING>& scores) {
            const Floats<2> shrink = softmax.take(scores);
            sums.for_each([&](float& sum, int half, u32) { sum *= shrink[half]; });
            shared.passing[1].add_to(sums, scores);
        });
        write(results[0], sums, queries, {{softmax.inverse_total(0), softmax.inverse_total(1)}});
    }

    // Calls `visit(a's value, b's value, 0 or 1 for the row, column)`.
    template <class Visit> static DEVICE void for_each_pair(Sums<PASSING>& a, Sums<PASSING>& b, Visit visit) {
        int i = 0;
        a.for_each([&](float& value, int half, u32 column) { visit(value, b.values[i / 4][i % 4], half, column), ++i; });
    }

    template <int WIDTH, bool EXACT> DEVICE void of_queries() const {
        auto& shared = tiles<WIDTH, EXACT>();
        fill(shared.own[0], query, blockIdx.y * OWN, queries), fill(shared.own[1], grad_output, blockIdx.y * OWN, queries);
        Running running;
        float slopes[2] = {};
        for_each_key_tile(shared, [&](Sums<PASSING>& scores) {
            const Floats<2> shrink = running.take(scores);
            slopes[0] *= shrink[0], slopes[1] *= shrink[1];
            Sums<PASSING> of_weights = shared.own[1].dot(shared.passing[1]);
            for_each_pair(scores, of_weights, [&](float& term, float& slope, int half, u32) { slopes[half] = fmaf(term, slope, slopes[half]); });
        });
        Softmax own[2];
        UNROLL for (int half = 0; half < 2; ++half) {
            const float inverse = running.inverse_total(half);
            own[half] = {running.top[half], inverse, add_lanes<4>(slopes[half]) * inverse};
            if (threadIdx.x % 4 == 0 && own_token(half) < queries) softmaxes[u64(blockIdx.x) * queries + own_token(half)] = own[half];
        }
        Sums<WIDTH> sums;
        for_each_key_tile(shared, [&](Sums<PASSING>& scores) {
            Sums<PASSING> of_weights = shared.own[1].dot(shared.passing[1]);
            for_each_pair(scores, of_weights, [&](float& score, float& slope, int half, u32) {
                score = exp2f(score - own[half].top) * own[half].inverse_total * (slope - own[half].mean_slope);
            });
            shared.passing[0].add_to(sums, scores);
        });
        write(results[0], sums, queries, {{scale, scale}});
    }

    template <int WIDTH, bool EXACT> DEVICE void of_keys() const {
        auto& shared = tiles<WIDTH, EXACT>();
        fill(shared.own[0], key, blockIdx.y * OWN, keys), fill(shared.own[1], value, blockIdx.y * OWN, keys);
        Sums<WIDTH> of_key, of_value;
        NO_UNROLL for (u32 first = 0; first < queries; first += PASSING) {
            fill(shared.passing[0], query, first, queries), fill(shared.passing[1], grad_output, first, queries);
            if (threadIdx.x < PASSING) shared.softmaxes[threadIdx.x] = softmaxes[u64(blockIdx.x) * queries + min(first + threadIdx.x, queries - 1)];
            __syncthreads();
            Sums<PASSING> weights = shared.own[0].dot(shared.passing[0]), slopes = shared.own[1].dot(shared.passing[1]);
            to_scores<false>(weights, first);
            for_each_pair(weights, slopes, [&](float& weight, float& slope, int, u32 token) {
                const Softmax softmax = shared.softmaxes[token];
                weight = exp2f(weight - softmax.top) * softmax.inverse_total;
                slope = weight * (slope - softmax.mean_slope);
            });
            shared.passing[0].add_to(of_key, slopes), shared.passing[1].add_to(of_value, weights);
            __syncthreads();
        }
        write(results[1], of_key, keys, {{scale, scale}}), write(results[2], of_value, keys, {{1, 1}});
    }
};

#define ATTENTION_KERNELS(name, method)                                                         \
    KERNEL(name##_f32_32, ATTENTION_THREADS, 2, Attention, op.method<32, true>())               \
    KERNEL(name##_f32_64, ATTENTION_THREADS, 2, Attention, op.method<64, true>())               \
    AMPERE_KERNEL(name##_tf32_32, ATTENTION_THREADS, 2, Attention, op.method<32, false>())      \
    AMPERE_KERNEL(name##_tf32_64, ATTENTION_THREADS, 2, Attention, op.method<64, false>())
ATTENTION_KERNELS(attention, forward)
ATTENTION_KERNELS(attention_query_gradient, of_queries)
ATTENTION_KERNELS(attention_key_gradient, of_keys)
