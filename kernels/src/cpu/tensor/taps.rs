//! The four cells around each of a head's points, worked out for a vector of points at a time.

use std::array::from_fn;

use super::math::select;
use crate::cpu::simd::MAX_LANES;
use crate::ops::SamplingShape;
use crate::{Error, Result};

pub(super) const POINTS: usize = MAX_LANES;
type Lanes<T> = [T; POINTS];

/// The maps that up to [`POINTS`] points lie on.
pub(super) struct Maps {
    pub points: usize,
    /// The columns, and the rows. Neither is 0.
    extents: [Lanes<u32>; 2],
    first_cells: Lanes<u32>,
    /// 0 for a map without cells, and otherwise 1.
    exists: Lanes<f32>,
}

/// Along one axis, the two cells around each point. One that is off the map has no share, and is
/// replaced by a cell on it, so that reading it needs no branch.
pub(super) struct Neighbours {
    cells: [Lanes<u32>; 2],
    pub shares: [Lanes<f32>; 2],
    pub slopes: [Lanes<f32>; 2],
}

pub(super) struct Taps {
    /// Row by row. Each is below the shape's number of cells, unless that is 0.
    pub cells: [Lanes<u32>; 4],
    pub x: Neighbours,
    pub y: Neighbours,
}

impl Maps {
    pub(super) fn all(shape: &SamplingShape) -> Result<Vec<Self>> {
        if shape.cells() > 1 << 30 {
            let reason = "the maps have more than 2^30 cells".into();
            return Err(Error::Invalid { operation: "deformable sampling", reason });
        }
        let maps = shape.maps_of_points();
        let groups = maps.chunks(POINTS).map(|maps| {
            let real = |point: usize| maps.get(point).filter(|(it, _)| it.width * it.height > 0);
            Self {
                points: maps.len(),
                extents: [
                    from_fn(|point| real(point).map_or(1, |(level, _)| level.width as u32)),
                    from_fn(|point| real(point).map_or(1, |(level, _)| level.height as u32)),
                ],
                first_cells: from_fn(|point| real(point).map_or(0, |&(_, first)| first as u32)),
                exists: from_fn(|point| real(point).is_some().into()),
            }
        });
        Ok(groups.collect())
    }

    /// For the points that `locations` starts with.
    #[inline(always)]
    pub(super) fn taps(&self, locations: &[[f32; 2]]) -> Taps {
        let locations = padded(locations);
        let (x, y) = (self.neighbours(&locations, 0), self.neighbours(&locations, 1));
        let mut cells = [[0; POINTS]; 4];
        for (corner, cells) in cells.iter_mut().enumerate() {
            for (i, cell) in cells.iter_mut().enumerate() {
                *cell = self.first_cells[i]
                    + y.cells[corner / 2][i] * self.extents[0][i]
                    + x.cells[corner % 2][i];
            }
        }
        Taps { cells, x, y }
    }

    #[inline(always)]
    fn neighbours(&self, locations: &Lanes<[f32; 2]>, axis: usize) -> Neighbours {
        let zeros = [[0.0; POINTS]; 2];
        let mut all = Neighbours { cells: [[0; POINTS]; 2], shares: zeros, slopes: zeros };
        for (i, location) in locations.iter().enumerate() {
            let len = self.extents[axis][i] as i32;
            let (extent, exists) = (len as f32, self.exists[i]);
            let place = location[axis] * extent - 0.5;
            let place = select((place >= -1.0) & (place < extent), place, -2.0);
            let before = place.floor();
            // SAFETY: it lies between -2 and 2^30.
            let cell: i32 = unsafe { before.to_int_unchecked() };
            let sides =
                [(cell, 1.0 - (place - before), -extent), (cell + 1, place - before, extent)];
            for (side, (cell, share, slope)) in sides.into_iter().enumerate() {
                let is_on_map = (cell >= 0) & (cell < len);
                all.cells[side][i] = cell.max(0).min(len - 1) as u32;
                all.shares[side][i] = select(is_on_map, share * exists, 0.0);
                all.slopes[side][i] = select(is_on_map, slope * exists, 0.0);
            }
        }
        all
    }
}

/// The first [`POINTS`] of `values`, with zeros after its end.
#[inline(always)]
pub(super) fn padded<T: Copy + Default>(values: &[T]) -> Lanes<T> {
    match values.first_chunk() {
        Some(whole) => *whole,
        None => from_fn(|i| values.get(i).copied().unwrap_or_default()),
    }
}

impl Taps {
    /// The share of each corner, times the point's weight.
    #[inline(always)]
    pub(super) fn shares(&self, weights: &Lanes<f32>) -> [Lanes<f32>; 4] {
        let mut shares = [[0.0; POINTS]; 4];
        for (corner, shares) in shares.iter_mut().enumerate() {
            for (i, share) in shares.iter_mut().enumerate() {
                *share = weights[i] * self.y.shares[corner / 2][i] * self.x.shares[corner % 2][i];
            }
        }
        shares
    }
}
