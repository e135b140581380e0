//! What the choices of `auto` need to know of a data set.

use railkit_vision::Dataset;
use railkit_vision::dataset::Record;

/// The share of a class's objects that count as its small ones.
const SMALL_SHARE: f64 = 0.25;
/// The share of the objects, or of the images' shapes, that is not unusually large or wide.
const MOST: f64 = 0.9;
/// Stands in for the typical image's area where no image's size is known.
const UNKNOWN_AREA: f64 = 320.0 * 256.0;

#[derive(Debug, Clone, Copy)]
pub struct DataStatistics {
    pub(super) images: usize,
    /// The width and height of the typical image.
    pub(super) sides: [f64; 2],
    /// The ratios of width to height between which most images lie.
    pub(super) aspects: [f64; 2],
    /// The longest side of any image.
    pub(super) longest_side: f64,
    /// Into how many tiles the typical image is cut for training. The other figures are then a tile's.
    pub(super) tiles: f64,
    /// For detection, the side of a small object as a share of its image's mean side.
    pub(super) small_object: Option<f64>,
    /// The same for the median object.
    pub(super) usual_object: Option<f64>,
    /// The same for the longer side of a large object.
    pub(super) large_object: Option<f64>,
    /// The objects in the most crowded image.
    pub(super) most_objects: usize,
    pub(super) classification: bool,
}

impl DataStatistics {
    /// Stands in for the data while a config is only checked or shown.
    pub const PLACEHOLDER: Self = Self {
        images: 1000,
        sides: [640.0, 480.0],
        aspects: [640.0 / 480.0; 2],
        longest_side: 640.0,
        tiles: 1.0,
        large_object: None,
        small_object: None,
        usual_object: None,
        most_objects: 0,
        classification: false,
    };

    pub fn of(dataset: &Dataset) -> Self {
        let (mut areas, mut aspects, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        let mut longest_side = 0;
        let mut objects = vec![Vec::new(); dataset.categories().len()];
        for record in dataset.records() {
            let Some(size) = record.image_size().filter(|size| size.area() > 0) else { continue };
            areas.push(size.area() as f64);
            aspects.push(f64::from(size.width) / f64::from(size.height));
            longest_side = longest_side.max(size.width).max(size.height);
            for object in record.target(size).objects.iter().filter(|object| !object.crowd) {
                let length = object.bbox.width().max(object.bbox.height());
                lengths.push(f64::from(length) / (size.area() as f64).sqrt());
                objects[object.class]
                    .push((f64::from(object.bbox.area()) / size.area() as f64).sqrt());
            }
        }
        let area = quantile(&mut areas, 0.5).unwrap_or(UNKNOWN_AREA);
        let aspect = quantile(&mut aspects, 0.5).unwrap_or(1.0);
        // By class, because AP weighs a rare class of small objects like any other.
        let small = objects.iter_mut().filter_map(|sides| quantile(sides, SMALL_SHARE));
        let mut small: Vec<_> = small.collect();
        let objects_in = |record: &Record| record.annotations.iter().filter(|it| !it.crowd).count();
        Self {
            images: dataset.len(),
            sides: [(area * aspect).sqrt(), (area / aspect).sqrt()],
            aspects: [1.0 - MOST, MOST]
                .map(|share| quantile(&mut aspects, share).unwrap_or(aspect)),
            longest_side: f64::from(longest_side).max(area.sqrt()),
            tiles: 1.0,
            large_object: quantile(&mut lengths, MOST),
            small_object: quantile(&mut small, SMALL_SHARE),
            usual_object: quantile(&mut objects.concat(), 0.5),
            most_objects: dataset.records().iter().map(objects_in).max().unwrap_or(0),
            classification: dataset.is_classification(),
        }
    }

    /// The geometric mean of the typical image's sides.
    pub(super) fn mean_side(&self) -> f64 {
        (self.sides[0] * self.sides[1]).sqrt()
    }

    /// The same data, seen through square windows of this side.
    pub(super) fn in_tiles_of(self, side: f64) -> Self {
        let enlargement = self.mean_side() / side;
        let enlarged = |share: Option<f64>| share.map(|share| share * enlargement);
        let tiles = enlargement.powi(2).max(1.0);
        Self {
            sides: [side; 2],
            aspects: [1.0; 2],
            longest_side: side,
            tiles,
            small_object: enlarged(self.small_object),
            usual_object: enlarged(self.usual_object),
            large_object: enlarged(self.large_object),
            // Objects gather, so one tile may have several times its share.
            most_objects: (self.most_objects as f64 * (4.0 / tiles).min(1.0)) as usize,
            ..self
        }
    }
}

fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let index = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(index, f64::total_cmp).1)
}
