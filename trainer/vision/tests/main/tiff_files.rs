//! TIFFs, put together by hand so that every tag is as the test says.

use railkit_vision::Image;

use crate::folder::Folder;

const BITS: u16 = 258;
const COMPRESSION: u16 = 259;
const PHOTOMETRIC: u16 = 262;
const SAMPLES: u16 = 277;
const EXTRA_SAMPLES: u16 = 338;
const SAMPLE_FORMAT: u16 = 339;

/// A big-endian file of `width` x `height` pixels, in one strip, or in tiles if `tags` has their size.
pub fn tiff(
    [width, height]: [u16; 2],
    tags: &[(u16, &[u16])],
    chunks: &[&[u8]],
    big: bool,
) -> Vec<u8> {
    let word = |value: usize| value.to_be_bytes()[if big { 0 } else { 4 }..].to_vec();
    let mut file = if big { b"MM\0+\0\x08\0\0".to_vec() } else { b"MM\0*".to_vec() };
    let (size, is_tiled) = (word(0).len(), tags.iter().any(|tag| tag.0 == 322));
    let mut tags: Vec<_> = tags.iter().map(|&(tag, values)| (tag, values.to_vec())).collect();
    // The directory comes first, so that a file that is cut off keeps it.
    const VALUES: usize = 400;
    const DATA: usize = 2400;
    let lengths: Vec<u16> = chunks.iter().map(|chunk| chunk.len() as u16).collect();
    let starts =
        (0..chunks.len()).map(|i| DATA as u16 + lengths[..i].iter().sum::<u16>()).collect();
    let (at, long) = if is_tiled { (324, 325) } else { (273, 279) };
    tags.extend([(256, vec![width]), (257, vec![height]), (at, starts), (long, lengths)]);
    tags.sort();

    file.extend(word(file.len() + size));
    file.extend(&tags.len().to_be_bytes()[if big { 0 } else { 6 }..]);
    let mut outside = Vec::new();
    for (tag, values) in tags {
        file.extend([tag.to_be_bytes(), 3u16.to_be_bytes()].concat());
        file.extend(word(values.len()));
        let mut bytes: Vec<u8> = values.iter().flat_map(|value| value.to_be_bytes()).collect();
        if bytes.len() > size {
            let place = word(VALUES + outside.len());
            outside.extend(std::mem::replace(&mut bytes, place));
        }
        bytes.resize(size, 0);
        file.extend(bytes);
    }
    file.resize(VALUES, 0);
    file.extend(outside);
    file.resize(DATA, 0);
    [file, chunks.concat()].concat()
}

fn open(file: &[u8]) -> railkit_vision::Result<Vec<u8>> {
    Ok(Image::open(Folder::new().write("a.tif", file))?.pixels().to_vec())
}

#[test]
fn each_kind_of_colour_gives_its_rgb() {
    let mut palette = [0; 48];
    (palette[1], palette[16 + 2], palette[32 + 2]) = (0xffff, 0x8000, 0x4000);
    let floats = [0.0f32, 1.0].map(f32::to_be_bytes).concat();
    let signed = [-1000i16, 3000].map(i16::to_be_bytes).concat();
    let black_and_white = [0, 0, 0, 255, 255, 255];
    type Case<'a> = (&'a [(u16, &'a [u16])], &'a [u8], [u8; 6]);
    let cases: [Case; 9] = [
        (&[(PHOTOMETRIC, &[3]), (BITS, &[4]), (320, &palette)], &[0x12], [255, 0, 0, 0, 128, 64]),
        (&[(PHOTOMETRIC, &[0])], &[0b1000_0000], black_and_white),
        (&[(PHOTOMETRIC, &[0]), (266, &[2])], &[0b0000_0001], black_and_white),
        (&[(PHOTOMETRIC, &[1]), (BITS, &[32]), (SAMPLE_FORMAT, &[3])], &floats, black_and_white),
        (&[(PHOTOMETRIC, &[1]), (BITS, &[16]), (SAMPLE_FORMAT, &[2])], &signed, black_and_white),
        (
            &[(PHOTOMETRIC, &[1]), (BITS, &[8]), (SAMPLES, &[2]), (EXTRA_SAMPLES, &[2])],
            &[0, 255, 0, 0],
            black_and_white,
        ),
        (
            &[(PHOTOMETRIC, &[2]), (BITS, &[8]), (SAMPLES, &[4]), (EXTRA_SAMPLES, &[1])],
            &[100, 0, 0, 100, 1, 2, 3, 255],
            [255, 155, 155, 1, 2, 3],
        ),
        (
            &[(PHOTOMETRIC, &[5]), (BITS, &[8]), (SAMPLES, &[4])],
            &[255, 0, 0, 0, 0, 0, 0, 55],
            [0, 255, 255, 200, 200, 200],
        ),
        (
            &[(PHOTOMETRIC, &[6]), (BITS, &[8]), (SAMPLES, &[3]), (530, &[1, 1])],
            &[76, 85, 255, 90, 128, 128],
            [254, 0, 0, 90, 90, 90],
        ),
    ];
    for (tags, samples, rgb) in cases {
        for big in [false, true] {
            assert_eq!(open(&tiff([2, 1], tags, &[samples], big)).unwrap(), rgb, "{tags:?}");
        }
    }
}

#[test]
fn jpeg_data_is_turned_from_ycbcr() {
    let jpeg = include_bytes!("../images/baseline.jpg");
    let tags: [(_, &[u16]); 4] =
        [(PHOTOMETRIC, &[6]), (BITS, &[8]), (SAMPLES, &[3]), (COMPRESSION, &[7])];
    let (pixels, plain) =
        (open(&tiff([40, 20], &tags, &[jpeg], false)).unwrap(), open(jpeg).unwrap());
    assert!(pixels.iter().zip(plain).all(|(&ours, plain)| ours.abs_diff(plain) <= 2));
}

#[test]
fn planes_of_tiles_that_overhang_are_joined() {
    let tags: [(_, &[u16]); 6] = [
        (PHOTOMETRIC, &[2]),
        (BITS, &[8]),
        (SAMPLES, &[3]),
        (284, &[2]),
        (322, &[16]),
        (323, &[16]),
    ];
    let tiles: Vec<[u8; 256]> = (0..12).map(|tile| [tile; 256]).collect();
    let tiles: Vec<&[u8]> = tiles.iter().map(|tile| &tile[..]).collect();
    let pixel = |at: usize| [0, 4, 8].map(|plane| plane + (at / 20 / 16 * 2 + at % 20 / 16) as u8);
    let expected: Vec<u8> = (0..20 * 18).flat_map(pixel).collect();
    assert_eq!(open(&tiff([20, 18], &tags, &tiles, false)).unwrap(), expected);
}

#[test]
fn what_cannot_be_decoded_is_called_unsupported() {
    type Tags<'a> = &'a [(u16, &'a [u16])];
    let cases: [(Tags, _); 4] = [
        (&[(PHOTOMETRIC, &[1]), (COMPRESSION, &[50000])], "Zstandard"),
        (&[(PHOTOMETRIC, &[1]), (BITS, &[12])], "12 bits"),
        (&[(PHOTOMETRIC, &[1]), (BITS, &[8]), (SAMPLES, &[13])], "13 bands"),
        (&[(PHOTOMETRIC, &[8]), (BITS, &[8]), (SAMPLES, &[3])], "CIELab"),
    ];
    for (tags, kind) in cases {
        let message = open(&tiff([1, 1], tags, &[&[0; 13]], false)).unwrap_err().to_string();
        assert!(message.contains("unsupported") && message.contains(kind), "{message}");
    }
}

#[test]
fn no_change_of_a_tag_panics() {
    let tags: [(_, &[u16]); 7] = [
        (PHOTOMETRIC, &[2]),
        (BITS, &[8]),
        (SAMPLES, &[3]),
        (284, &[1]),
        (317, &[1]),
        (322, &[16]),
        (323, &[16]),
    ];
    let (folder, whole) = (Folder::new(), tiff([9, 5], &tags, &[&[7; 768]], false));
    let mut refused = 0;
    for (at, byte) in (4..150).flat_map(|at| [0, 1, 2, 3, 4, 5, 16, 255].map(|byte| (at, byte))) {
        let mut changed = whole.clone();
        changed[at] = byte;
        refused += usize::from(Image::open(folder.write("a.tif", changed)).is_err());
    }
    assert!((300..1000).contains(&refused), "{refused}");
}
