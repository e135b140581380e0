//! Whether a data set's labels survive a mirror or a quarter turn.
//!
//! Both multiply a small data set, but a mirror makes `left` into `right`, and a turn makes `6` into
//! `9`. So they are used only where the objects themselves show it to be safe: a moved thumbnail must
//! still lie nearest to its own class, and look about as usual as an unmoved one. Classes that
//! thumbnails cannot tell apart fail that, and so are left alone.

use railkit_vision::dataset::Record;
use railkit_vision::{Dataset, Interpolation, Object, Size};
use rayon::prelude::*;

const SIDE: usize = 12;
/// The least and the most objects of each class that are looked at, and the most from one image.
const OBJECTS: [usize; 2] = [16, 64];
const OBJECTS_OF_IMAGE: usize = 8;
/// Thumbnails never tell this many classes apart, and reading enough of them would take long.
const MAX_CLASSES: usize = 12;
/// The share of each class's moved thumbnails that must keep their class.
const KEEP_CLASS: f32 = 0.85;
/// The most thumbnails that may have a nearer neighbour unmoved than moved. A half is chance.
const MAX_UNUSUAL: f32 = 0.8;
/// Twice the size counts like a difference of a tenth of the range in every pixel.
const SIZE_WEIGHT: f32 = 0.15;
/// A class whose median box is more oblong than this has an upright.
const MAX_ASPECT: f32 = 1.25;

/// The moves that leave the labels right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Symmetry {
    pub mirror: bool,
    pub turn: bool,
}

struct Thumbnail {
    class: usize,
    image: usize,
    pixels: Vec<[u8; 3]>,
    /// The logarithms of its box's side as a share of the image's, and of its width over its height.
    size: f32,
    aspect: f32,
}

/// For each pixel of the result, the column and row that it comes from.
type Move = fn(usize, usize) -> [usize; 2];

impl Symmetry {
    pub fn of(dataset: &Dataset) -> Self {
        let all = thumbnails(dataset);
        let of_class = |class| Vec::from_iter(all.iter().filter(|one| one.class == class));
        let used: std::collections::BTreeSet<_> =
            dataset.records().iter().flat_map(Record::classes).collect();
        let classes: Vec<_> = used.into_iter().map(of_class).collect();
        if classes.is_empty() || classes.iter().any(|own| own.len() < OBJECTS[0]) {
            return Self::default();
        }
        let survives = |moved: Move| {
            let (mut keeps_classes, mut unusual) = (true, 0);
            for own in &classes {
                let judge = |one: &&Thumbnail| {
                    let [(before, _), (after, class)] =
                        [|x, y| [x, y], moved].map(|it| nearest(one, it, &all));
                    (class == Some(one.class), before < after)
                };
                let judged: Vec<_> = own.par_iter().map(judge).collect();
                let kept = judged.iter().filter(|(keeps_class, _)| *keeps_class).count();
                keeps_classes &= kept as f32 >= KEEP_CLASS * own.len() as f32;
                unusual += judged.iter().filter(|(_, is_unusual)| *is_unusual).count();
            }
            keeps_classes && unusual as f32 <= MAX_UNUSUAL * all.len() as f32
        };
        let is_square = |own: &Vec<&Thumbnail>| {
            let mut aspects = Vec::from_iter(own.iter().map(|one| one.aspect));
            aspects.select_nth_unstable_by(own.len() / 2, f32::total_cmp).1.abs() <= MAX_ASPECT.ln()
        };
        let mirror = survives(|x, y| [SIDE - 1 - x, y]);
        // A lone class keeps itself under any move, which says too little of whether it has an upright.
        let may_turn = mirror && classes.len() > 1 && classes.iter().all(is_square);
        let turns: [Move; 2] = [|x, y| [y, SIDE - 1 - x], |x, y| [SIDE - 1 - x, SIDE - 1 - y]];
        Self { mirror, turn: may_turn && turns.into_iter().all(survives) }
    }
}

/// The distance from `one`, moved, to the nearest thumbnail of another image, and that one's class.
fn nearest(one: &Thumbnail, moved: Move, all: &[Thumbnail]) -> (f32, Option<usize>) {
    let pixel = |at: usize| {
        let [x, y] = moved(at % SIDE, at / SIDE);
        one.pixels[y * SIDE + x]
    };
    let levels = Vec::from_iter((0..SIDE * SIDE).flat_map(pixel));
    let distance = |other: &Thumbnail| {
        let pairs = levels.iter().zip(other.pixels.as_flattened());
        let squares: u32 = pairs.map(|(a, &b)| u32::from(a.abs_diff(b)).pow(2)).sum();
        squares as f32 / (levels.len() * 255 * 255) as f32
            + (SIZE_WEIGHT * (one.size - other.size)).powi(2)
    };
    let others = all.iter().filter(|other| other.image != one.image);
    let best =
        others.map(|other| (distance(other), Some(other.class))).min_by(|a, b| a.0.total_cmp(&b.0));
    best.unwrap_or((f32::INFINITY, None))
}

/// Some objects of each class, from images all over the data set.
fn thumbnails(dataset: &Dataset) -> Vec<Thumbnail> {
    let (records, mut counts) = (dataset.records(), vec![0; dataset.categories().len()]);
    if counts.len() > MAX_CLASSES {
        return Vec::new();
    }
    let mut order = Vec::from_iter(0..records.len());
    order.sort_by_key(|index| index.reverse_bits());
    let choose = |index: usize| {
        let (size, before) = (records[index].image_size()?, counts.clone());
        let mut objects = records[index].target(size).objects;
        objects.retain(|&Object { class, crowd, .. }| {
            let is_wanted =
                !crowd && counts[class] < OBJECTS[1].min(before[class] + OBJECTS_OF_IMAGE);
            counts[class] += usize::from(is_wanted);
            is_wanted
        });
        (!objects.is_empty()).then_some((index, objects))
    };
    let chosen: Vec<_> = order.into_iter().filter_map(choose).collect();
    let cut = |(index, objects): (usize, Vec<Object>)| {
        // The loader reports an image that cannot be read.
        let image = records[index].image().ok();
        objects.into_iter().filter_map(move |Object { bbox, class, .. }| {
            let image = image.as_ref()?;
            let size = Size::new(bbox.width().ceil() as u32, bbox.height().ceil() as u32);
            let crop = image.window([bbox.x0 as i64, bbox.y0 as i64], size, [0; 3]).ok()?;
            let small =
                crop.resized(Size::new(SIDE as u32, SIDE as u32), Interpolation::Bilinear).ok()?;
            Some(Thumbnail {
                class,
                image: index,
                pixels: small.pixels().as_chunks().0.to_vec(),
                size: (bbox.area() / image.size().area() as f32).ln() / 2.0,
                aspect: (bbox.width() / bbox.height()).ln(),
            })
        })
    };
    chosen.into_par_iter().flat_map_iter(cut).collect()
}

#[cfg(test)]
mod tests {
    use railkit_vision::dataset::Annotation;
    use railkit_vision::{Category, Image};
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Each class is a grey level and a grain of noise, with a white square of `mark` pixels at one place.
    fn symmetry(classes: &[(u8, [i64; 2], u32)]) -> [bool; 2] {
        let (folder, mut rng) =
            (tempfile::tempdir().unwrap(), rand_chacha::ChaCha8Rng::seed_from_u64(0));
        let record = |id: usize| {
            let (class, mut record) = (
                id % classes.len(),
                Record::new(id as i64, folder.path().join(format!("{id}.png"))),
            );
            let ((level, place, mark), size) = (classes[class], Size::new(24, 24));
            let pixels = (0..size.area() * 3).map(|_| level + rng.random_range(0..60)).collect();
            let mut image = Image::from_rgb(size, pixels).unwrap();
            image.paste(&Image::filled(Size::new(mark, mark), [255; 3]).unwrap(), place);
            image.save(&record.path).unwrap();
            (record.size, record.annotations) =
                (Some(size), vec![Annotation::new([0., 0., 24., 24.], class)]);
            record
        };
        let records = (0..60 * classes.len()).map(record).collect();
        let categories = (0..classes.len() as i64).map(|id| Category { id, name: id.to_string() });
        let found = Symmetry::of(&Dataset::new("test", categories.collect(), records).unwrap());
        [found.mirror, found.turn]
    }

    #[test]
    fn only_moves_that_keep_each_class_are_allowed() {
        let [left, right, top, bottom, middle] = [[0, 8], [16, 8], [8, 0], [8, 16], [8, 8]];
        assert_eq!(symmetry(&[(0, middle, 8), (120, middle, 8)]), [true, true]);
        assert_eq!(symmetry(&[(0, left, 8), (0, right, 8)]), [false, false]);
        assert_eq!(symmetry(&[(0, top, 8), (0, bottom, 8)]), [true, false]);
        assert_eq!(symmetry(&[(0, left, 8)]), [false, false], "its mirror image may be background");
        assert_eq!(symmetry(&[(0, middle, 8)]), [true, false]);
    }

    #[test]
    fn classes_that_differ_in_less_than_a_thumbnail_shows_are_left_alone() {
        assert_eq!(symmetry(&[(190, [3, 9], 1), (190, [20, 9], 1)]), [false, false]);
    }
}
