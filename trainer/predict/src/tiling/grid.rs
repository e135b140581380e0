//! Where the tiles lie.

use std::ops::Range;

use railkit_vision::{BBox, Size};

/// The most by which one grid's tiles are larger than the next one's. A detector finds objects over
/// about this range of sizes, so none is too large for one grid and too small for the one before.
const MAX_STEP: f32 = 3.0;

/// Tiles of one size that cover the picture, numbered row by row.
pub(super) struct Grid {
    /// Across, and down.
    pub axes: [Axis; 2],
}

pub(super) struct Axis {
    picture: u32,
    tile: u32,
    starts: Vec<u32>,
}

/// The whole picture, and then ever finer grids down to tiles of `tile`, which share the fraction
/// `overlap` of each side with their neighbours.
pub(super) fn grids(picture: Size, tile: [u32; 2], overlap: [f32; 2]) -> Vec<Grid> {
    let sides = [picture.width, picture.height];
    let ratio = f32::max(sides[0] as f32 / tile[0] as f32, sides[1] as f32 / tile[1] as f32);
    let levels = ratio.log(MAX_STEP).ceil().max(1.0) as u32;
    let grid = |level: u32| {
        let enlargement = ratio.powf(1.0 - level as f32 / levels as f32);
        let axis = |at: usize| {
            Axis::new(sides[at], (tile[at] as f32 * enlargement).round() as u32, overlap[at])
        };
        Grid { axes: [0, 1].map(axis) }
    };
    [Grid::whole(picture)].into_iter().chain((1..=levels).map(grid)).collect()
}

impl Grid {
    pub fn whole(picture: Size) -> Self {
        Self { axes: [picture.width, picture.height].map(|side| Axis::new(side, side, 0.0)) }
    }

    pub fn len(&self) -> usize {
        self.axes[0].starts.len() * self.axes[1].starts.len()
    }

    pub fn tile(&self) -> Size {
        Size::new(self.axes[0].tile, self.axes[1].tile)
    }

    pub fn picture(&self) -> BBox {
        Size::new(self.axes[0].picture, self.axes[1].picture).into()
    }

    /// A tile's column and row.
    pub fn place(&self, index: usize) -> [usize; 2] {
        let columns = self.axes[0].starts.len();
        [index % columns, index / columns]
    }

    pub fn origin(&self, index: usize) -> [i64; 2] {
        [0, 1].map(|axis| self.axes[axis].starts[self.place(index)[axis]].into())
    }

    /// The tiles that show a part of `bbox`.
    pub fn meeting(&self, bbox: BBox) -> impl Iterator<Item = usize> {
        let (columns, across) =
            (self.axes[0].starts.len(), self.axes[0].meeting([bbox.x0, bbox.x1]));
        let row = move |row: usize| across.clone().map(move |column| row * columns + column);
        self.axes[1].meeting([bbox.y0, bbox.y1]).flat_map(row)
    }
}

impl Axis {
    fn new(picture: u32, tile: u32, overlap: f32) -> Self {
        let spare = f64::from(picture.saturating_sub(tile));
        let gaps = (spare / (f64::from(tile) * f64::from(1.0 - overlap))).ceil() as u32;
        let start = |gap: u32| (spare * f64::from(gap) / f64::from(gaps.max(1))).round() as u32;
        Self { picture, tile, starts: (0..=gaps).map(start).collect() }
    }

    fn meeting(&self, [from, to]: [f32; 2]) -> Range<usize> {
        let first = self.starts.partition_point(|&start| (start + self.tile) as f32 <= from);
        first..self.starts.partition_point(|&start| (start as f32) < to)
    }

    /// Whether tile `at` shows `point` with about as much around it as any other tile does.
    pub fn is_central(&self, at: usize, point: f32) -> bool {
        let distance = |&start: &u32| (start as f32 + self.tile as f32 / 2.0 - point).abs();
        let neighbours = &self.starts[at.saturating_sub(1)..(at + 2).min(self.starts.len())];
        // Two tiles never agree exactly on an object's middle, and neither must leave it to the other.
        let slack = self.tile as f32 / 10.0;
        neighbours.iter().all(|other| distance(&self.starts[at]) <= distance(other) + slack)
    }

    /// Whether a span reaches an edge of tile `at` beyond which the picture goes on.
    pub fn cuts(&self, at: usize, [from, to]: [f32; 2]) -> bool {
        let (start, near) = (self.starts[at] as f32, self.tile as f32 / 100.0);
        (at > 0 && from <= start + near)
            || (at + 1 < self.starts.len() && to >= start + self.tile as f32 - near)
    }
}
