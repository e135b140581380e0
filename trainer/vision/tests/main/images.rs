//! Image files. Those in `tests/images` are 40x20, red on the left and blue on the right.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use image::{DynamicImage, ImageFormat};
use railkit_vision::dataset::{Depth, Record, Shapes};
use railkit_vision::{BBox, Category, Dataset, Detection, Image, Size, draw};

use crate::folder::Folder;

const RED: [u8; 3] = [200, 30, 30];
const BLUE: [u8; 3] = [30, 30, 200];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/images").join(name)
}

pub fn pixel(image: &Image, x: u32, y: u32) -> [u8; 3] {
    image.pixels().as_chunks().0[(y * image.size().width + x) as usize]
}

#[track_caller]
fn assert_near(found: [u8; 3], wanted: [u8; 3]) {
    assert!((0..3).all(|c| found[c].abs_diff(wanted[c]) <= 4), "{found:?} is not {wanted:?}");
}

pub fn encoded(image: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[test]
fn every_kind_of_file_gives_its_colours_whatever_its_name() {
    let (folder, plain) = (Folder::new(), image::open(fixture("palette.png")).unwrap());
    let mut files: Vec<_> =
        ["baseline.jpg", "progressive.jpg", "cmyk.jpg", "palette.png"].map(fixture).into();
    for (name, image, format) in [
        ("png.jpg", plain.to_rgb8().into(), ImageFormat::Png),
        ("deep.png", plain.to_rgb16().into(), ImageFormat::Png),
        ("alpha.png", plain.to_rgba8().into(), ImageFormat::Png),
        ("deep.TIF", plain.to_rgb16().into(), ImageFormat::Tiff),
        ("a.bmp", plain.to_rgb8().into(), ImageFormat::Bmp),
        ("a.webp", plain.to_rgb8().into(), ImageFormat::WebP),
    ] {
        files.push(folder.write(name, encoded(&image, format)));
    }
    for file in files {
        let image = Image::open(&file).unwrap();
        assert_eq!(image.size(), Size::new(40, 20), "{file:?}");
        assert_near(pixel(&image, 5, 10), RED);
        assert_near(pixel(&image, 35, 10), BLUE);
    }
    assert_near(pixel(&Image::open(fixture("grey.jpg")).unwrap(), 5, 10), [81; 3]);
}

#[test]
fn exif_turns_an_image_unless_its_labels_fit_the_stored_pixels() {
    let mut record = Record::new(0, fixture("exif6.jpg"));
    for labelled in [None, Some(Size::new(20, 40))] {
        record.size = labelled;
        let upright = record.image().unwrap();
        assert_eq!(upright.size(), Size::new(20, 40));
        assert_near(pixel(&upright, 10, 5), RED);
    }
    record.size = Some(Size::new(40, 20));
    assert_near(pixel(&record.image().unwrap(), 35, 10), BLUE);
}

#[test]
fn a_bad_file_is_named_with_its_cause() {
    let folder = Folder::new();
    let picture = Shapes::default().open().unwrap().records()[0].image().unwrap();
    picture.save(folder.path("whole.png")).unwrap();
    let (jpeg, png) =
        (picture.to_jpeg().unwrap(), std::fs::read(folder.path("whole.png")).unwrap());
    let progressive = std::fs::read(fixture("progressive.jpg")).unwrap();
    for (name, bytes, cause) in [
        ("empty.jpg", &[][..], "empty"),
        ("header.jpg", &jpeg[..100], "truncated"),
        ("half.jpg", &jpeg[..jpeg.len() / 2], "truncated"),
        ("most.jpg", &jpeg[..jpeg.len() - 200], "truncated"),
        ("scans.jpg", &progressive[..progressive.len() - 60], "truncated"),
        ("half.png", &png[..png.len() / 2], "truncated"),
        ("page.jpg", b"<html>Not found</html>", "no JPEG"),
        ("lfs.jpg", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ] {
        let message = Image::open(folder.write(name, bytes)).expect_err(name).to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
    assert!(Image::open(folder.path("gone.jpg")).unwrap_err().to_string().contains("gone.jpg"));
}

#[test]
fn harmless_irregularities_of_a_jpeg_are_read() {
    let (folder, whole) = (Folder::new(), std::fs::read(fixture("baseline.jpg")).unwrap());
    let trailing = [&whole[..], b"a phone's video"].concat();
    let stray = [&whole[..20], &[0; 9], &whole[20..]].concat();
    for bytes in [trailing, stray] {
        let image = Image::open(folder.write("a.jpg", bytes)).unwrap();
        assert_eq!(image, Image::open(fixture("baseline.jpg")).unwrap());
    }
}

#[test]
fn an_image_bomb_is_refused_by_its_header() {
    let folder = Folder::new();
    let mut bomb = std::fs::read(fixture("baseline.jpg")).unwrap();
    let frame = bomb.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    bomb[frame + 5..frame + 9].copy_from_slice(&[0xea, 0x60, 0xea, 0x60]);
    let message = Image::open(folder.write("bomb.jpg", bomb)).unwrap_err().to_string();
    assert!(message.contains("60000x60000 is over the limit"), "{message}");

    for (limit, usable) in [(800, 1), (799, 0)] {
        let records = vec![Record::new(0, fixture("palette.png"))];
        let mut dataset = Dataset::new("one", Vec::new(), records).unwrap();
        dataset.inspect_images(Depth::Headers, limit);
        assert_eq!(dataset.len(), usable);
    }
}

#[test]
fn drawing_marks_the_edges_and_survives_any_box() {
    let mut image = Image::filled(Size::new(100, 60), [0; 3]).unwrap();
    let categories = [Category { id: 7, name: "é猫".into() }];
    let found = |bbox, class| Detection::new(bbox, class, 0.5);
    draw::detections(&mut image, &[found(BBox::new(10.0, 20.0, 50.0, 50.0), 0)], &categories);
    assert_ne!(pixel(&image, 10, 35), [0; 3]);
    assert_ne!(pixel(&image, 10, 10), [0; 3], "the label's plate");
    assert_eq!(pixel(&image, 30, 35), [0; 3]);
    let wild = [BBox::new(-1e30, f32::NAN, 1e30, 5.0), BBox::new(90.0, 70.0, 10.0, 0.0)];
    draw::detections(&mut image, &wild.map(|bbox| found(bbox, 99)), &categories);
    assert_eq!(draw::sheet(&vec![image; 3], 2).unwrap().size(), Size::new(212, 132));
}

#[test]
fn a_generated_image_survives_a_box_beyond_its_frame() {
    let mut record = Shapes::default().open().unwrap().records()[0].clone();
    for bbox in [[100.0, 100.0, 90.0, 90.0], [200.0, 0.0, 9.0, 9.0], [50.0, 0.0, -9.0, 9.0]] {
        record.annotations[0].bbox = bbox;
        assert_eq!(record.image().unwrap().size(), Size::new(128, 128));
    }
}

#[test]
fn a_palette_of_an_impossible_length_is_named() {
    let decode = |palette_bytes: usize| {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, 1, 1);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(vec![9; palette_bytes]);
        encoder.write_header().unwrap().write_image_data(&[0]).unwrap();
        Image::decode(&file).map_err(|error| error.to_string())
    };
    assert_eq!(pixel(&decode(768).unwrap(), 0, 0), [9; 3]);
    assert!(decode(7).unwrap_err().contains("its palette has 7 bytes"));
    assert!(decode(771).unwrap_err().contains("damaged"));
}
