//! CenterNet's output grid, and the table of boxes from which its targets are drawn.

use std::collections::HashMap;

use crate::ops::{Check, Dims};
use crate::{Place, Result, Span};

/// A cell regresses a box if the box's Gaussian there exceeds 0.05, which is `exp(-NEAR)`.
pub(crate) const NEAR: f32 = 2.995_732_3;

/// The geometry of CenterNet's output. Each cell has a logit per class, and four `sides`: the
/// box's left, top, right and bottom edge lie `unit * exp(side)` pixels from the cell's middle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CenterGrid {
    /// The size of the logits, with one channel per class.
    pub dims: Dims,
    /// Input pixels per cell.
    pub stride: f32,
    /// The distance in pixels that a side of zero stands for.
    pub unit: f32,
}

/// A labelled box, for [`CenterGrid::table`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CenterBox {
    /// Left, top, right and bottom, in input pixels.
    pub corners: [f32; 4],
    /// The class index.
    pub class: usize,
    /// How much it counts. Zero marks a region, such as a crowd, where its class costs nothing.
    pub weight: f32,
}

/// One record of the table. Its Gaussian is `exp(-falloff)`, see [`Self::falloff`].
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Splat {
    pub(crate) corners: [f32; 4],
    /// The column and row of the centre.
    pub(crate) centre: [f32; 2],
    /// `1 / (2 * sigma^2)` along x and y, in cells.
    pub(crate) sharpness: [f32; 2],
    pub(crate) class: f32,
    /// Zero for an ignored region, which has no Gaussian.
    pub(crate) weight: f32,
    /// The weight of the positive at the centre; zero if another box has that cell and class.
    pub(crate) hit: f32,
    /// A near cell regresses the box with a weight of `share` times the Gaussian.
    pub(crate) share: f32,
}

impl Splat {
    const FLOATS: usize = size_of::<Self>() / 4;

    /// In `f32` and unfused on every backend, so that all agree on which cells are near.
    #[inline(always)]
    pub(crate) fn falloff(&self, x: usize, y: usize) -> f32 {
        let (dx, dy) = (x as f32 - self.centre[0], y as f32 - self.centre[1]);
        self.sharpness[0] * (dx * dx) + self.sharpness[1] * (dy * dy)
    }

    /// The cells along an axis of `len` outside which the falloff exceeds `limit`.
    #[inline(always)]
    pub(crate) fn reach(&self, axis: usize, limit: f32, len: usize) -> std::ops::Range<usize> {
        let (centre, radius) = (self.centre[axis], (limit / self.sharpness[axis]).sqrt());
        (centre - radius) as usize..((centre + radius + 2.0) as usize).min(len)
    }

    #[inline(always)]
    pub(crate) fn covers(&self, [x, y]: [f32; 2]) -> bool {
        let [x0, y0, x1, y1] = self.corners;
        x0 <= x && x <= x1 && y0 <= y && y <= y1
    }

    /// One image's records. A damaged table gives none, never a read out of bounds.
    pub(crate) fn of_image(table: &[f32], images: usize, image: usize) -> &[Self] {
        let (starts, records) = table.split_at(images + 1);
        let whole = records.len() / Self::FLOATS * Self::FLOATS;
        let records: &[Self] = bytemuck::cast_slice(&records[..whole]);
        records.get(starts[image] as usize..starts[image + 1] as usize).unwrap_or_default()
    }
}

impl CenterGrid {
    /// The table that the loss reads. Each box gets a Gaussian around the cell of its middle, whose
    /// deviation is `spread` times its width and height. Boxes without an area are left out.
    ///
    /// The table starts with the index of each image's first record, and the number of records.
    /// Twelve values per box follow, the largest box of an image first. It may be padded.
    pub fn table(&self, images: &[Vec<CenterBox>], spread: f32) -> Result<Vec<f32>> {
        let check = Check::new("box table", Place::Host);
        self.check(&check)?;
        check.that(images.len() == self.dims.n, || {
            format!("labels of {} images for a batch of {}", images.len(), self.dims.n)
        })?;
        check.that(spread > 0.0, || format!("the spread must be positive, but is {spread}"))?;
        let (mut table, mut records) = (vec![0.0], Vec::new());
        for boxes in images {
            records.extend(self.splats(&check, boxes, spread)?);
            table.push(records.len() as f32);
        }
        check.that(records.len() < 1 << 24, || format!("{} boxes are too many", records.len()))?;
        table.extend_from_slice(bytemuck::cast_slice(&records));
        Ok(table)
    }

    fn splats(&self, check: &Check, boxes: &[CenterBox], spread: f32) -> Result<Vec<Splat>> {
        let area = |[x0, y0, x1, y1]: [f32; 4]| (x1 - x0).max(0.0) * (y1 - y0).max(0.0);
        let mut splats = Vec::new();
        for labelled @ &CenterBox { corners, class, weight } in boxes {
            let finite = corners.iter().chain([&weight]).all(|value| value.is_finite());
            check.that(class < self.dims.c && finite && weight >= 0.0, || {
                format!("{labelled:?} is no box of one of {} classes", self.dims.c)
            })?;
            if area(corners) > 0.0 {
                splats.push(self.splat(labelled, spread));
            }
        }
        // Where Gaussians overlap the last box is regressed, so small ones are not hidden.
        splats.sort_by(|a, b| area(b.corners).total_cmp(&area(a.corners)));

        let mut heaviest = HashMap::new();
        for (index, splat) in splats.iter().enumerate() {
            let cell = [splat.centre[0], splat.centre[1], splat.class].map(f32::to_bits);
            let best = heaviest.entry(cell).or_insert(index);
            if splat.weight > splats[*best].weight {
                *best = index;
            }
        }
        heaviest.into_values().for_each(|index| splats[index].hit = splats[index].weight);
        Ok(splats)
    }

    fn splat(&self, &CenterBox { corners, class, weight }: &CenterBox, spread: f32) -> Splat {
        let cells = [self.dims.w, self.dims.h];
        let centre = [0, 1].map(|axis| {
            let cell = (corners[axis] + corners[axis + 2]) / (2.0 * self.stride);
            (cell as usize).min(cells[axis] - 1) as f32
        });
        let sharpness = [0, 1].map(|axis| {
            let sigma = spread * (corners[axis + 2] - corners[axis]) / self.stride;
            0.5 / sigma.clamp(1e-2, 1e6).powi(2)
        });
        let class = class as f32;
        let mut splat = Splat { corners, centre, sharpness, class, weight, hit: 0.0, share: 0.0 };
        let mut mass = 0.0;
        for y in splat.reach(1, NEAR, cells[1]) {
            let falloffs = splat.reach(0, NEAR, cells[0]).map(|x| splat.falloff(x, y));
            mass += falloffs.filter(|&falloff| falloff < NEAR).map(|f| (-f).exp()).sum::<f32>();
        }
        splat.share = weight / mass;
        splat
    }

    /// The middle of a cell, in input pixels.
    #[inline(always)]
    pub(crate) fn middle(&self, x: usize, y: usize) -> [f32; 2] {
        [(x as f32 + 0.5) * self.stride, (y as f32 + 0.5) * self.stride]
    }

    /// The signed distance from a cell's middle to each edge, which is also its derivative.
    pub(crate) fn offsets(&self, sides: [f64; 4]) -> [f64; 4] {
        // The bound keeps areas finite in `f32`. Unlike `min`, `clamp` lets NaN through.
        let distance = |side: f64| f64::from(self.unit) * side.clamp(-30.0, 16.0).exp();
        let [left, top, right, bottom] = sides.map(distance);
        [-left, -top, right, bottom]
    }

    /// The box that a cell predicts.
    pub(crate) fn corners(&self, x: usize, y: usize, offsets: [f64; 4]) -> [f64; 4] {
        std::array::from_fn(|i| f64::from(self.middle(x, y)[i % 2]) + offsets[i])
    }

    /// Returns the number of logits.
    pub(super) fn check(&self, check: &Check) -> Result<usize> {
        check.that(self.stride > 0.0 && self.unit > 0.0, || {
            format!("stride {} and unit {} must be positive", self.stride, self.unit)
        })?;
        check.dims(self.dims)
    }

    pub(super) fn check_table(&self, check: &Check, table: Span) -> Result<()> {
        check.f32("boxes", table, table.len().max(self.dims.n + 1))
    }
}
