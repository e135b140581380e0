//! The pixels of a generated image.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Image, Result, Size};

/// Each of `shapes` is a box, and 0 for an ellipse, 1 for a rectangle or 2 for a triangle.
pub(super) fn paint(
    seed: u64,
    size: Size,
    shapes: impl Iterator<Item = ([f64; 4], usize)>,
) -> Result<Image> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut image = Image::filled(size, [(); 3].map(|()| rng.random_range(0..=80)))?;
    for ([left, top, width, height], class) in shapes {
        let mut color = [(); 3].map(|()| rng.random_range(40..=224));
        // One bright channel sets every object off from the dark ground.
        color[rng.random_range(0..3usize)] = rng.random_range(170..=224);
        let rows = image.rgb_mut().chunks_exact_mut(size.width as usize).skip(top as usize);
        for (y, row) in rows.take(height as usize).enumerate() {
            let down = (y as f64 + 0.5) / height;
            let share = match class {
                0 => (1.0 - (2.0 * down - 1.0).powi(2)).sqrt(),
                1 => 1.0,
                _ => down,
            };
            let inset = (width * (1.0 - share) / 2.0).round().min(((width - 1.0) / 2.0).floor());
            // A caller may have changed the record's boxes.
            let [start, end] =
                [left + inset, left + width - inset].map(|x| row.len().min(x as usize));
            row[start..end.max(start)].fill(color);
        }
    }
    let mut noise = vec![0u8; size.area() * 3];
    rng.fill(noise.as_mut_slice());
    image.pixels_mut().iter_mut().zip(noise).for_each(|(value, noise)| *value += noise % 32);
    Ok(image)
}
