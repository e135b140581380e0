//! From an entry of `annotations` to an object with a box.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::entries::AnnotationEntry;
use super::outline::Outline;
use super::{Id, Number};
use crate::BoxFormat;
use crate::dataset::Annotation;

/// The keys under which a `bbox` that is a map leaves no doubt. `x` and `y` may be a corner or the centre.
const BOX_KEYS: [([&str; 4], BoxFormat); 7] = [
    (["xmin", "ymin", "xmax", "ymax"], BoxFormat::Xyxy),
    (["x_min", "y_min", "x_max", "y_max"], BoxFormat::Xyxy),
    (["x1", "y1", "x2", "y2"], BoxFormat::Xyxy),
    (["left", "top", "right", "bottom"], BoxFormat::Xyxy),
    (["left", "top", "width", "height"], BoxFormat::Xywh),
    (["xmin", "ymin", "width", "height"], BoxFormat::Xywh),
    (["cx", "cy", "w", "h"], BoxFormat::Cxcywh),
];

/// Why an entry gives no object.
pub(super) enum Fault {
    /// It claims no box that the file's images and classes have.
    Unused(String),
    /// There is an object, but no telling where.
    Unknowable(String),
    /// The file is written in a way that cannot be read.
    Unreadable(String),
}

impl Fault {
    pub fn unlisted(what: &str, id: Id) -> Self {
        Self::Unused(format!("is of {what} {id}, which is not listed"))
    }
}

/// An object whose numbers may still be corners, or shares of its image.
pub(super) struct Object<'a> {
    /// The index of its image.
    pub place: usize,
    class: usize,
    pub numbers: [f64; 4],
    /// What the numbers are, if the entry itself says so.
    pub format: Option<BoxFormat>,
    pub area: Option<f64>,
    pub outline: Option<Outline<'a>>,
    /// What takes the outline to pixels.
    pub outline_scale: [f64; 2],
    crowd: bool,
    /// In degrees, about the centre.
    rotation: f64,
}

/// What CVAT adds to an annotation.
#[derive(Default, Deserialize)]
struct Attributes {
    occluded: Option<IgnoredAny>,
    rotation: Option<Number>,
}

impl<'a> Object<'a> {
    pub fn new(
        entry: &AnnotationEntry<'a>,
        bbox: Option<WrittenBox>,
        place: usize,
        class: usize,
    ) -> Result<Self, Fault> {
        let outline = entry.segmentation.map(Outline);
        let bounds = || outline.map_or(Ok(None), Outline::bounds);
        let (numbers, format) = match bbox {
            // Some tools fill the key in where they have an outline alone.
            Some(([0.0, 0.0, 0.0, 0.0], _)) => {
                (bounds().ok().flatten().unwrap_or_default(), Some(BoxFormat::Xywh))
            }
            Some(written) => written,
            None => {
                let bounds = bounds().map_err(|fault| {
                    Fault::Unknowable(format!("has no `bbox`, and its `segmentation` {fault}"))
                })?;
                let nothing = || Fault::Unused("has no `bbox` and no `segmentation`".to_owned());
                (bounds.ok_or_else(nothing)?, Some(BoxFormat::Xywh))
            }
        };
        let attributes = entry.attributes.and_then(|raw| serde_json::from_str(raw.get()).ok());
        let Attributes { occluded, rotation } = attributes.unwrap_or_default();
        let from_cvat = occluded.is_some();
        // CVAT flags every mask as a crowd, because COCO has run lengths for crowds only.
        let is_cvat_mask = from_cvat && outline.is_some_and(Outline::is_mask);
        let rotation = rotation.map(|angle| angle.0).filter(|a| from_cvat && a.is_finite());
        Ok(Self {
            place,
            class,
            numbers,
            format,
            area: entry.area.map(|area| area.0).filter(|area| (0.0..f64::INFINITY).contains(area)),
            outline,
            outline_scale: [1.0; 2],
            crowd: entry.iscrowd.is_some_and(|flag| flag.0.abs() > 0.0) && !is_cvat_mask,
            rotation: rotation.filter(|_| matches!(bounds(), Ok(None))).unwrap_or(0.0),
        })
    }

    pub fn is_crowd(&self) -> bool {
        self.crowd
    }

    /// `format` is the file's, and holds where the entry names none.
    pub fn annotation(&self, format: BoxFormat, has_crowds: bool, polygons: bool) -> Annotation {
        let bbox = self.format.unwrap_or(format).to_xywh(self.numbers);
        let mut annotation = Annotation::new(enclosing(bbox, self.rotation), self.class);
        annotation.area = self.area.unwrap_or(annotation.area);
        annotation.crowd = self.crowd && has_crowds;
        if let Some(outline) = self.outline.filter(|_| polygons) {
            let in_pixels =
                |point: [f64; 2]| [0, 1].map(|i| (point[i] * self.outline_scale[i]) as f32);
            let polygon = |points: Vec<[f64; 2]>| points.into_iter().map(in_pixels).collect();
            annotation.polygons = outline.polygons().into_iter().map(polygon).collect();
        }
        annotation
    }
}

/// The four numbers of an entry's `bbox`, and their format if the entry tells it.
type WrittenBox = ([f64; 4], Option<BoxFormat>);

pub(super) fn written_box(entry: &AnnotationEntry) -> Result<Option<WrittenBox>, Fault> {
    let Some(text) = entry.bbox.map(|bbox| bbox.get()) else { return Ok(None) };
    let unreadable = |cause: serde_json::Error| {
        // The place is within the `bbox`, and would be taken for one in the file.
        let place = format!(" at line {} column {}", cause.line(), cause.column());
        let cause = cause.to_string().replace(&place, "");
        Fault::Unreadable(format!("has a `bbox` that cannot be read: {cause}"))
    };
    let (numbers, format) = if text.starts_with('{') {
        let map: HashMap<String, Number> = serde_json::from_str(text).map_err(unreadable)?;
        let under = |keys: [&str; 4]| {
            keys.iter().map(|&key| map.get(key).copied()).collect::<Option<Vec<_>>>()
        };
        let known = BOX_KEYS.iter().find_map(|&(keys, format)| Some((under(keys)?, Some(format))));
        known.ok_or_else(|| {
            let advice = "write it as the list [left, top, width, height]";
            Fault::Unreadable(format!("has a `bbox` whose keys leave its corner open; {advice}"))
        })?
    } else {
        let format = match entry.bbox_mode.map(|mode| mode.get()) {
            Some("0") => Some(BoxFormat::Xyxy),
            _ => None,
        };
        (serde_json::from_str::<Vec<Number>>(text).map_err(unreadable)?, format)
    };
    if let Some(Number(number)) = numbers.iter().find(|number| !number.0.is_finite()) {
        return Err(Fault::Unknowable(format!("has {number} in its `bbox`, which must be finite")));
    }
    match numbers[..] {
        [] => Ok(None),
        [a, b, c, d] => Ok(Some(([a.0, b.0, c.0, d.0], format))),
        _ => Err(Fault::Unknowable(format!("has a `bbox` of {} numbers, not 4", numbers.len()))),
    }
}

/// The upright box around one that is turned about its centre.
fn enclosing(bbox @ [x, y, width, height]: [f64; 4], degrees: f64) -> [f64; 4] {
    if degrees == 0.0 {
        return bbox;
    }
    let (sin, cos) = (degrees.to_radians().sin().abs(), degrees.to_radians().cos().abs());
    let (wide, high) = (width * cos + height * sin, width * sin + height * cos);
    BoxFormat::Cxcywh.to_xywh([x + width / 2.0, y + height / 2.0, wide, high])
}
