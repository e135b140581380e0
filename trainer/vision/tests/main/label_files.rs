//! What single LabelMe, CVAT, CSV and YOLO files mean.

use railkit_vision::dataset::{Layout, ProblemKind, Split};
use railkit_vision::{Dataset, Result, Size};

use crate::folder::boxes;
use crate::sketch::{BOX, sketched};

fn read(others: &str, name: &str, content: impl AsRef<[u8]>) -> Result<Dataset> {
    let folder = sketched(others);
    folder.write(name, content);
    Layout::detect(&folder.path(""))?.open(Split::Train)
}

/// The error, or the problems.
fn faults(read: Result<Dataset>) -> String {
    read.map_or_else(
        |error| error.to_string(),
        |dataset| dataset.problems().iter().map(ToString::to_string).collect(),
    )
}

#[test]
fn labelme_shapes_give_the_boxes_around_them() {
    let pixels = "QUJD".repeat(10_000);
    let text = format!(
        r#"{{"imageData": "{pixels}", "imagePath": "a.jpg", "imageWidth": 80, "imageHeight": 40, "shapes": [
        {{"label": "ring", "shape_type": "circle", "points": [[10, 10], [13, 14]]}},
        {{"label": "dog", "group_id": 1, "points": [[1, 2], [5, 2], [3, 6]]}},
        {{"label": "nose", "shape_type": "point", "points": [[3, 3]]}},
        {{"label": "dog", "group_id": 1, "points": [[11, 2], [15, 2], [13, 9]]}}]}}"#
    );
    let dataset = read("a.jpg", "a.json", text).unwrap();
    assert_eq!(
        boxes(&dataset),
        [[("ring", [5.0, 5.0, 10.0, 10.0]), ("dog", [1.0, 2.0, 14.0, 7.0])]]
    );
    assert_eq!(dataset.records()[0].size, Some(Size::new(80, 40)));
    assert_eq!(dataset.problems()[0].kind, ProblemKind::UnusedLabel);
}

#[test]
fn a_labelme_polygon_with_a_missing_coordinate_gives_no_smaller_box() {
    let text = r#"{"shapes": [{"label": "dog", "points": [[null, 2], [5, 2], [3, 6]]}]}"#;
    let found = faults(read("a.jpg", "a.json", text));
    assert!(found.contains("a.json") && found.contains("not a number"), "{found}");
}

#[test]
fn cvat_shapes_give_the_boxes_around_them() {
    let text = r#"<annotations><meta/><image id="0" name="a.jpg" width="40" height="20">
        <box label="dog" xtl="15" ytl="0" xbr="25" ybr="20" rotation="90.00"/>
        <ellipse label="dog" cx="20" cy="10" rx="10" ry="5"/>
        <mask label="dog" rle="0, 200" left="10" top="5" width="20" height="10"/>
        <polygon label="dog" points="10.00,5.00;30.00,5.00;20.00,15.00"/>
        <tag label="day"/></image><image id="1" name="b.jpg"/></annotations>"#;
    let dataset = read("a.jpg b.jpg", "annotations.xml", text).unwrap();
    let found = boxes(&dataset);
    assert_eq!((found[0].len(), found[1].len(), dataset.categories().len()), (4, 0, 1));
    for (_, bbox) in &found[0] {
        assert!(bbox.iter().zip(BOX.1).all(|(a, b)| (a - b).abs() < 1e-9), "{bbox:?}");
    }
}

#[test]
fn tables_as_spreadsheets_save_them() {
    let plain = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,20,dog,10,5,30,15\nb.jpg,40,20,,,,,\n";
    let utf16 = format!("\u{feff}{}", plain.replace(',', "\t"));
    for text in [
        plain.into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
        format!(
            "\u{feff}sep=;\r\n{}",
            plain.replace(',', ";").replace("10", "10,0").replace('\n', "\r\n")
        )
        .into(),
        format!("My boxes,,,,,,,\n\n{plain},,,,,,,\n").into(),
        ",Label,X Min,Y Min,X Max,Y Max,Image\n0, dog ,10,5,30,15,\"a.jpg\"\n1,,,,,,b.jpg".into(),
        "C:\\pics\\a.jpg,10,5,30,15,dog\nb.jpg,,,,,".into(),
    ] {
        let dataset = read("a.jpg b.jpg", "boxes.csv", &text).unwrap();
        assert_eq!(boxes(&dataset), [vec![BOX], vec![]], "{}", text.escape_ascii());
        assert_eq!(dataset.problems(), []);
    }
    for (text, cause) in [
        (plain.replace("10", "ten"), "line 2: \"ten\" is not a number"),
        (plain.replace("10", "ten").replace('\n', "\r\n"), "line 2:"),
        (plain.replace("10", "ten").replace('\n', "\n\n"), "line 3:"),
        (plain.replace("10", "\"1,000\""), "decimals or thousands"),
        ("a.jpg,10,,30,15,dog\nb.jpg,10,5,30,15,dog".to_owned(), "line 1"),
        (plain.replace("10,5,30,15", "0.1,0.1,0.5,0.5"), "shares of the image"),
        ("image,x,y,w,h,class\na.jpg,10,5,20,10,dog".to_owned(), "other columns"),
    ] {
        let found = faults(read("a.jpg b.jpg", "boxes.csv", text));
        assert!(found.contains("boxes.csv") && found.contains(cause), "{found}");
    }
}

#[test]
fn yolo_lines_with_more_than_a_box() {
    for (settings, line) in [
        ("", "0 0.5 0.5 0.5 0.5 7"),
        ("", "0 0.5 0.5 0.5 0.5 0.93"),
        ("", "0 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75 12"),
        ("", "0 0.5 0.5 0.5 0.5 0.1 0.1 2 0 0 0"),
        ("kpt_shape: [2, 2]", "0 0.5 0.5 0.5 0.5 0.1 0.1 0.9 0.9"),
    ] {
        let others = format!("a.jpg | data.yaml = names: [dog]\n{settings}");
        assert_eq!(boxes(&read(&others, "a.txt", line).unwrap()), [[BOX]], "{line}");
    }
}

#[test]
fn a_coco_file_is_recognised_however_late_its_images_come() {
    let folder = sketched("a.jpg | boxes.json < a.jpg");
    let text = std::fs::read_to_string(folder.path("boxes.json")).unwrap();
    let text = text.replacen('{', &format!("{{\"info\": \"{}\",", "x".repeat(2 << 20)), 1);
    assert_eq!(boxes(&read("a.jpg", "boxes.json", text).unwrap()), [[BOX]]);
}

#[test]
fn errors_quote_only_the_start_of_a_huge_line() {
    let huge = "QUJD".repeat(100_000);
    for (others, name, text) in [
        ("a.jpg b.jpg b.txt | classes.txt = dog", "a.txt", huge.clone()),
        ("a.jpg | data.yaml = train: list.txt\nnc: 1", "list.txt", huge.clone()),
        ("a.jpg", "data.yaml", format!("nc: {huge}")),
        ("a.jpg", "a.json", format!(r#"{{"shapes": ["{huge}"], "imagePath": ""}}"#)),
        ("a.jpg", "a.xml", format!("<annotation><filename>{huge}</filename></annotation>")),
        ("a.jpg", "a.csv", format!("a.jpg,1,1,5,5,dog\n{huge},1,1,5,5,dog")),
    ] {
        let found = faults(read(others, name, text));
        assert!(found.contains(name) && found.len() < 2000, "{name}: {found:.300}");
    }
}
