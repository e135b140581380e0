//! LabelMe: one JSON file of shapes for each image.

use std::collections::HashMap;

use serde::Deserialize;

use super::labelled::{Labels, box_around, outlined};
use super::sidecars::SidecarFormat;
use crate::dataset::files::quoted;
use crate::dataset::scan::FileKind;
use crate::dataset::{Annotation, LabelFormat, Number};

pub const FORMAT: SidecarFormat = SidecarFormat {
    format: LabelFormat::LabelMe,
    kind: FileKind::LabelMe,
    extension: "json",
    parse,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a LabelMe file: an object with `shapes`")]
struct File {
    shapes: Vec<Shape>,
    image_path: Option<String>,
    image_width: Option<Number>,
    image_height: Option<Number>,
}

#[derive(Deserialize)]
struct Shape {
    label: String,
    points: Vec<[Number; 2]>,
    shape_type: Option<String>,
    group_id: Option<serde_json::Value>,
    /// X-AnyLabeling adds this.
    difficult: Option<bool>,
}

fn parse(text: &str) -> Result<Labels, String> {
    let file: File = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let mut labels = Labels::of_image(file.image_path.as_deref().unwrap_or_default())?;
    labels.set_size(file.image_width.map(|side| side.0), file.image_height.map(|side| side.0));
    let mut groups = HashMap::new();
    for (number, shape) in file.shapes.iter().enumerate() {
        let points: Vec<_> = shape.points.iter().map(|point| point.map(|v| v.0)).collect();
        let kind = shape.shape_type.as_deref().unwrap_or("polygon");
        if shape.label.trim().is_empty() {
            return Err(format!("shapes[{number}] has no `label`"));
        }
        if !points.as_flattened().iter().all(|coordinate| coordinate.is_finite()) {
            return Err(format!("shapes[{number}] has a coordinate that is not a number"));
        }
        let mut object = match (kind, points.as_slice()) {
            ("point" | "points" | "line" | "linestrip", _) => {
                labels.skip_shape(kind, &shape.label);
                continue;
            }
            // LabelMe's own name for a region that is no object.
            _ if shape.label == "__ignore__" => continue,
            // The centre, and a point on the rim.
            ("circle", &[[x, y], [rim_x, rim_y]]) => {
                let radius = (rim_x - x).hypot(rim_y - y);
                box_around(&[[x - radius, y - radius], [x + radius, y + radius]])
            }
            ("rectangle" | "mask", [_, _, ..]) => box_around(&points),
            ("polygon" | "rotation" | "oriented_rectangle", [_, _, ..]) => outlined(&points),
            _ => {
                let (kind, count) = (quoted(kind), points.len());
                return Err(format!(
                    "shapes[{number}] is a {kind} of {count} points, which gives no box"
                ));
            }
        };
        object.difficult = shape.difficult.unwrap_or(false);
        // Polygons of one label and group are the visible pieces of one object.
        let group = shape.group_id.as_ref().filter(|_| kind == "polygon");
        let next = labels.objects.len();
        match group.map(|id| *groups.entry((&shape.label, id.to_string())).or_insert(next)) {
            Some(first) if first != next => join(&mut labels.objects[first].1, object),
            _ => labels.add(&shape.label, object),
        }
    }
    Ok(labels)
}

fn join(whole: &mut Annotation, mut piece: Annotation) {
    let corners = [whole.bbox, piece.bbox].map(|[x, y, w, h]| [[x, y], [x + w, y + h]]);
    let around = box_around(corners.as_flattened());
    (whole.bbox, whole.area) = (around.bbox, around.area);
    whole.polygons.append(&mut piece.polygons);
}
