// CenterNet's output grid and its table of boxes, as in `ops/loss/grid.rs`.
#pragma once

#include "values.cuh"

struct Grid {
    Plane plane;
    Divisor classes;
    u32 images;
    float stride, unit;

    DEVICE u32 area() const { return plane.rows.value * plane.columns.value; }
    DEVICE float middle(int cell) const { return (float(cell) + 0.5f) * stride; }

    // The edges of the box that a cell predicts, and their signed distances from its middle.
    template <class T> DEVICE void decode(const void* sides, u32 cell, double (&edges)[4], double (&offsets)[4]) const {
        const Position at = plane.position(cell);
        UNROLL for (int i = 0; i < 4; ++i) {
            const double side = Activation{-30, 16}.apply(widen(static_cast<const T*>(sides)[4 * u64(cell) + i]));
            offsets[i] = (i < 2 ? -unit : unit) * exp(side);
            edges[i] = middle(i % 2 ? at.y : at.x) + offsets[i];
        }
    }
};

struct Splat {
    float corners[4], centre[2], sharpness[2], label, weight, hit, share;

    // Unfused, so that every backend agrees on which cells are near.
    DEVICE float falloff(Position at) const {
        const float dx = float(at.x) - centre[0], dy = float(at.y) - centre[1];
        return __fadd_rn(__fmul_rn(sharpness[0], dx * dx), __fmul_rn(sharpness[1], dy * dy));
    }

    DEVICE bool covers(float x, float y) const {
        return corners[0] <= x && x <= corners[2] && corners[1] <= y && y <= corners[3];
    }
};

struct Splats {
    const Splat *first, *last;

    DEVICE const Splat* begin() const { return first; }
    DEVICE const Splat* end() const { return last; }

    // The box that a cell regresses, if any, and with what weight: the last one that it is near to.
    DEVICE const Splat* regressed(Position at, float& weight) const {
        constexpr float NEAR = 2.9957323f;
        for (const Splat* splat = last; splat != first;) {
            --splat;
            if (splat->weight > 0 && splat->falloff(at) < NEAR) {
                weight = splat->share * expf(-splat->falloff(at));
                return splat;
            }
        }
        return nullptr;
    }
};

struct Boxes {
    const float* table;
    u32 images, records;

    // A damaged table gives none, never a read out of bounds.
    DEVICE Splats of(int image) const {
        const Splat* all = reinterpret_cast<const Splat*>(table + images + 1);
        const float start = table[image], end = table[image + 1];
        if (!(0 <= start && start <= end && double(end) <= records)) return {all, all};
        return {all + u32(start), all + u32(end)};
    }
};
