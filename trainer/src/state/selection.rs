//! Which evaluation is the best, and when to stop looking for a better one.

use serde::{Deserialize, Serialize};

use crate::{Better, Error, Result, Row, Settings};

/// The best evaluation so far, whose weights are in `model_best.safetensors`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Best {
    /// The name of the watched metric.
    pub metric: String,
    /// Its value.
    pub value: f64,
    /// The optimiser steps taken by then.
    pub step: u64,
    /// The epoch that had just ended, from 0.
    pub epoch: u64,
}

impl Best {
    /// The evaluation at `step`, in which `metric` had `value`.
    pub fn new(metric: impl Into<String>, value: f64, step: u64, epoch: u64) -> Self {
        Self { metric: metric.into(), value, step, epoch }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub best: Option<Best>,
    /// The watched metric, and its value at the last gain above `min_delta`.
    to_beat: Option<(String, f64)>,
    evaluations_without_gain: u64,
    /// The metric that was watched before the scores were forgotten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    watched_before: Option<String>,
}

/// What an evaluation says of the watched metric.
pub(crate) struct WatchedScore {
    /// The value, negated if lower is better.
    pub score: f64,
    pub is_best: bool,
}

impl Selection {
    /// Takes in an evaluation. While the rate `warms_up`, a lack of gain costs no patience.
    pub fn update(
        &mut self,
        row: &Row,
        settings: &Settings,
        warms_up: bool,
    ) -> Result<Option<WatchedScore>> {
        // A resumed run keeps its metric, even if the evaluator now puts another one first.
        let so_far = self.watched().and_then(|name| Some(row.values.get_key_value(name)?.0));
        let Some(metric) = settings.best_metric.as_ref().or(so_far).or(row.values.keys().next())
        else {
            return Ok(None);
        };
        let &value = row.values.get(metric).ok_or_else(|| Error::UnknownMetric {
            metric: metric.clone(),
            split: row.split.clone(),
            known: row.values.keys().cloned().collect(),
        })?;
        if !value.is_finite() {
            self.evaluations_without_gain += u64::from(!warms_up);
            return Ok(None);
        }
        let sign = match settings.best_mode.unwrap_or_else(|| usual_direction(metric)) {
            Better::Higher => 1.0,
            Better::Lower => -1.0,
        };
        // A resumed run may watch another metric, which earlier values say nothing about.
        let gain = |name: &String, old: f64| {
            if name == metric { sign * (value - old) } else { f64::INFINITY }
        };

        let min_delta = settings.early_stopping.map_or(0.0, |stopping| stopping.min_delta);
        if self.to_beat.as_ref().is_none_or(|(name, old)| gain(name, *old) > min_delta) {
            self.to_beat = Some((metric.clone(), value));
            self.evaluations_without_gain = 0;
        } else {
            self.evaluations_without_gain += u64::from(!warms_up);
        }
        // A tie goes to the later weights, which have learnt more than a small split can show.
        let is_best = self.best.as_ref().is_none_or(|best| gain(&best.metric, best.value) >= 0.0);
        if is_best {
            let (step, epoch) = (row.step, row.epoch);
            self.best = Some(Best { metric: metric.clone(), value, step, epoch });
        }
        Ok(Some(WatchedScore { score: sign * value, is_best }))
    }

    /// Forgets earlier scores if `row`, a new measurement of the best weights, contradicts them.
    pub fn start_from(&mut self, row: &Row, settings: &Settings) -> Result<()> {
        let mut anew = self.without_scores();
        anew.update(row, settings, true)?;
        if anew.best != self.best {
            *self = anew;
        }
        Ok(())
    }

    /// A selection that has seen no evaluation, and watches the same metric.
    pub fn without_scores(&self) -> Self {
        Self { watched_before: self.watched().cloned(), ..Self::default() }
    }

    /// Lets the next evaluation be the best. The watched metric and the patience stay.
    pub fn forget_best(&mut self) {
        self.watched_before = self.watched().cloned();
        self.best = None;
    }

    fn watched(&self) -> Option<&String> {
        self.best.as_ref().map(|best| &best.metric).or(self.watched_before.as_ref())
    }

    pub fn is_out_of_patience(&self, settings: &Settings) -> bool {
        settings.early_stopping.is_some_and(|stop| self.evaluations_without_gain >= stop.patience)
    }
}

fn usual_direction(metric: &str) -> Better {
    let metric = metric.to_lowercase();
    // What follows these is the name of a class, which may be `floss`.
    let is_of_class = ["ap/", "precision/", "recall/"].iter().any(|kind| metric.starts_with(kind));
    let is_cost = metric.contains("loss") || metric.contains("error");
    if is_cost && !is_of_class { Better::Lower } else { Better::Higher }
}
