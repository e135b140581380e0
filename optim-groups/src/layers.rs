//! Layer-wise decay of the learning rate.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Bound;
use crate::pattern::Pattern;
use crate::{Error, Parameter, Warning};

/// Lowers the rate by a factor for each layer between a parameter and the head.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct LayerDecay {
    /// The last layer's rate is scaled by this, the one before by its square, and so on.
    pub factor: f64,
    /// Patterns of the layers, from the input on; the first that matches a name counts. One that
    /// captures numbers, such as `blocks\.(\d+)\.`, stands for a layer for each, in rising order.
    /// What none matches is the head, and keeps its rate.
    pub layers: Vec<String>,
}

impl LayerDecay {
    /// For each parameter, how many layers it lies below the head. Frozen layers count too.
    pub(crate) fn depths(
        &self,
        parameters: &[Parameter<'_>],
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<usize>, Error> {
        Bound::Positive.check("the factor of the layer decay", self.factor)?;
        let mut layer_of = vec![None; parameters.len()];
        for (place, text) in self.layers.iter().enumerate() {
            let pattern = Pattern::new(text)?;
            let (mut matches_any, mut took_any) = (false, false);
            for (layer, parameter) in layer_of.iter_mut().zip(parameters) {
                let Some(numbers) = pattern.numbers(parameter.name)? else { continue };
                matches_any = true;
                took_any |= layer.is_none();
                layer.get_or_insert((place, numbers));
            }
            if !matches_any {
                warnings.push(Warning::NoMatch { pattern: text.clone(), meant: None });
            } else if !took_any {
                warnings.push(Warning::NothingLeft { pattern: text.clone() });
            }
        }
        let layers: BTreeSet<_> = layer_of.iter().flatten().collect();
        let depths: BTreeMap<_, _> = layers.into_iter().rev().zip(1..).collect();
        Ok(layer_of.iter().map(|layer| layer.as_ref().map_or(0, |layer| depths[layer])).collect())
    }
}
