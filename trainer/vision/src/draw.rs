//! Boxes and their labels, drawn on pictures.

use font8x8::{BASIC_FONTS, GREEK_FONTS, LATIN_FONTS, UnicodeFonts};

use crate::{BBox, Category, Detection, Image, Object, Result, Size};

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

const GLYPH: i64 = 8;

/// Draws detections with their class names and scores, the most confident on top.
pub fn detections(image: &mut Image, detections: &[Detection], categories: &[Category]) {
    let mut rising: Vec<_> = detections.iter().collect();
    rising.sort_by(|a, b| a.score.total_cmp(&b.score));
    for found in rising {
        let label = format!("{} {:.2}", name(categories, found.class), found.score);
        labelled_box(image, found.bbox, found.class, &label);
    }
}

/// Draws labelled objects with their class names.
pub fn objects(image: &mut Image, objects: &[Object], categories: &[Category]) {
    for object in objects {
        labelled_box(image, object.bbox, object.class, &name(categories, object.class));
    }
}

/// Writes a line of text in the top left corner.
pub fn caption(image: &mut Image, text: &str) {
    Pen::new(image).text([0, 0], text, [255; 3]);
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

fn name(categories: &[Category], class: usize) -> String {
    categories.get(class).map_or_else(|| class.to_string(), |category| category.name.clone())
}

fn labelled_box(image: &mut Image, bbox: BBox, class: usize, label: &str) {
    let color = PALETTE[class % PALETTE.len()];
    let BBox { x0, y0, x1, y1 } = bbox.clamp_to(image.size().into());
    let [x0, y0, x1, y1] = [x0, y0, x1, y1].map(|edge| edge.round() as i64);
    let mut pen = Pen::new(image);
    let line = pen.zoom + i64::from(pen.image.size().area() > 400 * 400);
    pen.fill([x0, y0, x1, y0 + line], color);
    pen.fill([x0, y1 - line, x1, y1], color);
    pen.fill([x0, y0, x0 + line, y1], color);
    pen.fill([x1 - line, y0, x1, y1], color);
    pen.text([x0, y0 - (GLYPH + 2) * pen.zoom], label, color);
}

/// Draws at a weight that suits the image's size.
struct Pen<'a> {
    image: &'a mut Image,
    zoom: i64,
}

impl<'a> Pen<'a> {
    fn new(image: &'a mut Image) -> Self {
        let size = image.size();
        Self { image, zoom: i64::from(size.width.max(size.height) / 700 + 1) }
    }

    fn fill(&mut self, [x0, y0, x1, y1]: [i64; 4], color: [u8; 3]) {
        let size = self.image.size();
        let [x0, x1] = [x0, x1].map(|x| x.clamp(0, size.width.into()) as usize);
        let [y0, y1] = [y0, y1].map(|y| y.clamp(0, size.height.into()) as usize);
        let rows = self.image.rgb_mut().chunks_exact_mut(size.width as usize);
        rows.take(y1).skip(y0).for_each(|row| row[x0..x1.max(x0)].fill(color));
    }

    /// Black text on a plate of `color`, moved into the frame if need be.
    fn text(&mut self, [x, y]: [i64; 2], text: &str, color: [u8; 3]) {
        let zoom = self.zoom;
        let width = (text.chars().count() as i64 * GLYPH + 2) * zoom;
        let (x, y) = (x.min(i64::from(self.image.size().width) - width).max(0), y.max(0));
        self.fill([x, y, x + width, y + (GLYPH + 2) * zoom], color);
        for (place, letter) in (0..).zip(text.chars()) {
            let glyph = (BASIC_FONTS.get(letter))
                .or_else(|| LATIN_FONTS.get(letter))
                .or_else(|| GREEK_FONTS.get(letter))
                .or_else(|| BASIC_FONTS.get('?'));
            for (row, bits) in (1..).zip(glyph.unwrap_or_default()) {
                for column in (0..GLYPH).filter(|column| bits >> column & 1 == 1) {
                    let (left, top) = (x + (1 + place * GLYPH + column) * zoom, y + row * zoom);
                    self.fill([left, top, left + zoom, top + zoom], [0; 3]);
                }
            }
        }
    }
}
