//! What a record's boxes say about the picture that they were drawn on, where the labels give
//! another size than the image has.

use super::RecordIndex;
use crate::Size;
use crate::dataset::{Exif, Problem, ProblemKind, Record};

/// Resizing rounds each side, so two sizes of one picture may differ in shape by this factor.
const SAME_SHAPE: f64 = 1.03;
/// An image is much smaller than labelled if one side is at most this share.
const MUCH_SMALLER: f64 = 0.6;
/// That boxes lie in one corner of their frame is no chance once it holds for this many images.
const MIN_SHRUNK_IMAGES: usize = 10;

/// Whether `labelled` has the proportions of `size`, and not those of `size` on its side.
pub(super) fn is_shaped_like(labelled: Size, size: Size) -> bool {
    let shape = |size: Size| (f64::from(size.width) / f64::from(size.height)).ln();
    let (labelled, upright) = (shape(labelled), shape(size));
    let distance = (labelled - upright).abs();
    distance <= SAME_SHAPE.ln() && distance < (labelled + upright).abs()
}

impl Record {
    /// Whether the middle of every box lies in a frame of `size`. Their edges prove less, because
    /// some people draw beyond the frame.
    pub(super) fn fits(&self, size: Size) -> bool {
        self.reaches_within(size, 0.5)
    }

    /// Whether the point at this `share` of each box's width and height lies in the frame.
    fn reaches_within(&self, size: Size, share: f64) -> bool {
        self.annotations.iter().all(|annotation| {
            let [x, y, width, height] = annotation.bbox;
            x + width * share <= size.width.into() && y + height * share <= size.height.into()
        })
    }
}

/// An inspected record whose labels give another size than its image has.
struct Mismatch<'a> {
    place: RecordIndex,
    record: &'a mut Record,
    labelled: Size,
    size: Size,
}

/// Finds the records whose labelled size is merely wrong, and corrects it. All others were resized,
/// and keep it.
pub(super) fn correct_sizes(
    records: &mut [(RecordIndex, &mut Record)],
    exif: Exif,
) -> Vec<(RecordIndex, Problem)> {
    let (mut swapped, mut resized) = (Vec::new(), Vec::new());
    for (place, record) in records {
        let Some(size) = record.image_size() else { continue };
        let labelled = *record.size.get_or_insert(size);
        if labelled != size && !record.in_shares {
            let is_swapped = is_shaped_like(labelled.transposed(), size);
            let list = if is_swapped { &mut swapped } else { &mut resized };
            list.push(Mismatch { place: *place, record, labelled, size });
        }
    }

    let mut problems = Vec::new();
    let only_fields_are_swapped = boxes_contradict(&swapped, |one| one.labelled.transposed());
    for Mismatch { place, record, labelled, size } in swapped {
        let is_told = exif == Exif::Ignore || (exif == Exif::Apply && record.exif().is_some());
        let mismatch = format!("is {size}, but labelled as {labelled}");
        let (kind, detail) = if is_told || only_fields_are_swapped || record.annotations.is_empty()
        {
            record.size = Some(labelled.transposed());
            (ProblemKind::WrongSize, format!("{mismatch}; width and height are taken as swapped"))
        } else {
            let detail = format!(
                "{mismatch}, and no EXIF orientation explains that. If it was turned after \
                 labelling, turn it back; if the boxes fit it as it is stored, pass `--exif ignore` \
                 or set the loader's `exif` to `ignore`"
            );
            (ProblemKind::UnclearFrame, detail)
        };
        problems.push((place, Problem::new(&record.path, kind, detail)));
    }

    let all_sizes_are_wrong = boxes_contradict(&resized, |one| one.size) || boxes_shrank(&resized);
    for Mismatch { place, record, labelled, size } in resized {
        if all_sizes_are_wrong || (!record.fits(labelled) && record.fits(size)) {
            record.size = Some(size);
            let detail = format!(
                "is {size}, but labelled as {labelled}; the boxes fit the image, and keep their pixels"
            );
            problems.push((place, Problem::new(&record.path, ProblemKind::WrongSize, detail)));
        }
    }
    problems
}

/// Whether all boxes fit the `other` frame, and those of a tenth of the images miss the labelled one.
fn boxes_contradict(images: &[Mismatch], other: impl Fn(&Mismatch) -> Size) -> bool {
    let missing = images.iter().filter(|one| !one.record.fits(one.labelled)).count();
    missing * 10 >= images.len() && images.iter().all(|one| one.record.fits(other(one)))
}

/// Whether the boxes were made smaller with their images, and only the labelled sizes were not:
/// many images are much smaller than labelled, and yet no box reaches beyond its image.
fn boxes_shrank(images: &[Mismatch]) -> bool {
    let shrank = |side: u32, labelled: u32| f64::from(side) <= MUCH_SMALLER * f64::from(labelled);
    let tells = |Mismatch { record, labelled, size, .. }: &Mismatch| {
        !record.annotations.is_empty()
            && (shrank(size.width, labelled.width) || shrank(size.height, labelled.height))
    };
    let is_inside = |Mismatch { record, size, .. }: &Mismatch| {
        let rounded_up = Size::new(size.width.saturating_add(1), size.height.saturating_add(1));
        record.reaches_within(rounded_up, 1.0)
    };
    images.iter().filter(|one| tells(one)).count() >= MIN_SHRUNK_IMAGES
        && images.iter().all(is_inside)
}
