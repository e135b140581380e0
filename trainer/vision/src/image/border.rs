//! A picture within a border of one colour, which is drawn only when its pixels are asked for.
//!
//! A zoom out makes a canvas of up to 16 times the picture, which a crop, a flip and a resize then
//! mostly throw away. Those work on the picture alone.

use std::sync::OnceLock;

use super::{Content, Image, Size, check_canvas};
use crate::Result;

pub(super) struct Bordered {
    /// It has no border of its own, and lies wholly within the canvas.
    pub picture: Image,
    /// Of its top left corner.
    pub place: [i64; 2],
    pub fill: [u8; 3],
    drawn: OnceLock<Image>,
}

impl Bordered {
    pub fn drawn(&self, canvas: Size) -> &Image {
        self.drawn.get_or_init(|| self.part([0, 0], canvas))
    }

    /// Draws `size` pixels from `origin` on.
    pub fn part(&self, origin: [i64; 2], size: Size) -> Image {
        let mut part = Image::canvas(size, self.fill);
        part.paste(&self.picture, [0, 1].map(|axis| self.place[axis] - origin[axis]));
        part
    }

    pub fn mirrored(&self, canvas: Size) -> Image {
        let [x, y] = self.place;
        let x = i64::from(canvas.width) - i64::from(self.picture.size.width) - x;
        self.picture.mirrored().on_canvas([x, y], canvas, self.fill)
    }
}

impl Image {
    /// `size` pixels from `origin` on, with `fill` beyond the image.
    pub fn window(&self, origin: [i64; 2], size: Size, fill: [u8; 3]) -> Result<Self> {
        check_canvas(size)?;
        // Further out than any image reaches, and too near to overflow.
        let origin = origin.map(|at| at.clamp(-1 << 40, 1 << 40));
        let is_inside = overlap(origin, size, self.size).is_some_and(|(_, seen)| seen == size);
        let (picture, place, fill) = match &self.content {
            Content::Bordered(it) if is_inside || it.fill == fill => {
                (&it.picture, it.place, it.fill)
            }
            _ => (self, [0, 0], fill),
        };
        let origin = [0, 1].map(|axis| origin[axis] - place[axis]);
        Ok(match overlap(origin, size, picture.size) {
            None => Self::canvas(size, fill),
            Some((start, seen)) => {
                let place = [0, 1].map(|axis| start[axis] - origin[axis]);
                picture.cropped(start, seen).on_canvas(place, size, fill)
            }
        })
    }

    pub(crate) fn draw_border(&mut self) {
        if let Content::Bordered(bordered) = &self.content {
            *self = bordered.drawn(self.size).clone();
        }
    }

    fn cropped(&self, [x, y]: [i64; 2], size: Size) -> Self {
        if let (Content::Pixels(_), true) = (&self.content, size == self.size) {
            return self.clone();
        }
        let rows = self.rows().skip(y as usize).take(size.height as usize);
        let rows = rows.map(|row| &row[3 * x as usize..][..3 * size.width as usize]);
        Self::of(size, Vec::from_iter(rows).concat())
    }

    fn on_canvas(self, place: [i64; 2], size: Size, fill: [u8; 3]) -> Self {
        if size == self.size {
            return self;
        }
        let bordered = Bordered { picture: self, place, fill, drawn: OnceLock::new() };
        Self { size, content: Content::Bordered(bordered.into()) }
    }
}

/// The start and size of what a window sees of an image, if it sees any.
fn overlap([x, y]: [i64; 2], window: Size, image: Size) -> Option<([i64; 2], Size)> {
    let seen = |at: i64, length: u32, room: u32| {
        let length = (at + i64::from(length)).min(room.into()) - at.max(0);
        (length > 0).then_some(length as u32)
    };
    let size =
        Size::new(seen(x, window.width, image.width)?, seen(y, window.height, image.height)?);
    Some(([x.max(0), y.max(0)], size))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::Interpolation::{Bicubic, Bilinear};

    #[test]
    fn windows_flips_and_resizes_give_what_they_would_on_a_drawn_canvas() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let any_size = |rng: &mut ChaCha8Rng, most| {
            Size::new(rng.random_range(1..most), rng.random_range(1..most))
        };
        let mut bordered = 0;
        for round in 0..1000 {
            let size = any_size(&mut rng, 40);
            let mut lazy =
                Image::of(size, Vec::from_iter((0..3 * size.area()).map(|_| rng.random())));
            let mut drawn = lazy.clone();
            for _ in 0..rng.random_range(1..4) {
                let origin = [(); 2].map(|()| rng.random_range(-40..12));
                let (size, fill) = (any_size(&mut rng, 120), [rng.random_range(0..2) * 200, 0, 0]);
                let mut canvas = Image::filled(size, fill).unwrap();
                canvas.paste(&drawn, origin.map(|at| -at));
                (lazy, drawn) = (lazy.window(origin, size, fill).unwrap(), canvas);
                if rng.random() {
                    (lazy, drawn) = (lazy.mirrored(), drawn.mirrored());
                }
            }
            bordered += usize::from(matches!(lazy.content, Content::Bordered(_)));
            let (size, filter) = (any_size(&mut rng, 90), [Bilinear, Bilinear, Bicubic][round % 3]);
            let [ours, theirs] = [&lazy, &drawn].map(|image| image.resized(size, filter).unwrap());
            // The resizer picks its weights' precision by the largest one.
            let mut pairs = ours.pixels().iter().zip(theirs.pixels());
            assert!(pairs.all(|(a, b)| a.abs_diff(*b) <= 1), "round {round}");
            assert!(lazy == drawn, "round {round}");
        }
        assert!(bordered > 300, "{bordered}");
    }
}
