//! The losses' formulas, for a stack of heads at once.

use railkit_nn::{Element, Tensor};

use super::super::distribution;
use super::corners_of;
use super::settings::{LossSettings, Term};
use crate::boxes::{giou, iou, l1_distance};
use crate::loss::average_count;

/// Softens the distributions that earlier layers learn from the last.
const TEMPERATURE: f32 = 5.0;

/// The target of each query. The first axis counts the heads, or is 1 if they share their matches.
#[derive(Clone)]
pub(super) struct Assigned {
    /// `[heads, images, queries]`: the target's weight, or 0 for the background.
    pub weights: Tensor,
    /// `[heads, images, queries]`.
    pub labels: Tensor,
    /// `[heads, images, queries, 4]`, as shares of the input.
    pub corners: Tensor,
    /// What a sum over the targets is divided by.
    pub count: Tensor,
}

/// Heads with the same queries, and what those are to learn.
pub(super) struct Supervised<'a> {
    /// `[heads, images, queries, classes]`. The decoder's layers come first.
    pub logits: Tensor,
    /// `[heads, images, queries, 4]`.
    pub boxes: Tensor,
    /// D-FINE's `[layers, images, queries, 4, bins]`, and the bins' distances.
    pub distributions: Option<(Tensor, &'a Tensor)>,
    pub for_classes: Assigned,
    pub for_boxes: Assigned,
    /// `[queries]`: 0 for padding, and otherwise 1.
    pub counts: Tensor,
    /// How much distillation weighs the queries that have a target, and the others.
    pub balance: &'a [Tensor; 2],
}

/// `[heads]`, from `[heads, ...]`.
fn of_heads(values: &Tensor) -> Tensor {
    values.flatten(1, -1).sum(1)
}

impl Supervised<'_> {
    /// The term of each of the first heads. `None` if no head has it.
    pub fn term(&self, term: Term, settings: &LossSettings) -> Option<Tensor> {
        let Assigned { weights, corners, count, .. } = &self.for_boxes;
        Some(match term {
            Term::Varifocal | Term::Focal | Term::Matchability => self.classes(term, settings),
            Term::L1 => of_heads(&(l1_distance(&self.boxes, corners) * weights)) / count,
            Term::Giou => {
                of_heads(&((1.0 - giou(&corners_of(&self.boxes), corners)) * weights)) / count
            }
            Term::Sides => self.sides()?,
            Term::Distillation => self.distillation()?,
        })
    }

    /// How well each box fits its target; 0 without one.
    fn overlap(&self, assigned: &Assigned) -> Tensor {
        iou(&corners_of(&self.boxes.detach()), &assigned.corners) * &assigned.weights
    }

    fn classes(
        &self,
        term: Term,
        &LossSettings { alpha, gamma, mal_alpha, .. }: &LossSettings,
    ) -> Tensor {
        let (logits, assigned) = (&self.logits, &self.for_classes);
        let classes = assigned.weights.gt(0.0).where_cond(&assigned.labels, -1.0);
        let is_right = classes.unsqueeze(-1).eq(logits.arange(logits.size(-1)));
        let (overlap, p) = (self.overlap(assigned).unsqueeze(-1), logits.sigmoid());
        // The score that the right class learns, its weight, and the weight of all other classes.
        let (target, right, wrong) = match term {
            Term::Varifocal => (overlap.clone(), overlap, p.detach().powf(gamma) * alpha),
            Term::Matchability => (
                overlap.powf(gamma),
                p.full(&[], 1.0),
                p.detach().powf(gamma) * mal_alpha.unwrap_or(1.0),
            ),
            _ => (
                assigned.weights.unsqueeze(-1),
                (1.0 - &p).powf(gamma) * alpha,
                p.powf(gamma) * (1.0 - alpha),
            ),
        };
        let entropy = logits.softplus() - logits * is_right.where_cond(target, 0.0);
        of_heads(&((entropy * is_right.where_cond(right, wrong)).sum(-1) * &self.counts))
            / &assigned.count
    }

    /// Each side learns the two bins around its target, the more so the better its box fits.
    fn sides(&self) -> Option<Tensor> {
        let (logits, bins) = self.distributions.as_ref()?;
        let (layers, assigned) = (logits.size(0), &self.for_boxes);
        let base = self.boxes.narrow(0, layers, 1).detach();
        let targets = distribution::targets(&first(&assigned.corners, layers), bins, &base);
        let entropy = -(logits.log_softmax(-1) * targets).flatten(-2, -1).sum(-1);
        Some(of_heads(&(entropy * first(&self.overlap(assigned), layers))) / &assigned.count)
    }

    /// The earlier layers learn the last one's distributions, where that is sure of an object.
    fn distillation(&self) -> Option<Tensor> {
        let (logits, _) = self.distributions.as_ref().filter(|(logits, _)| logits.size(0) > 1)?;
        let (last, assigned) = (logits.size(0) - 1, &self.for_boxes);
        let softened = (logits / TEMPERATURE).log_softmax(-1);
        let (students, teacher) = (first(&softened, last), softened.narrow(0, last, 1).detach());
        let divergence = (teacher.exp() * (&teacher - students)).flatten(-2, -1).sum(-1) / 4.0;

        let is_matched = first(&assigned.weights, last).gt(0.0);
        let confidence = self.logits.narrow(0, last, 1).detach().max(-1).sigmoid();
        let losses =
            divergence * is_matched.where_cond(first(&self.overlap(assigned), last), confidence);
        let groups = [is_matched.cast(Element::Float), is_matched.logical_not() * &self.counts];
        let [matched, unmatched] = groups.map(|members| {
            let count = average_count(&of_heads(&members));
            of_heads(&(&losses * members)) / count
        });
        let [of_matched, of_unmatched] = self.balance;
        Some((matched * of_matched + unmatched * of_unmatched) * TEMPERATURE.powi(2))
    }
}

/// The first `heads` of a stack, unless all heads share one entry.
fn first(stack: &Tensor, heads: usize) -> Tensor {
    stack.narrow(0, 0, heads.min(stack.size(0)))
}

/// The shares of the matched and the unmatched queries in distillation: the roots of their numbers.
pub(super) fn balance(assigned: &Assigned) -> [Tensor; 2] {
    let is_matched = assigned.weights.narrow(0, 0, 1).gt(0.0);
    let roots = [is_matched.clone(), is_matched.logical_not()]
        .map(|members| members.cast(Element::Float).sum_all().sum_over_ranks().sqrt());
    let sum = &roots[0] + &roots[1];
    roots.map(|root| root / &sum)
}
