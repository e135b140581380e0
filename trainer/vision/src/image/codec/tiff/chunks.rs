//! Joining a TIFF's strips or tiles, of all planes, into interleaved samples.

use std::io::{Read, Seek};

use tiff::decoder::{Decoder, DecodingResult};

use super::Page;
use crate::image::codec::Fault;
use crate::image::codec::raster::Raster;

/// `samples_of` takes the numbers out of a chunk, given how many each of its rows has.
pub(super) fn join<T: Copy + Default>(
    page: &Page,
    decoder: &mut Decoder<impl Read + Seek>,
    samples_of: impl Fn(DecodingResult, usize) -> Vec<T>,
) -> Result<Raster<T>, Fault> {
    let (size, channels) = (page.header.stored, page.channels);
    let (width, height) = (size.width as usize, size.height as usize);
    let (chunk_width, chunk_height) = decoder.chunk_dimensions();
    let (chunk_width, chunk_height) = (chunk_width as usize, chunk_height as usize);
    let (across, down) = (width.div_ceil(chunk_width), height.div_ceil(chunk_height));
    let (planes, per_pixel) =
        if page.is_planar { (channels.count, 1) } else { (1, channels.count) };

    let mut samples = vec![T::default(); size.area() * channels.count];
    for index in 0..planes * down * across {
        let plane = index / (down * across);
        let (left, top) = (index % across * chunk_width, index / across % down * chunk_height);
        let columns = chunk_width.min(width - left);
        let chunk = samples_of(decoder.read_chunk(index as u32)?, columns * per_pixel);
        if chunk.len() == samples.len() && planes * down * across == 1 {
            return Ok(Raster { samples: chunk, channels });
        }
        for (y, row) in (top..height).zip(chunk.chunks_exact(columns * per_pixel)) {
            let target = &mut samples[(y * width + left) * channels.count + plane..];
            if page.is_planar {
                target.iter_mut().step_by(planes).zip(row).for_each(|(to, from)| *to = *from);
            } else {
                target[..row.len()].copy_from_slice(row);
            }
        }
    }
    Ok(Raster { samples, channels })
}

/// A byte for each sample of up to 8 `bits`. Each row of `row` samples starts on a new byte.
pub(super) fn bytes(chunk: DecodingResult, bits: usize, row: usize) -> Vec<u8> {
    let DecodingResult::U8(packed) = chunk else { return Vec::new() };
    if bits == 8 {
        return packed;
    }
    let sample = |bytes: &[u8], at: usize| (bytes[at / 8] << (at % 8)) >> (8 - bits);
    let rows = packed.chunks_exact((row * bits).div_ceil(8));
    rows.flat_map(|bytes| (0..row).map(move |index| sample(bytes, index * bits))).collect()
}

pub(super) fn words(chunk: DecodingResult) -> Vec<u16> {
    if let DecodingResult::U16(samples) = chunk { samples } else { Vec::new() }
}

pub(super) fn floats(chunk: DecodingResult) -> Vec<f32> {
    macro_rules! cast {
        ($($kind:ident)*) => {
            match chunk {
                DecodingResult::F32(samples) => samples,
                DecodingResult::F16(samples) => samples.into_iter().map(f32::from).collect(),
                $(DecodingResult::$kind(samples) => samples.into_iter().map(|v| v as f32).collect(),)*
            }
        };
    }
    cast!(U8 U16 U32 U64 I8 I16 I32 I64 F64)
}
