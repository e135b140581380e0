//! COCO files that depart from the format, as tools and converters write them.

use railkit_vision::Dataset;
use railkit_vision::dataset::{Coco, OnBadFile};
use railkit_vision::eval::{ResultRow, named_rows};
use serde_json::{Value, json};

use crate::folder::{Folder, boxes};

/// A file with one image of 100x50 and one class, whose annotations have these further keys.
fn file(annotations: impl IntoIterator<Item = Value>) -> Value {
    let complete = |mut annotation: Value| {
        annotation["image_id"] = json!(1);
        annotation["category_id"] = json!(1);
        annotation
    };
    json!({
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 50}],
        "annotations": annotations.into_iter().map(complete).collect::<Vec<_>>(),
        "categories": [{"id": 1, "name": "bolt"}],
    })
}

fn open(text: impl ToString) -> Result<Dataset, String> {
    let folder = Folder::new();
    let dataset = Coco::new(folder.write("labels.json", text.to_string())).open();
    let usable = dataset.and_then(|set| set.report_problems(OnBadFile::Stop).map(|()| set));
    usable.map_err(|error| error.to_string())
}

fn read(text: impl ToString) -> Vec<[f64; 4]> {
    let rounded = |(_, bbox): (&str, [f64; 4])| bbox.map(|number| (number * 1e6).round() / 1e6);
    boxes(&open(text).unwrap()).concat().into_iter().map(rounded).collect()
}

fn assert_refused(text: impl ToString, cause: &str) {
    let message = open(text).unwrap_err();
    assert!(message.contains("labels.json") && message.contains(cause), "{message}");
}

const BOX: [f64; 4] = [10.0, 20.0, 30.0, 10.0];

#[test]
fn maps_stand_for_lists() {
    let object = json!({"image_id": "x", "category_id": 1, "bbox": BOX});
    for annotations in [json!({"7": object}), json!({"x": [object]})] {
        for categories in [json!({"1": "bolt"}), json!({"bolt": 1}), json!({"1": {"name": "bolt"}})]
        {
            let images = json!({"x": {"file_name": "a.jpg"}});
            let file =
                json!({"images": images, "annotations": annotations, "categories": categories});
            assert_eq!(boxes(&open(file).unwrap()), [[("bolt", BOX)]]);
        }
    }
    assert_eq!(
        read(file([json!({"bbox": {"xmin": 10, "ymin": 20, "xmax": 40, "ymax": 30}})])),
        [BOX]
    );
    assert_refused(file([json!({"bbox": {"x": 1, "y": 2, "width": 3, "height": 4}})]), "`bbox`");
}

#[test]
fn a_text_id_depends_on_its_text_alone() {
    let ids = |names: &[&str]| {
        let images: Vec<_> = names.iter().map(|name| json!({"id": name})).collect();
        let dataset = open(json!({"images": images, "categories": []})).unwrap();
        dataset.records().iter().map(|record| record.id).collect::<Vec<_>>()
    };
    assert_eq!(ids(&["cam1_a", "007", "cam1_b"])[1..], [7, ids(&["cam1_b"])[0]]);
}

#[test]
fn results_have_text_ids_as_the_labels_do() {
    let images = json!([{"id": "cam1_a"}, {"id": "007"}, {"id": 8}]);
    let dataset = open(json!({"images": images, "categories": []})).unwrap();
    let row = |id| ResultRow { image_id: id, category_id: 1, bbox: BOX, score: 1.0 };
    let rows: Vec<_> = dataset.records().iter().map(|record| row(record.id)).collect();
    let written = json!(named_rows(&dataset, &rows));
    assert_eq!(json!([0, 1, 2].map(|row| &written[row]["image_id"])), json!(["cam1_a", "007", 8]));
    let file = Folder::new();
    assert_eq!(ResultRow::read_all(&file.write("rows.json", written.to_string())).unwrap(), rows);
}

#[test]
fn nan_is_harmless_unless_it_is_in_a_box() {
    let python =
        |value: Value| value.to_string().replace("\"nan\"", "NaN").replace("\"-inf\"", "-Infinity");
    let mut harmless =
        file([json!({"bbox": BOX, "area": "nan", "iscrowd": "nan", "depth": "-inf"})]);
    harmless["categories"][0]["name"] = json!("a \"NaN\\");
    let dataset = open(python(harmless)).unwrap();
    assert_eq!(boxes(&dataset), [[("a \"NaN\\", BOX)]]);
    let object = &dataset.records()[0].annotations[0];
    assert_eq!((object.area, object.crowd), (300.0, false));

    for (bbox, cause) in [
        (json!(["nan", 1, 2, 3]), "annotations[1] has NaN"),
        (json!([1, null, 2, 3]), "annotations[1] has NaN"),
        (json!([1, 1, "-inf", 3]), "annotations[1] has -inf"),
        (json!([1, 1, 2, 3, 45]), "5 numbers"),
    ] {
        assert_refused(python(file([json!({"bbox": BOX}), json!({"bbox": bbox})])), cause);
    }
}

#[test]
fn an_outline_gives_the_box_that_is_missing() {
    let polygon = [10, 20, 40, 20, 25, 30];
    let outlines = [
        json!({"segmentation": [polygon]}),
        json!({"segmentation": polygon, "bbox": []}),
        json!({"segmentation": [[10, 20, 11, 21, 12, 20], [39, 29, 40, 30, 38, 30]], "bbox": [0, 0, 0, 0]}),
        json!({"segmentation": [[[10, 20], [40, 20], [25, 30]]], "bbox": null}),
    ];
    assert_eq!(read(file(outlines)), [BOX; 4]);
    // Two columns of two pixels in a mask of 4x4; the text is what pycocotools makes of the runs.
    let masks = [json!([5, 2, 2, 2, 5]), json!("52203")];
    let masks = masks.map(|counts| json!({"segmentation": {"size": [4, 4], "counts": counts}}));
    assert_eq!(read(file(masks)), [[1.0, 1.0, 2.0, 2.0]; 2]);
    assert_refused(file([json!({"keypoints": [1, 2, 2]})]), "no annotation gives a box");
}

#[test]
fn corners_are_read_where_the_file_proves_them_and_else_refused() {
    let corners = [10, 20, 40, 30];
    for proof in
        [json!({"area": 300}), json!({"segmentation": [[10, 20, 40, 30]]}), json!({"bbox_mode": 0})]
    {
        let mut object = proof;
        object["bbox"] = json!(corners);
        assert_eq!(read(file([object])), [BOX]);
    }
    assert_eq!(read(file([json!({"bbox": corners, "area": 1200})])), [[10.0, 20.0, 40.0, 30.0]]);

    let mut unproven = file(vec![json!({"bbox": [60, 30, 90, 40]}); 6]);
    assert_refused(&unproven, "corners");
    unproven["bbox_format"] = json!("xyxy");
    assert_eq!(read(&unproven)[0], [60.0, 30.0, 30.0, 10.0]);
    unproven["bbox_format"] = json!("xywh");
    assert_eq!(read(&unproven)[0], [60.0, 30.0, 90.0, 40.0]);
    assert_refused(file(vec![json!({"bbox": [85, 25, 30, 10]}); 6]), "centres");
}

#[test]
fn shares_are_scaled_where_one_reading_fits() {
    let shares = |all: &[[f64; 4]]| file(all.iter().map(|bbox| json!({"bbox": bbox})));
    assert_eq!(read(shares(&[[0.1, 0.4, 0.3, 0.2]])), [BOX]);
    assert_eq!(read(shares(&[[0.9, 0.5, 0.2, 0.2]])), [[80.0, 20.0, 20.0, 10.0]]);
    assert_eq!(read(shares(&[[0.7, 0.2, 0.9, 0.4]])), [[70.0, 10.0, 20.0, 10.0]]);
    let mut open_to_doubt = shares(&[[0.25, 0.5, 0.3, 0.2]]);
    assert_refused(&open_to_doubt, "shares of the image");
    open_to_doubt["bbox_format"] = json!("cxcywh");
    assert_eq!(read(open_to_doubt), [BOX]);
    assert_refused(shares(&[[0.5; 4], [0.5; 4], [0.5; 4], BOX]), "write all in pixels");
}

#[test]
fn masks_that_are_flagged_as_crowds_are_objects() {
    let crowds = |objects: &[&Value]| {
        let dataset = open(file(objects.iter().copied().cloned())).unwrap();
        dataset.records()[0].annotations.iter().map(|object| object.crowd).collect::<Vec<_>>()
    };
    let (plain, mask) = (json!({"bbox": BOX}), json!({"size": [50, 100], "counts": [5000]}));
    let crowd = json!({"bbox": BOX, "iscrowd": 1, "segmentation": mask});
    let mut from_cvat = crowd.clone();
    from_cvat["attributes"] = json!({"occluded": false});
    assert_eq!(crowds(&[&crowd, &crowd]), [false, false]);
    assert_eq!(crowds(&[&plain, &crowd, &from_cvat]), [false, true, false]);
}

#[test]
fn cvats_rotated_box_is_enclosed() {
    let turned = json!({"bbox": BOX, "segmentation": [], "attributes": {"occluded": false, "rotation": 90.0}});
    assert_eq!(read(file([turned])), [[20.0, 10.0, 10.0, 30.0]]);
}

#[test]
fn annotations_that_count_classes_otherwise_than_their_list_are_refused() {
    let mut shifted = file([json!({"bbox": BOX}), json!({"bbox": BOX})]);
    shifted["categories"] = json!([{"id": 1, "name": "bolt"}, {"id": 2, "name": "nut"}]);
    shifted["annotations"][0]["category_id"] = json!(0);
    assert_refused(shifted, "`category_id` 0");
}

#[test]
fn label_studios_urls_and_repeated_entries_name_one_file() {
    let folder = Folder::new();
    folder.images(&["images/my cat.jpg"]);
    let image = json!({"id": 1, "file_name": "/data/local-files/?d=my%20cat.jpg"});
    let labels = json!({"images": [image, image], "categories": []});
    let dataset = Coco::new(folder.write("result.json", labels.to_string())).open().unwrap();
    let paths: Vec<_> = dataset.records().iter().map(|record| record.path.clone()).collect();
    assert_eq!(paths, [folder.path("images/my cat.jpg")]);
}
