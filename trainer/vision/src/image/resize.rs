//! Stretching an image to another size.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use super::border::Bordered;
use super::{Content, Image, Interpolation, Size};
use crate::{Error, Result};

impl Image {
    /// The image stretched to `size`.
    pub fn resized(&self, size: Size, interpolation: Interpolation) -> Result<Self> {
        if size == self.size {
            return Ok(self.clone());
        }
        let options = ResizeOptions::new().resize_alg(match interpolation {
            Interpolation::Nearest => ResizeAlg::Nearest,
            Interpolation::Bilinear => ResizeAlg::Convolution(FilterType::Bilinear),
            Interpolation::Bicubic => ResizeAlg::Convolution(FilterType::CatmullRom),
            Interpolation::Area => ResizeAlg::Convolution(FilterType::Box),
            Interpolation::Lanczos => ResizeAlg::Convolution(FilterType::Lanczos3),
        });
        match (&self.content, interpolation) {
            (Content::Bordered(bordered), Interpolation::Bilinear) => {
                around_the_picture(bordered, [self.size, size], options)
            }
            _ => self.resampled(size, options),
        }
    }

    fn resampled(&self, size: Size, options: ResizeOptions) -> Result<Self> {
        let mut resized = Self::filled(size, [0; 3])?;
        let mut resize = || -> Result<(), Box<dyn std::error::Error>> {
            let Size { width, height } = self.size;
            let from = TypedImageRef::<U8x3>::from_buffer(width, height, self.pixels())?;
            let mut to = TypedImage::from_buffer(size.width, size.height, resized.pixels_mut())?;
            // The resizer keeps its scratch rows, so each thread reuses one.
            thread_local!(static RESIZER: std::cell::RefCell<Resizer> = Resizer::new().into());
            Ok(RESIZER.with_borrow_mut(|resizer| resizer.resize_typed(&from, &mut to, &options))?)
        };
        resize().map_err(|cause| Error::Unsuitable(format!("cannot resize to {size}: {cause}")))?;
        Ok(resized)
    }
}

/// Along one axis: the new pixels that the picture has a share in, and the old ones that they read.
struct Stretch {
    new: [i64; 2],
    old: [i64; 2],
    /// The start and length of the new pixels within those old ones.
    exact: [f64; 2],
}

impl Stretch {
    fn new(place: i64, picture: u32, [from, to]: [u32; 2]) -> Self {
        let step = f64::from(from) / f64::from(to);
        // How far a triangle filter reads to either side.
        let reach = step.max(1.0);
        let outwards = |[start, end]: [f64; 2], most: u32| {
            [start.floor(), end.ceil()].map(|at| at.clamp(0.0, most.into()) as i64)
        };
        let ends = [place as f64 - reach, place as f64 + f64::from(picture) + reach];
        let new = outwards(ends.map(|at| at / step), to);
        let [start, end] = new.map(|at| (at as f64 * step).min(from.into()));
        let old = outwards([start - reach, end + reach], from);
        let [start, end] = [start, end].map(|at| at - old[0] as f64);
        // Rounding must not carry the sum past the image's edge.
        let length =
            if start + (end - start) > end { (end - start).next_down() } else { end - start };
        Self { new, old, exact: [start, length] }
    }
}

fn around_the_picture(
    image: &Bordered,
    [from, to]: [Size; 2],
    options: ResizeOptions,
) -> Result<Image> {
    let x = Stretch::new(image.place[0], image.picture.size.width, [from.width, to.width]);
    let y = Stretch::new(image.place[1], image.picture.size.height, [from.height, to.height]);
    let size =
        |[x0, x1]: [i64; 2], [y0, y1]: [i64; 2]| Size::new((x1 - x0) as u32, (y1 - y0) as u32);
    let options = options.crop(x.exact[0], y.exact[0], x.exact[1], y.exact[1]);
    let part = image.part([x.old[0], y.old[0]], size(x.old, y.old));
    part.resampled(size(x.new, y.new), options)?.window([-x.new[0], -y.new[0]], to, image.fill)
}
