//! Frames and text, at a weight that suits the image's size.

use font8x8::{BASIC_FONTS, GREEK_FONTS, LATIN_FONTS, UnicodeFonts};

use super::captions::Rect;
use crate::Image;

const GLYPH: i64 = 8;
/// A plate has a margin of one dot around its glyphs.
const PLATE_HEIGHT: i64 = GLYPH + 2;

pub(super) struct Pen<'a> {
    image: &'a mut Image,
    /// The side of a glyph's dot, in pixels.
    zoom: i64,
}

impl<'a> Pen<'a> {
    pub fn new(image: &'a mut Image) -> Self {
        let (width, height) = (i64::from(image.size().width), i64::from(image.size().height));
        // A long thin strip must still have room for a few letters.
        let zoom = (width.max(height) / 700 + 1).min(width.min(height) / (4 * PLATE_HEIGHT)).max(1);
        Self { image, zoom }
    }

    pub fn frame(&mut self, [x0, y0, x1, y1]: Rect, color: [u8; 3]) {
        let line = self.zoom + i64::from(self.image.size().area() > 400 * 400);
        self.fill([x0, y0, x1, y0 + line], color);
        self.fill([x0, y1 - line, x1, y1], color);
        self.fill([x0, y0, x0 + line, y1], color);
        self.fill([x1 - line, y0, x1, y1], color);
    }

    /// How many letters fit across the image.
    pub fn letters_across(&self) -> usize {
        ((i64::from(self.image.size().width) / self.zoom - 2).max(0) / GLYPH) as usize
    }

    /// The width and height of the plate behind `text`.
    pub fn plate(&self, text: &str) -> [i64; 2] {
        [(text.chars().count() as i64 * GLYPH + 2) * self.zoom, PLATE_HEIGHT * self.zoom]
    }

    /// Black text on a plate of `color`, whose top left corner is `[x, y]`.
    pub fn text(&mut self, [x, y]: [i64; 2], text: &str, color: [u8; 3]) {
        let (zoom, [width, height]) = (self.zoom, self.plate(text));
        self.fill([x, y, x + width, y + height], color);
        for (place, letter) in (0..).zip(text.chars()) {
            for (row, bits) in (1..).zip(glyph(letter).or(glyph('?')).unwrap_or_default()) {
                for column in (0..GLYPH).filter(|column| bits >> column & 1 == 1) {
                    let (left, top) = (x + (1 + place * GLYPH + column) * zoom, y + row * zoom);
                    self.fill([left, top, left + zoom, top + zoom], [0; 3]);
                }
            }
        }
    }

    fn fill(&mut self, [x0, y0, x1, y1]: Rect, color: [u8; 3]) {
        let size = self.image.size();
        let [x0, x1] = [x0, x1].map(|x| x.clamp(0, size.width.into()) as usize);
        let [y0, y1] = [y0, y1].map(|y| y.clamp(0, size.height.into()) as usize);
        let rows = self.image.rgb_mut().chunks_exact_mut(size.width as usize);
        rows.take(y1).skip(y0).for_each(|row| row[x0..x1.max(x0)].fill(color));
    }
}

pub(super) fn glyph(letter: char) -> Option<[u8; 8]> {
    BASIC_FONTS.get(letter).or_else(|| LATIN_FONTS.get(letter)).or_else(|| GREEK_FONTS.get(letter))
}
