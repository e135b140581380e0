//! "CVAT for images": one XML file with the shapes of all images.

use roxmltree::{Document, Node};

use super::labelled::{Labels, box_around, outlined};
use super::multi_image::Table;
use crate::dataset::Annotation;
use crate::dataset::files::{parse_number, quoted};

pub fn parse(text: &str) -> Result<Table, String> {
    let document = Document::parse(text.trim_start()).map_err(|e| format!("bad XML: {e}"))?;
    let root = document.root_element();
    if !root.has_tag_name("annotations") {
        return Err(format!("starts with <{}>, not with <annotations>", root.tag_name().name()));
    }
    let named = |node: Node| {
        let name = quoted(node.attribute("name").unwrap_or_default());
        image(node).map_err(|cause| format!("image {name}: {cause}"))
    };
    Ok(root.children().filter(|node| node.has_tag_name("image")).map(named).collect())
}

fn image(node: Node) -> Result<Labels, String> {
    let mut labels = Labels::of_image(node.attribute("name").ok_or("has no `name`")?)?;
    labels.subset = node.attribute("subset").unwrap_or_default().to_owned();
    labels.set_size(number(node, "width").ok(), number(node, "height").ok());
    for shape in node.children().filter(Node::is_element) {
        let (kind, class) = (shape.tag_name().name(), shape.attribute("label"));
        match (object(shape).map_err(|cause| format!("a <{kind}> {cause}"))?, class) {
            (Some(object), Some(class)) => labels.add(class, object),
            (Some(_), None) => return Err(format!("a <{kind}> has no `label`")),
            (None, class) => labels.skip_shape(kind, class.unwrap_or_default()),
        }
    }
    Ok(labels)
}

/// The upright box around a shape that has an area.
fn object(shape: Node) -> Result<Option<Annotation>, String> {
    let four = |keys: [&str; 4]| {
        let [a, b, c, d] = keys.map(|key| number(shape, key));
        Ok::<_, String>([a?, b?, c?, d?])
    };
    // In degrees, about the centre.
    let rotation = if shape.has_attribute("rotation") { number(shape, "rotation")? } else { 0.0 };
    let (sin, cos) = rotation.to_radians().sin_cos();
    let about =
        |[x, y]: [f64; 2], [dx, dy]: [f64; 2]| box_around(&[[x - dx, y - dy], [x + dx, y + dy]]);
    Ok(Some(match shape.tag_name().name() {
        "box" => {
            let [x0, y0, x1, y1] = four(["xtl", "ytl", "xbr", "ybr"])?;
            let (a, b) = ((x1 - x0) / 2.0, (y1 - y0) / 2.0);
            let reach = [(a * cos).abs() + (b * sin).abs(), (a * sin).abs() + (b * cos).abs()];
            match rotation {
                0.0 => box_around(&[[x0, y0], [x1, y1]]),
                _ => about([x0 + a, y0 + b], reach),
            }
        }
        "ellipse" => {
            let [x, y, a, b] = four(["cx", "cy", "rx", "ry"])?;
            about([x, y], [(a * cos).hypot(b * sin), (a * sin).hypot(b * cos)])
        }
        "mask" => Annotation::new(four(["left", "top", "width", "height"])?, 0),
        "polygon" => {
            let point = |text: &str| {
                let (x, y) = text.split_once(',').ok_or("has `points` that are not x,y;x,y")?;
                Ok([parse_number(x.trim())?, parse_number(y.trim())?])
            };
            let points = shape.attribute("points").ok_or("has no `points`")?.split(';');
            outlined(&points.map(point).collect::<Result<Vec<_>, String>>()?)
        }
        _ => return Ok(None),
    }))
}

fn number(node: Node, key: &str) -> Result<f64, String> {
    let text = node.attribute(key).ok_or_else(|| format!("has no `{key}`"))?;
    parse_number(text.trim()).map_err(|cause| format!("has a bad `{key}`: {cause}"))
}
