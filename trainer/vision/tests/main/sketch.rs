//! Data folders from a line of file names, and what is read from them as a line of text.

use std::path::Path;

use railkit_vision::dataset::{LabelFormat, Layout, Split};

use crate::folder::{Folder, boxes};

/// The one box that generated labels give each 40x20 image.
pub const BOX: (&str, [f64; 4]) = ("dog", [10.0, 5.0, 20.0, 10.0]);

/// Writes the files that `sketch` lists between `|`.
///
/// `name = text` gives the content, and `name < a.jpg b.jpg` labels those images with [`BOX`].
/// A bare name is an image, or the labels of its namesake.
pub fn sketched(sketch: &str) -> Folder {
    let folder = Folder::new();
    for entry in sketch.split('|').map(str::trim) {
        if let Some((name, text)) = entry.split_once(" =") {
            folder.write(name, text.trim_start());
        } else if let Some((name, images)) = entry.split_once(" <") {
            folder.write(name, table(name, &images.split_whitespace().collect::<Vec<_>>()));
        } else {
            entry.split(' ').for_each(|name| write_default(&folder, name));
        }
    }
    folder
}

fn write_default(folder: &Folder, name: &str) {
    let stem = Path::new(name).file_stem().unwrap().to_str().unwrap();
    let text = match name.rsplit('.').next().unwrap() {
        "txt" => "0 0.5 0.5 0.5 0.5".to_owned(),
        "xml" => voc("dog", 10),
        "json" => format!(
            r#"{{"shapes": [{{"label": "dog", "points": [[30, 15], [10, 5]], "shape_type": "rectangle"}}],
            "imagePath": "..\\{stem}.jpg"}}"#
        ),
        "jpg" | "png" => return folder.images(&[name]),
        _ => "\0\0\0\x18ftypheic".to_owned(),
    };
    folder.write(name, text);
}

pub fn voc(class: &str, xmin: u32) -> String {
    format!(
        "<annotation><object><name>{class}</name><bndbox><xmin>{xmin}</xmin><ymin>5</ymin>\
        <xmax>30</xmax><ymax>15</ymax></bndbox></object></annotation>"
    )
}

fn table(name: &str, images: &[&str]) -> String {
    let each = |separator: &str, row: &dyn Fn(usize, &str) -> String| {
        let rows: Vec<_> = images.iter().enumerate().map(|(id, image)| row(id, image)).collect();
        rows.join(separator)
    };
    match name.rsplit('.').next().unwrap() {
        "csv" => each("\n", &|_, image| format!("{image},10,5,30,15,dog")),
        "xml" => {
            let shape = r#"<box label="dog" xtl="10" ytl="5" xbr="30" ybr="15"/>"#;
            let image = |_, image: &str| {
                let (subset, image) = image.split_once(':').unwrap_or(("", image));
                format!(r#"<image name="{image}" subset="{subset}">{shape}</image>"#)
            };
            format!("<annotations>{}</annotations>", each("", &image))
        }
        _ => format!(
            r#"{{"images": [{}], "annotations": [{}], "categories": [{{"id": 1, "name": "dog"}}]}}"#,
            each(",", &|id, image| format!(r#"{{"id": {id}, "file_name": "{image}"}}"#)),
            each(",", &|id, _| {
                format!(r#"{{"image_id": {id}, "category_id": 1, "bbox": [10, 5, 20, 10]}}"#)
            }),
        ),
    }
}

/// Each split's images, then the fatal problems; or the error. An image without [`BOX`] says what it has.
pub fn summary(folder: &Folder, path: &str, format: Option<LabelFormat>) -> String {
    let root = folder.path("").display().to_string();
    let layout = match Layout::detect_as(&folder.path(path), format) {
        Ok(layout) => layout,
        Err(error) => return format!("error: {error}").replace(&root, ""),
    };
    let (mut text, mut fatal) = (layout.format().to_string(), Vec::new());
    for split in Split::ALL.into_iter().filter(|&split| layout.has(split)) {
        let dataset = layout.open(split).unwrap();
        text += &format!(" {split}:");
        for (record, boxes) in dataset.records().iter().zip(boxes(&dataset)) {
            text += &format!(" {}", record.path.display());
            match record.class {
                Some(class) => text += &format!("={}", dataset.categories()[class].name),
                None if boxes != [BOX] => text += &format!("={boxes:?}"),
                None => {}
            }
            if !record.path.exists() {
                text += "?";
            }
        }
        fatal.extend(dataset.problems().into_iter().filter(|problem| problem.kind.is_fatal()));
    }
    fatal.sort();
    fatal.dedup();
    fatal.iter().for_each(|problem| text += &format!(" !{}", problem.path.display()));
    text.replace(&root, "")
}

/// Checks every pair of a sketch and its summary. Of an error, the pieces between `..` must occur.
pub fn assert_read(cases: &[(&str, &str)]) {
    let mut wrong = String::new();
    for (sketch, wanted) in cases {
        let found = summary(&sketched(sketch), "", None);
        let is_right = match wanted.starts_with("error") {
            true => wanted.split("..").all(|piece| found.contains(piece)),
            false => found == *wanted,
        };
        if !is_right {
            wrong += &format!("\n{sketch}\n  wanted {wanted}\n  found  {found}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
