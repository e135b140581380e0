//! Pooling and upsampling of feature maps.

use railkit_kernels::ops::{Dims, Window};

use crate::graph::operation::Pool;
use crate::graph::{Operation, Tensor};

impl Tensor {
    /// The largest value in each square window.
    pub fn max_pool(&self, size: usize, stride: usize, padding: usize) -> Self {
        let window = Window::new(size, stride, padding);
        self.attempt(|| {
            self.check_window(&"max_pool", window)?;
            Some(self.resample(Pool::Max(window), window.output(self.dims())))
        })
    }

    /// The mean of each channel over each whole image, as one pixel.
    pub fn average_pool(&self) -> Self {
        self.check_maps("average_pool");
        self.resample(Pool::Average, Dims { h: 1, w: 1, ..self.dims() })
    }

    /// Repeats pixels until there are as many rows and columns as in `size`.
    pub fn upsample_to(&self, size: Dims) -> Self {
        let own = self.dims();
        self.check_maps("upsample_to");
        self.require(own.h <= size.h && own.w <= size.w, &"upsample_to", || {
            format!("{own} is larger than {size}")
        });
        self.resample(Pool::Upsample, Dims { h: size.h, w: size.w, ..own })
    }

    fn resample(&self, pool: Pool, Dims { n, h, w, c }: Dims) -> Self {
        let input = self.floats();
        self.record(Operation::Pool(pool), &[&input], &[n, h, w, c], input.element())
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::Result;
    use crate::graph::dims_of;
    use crate::onnx::Attribute::{Int, Text};
    use crate::onnx::{Export, Exported, Site};

    impl Export for Pool {
        fn export(&self, to: Site) -> Result<Exported> {
            let maps = to.input_maps(0);
            Ok(Exported::maps(match *self {
                Self::Max(window) => to.sliding("MaxPool", &[&maps], window, &[]),
                Self::Average => to.op("GlobalAveragePool", &[&maps], &[]),
                Self::Upsample => upsample(to, maps),
            }))
        }
    }

    fn upsample(to: Site, maps: String) -> String {
        let (coarse, fine) = (dims_of(to.input_shape(0)), dims_of(&to.node.shape));
        // Runtimes have their fast path for whole factors.
        if fine.h.is_multiple_of(coarse.h) && fine.w.is_multiple_of(coarse.w) {
            let scales = [1, 1, fine.h / coarse.h, fine.w / coarse.w].map(|scale| scale as f32);
            let nearest = [
                ("mode", Text("nearest")),
                ("coordinate_transformation_mode", Text("asymmetric")),
                ("nearest_mode", Text("floor")),
            ];
            return to.op("Resize", &[&maps, "", &to.floats(&[4], &scales)], &nearest);
        }
        // Indices are exact, where a runtime's fractional scale might round to another pixel.
        let axes = [(2, coarse.h, fine.h), (3, coarse.w, fine.w)];
        axes.into_iter().fold(maps, |maps, (axis, coarse, fine)| {
            let sources: Vec<_> = (0..fine).map(|at| at * coarse / fine).collect();
            to.op("Gather", &[&maps, &to.ints(&sources)], &[("axis", Int(axis))])
        })
    }
}
