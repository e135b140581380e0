//! What a file means by the four numbers of a `bbox`. Converters often leave them as they found them.

use hotcoco::primitives::sim::bbox_iou_pair;

use super::objects::Object;
use crate::BoxFormat::{self, Cxcywh, Xywh, Xyxy};
use crate::Size;

/// A share of the image may overshoot, but no real box in pixels ends this early.
const LARGEST_SHARE: f64 = 1.5;
/// How many objects' outlines and areas are compared with their boxes.
const COMPARED: usize = 1000;
/// By how many pixels a box may leave its image and still be taken to fit.
const OVERSHOOT: f64 = 2.0;

const BBOX_FORMAT_HINT: &str = "say what they are at the top of the file, with \"bbox_format\": \"xywh\" (left, \
    top, width, height), \"xyxy\" (corners) or \"cxcywh\" (centre and size)";

pub(crate) fn are_shares(numbers: &[f64; 4]) -> bool {
    numbers.iter().all(|number| number.abs() <= LARGEST_SHARE)
}

/// Takes boxes that are shares of their images to pixels, and says whether they were.
pub(super) fn scale_shares(
    objects: &mut [Object],
    size: impl Fn(&Object) -> Option<Size>,
) -> Result<bool, String> {
    let has_fraction = |object: &&Object| object.numbers.iter().any(|number| number.fract() != 0.0);
    let shares = objects.iter().filter(|o| are_shares(&o.numbers)).filter(has_fraction).count();
    let pixels = objects.iter().filter(|object| !are_shares(&object.numbers)).count();
    // A few stray clicks in a corner are no shares.
    if shares == 0 || (pixels > 0 && (shares < 3 || shares * 20 < pixels)) {
        return Ok(false);
    }
    if pixels > 0 {
        return Err(format!(
            "{shares} boxes look like shares of the image, and {pixels} like pixels; write all in pixels"
        ));
    }
    for object in objects {
        let Size { width, height } = size(object).ok_or(
            "the boxes look like shares of the image, but not every image has its `width` and `height`",
        )?;
        let scale = [width, height].map(f64::from);
        object.numbers = std::array::from_fn(|i| object.numbers[i] * scale[i % 2]);
        object.area =
            object.area.map(|a| if a <= LARGEST_SHARE { a * scale[0] * scale[1] } else { a });
        let bounds = object.outline.and_then(|outline| outline.bounds().ok()?);
        if bounds.as_ref().is_some_and(are_shares) {
            object.outline_scale = scale;
        }
    }
    Ok(true)
}

/// The format of the boxes that do not name their own. Boxes in pixels are COCO's `xywh` unless the
/// file speaks against it; shares are no COCO, and have no format by default.
pub(super) fn guess(
    objects: &[Object],
    were_shares: bool,
    size: impl Fn(&Object) -> Option<Size>,
) -> Result<BoxFormat, String> {
    let open: Vec<&Object> = objects.iter().filter(|object| object.format.is_none()).collect();
    if open.is_empty() {
        return Ok(Xywh);
    }
    let misfits = |format: BoxFormat| {
        open.iter().filter(|object| !fits(format.to_xywh(object.numbers), size(object))).count()
    };
    let is_possible = |format| misfits(format) * 50 <= open.len();
    let sample = open.iter().step_by(open.len().div_ceil(COMPARED));
    let agreement: Vec<_> = sample.map(|object| agreeing_formats(object)).collect();
    let beats = |one: BoxFormat, other: BoxFormat| {
        let votes = |pro, contra| {
            agreement.iter().filter(|a| a.contains(&pro) && !a.contains(&contra)).count()
        };
        votes(one, other) * 4 >= agreement.len() && votes(one, other) > 10 * votes(other, one)
    };
    if let Some(shown) = [Xyxy, Cxcywh].into_iter().find(|&f| beats(f, Xywh) && is_possible(f)) {
        return Ok(shown);
    }
    // An area cannot tell a centre from a corner, so only outlines do this.
    if beats(Xywh, Cxcywh) {
        return Ok(Xywh);
    }
    if were_shares {
        let left = BoxFormat::ALL.into_iter().filter(|&f| is_possible(f) && !beats(Xywh, f));
        return match left.collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            _ => Err(format!(
                "the boxes look like shares of the image, and nothing tells whether they start at a \
                 corner or at the centre; {BBOX_FORMAT_HINT}"
            )),
        };
    }
    let beyond = misfits(Xywh);
    let are_many = beyond >= 5 && beyond * 20 >= open.len();
    let kind = if is_possible(Xyxy) && (are_many || (beyond >= 2 && beyond * 2 > open.len())) {
        Xyxy
    } else if is_possible(Cxcywh) && are_many {
        Cxcywh
    } else {
        return Ok(Xywh);
    };
    Err(format!(
        "{beyond} of {} boxes reach beyond their images, and would fit as {}; {BBOX_FORMAT_HINT}",
        open.len(),
        kind.meaning()
    ))
}

fn fits([x, y, width, height]: [f64; 4], image: Option<Size>) -> bool {
    let within = |start: f64, length: f64, end: Option<u32>| {
        let end = end.map_or(f64::INFINITY, f64::from);
        length >= 0.0 && start >= -OVERSHOOT && start + length <= end + OVERSHOOT
    };
    within(x, width, image.map(|size| size.width))
        && within(y, height, image.map(|size| size.height))
}

/// The formats in which an object's box is that of its outline or, without one, has its area.
fn agreeing_formats(object: &Object) -> Vec<BoxFormat> {
    let bounds = object.outline.and_then(|outline| outline.bounds().ok()?);
    let bounds = bounds.map(|b| std::array::from_fn(|i| b[i] * object.outline_scale[i % 2]));
    let agrees = |format: &BoxFormat| {
        let bbox = format.to_xywh(object.numbers);
        match (bounds, object.area) {
            (Some(bounds), _) => bbox_iou_pair(bbox, bounds, false) > 0.8,
            (None, Some(area)) => (bbox[2] * bbox[3] - area).abs() <= 0.5 + 0.005 * area,
            (None, None) => false,
        }
    };
    BoxFormat::ALL.into_iter().filter(agrees).collect()
}
