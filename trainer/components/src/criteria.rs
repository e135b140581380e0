//! Losses.

use railkit_models::{CenterNetCriterion, Criterion, CrossEntropyCriterion};
use railkit_registry::{Error, Registry};

use crate::models::add;

pub fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.label::<Box<dyn Criterion>>("criterion");
    add!(registry, Criterion: CenterNetCriterion, CrossEntropyCriterion);
    Ok(())
}
