//! Boxes on images that EXIF turns, or that have another size than their labels give.

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use railkit_sampler::{BatchSize, Settings};
use railkit_vision::dataset::{Annotation, Depth, Exif, ProblemKind, Record, inspect_together};
use railkit_vision::{BBox, Category, Dataset, Loading, MAX_PIXELS, Pipeline, Size};

use crate::folder::Folder;
use crate::images::pixel;

/// An EXIF orientation, the labelled width and height (zeros for none), and a box.
type Photo = (u8, [u32; 2], [f64; 4]);

const CORNER: [f64; 4] = [2.0, 2.0, 8.0, 8.0];
const STORED: [u32; 2] = [40, 20];
const TURNED: [u32; 2] = [20, 40];

/// Splits of images that are stored as 40x20, with a white first pixel.
fn inspected(folder: &Folder, splits: &[&[Photo]], exif: Exif) -> Vec<Dataset> {
    let record = |(&(orientation, [width, height], bbox), id): (&Photo, i64)| {
        let (mut file, mut pixels) = (Vec::new(), [0; 800]);
        pixels[0] = 255;
        let mut encoder = PngEncoder::new(&mut file);
        let tag =
            [&b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"[..], &[orientation], &[0; 6]];
        encoder.set_exif_metadata(tag.concat()).unwrap();
        encoder.write_image(&pixels, 40, 20, ExtendedColorType::L8).unwrap();
        let mut record = Record::new(id, folder.write(&format!("{orientation}.png"), file));
        record.size = Some(Size::new(width, height)).filter(|size| size.area() > 0);
        record.annotations.push(Annotation::new(bbox, 0));
        record
    };
    let split = |photos: &&[Photo]| {
        let records = photos.iter().zip(0..).map(record).collect();
        Dataset::new("photos", vec![Category { id: 1, name: "a".into() }], records).unwrap()
    };
    let mut splits: Vec<_> = splits.iter().map(split).collect();
    inspect_together(&mut splits, Depth::Headers, MAX_PIXELS, exif).unwrap();
    splits
}

fn kinds(dataset: &Dataset) -> Vec<ProblemKind> {
    dataset.problems().iter().map(|problem| problem.kind).collect()
}

#[test]
fn a_quarter_turn_in_one_split_decides_for_a_half_turn_in_another() {
    let folder = Folder::new();
    for (witness, exif, white) in [
        ((6, STORED, CORNER), Exif::Ignore, (0, 0)),
        ((6, [80, 40], CORNER), Exif::Ignore, (0, 0)),
        ((8, TURNED, CORNER), Exif::Apply, (39, 19)),
        ((6, [0, 0], [30.0, 2.0, 8.0, 8.0]), Exif::Ignore, (0, 0)),
    ] {
        let splits = inspected(&folder, &[&[witness], &[(3, STORED, CORNER)]], Exif::Auto);
        let record = &splits[1].records()[0];
        assert_eq!((record.exif(), splits[1].oriented_images()), (Some(exif), 1));
        assert_eq!(pixel(&record.image().unwrap(), white.0, white.1), [255; 3]);
    }
}

#[test]
fn what_no_image_settles_is_refused_until_the_setting_does() {
    let (folder, half) = (Folder::new(), (3, STORED, CORNER));
    let cases: [&[Photo]; 4] = [
        &[half],
        &[half, (6, STORED, CORNER), (8, TURNED, CORNER)],
        &[(6, STORED, [2.0, 30.0, 8.0, 8.0])],
        &[(1, TURNED, CORNER)],
    ];
    for photos in cases {
        let dataset = &inspected(&folder, &[photos], Exif::Auto)[0];
        assert_eq!(
            (kinds(dataset), dataset.len()),
            (vec![ProblemKind::UnclearFrame], photos.len() - 1)
        );
        assert!(dataset.problems()[0].detail.contains("--exif ignore"));
        assert_eq!(inspected(&folder, &[photos], Exif::Ignore)[0].len(), photos.len());
    }
    // The size came from the stored pixels, and the box from the upright ones.
    let dataset = &inspected(&folder, &[cases[2]], Exif::Apply)[0];
    let record = &dataset.records()[0];
    let target = record.target(record.image().unwrap().size());
    assert_eq!(target.objects[0].bbox, BBox::new(2.0, 30.0, 10.0, 38.0));
}

#[test]
fn boxes_follow_a_resized_image_and_detections_return_to_the_labels_pixels() {
    let folder = Folder::new();
    let dataset =
        inspected(&folder, &[&[(1, [80, 80], [40.0, 40.0, 20.0, 40.0])]], Exif::Auto).remove(0);
    assert_eq!(kinds(&dataset), [ProblemKind::WrongSize]);
    assert_eq!(dataset.records()[0].image_size(), Some(Size::new(40, 20)));
    let settings = Settings::new(BatchSize::Total(1));
    let reader = Pipeline::default().reader(dataset, Loading::default(), &settings).unwrap();
    let batch = reader.steps(0..1).next().unwrap().unwrap().data;
    let bbox = batch.targets[0].objects[0].bbox;
    assert_eq!((batch.size, bbox), (Size::new(40, 20), BBox::new(20.0, 10.0, 30.0, 20.0)));
    assert_eq!(batch.images[0].to_original(bbox), BBox::new(40.0, 40.0, 60.0, 80.0));
}

#[test]
fn a_labelled_size_that_the_boxes_contradict_is_corrected() {
    let folder = Folder::new();
    let cases: [&[Photo]; 3] = [
        &[(1, [1, 1], CORNER)],
        &[(1, TURNED, CORNER), (1, TURNED, [30.0, 2.0, 8.0, 8.0])],
        &[(1, [400, 200], CORNER); 10],
    ];
    for photos in cases {
        let dataset = &inspected(&folder, &[photos], Exif::Auto)[0];
        assert_eq!(kinds(dataset), vec![ProblemKind::WrongSize; photos.len()]);
        assert!(dataset.records().iter().all(|record| record.size == Some(Size::new(40, 20))));
    }
}
