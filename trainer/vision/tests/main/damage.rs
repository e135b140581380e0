//! Files damaged at seeded random places give an error or usable data, and never a panic.

use railkit_sampler::Key;
use railkit_vision::dataset::{Coco, Voc, Yolo};
use railkit_vision::eval::{BoxScores, ResultRow};
use railkit_vision::{BBox, Dataset, Image, Size};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::folder::Folder;
use crate::layouts::COCO;
use crate::voc::xml;

const SPLICES: [&[u8]; 9] =
    [b"", b"-", b"e38", b"e308", b"0", b" ", b"\n", b"\xff", "é".as_bytes()];

fn damaged(whole: &[u8], round: u64) -> Vec<u8> {
    let (mut rng, mut bytes) = (Key::new(round).rng(), whole.to_vec());
    let at = rng.random_range(0..bytes.len());
    let splice = SPLICES.choose(&mut rng).unwrap().iter().copied();
    bytes.splice(at..at + usize::from(rng.random::<bool>()), splice);
    bytes
}

#[test]
fn label_files() {
    let folder = Folder::new();
    folder.images(&["a.jpg"]);
    let (coco, voc) = (Coco::new(folder.path("a.json")), Voc::new(folder.path("")));
    let yolo = Yolo::new(vec![folder.path("")], vec!["dog".into()]);
    let formats: [(_, _, &dyn Fn() -> railkit_vision::Result<Dataset>); 3] = [
        ("a.json", COCO.to_owned(), &|| coco.open()),
        ("a.xml", xml("a.jpg", "dog", "1"), &|| voc.open()),
        ("a.txt", "0 0.5 0.5 0.2 0.2\n0 0 0 1 0 1 1".to_owned(), &|| yolo.open()),
    ];
    let (frame, mut usable) = (Size::new(40, 20), 0);
    for (name, whole, open) in formats {
        for round in 0..300 {
            folder.write(name, damaged(whole.as_bytes(), round));
            let Ok(dataset) = open() else { continue };
            dataset.problems();
            for record in dataset.records() {
                for object in record.target(frame).objects {
                    assert!(
                        object.bbox.area() > 0.0
                            && object.bbox.clamp_to(BBox::from(frame)) == object.bbox
                    );
                    usable += 1;
                }
                let found = record.annotations.iter().map(|object| {
                    let category_id = dataset.categories()[object.class].id;
                    ResultRow { image_id: record.id, category_id, bbox: object.bbox, score: 1.0 }
                });
                if let Ok(scores) = BoxScores::new(&dataset, &found.collect::<Vec<_>>()) {
                    assert!((-1.0..=1.0).contains(&scores.stats[0].1));
                }
            }
        }
    }
    assert!(usable > 200, "{usable}");
}

#[test]
fn images() {
    let (folder, mut refused) = (Folder::new(), 0);
    let wholes: [&[u8]; 3] = [
        include_bytes!("../images/exif6.jpg"),
        include_bytes!("../images/progressive.jpg"),
        include_bytes!("../images/palette.png"),
    ];
    for (whole, round) in wholes.into_iter().cycle().zip(0..600) {
        if let Err(error) = Image::open(folder.write("a.jpg", damaged(whole, round))) {
            assert!(error.to_string().contains("a.jpg"));
            refused += 1;
        }
    }
    assert!(refused > 100, "{refused}");
}
