//! From a file's samples to RGB bytes.

/// From this level on, a colour would be lost on a white ground.
const NEAR_WHITE: u32 = 224;

/// Interleaved samples, row by row.
pub(super) struct Raster<T> {
    pub samples: Vec<T>,
    pub channels: Channels,
}

/// What the samples of a pixel are: colours, perhaps alpha, and perhaps more that is not shown.
#[derive(Clone, Copy)]
pub(super) struct Channels {
    pub count: usize,
    pub colours: usize,
    pub alpha: Alpha,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Alpha {
    None,
    Straight,
    Premultiplied,
}

impl<T> Raster<T> {
    pub(super) fn pixels(&self) -> std::slice::ChunksExact<'_, T> {
        self.samples.chunks_exact(self.channels.count)
    }
}

impl Raster<u8> {
    /// The same pixels with their colours turned into RGB by `convert`.
    pub(super) fn converted(&self, convert: impl Fn(&[u8]) -> [u8; 3]) -> Self {
        let Channels { colours, alpha, .. } = self.channels;
        let alphas = usize::from(alpha != Alpha::None);
        let mut samples = Vec::with_capacity(self.pixels().len() * (3 + alphas));
        for pixel in self.pixels() {
            samples.extend_from_slice(&convert(pixel));
            samples.extend_from_slice(&pixel[colours..colours + alphas]);
        }
        Self { samples, channels: Channels { count: 3 + alphas, colours: 3, alpha } }
    }

    /// The RGB bytes of grey or RGB pixels, laid on white, or on black if they are white themselves.
    pub(super) fn blended(self) -> Vec<u8> {
        let Channels { count, colours, alpha } = self.channels;
        let rgb = |pixel: &[u8]| [pixel[0], pixel[colours / 2], pixel[colours - 1]];
        let opacity = |pixel: &[u8]| u32::from(pixel[colours]);
        if alpha == Alpha::None {
            return match count {
                3 if colours == 3 => self.samples,
                _ => self.pixels().map(rgb).collect::<Vec<_>>().into_flattened(),
            };
        }
        // In 255ths of a level.
        let ink = |pixel: &[u8]| {
            let weight = if alpha == Alpha::Straight { opacity(pixel) } else { 255 };
            rgb(pixel).map(|level| u32::from(level) * weight)
        };
        let (mut visible, mut white) = (0, 0);
        for pixel in self.pixels() {
            visible += u64::from(opacity(pixel));
            if ink(pixel).iter().all(|&ink| ink >= NEAR_WHITE * opacity(pixel)) {
                white += u64::from(opacity(pixel));
            }
        }
        let ground = if white * 10 > visible * 9 { 0 } else { 255 };
        let blend = |pixel: &[u8]| {
            let showing = ground * (255 - opacity(pixel));
            ink(pixel).map(|ink| ((ink + showing + 127) / 255).min(255) as u8)
        };
        self.pixels().map(blend).collect::<Vec<_>>().into_flattened()
    }
}
