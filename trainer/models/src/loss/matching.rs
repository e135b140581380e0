//! Hungarian matching, on the host.

use std::cmp::Reverse;

use railkit_nn::{BoxError, Element, Tensor};

/// Stands in for a cost that is not finite.
const HOPELESS: f64 = 1e30;

/// Which target each query is to predict.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Matches {
    /// `[heads, images, queries]`: whether the query has a target.
    pub is_matched: Tensor,
    /// `[heads, images, queries]`: the row of its target, or 0.
    pub rows: Tensor,
    /// The same two as `[1, images, queries]`, for the matches of all heads together.
    union: [Tensor; 2],
    /// 1, or NaN if a cost was not finite. A loss that is multiplied by it has that step skipped.
    pub soundness: Tensor,
}

impl Matches {
    /// Pairs queries with targets one to one, at the least total cost for each head and image. `costs`
    /// is `[heads, images, queries, rows]`. A row whose `weights`, `[images, rows]`, is 0 is no target.
    pub fn new(costs: &Tensor, weights: &Tensor) -> Self {
        costs.require(costs.shape().len() == 4, &"matching", || {
            format!("it takes costs of [heads, images, queries, rows], not {:?}", costs.shape())
        });
        let [heads, images, queries, rows] = [0, 1, 2, 3].map(|axis| costs.size(axis));
        let weights = weights.reshape(&[images, rows]);
        let (each, all) = ([heads, images, queries], [1, images, queries]);
        let results = [
            (&each[..], Element::Bool),
            (&each, Element::Index),
            (&all, Element::Bool),
            (&all, Element::Index),
            (&[], Element::Float),
        ];
        let [is_matched, rows, is_in_union, union_rows, soundness] =
            costs.on_host("matching", &[&weights], results, move |inputs| {
                let mut targets = vec![None; heads * images * queries];
                let problems = inputs[0]
                    .chunks((queries * rows).max(1))
                    .zip(inputs[1].chunks(rows.max(1)).cycle());
                for (problem, (costs, weights)) in problems.enumerate() {
                    for (query, row) in assign(costs, weights)? {
                        targets[problem * queries + query] = Some(row);
                    }
                }
                let union = most_frequent(&targets, images * queries);
                let [[is_matched, rows], [is_in_union, union_rows]] = [targets, union].map(|it| {
                    let pairs =
                        it.iter().map(|row| (f32::from(row.is_some()), row.unwrap_or(0) as f32));
                    <[Vec<f32>; 2]>::from(pairs.unzip::<_, _, Vec<_>, Vec<_>>())
                });
                let is_sound = inputs[0].iter().all(|cost| cost.is_finite());
                Ok([
                    is_matched,
                    rows,
                    is_in_union,
                    union_rows,
                    vec![if is_sound { 1.0 } else { f32::NAN }],
                ])
            });
        Self { is_matched, rows, union: [is_in_union, union_rows], soundness }
    }

    /// The matches of all heads as those of one, as D-FINE pools them. A query keeps the target that
    /// most heads gave it, so a target may have several queries.
    pub fn union(&self) -> Self {
        let [is_matched, rows] = self.union.clone();
        Self { is_matched, rows, ..self.clone() }
    }

    /// For each query its target's row of `values`, which is `[images, rows, ...]`.
    pub fn of(&self, values: &Tensor) -> Tensor {
        values.unsqueeze(0).gather(2, &self.rows)
    }
}

/// `targets` has `queries` entries for each head. A tie goes to the lowest row.
fn most_frequent(targets: &[Option<usize>], queries: usize) -> Vec<Option<usize>> {
    let of_query = |query: usize| {
        let votes = || targets[query..].iter().step_by(queries).flatten().copied();
        votes().max_by_key(|&row| (votes().filter(|&other| other == row).count(), Reverse(row)))
    };
    (0..queries).map(of_query).collect()
}

/// Pairs of a query and a row.
fn assign(costs: &[f32], weights: &[f32]) -> Result<Vec<(usize, usize)>, BoxError> {
    let targets = Vec::from_iter((0..weights.len()).filter(|&row| weights[row] > 0.0));
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let finite = |cost: f32| if cost.is_finite() { cost.into() } else { HOPELESS };
    let queries = costs.chunks(weights.len());
    let matrix =
        queries.clone().flat_map(|costs| targets.iter().map(|&row| finite(costs[row]))).collect();
    let (queries, columns) = lsap::solve(queries.len(), targets.len(), &matrix, false)
        .map_err(|cause| format!("the queries cannot be matched: {cause:?}"))?;
    Ok(queries.into_iter().zip(columns.into_iter().map(|column| targets[column])).collect())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// Tries every way to give each of `targets` its own query, or to leave `spare` of them out.
    fn least(costs: &[&[f32]], targets: &[usize], spare: usize) -> f32 {
        let Some((&target, rest)) = targets.split_first() else { return 0.0 };
        let with = |query: usize| {
            let others = [&costs[..query], &costs[query + 1..]].concat();
            costs[query][target] + least(&others, rest, spare)
        };
        let without = (spare > 0).then(|| least(costs, rest, spare - 1));
        (0..costs.len()).map(with).chain(without).fold(f32::INFINITY, f32::min)
    }

    #[test]
    fn no_assignment_is_cheaper_and_padding_gets_no_query() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for _ in 0..300 {
            let (queries, rows) = (rng.random_range(1..6), rng.random_range(1..7));
            let costs = Vec::from_iter((0..queries * rows).map(|_| rng.random_range(-4..5) as f32));
            let weights = Vec::from_iter((0..rows).map(|_| f32::from(rng.random_bool(0.7))));
            let targets = Vec::from_iter((0..rows).filter(|&row| weights[row] > 0.0));
            let pairs = assign(&costs, &weights).unwrap();
            assert!(
                pairs.len() == targets.len().min(queries)
                    && pairs.iter().all(|pair| weights[pair.1] > 0.0)
            );
            let total: f32 = pairs.iter().map(|(query, row)| costs[query * rows + row]).sum();
            let spare = targets.len().saturating_sub(queries);
            assert_eq!(total, least(&Vec::from_iter(costs.chunks(rows)), &targets, spare));
        }
        assert_eq!(assign(&[f32::NAN, 1.0], &[1.0]).unwrap(), [(1, 0)]);
    }
}
