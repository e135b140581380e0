//! Brightness, contrast, saturation and hue, computed as torchvision computes them on bytes.
//!
//! The loops have no branch, table or cast of a float, so that the compiler vectorises them.

use multiversion::multiversion;

use super::Image;

/// `value as u8`. Adding 2^23 leaves a whole number in the lowest bits.
#[inline(always)]
fn byte(value: f32) -> u8 {
    (within(value, 255.0).floor() + 8_388_608.0).to_bits() as u8
}

#[inline(always)]
fn within(value: f32, most: f32) -> f32 {
    lesser(greater(value, 0.0), most)
}

// The standard ones spend instructions on NaN.
#[inline(always)]
fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
fn floats([r, g, b]: [u8; 3]) -> [f32; 3] {
    [r.into(), g.into(), b.into()]
}

#[inline(always)]
fn luma([r, g, b]: [f32; 3]) -> f32 {
    (0.2989 * r + 0.587 * g + 0.114 * b).floor()
}

/// Sorts blocks of pixels by channel, as the compiler does not vectorise long formulas on mixed ones.
#[inline(always)]
fn recolour(image: &mut Image, colour: impl Fn([f32; 3]) -> [f32; 3]) {
    const BLOCK: usize = 512;
    let [mut reds, mut greens, mut blues] = [[0; BLOCK]; 3];
    for pixels in image.rgb_mut().chunks_mut(BLOCK) {
        let len = pixels.len().min(BLOCK);
        for at in 0..len {
            [reds[at], greens[at], blues[at]] = [pixels[at][0], pixels[at][1], pixels[at][2]];
        }
        for at in 0..BLOCK {
            let [r, g, b] = colour(floats([reds[at], greens[at], blues[at]]));
            [reds[at], greens[at], blues[at]] = [byte(r), byte(g), byte(b)];
        }
        for at in 0..len {
            pixels[at] = [reds[at], greens[at], blues[at]];
        }
    }
}

/// Moves every value away from `level` by `factor`.
#[multiversion(targets("x86_64+avx2"))]
fn stretch(image: &mut Image, level: f32, factor: f32) {
    for value in image.pixels_mut() {
        *value = byte(f32::from(*value) * factor + level * (1.0 - factor));
    }
}

pub(crate) fn brightness(image: &mut Image, factor: f32) {
    stretch(image, 0.0, factor);
}

#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn contrast(image: &mut Image, factor: f32) {
    let mut total = 0;
    for pixels in image.pixels().as_chunks().0.chunks(1 << 16) {
        let mut sum = 0_u32;
        for &pixel in pixels {
            sum += u32::from(byte(luma(floats(pixel))));
        }
        total += u64::from(sum);
    }
    stretch(image, total as f32 / image.size().area() as f32, factor);
}

#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn saturation(image: &mut Image, factor: f32) {
    recolour(
        image,
        #[inline(always)]
        |[r, g, b]| {
            let grey = luma([r, g, b]) * (1.0 - factor);
            [r * factor + grey, g * factor + grey, b * factor + grey]
        },
    );
}

/// Turns the HSV hue by a share of the circle, which keeps each pixel's largest and least value.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn hue(image: &mut Image, turn: f32) {
    recolour(
        image,
        #[inline(always)]
        |[r, g, b]| {
            let high = greater(greater(r, g), b);
            let chroma = high - lesser(lesser(r, g), b);
            let (start, lean) = if high == g { (8.0, b - r) } else { (10.0, r - g) };
            let (start, lean) = if high == r { (6.0, g - b) } else { (start, lean) };
            let sixths = start + lean / greater(chroma, 1.0) + 6.0 * turn;
            let value = |phase: f32| {
                let at = phase + sixths;
                let at = at - 6.0 * (at / 6.0).floor();
                high - chroma * within(lesser(at, 4.0 - at), 1.0) + 0.5
            };
            [value(5.0), value(3.0), value(1.0)]
        },
    );
}

/// Channel `c` becomes what `order[c]` was.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn reorder_channels(image: &mut Image, order: [usize; 3]) {
    let [first, second, third] = order.map(|channel| 8 * channel as u32);
    for pixel in image.rgb_mut() {
        let all = u32::from(pixel[0]) | u32::from(pixel[1]) << 8 | u32::from(pixel[2]) << 16;
        *pixel = [(all >> first) as u8, (all >> second) as u8, (all >> third) as u8];
    }
}
