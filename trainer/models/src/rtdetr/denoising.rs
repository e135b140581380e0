//! Contrastive denoising. Training adds queries that start from the labels' own boxes, moved a little
//! or a lot. The near ones learn to find their object again, and the far ones that they have none.
//!
//! With at most M boxes in an image, a group is M near queries and then M far ones. An image with
//! fewer boxes fills its groups with background. After the last group comes padding, which plays no
//! part: it keeps the number of queries, and so the plan, the same from batch to batch.

use railkit_collective::Collective;
use railkit_nn::{Element, Init, Tensor};
use railkit_vision::{BBox, Object, Size};

use super::layers::logit;
use super::{DecoderSettings, Family};
use crate::loss::objects;
use crate::{Result, TrainingInput, TrainingStep};

pub(super) const EMBEDDING: &str = "denoising_class_embed.weight";
/// `[images, queries]`.
const LABELS: &str = "denoising_labels";
/// `[images, queries, 4]`.
const BOXES: &str = "denoising_boxes";
/// `[images, queries]`: the row of the target that a query is to find, or -1.
const ROWS: &str = "denoising_rows";
/// `[queries]`: each query's group, counted from 1, or -1 for padding.
const GROUPS: &str = "denoising_groups";

/// Whether to change the label, to what, and each corner coordinate's direction and distance.
const DRAWS_PER_QUERY: usize = 10;
/// The box of RT-DETR's one group in a batch without boxes.
const STAND_IN: BBox = BBox::new(0.45, 0.45, 0.55, 0.55);

pub(super) fn inputs(
    settings: &DecoderSettings,
    box_noise_scale: f32,
    family: Family,
    step: &TrainingStep,
) -> Result<Vec<TrainingInput>> {
    let &DecoderSettings { num_classes, num_denoising, label_noise_ratio, .. } = settings;
    if num_denoising == 0 {
        return Ok(Vec::new());
    }
    let images = objects(step.batch, num_classes)?;
    let most = most_of_all_ranks(images.iter().map(Vec::len).max().unwrap_or(0), step.collective)?;
    let (slots, groups) = match most {
        0 if family != Family::RtDetr => return Ok(Vec::new()),
        0 => (1, 1),
        _ => (most, (num_denoising / most).max(1)),
    };
    let (used, queries) = (2 * slots * groups, 2 * slots.next_multiple_of(num_denoising));

    let (mut labels, mut boxes, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    for (image, objects) in images.iter().enumerate() {
        for query in 0..queries {
            let draw = |n: usize| (step.random)(image, query * DRAWS_PER_QUERY + n);
            let (row, is_far) = (query % slots, query / slots % 2 == 1);
            let object = objects.get(row).filter(|_| query < used);
            labels.push(match object {
                Some(_) if draw(0) < label_noise_ratio / 2.0 => {
                    (draw(1) * num_classes as f32).floor()
                }
                Some(object) => object.class as f32,
                None => num_classes as f32,
            });
            rows.push(if object.is_some() && !is_far { row as f32 } else { -1.0 });
            let start = object.map(|object| share_of(object, step.batch.size));
            let start = start.or((most == 0 && query < used).then_some(STAND_IN));
            let noise = |at: usize| {
                let distance = (draw(6 + at) + f32::from(is_far)) * box_noise_scale;
                if draw(2 + at) < 0.5 { -distance } else { distance }
            };
            boxes.extend(start.map_or([0.0; 4], |start| moved(start, noise, family)));
        }
    }
    let group = |query| if query < used { (query / (2 * slots) + 1) as f32 } else { -1.0 };
    Ok(vec![
        (LABELS, vec![images.len(), queries], labels),
        (BOXES, vec![images.len(), queries, 4], boxes),
        (ROWS, vec![images.len(), queries], rows),
        (GROUPS, vec![queries], (0..queries).map(group).collect()),
    ])
}

/// Ranks that made groups of their own sizes would not follow one rank's curve.
fn most_of_all_ranks(own: usize, collective: &dyn Collective) -> Result<usize> {
    let all = collective.all_gather(&(own as u64).to_le_bytes())?;
    let counts = all.iter().filter_map(|bytes| bytes.first_chunk());
    Ok(counts.map(|&bytes| u64::from_le_bytes(bytes) as usize).fold(own, usize::max))
}

fn share_of(Object { bbox, .. }: &Object, size: Size) -> BBox {
    let (width, height) = (size.width as f32, size.height as f32);
    BBox::new(bbox.x0 / width, bbox.y0 / height, bbox.x1 / width, bbox.y1 / height)
}

/// The centre and size of `bbox`, after each corner coordinate has moved by `noise` half sides.
fn moved(bbox: BBox, noise: impl Fn(usize) -> f32, family: Family) -> [f32; 4] {
    let (corners, sides) = ([bbox.x0, bbox.y0, bbox.x1, bbox.y1], [bbox.width(), bbox.height()]);
    let [x0, y0, x1, y1] =
        std::array::from_fn(|at| (corners[at] + noise(at) * sides[at % 2] / 2.0).clamp(0.0, 1.0));
    // Corners that have crossed leave RT-DETR a box without a size.
    let side = |side: f32| if family == Family::RtDetr { side.max(0.0) } else { side.abs() };
    [(x0 + x1) / 2.0, (y0 + y1) / 2.0, side(x1 - x0), side(y1 - y0)]
}

/// The denoising queries of a training pass.
pub(super) struct Queries {
    /// `[images, queries, channels]`.
    pub content: Tensor,
    /// `[images, queries, 4]`.
    pub boxes: Tensor,
    groups: Tensor,
}

impl Queries {
    /// Declares the embedding even where the pass has no such queries.
    pub fn new(beside: &Tensor, settings: &DecoderSettings) -> Option<Self> {
        let &DecoderSettings { num_classes, hidden_dim, num_denoising: 1.., .. } = settings else {
            return None;
        };
        let table = beside.parameter(EMBEDDING, &[num_classes + 1, hidden_dim], Init::Normal(1.0));
        beside.initialise(EMBEDDING, |values| values[num_classes * hidden_dim..].fill(0.0));
        let labels = beside.input(LABELS)?.cast(Element::Index);
        let rows =
            table.index_select(0, &labels).reshape(&[labels.shape(), &[hidden_dim]].concat());
        // The background's row is PyTorch's `padding_idx`, which is not learnt.
        let content = labels.lt(num_classes as f32).unsqueeze(-1).where_cond(&rows, rows.detach());
        Some(Self {
            content,
            boxes: logit(&beside.input(BOXES)?).sigmoid(),
            groups: beside.input(GROUPS)?,
        })
    }

    /// The attention mask once `ordinary` queries follow. All see those, and a group also sees itself.
    pub fn blocked(&self, ordinary: usize) -> Tensor {
        let groups = self.groups.pad(0, 0, ordinary);
        groups.eq(0.0).maximum(groups.eq(groups.unsqueeze(1))).logical_not()
    }
}

/// What the denoising queries of a training pass are to learn.
pub(super) struct Assignment {
    /// `[1, images, queries]`: whether the query has a target.
    pub is_matched: Tensor,
    /// `[1, images, queries]`: the row of its target, or 0.
    pub rows: Tensor,
    /// `[queries]`: 0 for padding, and otherwise 1.
    pub counts: Tensor,
    /// How often each target has a query.
    pub groups: Tensor,
}

impl Assignment {
    pub fn of(beside: &Tensor) -> Option<Self> {
        let (rows, groups) = (beside.input(ROWS)?.unsqueeze(0), beside.input(GROUPS)?);
        Some(Self {
            is_matched: rows.gt(-1.0),
            rows: rows.maximum(0.0).cast(Element::Index),
            counts: groups.gt(0.0).cast(Element::Float),
            groups: groups.max(0),
        })
    }
}
