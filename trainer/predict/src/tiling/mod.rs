//! Finding objects in a picture that is far larger than those that the model knows.

mod grid;
mod merge;

use std::str::FromStr;

use railkit_components::weights::{TILING, WeightsFile};
use railkit_vision::{Detection, Image, Size};
use serde::{Deserialize, Serialize};

use self::grid::{Grid, grids};
use crate::error::Error;

/// No model finds anything in a smaller tile, and a picture would have too many of them.
const MIN_TILE: u32 = 16;
/// The largest share of a tile's side that its neighbour covers too. The time grows as `1 / (1 - share)²`.
const MAX_OVERLAP: f32 = 0.6;
/// The colour of a tile beyond the picture, which is that of a `Letterbox`'s border.
const FILL: [u8; 3] = [114; 3];

/// Whether a [`Predictor`](crate::Predictor) cuts pictures into tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tiles {
    /// As the weights' own [`Tiling`] says; never, if they have none.
    #[default]
    Auto,
    /// Never.
    Off,
    /// Into squares with this side, in the picture's pixels.
    Side(u32),
}

impl FromStr for Tiles {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.parse()) {
            ("auto", _) => Ok(Self::Auto),
            ("off", _) => Ok(Self::Off),
            (_, Ok(side @ MIN_TILE..)) => Ok(Self::Side(side)),
            _ => Err(format!("expected auto, off, or a side of at least {MIN_TILE} pixels")),
        }
    }
}

/// The scale at which a model has seen its objects. Lengths are in a picture's own pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiling {
    /// The width and height of a tile.
    pub tile: [u32; 2],
    /// The pixels that neighbouring tiles share. An object up to this size lies whole in one of them.
    pub overlap: u32,
    /// A picture whose longer side is no longer than this is not cut.
    pub whole_up_to: u32,
    /// Whether small objects are expected within large ones. If not, what a tile finds within a
    /// more confident box of a wider view counts as a detail of that object, and is dropped.
    pub nested: bool,
}

impl Tiling {
    /// The one that a run has stored with its weights.
    pub fn of_weights(weights: &WeightsFile) -> Option<Self> {
        serde_json::from_str(weights.text(TILING)?).ok()
    }

    /// Square tiles for every picture that is larger than one. Objects are taken to fill as much of
    /// such a tile as of a `known` one, or else up to a quarter.
    pub fn squares(side: u32, known: Option<Self>) -> Self {
        let share = |it: Self| it.overlap as f32 / it.tile[0].max(it.tile[1]).max(1) as f32;
        let overlap = (side as f32 * known.map_or(0.25, share)) as u32;
        Self { tile: [side; 2], overlap, whole_up_to: side, nested: true }
    }

    /// Whether a picture of this size is cut.
    pub fn applies_to(&self, picture: Size) -> bool {
        picture.width.max(picture.height) > self.whole_up_to
    }

    /// The number of views that [`Self::detect`] takes of such a picture, that of the whole included.
    pub fn views(&self, picture: Size) -> usize {
        self.grids(picture).iter().map(Grid::len).sum()
    }

    fn grids(&self, picture: Size) -> Vec<Grid> {
        if !self.applies_to(picture) {
            return vec![Grid::whole(picture)];
        }
        let tile = self
            .tile
            .map(|side| side.clamp(MIN_TILE, picture.width.max(picture.height).max(MIN_TILE)));
        grids(picture, tile, tile.map(|side| (self.overlap as f32 / side as f32).min(MAX_OVERLAP)))
    }

    /// Calls `detect` on the whole picture and on its tiles, at most `batch_size` at a time, and merges
    /// the boxes. The most confident comes first.
    pub fn detect<E: From<Error>>(
        &self,
        picture: &Image,
        batch_size: usize,
        mut detect: impl FnMut(&[Image]) -> Result<Vec<Vec<Detection>>, E>,
    ) -> Result<Vec<Detection>, E> {
        let (grids, mut candidates) = (self.grids(picture.size()), Vec::new());
        for (level, grid) in grids.iter().enumerate() {
            for indices in Vec::from_iter(0..grid.len()).chunks(batch_size.max(1)) {
                let cut = |&index: &usize| picture.window(grid.origin(index), grid.tile(), FILL);
                let tiles: Vec<_> =
                    indices.iter().map(cut).collect::<Result<_, _>>().map_err(Error::from)?;
                for (&index, found) in indices.iter().zip(detect(&tiles)?) {
                    let place = |one| merge::Candidate::new(one, grid, [level, index]);
                    candidates.extend(found.into_iter().filter_map(place));
                }
            }
        }
        Ok(merge::merge(candidates, &grids, self.nested))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use railkit_vision::BBox;

    use super::*;

    /// Each square has its class as its red level, and its own green level from 200 up.
    fn picture(size: Size, squares: &[(u32, u32, u32, u8)]) -> Image {
        let mut picture = Image::filled(size, [0; 3]).unwrap();
        for (&(x, y, side, class), green) in squares.iter().zip(200..) {
            let square = Image::filled(Size::new(side, side), [class, green, 0]).unwrap();
            picture.paste(&square, [x.into(), y.into()]);
        }
        picture
    }

    /// Finds the visible part of each square that spans a tenth of the view, and is surer of larger ones.
    fn nearsighted(view: &Image) -> Vec<Detection> {
        let (width, mut found) = (view.size().width as usize, BTreeMap::new());
        for (at, pixel) in view.pixels().chunks(3).enumerate().filter(|(_, it)| it[1] >= 200) {
            let (x, y) = ((at % width) as f32, (at / width) as f32);
            let it = found.entry((pixel[0], pixel[1])).or_insert(BBox::new(x, y, x, y));
            *it = BBox::new(it.x0.min(x), it.y0, it.x1.max(x + 1.0), y + 1.0);
        }
        let visible = found.into_iter().filter(|(_, it)| it.width() * 10.0 >= width as f32);
        let score = |bbox: BBox| 0.9 - 1.0 / bbox.width();
        visible.map(|((class, _), bbox)| Detection::new(bbox, class.into(), score(bbox))).collect()
    }

    fn found(tiling: Tiling, picture: &Image) -> Vec<(u32, u32, u32, u8)> {
        let detect = |views: &[Image]| Ok::<_, Error>(views.iter().map(nearsighted).collect());
        let square = |one: Detection| {
            assert_eq!(one.bbox.width(), one.bbox.height(), "{one:?} is a part of a square");
            (one.bbox.x0 as u32, one.bbox.y0 as u32, one.bbox.width() as u32, one.class as u8)
        };
        let mut all =
            Vec::from_iter(tiling.detect(picture, 3, detect).unwrap().into_iter().map(square));
        all.sort_unstable();
        all
    }

    const SMALL: Tiling = Tiling { tile: [60, 50], overlap: 20, whole_up_to: 120, nested: false };

    #[test]
    fn every_object_is_found_whole_and_once_wherever_the_tiles_cut_it() {
        let small = (0..40).map(|i| (i * 11 + 1, i % 4 * 23 + i, 8 + i % 11, (i % 2) as u8));
        let squares = Vec::from_iter(small.chain([(450, 140, 45, 0), (500, 200, 190, 1)]));
        assert_eq!(found(SMALL, &picture(Size::new(700, 400), &squares)), squares);
        let in_a_strip = [(5, 3, 12, 0), (288, 8, 12, 1)];
        assert_eq!(found(SMALL, &picture(Size::new(300, 20), &in_a_strip)), in_a_strip);
    }

    #[test]
    fn a_detail_of_a_large_object_is_kept_only_where_objects_nest() {
        let squares = [(100, 100, 200, 0), (150, 150, 10, 1)];
        let picture = picture(Size::new(400, 400), &squares);
        assert_eq!(found(SMALL, &picture), squares[..1]);
        assert_eq!(found(Tiling { nested: true, ..SMALL }, &picture), squares);
    }

    #[test]
    fn a_picture_of_a_known_size_gets_one_view_and_odd_settings_do_no_harm() {
        assert_eq!(SMALL.views(Size::new(120, 90)), 1);
        let odd = Tiling { tile: [0, u32::MAX], overlap: u32::MAX, whole_up_to: 0, nested: false };
        assert_eq!(found(odd, &picture(Size::new(40, 30), &[(9, 9, 5, 0)])), [(9, 9, 5, 0)]);
    }
}
