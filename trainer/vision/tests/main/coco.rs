//! COCO files as exporters write them.

use railkit_vision::dataset::{Coco, Depth, OnBadFile, ProblemKind::*, Shapes};
use railkit_vision::{BBox, Category, Dataset, MAX_PIXELS, Size};
use serde_json::{Value, json};

use crate::folder::{Folder, boxes, problems};

fn open(folder: &Folder, file: &Value) -> railkit_vision::Result<Dataset> {
    Coco::new(folder.write("labels.json", format!("\u{feff}{file:#}").replace('\n', "\r\n"))).open()
}

fn classes(pairs: &[(i64, &str)]) -> Vec<Category> {
    pairs.iter().map(|&(id, name)| Category { id, name: name.into() }).collect()
}

#[test]
fn odd_ids_numbers_and_names_give_the_clean_result() {
    let folder = Folder::new();
    folder.images(&[
        "images/día 1/a.jpg",
        "images/B.JPG",
        "images/cafe\u{301}.jpg",
        "images/d.jpg",
    ]);
    let dataset = open(&folder, &json!({
        "categories": classes(&[(90, " c "), (1, "a\u{301}"), (5, "b")]),
        "images": [
            {"id": 0, "file_name": "día 1\\a.jpg", "width": 40, "height": 20},
            {"id": "7", "file_name": "b.jpg", "width": "40", "height": 20.0},
            {"id": 9007199254740993_i64, "file_name": "café.jpg"},
            {"id": 3.0, "file_name": "C:\\Users\\me\\d.jpg", "width": null, "height": null},
        ],
        "annotations": [
            {"id": 0, "image_id": 0, "category_id": 90, "bbox": [1, 2, 3.5, "4"], "iscrowd": false},
            {"image_id": 7, "category_id": "5", "bbox": [0, 0, 40, 20], "iscrowd": 1, "area": 9},
        ],
    }))
    .unwrap();
    assert_eq!(dataset.categories(), classes(&[(1, "á"), (5, "b"), (90, "c")]));
    let ids: Vec<_> = dataset.records().iter().map(|record| record.id).collect();
    assert_eq!(ids, [0, 7, 9007199254740993, 3]);
    assert_eq!(
        boxes(&dataset),
        [vec![("c", [1.0, 2.0, 3.5, 4.0])], vec![("b", [0.0, 0.0, 40.0, 20.0])], vec![], vec![]]
    );
    let [plain, crowd] = [0, 1].map(|image| &dataset.records()[image].annotations[0]);
    assert_eq!((plain.area, plain.crowd, crowd.area, crowd.crowd), (14.0, false, 9.0, true));
    assert_eq!(problems(&dataset), []);
}

#[test]
fn every_fault_is_counted_and_only_bad_files_stop_a_run() {
    let folder = Folder::new();
    folder.images(&["a.jpg", "b.jpg"]);
    let object =
        |image, category, bbox| json!({"image_id": image, "category_id": category, "bbox": bbox});
    let mut dataset = open(&folder, &json!({
        "categories": classes(&[(0, "cat"), (1, "Cat")]),
        "images": [
            {"id": 1, "file_name": "a.jpg"},
            {"id": 2, "file_name": "b.jpg", "width": 80, "height": 40},
            {"id": 3, "file_name": "gone.jpg"},
        ],
        "annotations": [
            object(1, 0, json!([5, 5, 0, 0])), object(1, 0, json!([30, 5, 20, 5])), object(1, 0, json!([50, 5, 5, 5])),
            object(2, 1, json!([1, 1, 5, 5])), object(2, 1, json!([1, 1, 5, 5])),
            object(9, 0, json!([1, 1, 5, 5])), object(1, 9, json!([1, 1, 5, 5])), object(1, 0, json!([])),
        ],
    }))
    .unwrap();
    let kinds: Vec<_> = problems(&dataset).into_iter().map(|(_, kind)| kind).collect();
    assert_eq!(
        kinds,
        [
            EmptyBox,
            OutOfFrame,
            OutOfFrame,
            RepeatedBox,
            WrongSize,
            BadImage,
            UnusedLabel,
            UnusedLabel,
            UnusedLabel,
            SimilarClasses
        ]
    );
    let trained = dataset.records()[0].target(Size::new(40, 20)).objects;
    assert_eq!(
        trained.iter().map(|o| o.bbox).collect::<Vec<_>>(),
        [BBox::new(30.0, 5.0, 40.0, 10.0)]
    );

    dataset.inspect_images(Depth::Headers, MAX_PIXELS);
    assert!(dataset.report_problems(OnBadFile::Stop).unwrap_err().to_string().contains("gone.jpg"));
    dataset.report_problems(OnBadFile::Skip).unwrap();
    assert_eq!(dataset.len(), 2);
}

#[test]
fn a_file_that_cannot_mean_one_thing_is_refused() {
    let folder = Folder::new();
    let boxed = |bbox| json!({"images": [{"id": 1}], "categories": [], "annotations": [{"image_id": 1, "category_id": 1, "bbox": bbox}]});
    for (file, cause) in [
        (json!({"images": [{"id": 1}, {"id": 1}], "categories": []}), "image id 1 is used twice"),
        (
            json!({"images": [], "categories": [{"id": 2}, {"id": 2}]}),
            "category id 2 is used twice",
        ),
        (json!({"images": [{"id": 1.5}], "categories": []}), "neither a whole number"),
        (json!({"images": []}), "`categories`"),
        (boxed(json!(["1,5", 0, 1, 1])), "comma"),
    ] {
        let message = open(&folder, &file).unwrap_err().to_string();
        assert!(message.contains("labels.json") && message.contains(cause), "{message}");
    }
}

#[test]
fn classes_are_matched_by_name_and_keep_their_own_ids() {
    let object = |category| json!({"image_id": 1, "category_id": category, "bbox": [0, 0, 1, 1]});
    let mut dataset = open(
        &Folder::new(),
        &json!({
            "categories": classes(&[(1, "dog"), (2, "owl")]),
            "images": [{"id": 1}],
            "annotations": [object(1), object(2)],
        }),
    )
    .unwrap();
    let other = dataset.clone();
    assert_eq!(dataset.align_classes(&classes(&[(1, "cat"), (2, "dog")])), classes(&[(2, "owl")]));
    assert_eq!(dataset.categories(), classes(&[(3, "cat"), (1, "dog"), (2, "owl")]));
    dataset.append(other);
    assert_eq!(dataset.records().iter().map(|record| record.id).collect::<Vec<_>>(), [1, 2]);
    assert_eq!(
        boxes(&dataset),
        vec![[("dog", [0.0, 0.0, 1.0, 1.0]), ("owl", [0.0, 0.0, 1.0, 1.0])]; 2]
    );
}

#[test]
fn written_shapes_read_back_the_same() {
    let (folder, mut shapes) = (Folder::new(), Shapes::default());
    (shapes.images, shapes.width, shapes.height, shapes.object_size) = (6, 90, 30, [0.01, 1.0]);
    shapes.write(&folder.path(""), "val").unwrap();
    let (made, read) = (shapes.open().unwrap(), Coco::new(folder.path("val.json")).open().unwrap());
    assert_eq!(boxes(&made), boxes(&read));
    assert_eq!(made.records()[5].image().unwrap(), read.records()[5].image().unwrap());
    assert_eq!(problems(&read), []);
    shapes.seed = 1;
    assert_ne!(boxes(&made), boxes(&shapes.open().unwrap()));
}
