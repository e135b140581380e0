//! Samples of more than 8 bits as bytes.
//!
//! A photograph fills its type's range, and keeps its brightness. A thermal or medical image fills
//! a sliver of it, which would round to one grey, so that sliver is stretched.

use super::raster::{Alpha, Channels, Raster};

/// An image keeps its scale if its values span this share of it.
const MIN_RANGE_SHARE: f64 = 0.25;
/// Values outside the usual ones get this share of their span as room, which is 32 levels or more.
const OUTLIER_ROOM: f64 = 1.0 / 6.0;
/// The value that stands for missing data in many maps; others use their type's least value.
const NO_DATA: f64 = -9999.0;

/// A type of sample.
pub(super) trait WideSample: Copy + Into<f64> {
    /// The values that commonly mean white, rising.
    const WHITES: &[f64];
}

impl WideSample for u16 {
    const WHITES: &[f64] = &[255.0, 65535.0];
}

impl WideSample for f32 {
    const WHITES: &[f64] = &[1.0, 255.0, 65535.0];
}

pub(super) fn to_bytes<T: WideSample>(raster: &Raster<T>) -> Raster<u8> {
    let Channels { colours, alpha, .. } = raster.channels;
    let alphas = usize::from(alpha != Alpha::None);
    let alphas_of = raster.pixels().flat_map(|pixel| &pixel[colours..colours + alphas]);
    let opaque = white_for::<T>(alphas_of.fold(0.0, |most, &alpha| f64::max(most, alpha.into())));
    let Range { low, high } = shown_range(raster);
    let byte = |share: f64| (share * 255.0 + 0.5) as u8;
    let mut samples = Vec::with_capacity(raster.pixels().len() * (colours + alphas));
    for pixel in raster.pixels() {
        let (colour, alpha) = pixel[..colours + alphas].split_at(colours);
        samples.extend(colour.iter().map(|&value| byte((value.into() - low) / (high - low))));
        samples.extend(alpha.iter().map(|&value| byte(value.into() / opaque)));
    }
    Raster { samples, channels: Channels { count: colours + alphas, colours, alpha } }
}

/// The least of the usual whites that is not below `value`, or else `value`.
fn white_for<T: WideSample>(value: f64) -> f64 {
    T::WHITES.iter().copied().find(|&white| value <= white).unwrap_or(value)
}

#[derive(Clone, Copy)]
struct Range {
    low: f64,
    high: f64,
}

impl Range {
    const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };

    fn widen(&mut self, low: f64, high: f64) {
        (self.low, self.high) = (self.low.min(low), self.high.max(high));
    }

    fn span(self) -> f64 {
        self.high - self.low
    }
}

/// The values that become black and white.
fn shown_range<T: WideSample>(raster: &Raster<T>) -> Range {
    let Channels { colours, alpha, .. } = raster.channels;
    // `usual` leaves out empty borders, saturated patches, and values that no neighbour comes up
    // to, such as a sensor's hot and dead pixels. A quantile would leave out small objects too.
    let (mut all, mut usual, mut is_widened_bytes) = (Range::EMPTY, Range::EMPTY, true);
    let mut previous = [None::<f64>; 3];
    let is_visible = |pixel: &&[T]| alpha == Alpha::None || pixel[colours].into() > 0.0;
    for pixel in raster.pixels().filter(is_visible) {
        for (&value, previous) in pixel[..colours].iter().zip(&mut previous) {
            let value: f64 = value.into();
            if !value.is_finite() {
                continue;
            }
            all.widen(value, value);
            is_widened_bytes =
                is_widened_bytes && value == f64::from((value / 257.0) as u8) * 257.0;
            let is_filler = value == 0.0 || value == 65535.0 || value <= NO_DATA;
            if !is_filler && let Some(previous) = previous.replace(value) {
                usual.widen(value.max(previous), value.min(previous));
            }
        }
    }
    if is_widened_bytes {
        return Range { low: 0.0, high: 65535.0 };
    }
    if usual.span() <= 0.0 {
        usual = all;
    }
    let white = white_for::<T>(usual.high);
    let is_usual_scale = usual.low >= 0.0 && T::WHITES.contains(&white);
    if usual.span() <= 0.0 || (is_usual_scale && usual.span() >= MIN_RANGE_SHARE * white) {
        return Range { low: 0.0, high: white };
    }
    let room = usual.span() * OUTLIER_ROOM;
    Range { low: all.low.max(usual.low - room), high: all.high.min(usual.high + room) }
}
