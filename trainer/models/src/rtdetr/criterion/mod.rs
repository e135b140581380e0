//! The set loss of RT-DETR, D-FINE and DEIM. Every head is matched with the targets by itself, and
//! the denoising queries know theirs.

mod matcher;
mod settings;
mod terms;

use railkit_nn::Tensor;
use railkit_vision::Batch;

pub use self::matcher::{CostWeights, HungarianMatcher};
pub use self::settings::{Loss, LossSettings, LossWeights};
use self::terms::{Assigned, Supervised, balance};
use super::{Heads, denoising};
use crate::boxes::{extents, to_corners};
use crate::loss::{BoxTargets, Matches, average_count};
use crate::{Criterion, Error, LossTerms, Result};

/// Reports each term of each head, under the names that the original repositories log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetCriterion {
    /// How queries get their targets.
    pub matcher: HungarianMatcher,
    /// What they learn.
    pub settings: LossSettings,
    /// Whether the encoder's terms are named as one more `aux` head, as in the first RT-DETR.
    pub encoder_is_aux: bool,
}

impl SetCriterion {
    /// With the encoder's terms named `enc_0`.
    pub fn new(matcher: HungarianMatcher, settings: LossSettings) -> Self {
        Self { matcher, settings, encoder_is_aux: false }
    }

    /// The sum of all terms, and each term of each head under its name.
    fn weighted_terms(&self, groups: &[Supervised], heads: &Heads) -> (Tensor, LossTerms) {
        let (mut stacks, mut terms) = (Vec::new(), Vec::new());
        for (group, suffixes) in groups.iter().zip(self.suffixes(heads)) {
            for (term, weight) in self.settings.terms() {
                let Some(values) = group.term(term, &self.settings) else { continue };
                let values = values * weight;
                for (head, suffix) in suffixes.iter().take(values.size(0)).enumerate() {
                    terms.push((format!("{}{suffix}", term.name()), values.select(0, head)));
                }
                stacks.push(values);
            }
        }
        (Tensor::cat(&stacks, 0).sum_all(), terms)
    }

    /// What the names of the terms end in, for the ordinary queries and for the denoising ones.
    fn suffixes(&self, heads: &Heads) -> [Vec<String>; 2] {
        let last = heads.layers() - 1;
        let mut ordinary = Vec::from_iter((0..last).map(|layer| format!("_aux_{layer}")));
        let mut noisy = Vec::from_iter((0..=last).map(|layer| format!("_dn_{layer}")));
        ordinary.push(String::new());
        if heads.distributions.is_some() {
            ordinary.push("_pre".into());
            noisy.push("_dn_pre".into());
        }
        ordinary.push(if self.encoder_is_aux { format!("_aux_{last}") } else { "_enc_0".into() });
        [ordinary, noisy]
    }
}

impl Criterion for SetCriterion {
    fn loss(&self, outputs: &[Tensor], batch: &Batch) -> Result<LossTerms> {
        let heads = Heads::of(outputs)?;
        if self.settings.losses.contains(&Loss::Local) && heads.distributions.is_none() {
            return Err(Error::Mismatch("the loss `local` needs D-FINE's decoder".into()));
        }
        let [logits, boxes] = [0, 1].map(|at| {
            Tensor::cat(&[heads.ordinary(&heads.decoder[at]), heads.encoder[at].unsqueeze(0)], 0)
        });
        let targets = BoxTargets::new(&logits, batch, logits.size(-1))?;
        let corners = &targets.corners / extents(&logits, batch.size);
        let assign = |is_matched: &Tensor, rows: &Tensor, count: Tensor| {
            let of = |values: &Tensor| values.unsqueeze(0).gather(2, rows);
            let weights = is_matched.where_cond(of(&targets.weights), 0.0);
            Assigned { weights, labels: of(&targets.labels), corners: of(&corners), count }
        };

        let costs = self.matcher.costs([&logits, &boxes], &targets.labels, &corners);
        let (matches, count) = (Matches::new(&costs, &targets.weights), targets.count());
        let for_classes = assign(&matches.is_matched, &matches.rows, count.clone());
        let for_boxes = if self.settings.use_uni_set == Some(true) {
            let Matches { is_matched, rows, .. } = matches.union();
            let pooled = assign(&is_matched, &rows, count.clone());
            Assigned { count: average_count(&pooled.weights.sum_all()), ..pooled }
        } else {
            for_classes.clone()
        };
        let (balance, counts) = (&balance(&for_boxes), logits.full(&[], 1.0));
        let distributions =
            heads.distributions.as_ref().map(|[sides, bins]| (heads.ordinary(sides), bins));
        let mut groups = vec![Supervised {
            logits,
            boxes,
            distributions,
            for_classes,
            for_boxes,
            counts,
            balance,
        }];

        if let Some(known) = denoising::Assignment::of(&count) {
            let noisy = |tensor: &Tensor| tensor.narrow(2, 0, heads.denoising_queries());
            let assigned = assign(&known.is_matched, &known.rows, count * known.groups);
            groups.push(Supervised {
                logits: noisy(&heads.decoder[0]),
                boxes: noisy(&heads.decoder[1]),
                distributions: heads
                    .distributions
                    .as_ref()
                    .map(|[sides, bins]| (noisy(sides), bins)),
                for_classes: assigned.clone(),
                for_boxes: assigned,
                counts: known.counts,
                balance,
            });
        }

        let (total, mut terms) = self.weighted_terms(&groups, &heads);
        terms.insert(0, ("loss".into(), total * matches.soundness));
        Ok(terms)
    }

    fn check(&self) -> Result<()> {
        self.matcher.check()?;
        self.settings.check()
    }
}

/// D-FINE's sides may cross, and such a box has no size.
fn corners_of(boxes: &Tensor) -> Tensor {
    let [centre, size] = boxes.chunk(-1);
    to_corners(&Tensor::cat(&[centre, size.clamp(0.0, f32::INFINITY)], -1))
}
