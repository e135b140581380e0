//! Boxes and their captions, drawn on pictures.

mod captions;
mod pen;

use self::captions::{Captions, fitted};
use self::pen::{Pen, glyph};
use crate::{BBox, Category, Detection, Image, Object, Result, Size};

/// All light enough for black text.
const PALETTE: [[u8; 3]; 10] = [
    [255, 89, 94],
    [66, 165, 245],
    [138, 201, 38],
    [255, 202, 58],
    [186, 140, 255],
    [38, 214, 200],
    [255, 146, 76],
    [244, 143, 200],
    [200, 200, 200],
    [190, 160, 110],
];

/// Draws detections with their class names and scores.
///
/// Captions lie inside the picture and above all boxes, and none covers another. The most confident
/// detection chooses its place first; one that finds no place near its box goes without.
pub fn detections(image: &mut Image, detections: &[Detection], categories: &[Category]) {
    let mut falling: Vec<_> = detections.iter().collect();
    falling.sort_by(|a, b| b.score.total_cmp(&a.score));
    let boxes = falling.into_iter().map(|found| (found.bbox, found.class, Some(found.score)));
    captioned_boxes(image, boxes.collect(), categories);
}

/// Draws labelled objects with their class names, which are placed as those of [`detections`] are.
pub fn objects(image: &mut Image, objects: &[Object], categories: &[Category]) {
    let boxes = objects.iter().map(|object| (object.bbox, object.class, None));
    captioned_boxes(image, boxes.collect(), categories);
}

/// Writes text in the top left corner, on as many lines as it needs and the picture holds.
pub fn caption(image: &mut Image, text: &str) {
    let height = i64::from(image.size().height);
    let mut pen = Pen::new(image);
    let (letters, [_, line_height]) = (Vec::from_iter(text.chars()), pen.plate(""));
    let lines = letters.chunks(pen.letters_across().max(1));
    // Most of the picture stays in sight.
    for (row, line) in (0..(height / 3 / line_height).max(1)).zip(lines) {
        pen.text([0, row * line_height], &String::from_iter(line), [255; 3]);
    }
}

/// Lays images out in a grid, row by row.
pub fn sheet(images: &[Image], columns: usize) -> Result<Image> {
    const GAP: u32 = 4;
    let columns = columns.min(images.len()).max(1);
    let largest = Size::enclosing(images.iter().map(Image::size));
    let cell = Size::new(largest.width + GAP, largest.height + GAP);
    let extent = |cell: u32, count: usize| cell.saturating_mul(count as u32).saturating_add(GAP);
    let rows = images.len().div_ceil(columns);
    let size = Size::new(extent(cell.width, columns), extent(cell.height, rows));
    let mut sheet = Image::filled(size, [255; 3])?;
    for (i, image) in images.iter().enumerate() {
        let at = [extent(cell.width, i % columns), extent(cell.height, i / columns)];
        sheet.paste(image, at.map(i64::from));
    }
    Ok(sheet)
}

/// A name that the font cannot spell gets the class's id, which tells it from the others.
fn name(categories: &[Category], class: usize) -> String {
    match categories.get(class) {
        Some(Category { name, .. }) if name.chars().all(|c| glyph(c).is_some()) => name.clone(),
        Some(Category { id, name }) => format!("#{id} {name}"),
        None => class.to_string(),
    }
}

/// Each of `boxes` has its class and its score, and the most important comes first.
fn captioned_boxes(
    image: &mut Image,
    boxes: Vec<(BBox, usize, Option<f32>)>,
    categories: &[Category],
) {
    let size = image.size();
    let in_pixels = |bbox: BBox| {
        let BBox { x0, y0, x1, y1 } = bbox.clamp_to(size.into());
        [x0, y0, x1, y1].map(|edge| edge.round() as i64)
    };
    let color = |class: usize| PALETTE[class % PALETTE.len()];
    let (mut pen, mut captions) = (Pen::new(image), Captions::new(size));
    for &(bbox, class, _) in boxes.iter().rev() {
        pen.frame(in_pixels(bbox), color(class));
    }
    for (bbox, class, score) in boxes {
        let text = fitted(&name(categories, class), score, pen.letters_across());
        if let Some(corner) = captions.place(in_pixels(bbox), pen.plate(&text)) {
            pen.text(corner, &text, color(class));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn black_text_has_the_contrast_that_wcag_asks_for_on_every_colour() {
        for color in PALETTE {
            let [red, green, blue] =
                color.map(|c| ((f64::from(c) / 255.0 + 0.055) / 1.055).powf(2.4));
            let luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue;
            assert!((luminance + 0.05) / 0.05 > 4.5, "{color:?}");
        }
    }

    #[test]
    fn a_more_confident_box_does_not_cross_a_caption() {
        let categories = [0, 1].map(|id| Category { id, name: "card".into() });
        let below = Detection::new(BBox::new(10.0, 60.0, 90.0, 90.0), 0, 0.5);
        let across = Detection::new(BBox::new(30.0, 20.0, 50.0, 95.0), 1, 0.9);
        let [alone, crossed] = [&[below][..], &[below, across]].map(|found| {
            let mut image = Image::filled(Size::new(100, 100), [0; 3]).unwrap();
            detections(&mut image, found, &categories);
            Vec::from_iter(image.rows().skip(50).take(10).map(|row| row[30..252].to_vec()))
        });
        assert_eq!(alone, crossed);
    }
}
