//! Which of the `GEMM_KERNELS` computes a matrix product.

use crate::cuda::problem::Math;
use crate::cuda::runtime::{Kernel, Module};

/// Rows and columns.
type Size = [usize; 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tiling {
    math: Math,
    tile: Size,
    suffix: &'static str,
}

impl Tiling {
    /// The tile for a result of `size`, of which the launch may have `copies`.
    pub(super) fn choose(math: Math, size: Size, copies: usize, multiprocessors: usize) -> Self {
        let suffixes = match math {
            Math::Exact => return Self { math, tile: [128, 64], suffix: "_f32_128x64" },
            Math::Tf32 => ["_tf32_128x128", "_tf32_192x64", "_tf32_64x64"],
            Math::Bf16 => ["_bf16_128x128", "_bf16_192x64", "_bf16_64x64"],
        };
        let tiles = [[128, 128], [192, 64], [64, 64]];
        let [square, tall, small] =
            [0, 1, 2].map(|i| Self { math, tile: tiles[i], suffix: suffixes[i] });
        // A block's time goes with the lines that it copies, and the busiest multiprocessor ends last.
        let time = |tiling: &Self| {
            let ([down, across], [rows, columns]) = (tiling.tiles(size), tiling.tile);
            (down * across * copies).div_ceil(multiprocessors) * (rows + columns)
        };
        [square, tall, small].into_iter().min_by_key(time).unwrap_or(small)
    }

    pub(super) fn tiles(self, [rows, columns]: Size) -> Size {
        [rows.div_ceil(self.tile[0]), columns.div_ceil(self.tile[1])]
    }

    /// How many blocks a multiprocessor has the registers for.
    pub(super) fn resident(self) -> usize {
        65_536 / 128 / (self.tile[0] * self.tile[1] / 128 + 96)
    }

    pub(super) fn kernel(self, name: &'static str) -> Kernel {
        // A stage has 64 bytes of each line, and the padding of two `DepthOuterTile`s.
        let stage = 64 * (self.tile[0] + self.tile[1]) + 1024;
        let stages = if self.math == Math::Exact { 2 } else { 4 };
        Module::Dense.kernel(name).variant(self.suffix).with_shared(stages * stage)
    }
}

#[test]
fn large_products_get_large_tiles_and_small_ones_fill_the_gpu() {
    let tile = |size| Tiling::choose(Math::Bf16, size, 1, 132).tile;
    assert_eq!(tile([1 << 17, 128]), [128, 128]);
    assert_eq!(tile([1 << 19, 64]), [192, 64]);
    assert_eq!(tile([640, 512]), [64, 64]);
}
