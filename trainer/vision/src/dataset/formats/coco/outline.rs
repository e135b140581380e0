//! An annotation's `segmentation`: polygons, or a mask as run lengths.

use hotcoco::mask::RleRef;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Number;

#[derive(Clone, Copy)]
pub(super) struct Outline<'a>(pub &'a RawValue);

impl Outline<'_> {
    pub fn is_mask(self) -> bool {
        self.0.get().starts_with('{')
    }

    /// A mask has none.
    pub fn polygons(self) -> Vec<Vec<[f64; 2]>> {
        self.read_polygons().unwrap_or_default()
    }

    /// The left, top, width and height of what it encloses, unless it is empty.
    pub fn bounds(self) -> Result<Option<[f64; 4]>, String> {
        if self.is_mask() {
            let (area, bounds) = self.measure_mask()?;
            return Ok((area > 0).then_some(bounds));
        }
        let points = self.read_polygons()?.concat();
        let extent = |axis: usize| {
            let values = points.iter().map(|point| point[axis]);
            values.clone().reduce(f64::min).zip(values.reduce(f64::max))
        };
        Ok(extent(0).zip(extent(1)).map(|((x0, x1), (y0, y1))| [x0, y0, x1 - x0, y1 - y0]))
    }

    /// A list of polygons or a single one, each as `x, y, x, y, ...` or as pairs.
    fn read_polygons(self) -> Result<Vec<Vec<[f64; 2]>>, String> {
        let text = self.0.get();
        let lists: Vec<Vec<Number>> = serde_json::from_str(text)
            .or_else(|_| serde_json::from_str(text).map(|single| vec![single]))
            .or_else(|_| {
                let of_pairs: Vec<Vec<[Number; 2]>> = serde_json::from_str(text)?;
                serde_json::Result::Ok(of_pairs.into_iter().map(Vec::into_flattened).collect())
            })
            .map_err(|_| "is no list of polygons".to_owned())?;
        if let Some(number) = lists.iter().flatten().find(|number| !number.0.is_finite()) {
            return Err(format!("holds {}, which is not finite", number.0));
        }
        let points = |list: &Vec<Number>| -> Vec<_> {
            list.as_chunks().0.iter().map(|[x, y]| [x.0, y.0]).collect()
        };
        Ok(lists.iter().map(points).filter(|points| !points.is_empty()).collect())
    }

    fn measure_mask(self) -> Result<(u64, [f64; 4]), String> {
        #[derive(Deserialize)]
        struct Mask {
            size: [u32; 2],
            counts: Counts,
        }
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Counts {
            Runs(Vec<u32>),
            Compressed(String),
        }
        let Mask { size: [h, w], counts } = serde_json::from_str(self.0.get())
            .map_err(|_| "is no mask with `size` and `counts`".to_owned())?;
        let mask = match &counts {
            Counts::Runs(counts) => RleRef::Runs { counts, h, w },
            Counts::Compressed(counts) => RleRef::Compressed { counts, h, w },
        };
        mask.area_and_bbox().map_err(|cause| format!("is a damaged mask ({cause})"))
    }
}
