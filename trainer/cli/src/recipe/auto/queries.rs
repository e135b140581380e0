//! Enough queries for the most crowded image.

use railkit_config::Config;
use railkit_models::rtdetr::DecoderSettings;

use super::DERIVED;
use super::detectors::is_rtdetr;
use crate::recipe::overrides::is_overridden;

/// The most that a decoder takes.
const MAX_QUERIES: usize = 10_000;

/// Raises the decoder's queries above `objects`, or warns if the user's config states fewer.
pub(super) fn fit(config: &mut Config, objects: usize) -> anyhow::Result<()> {
    let tree = config.to_value();
    let decoder = tree["model"].as_str().and_then(|model| tree[model]["decoder"].as_str());
    let Some(decoder) = decoder.filter(|_| is_rtdetr(&tree)) else { return Ok(()) };
    let key = format!("{decoder}.num_queries");
    let queries = config.get::<usize>(&key).unwrap_or(DecoderSettings::default().num_queries);
    if queries >= objects {
        return Ok(());
    }
    let is_users =
        |at: railkit_config::Location| at.file().is_some_and(|file| !file.starts_with("builtin:"));
    let is_stated = is_overridden(config, &key) || config.location(&key).is_some_and(is_users);
    // Learnt queries are rows of the weights.
    if is_stated || tree[decoder]["learn_query_content"] == true {
        let message = format!(
            "an image has {objects} objects, but the model has {queries} queries, and cannot find more"
        );
        tracing::warn!("{}", config.report(&key, message));
        return Ok(());
    }
    let raised = (objects + objects / 4).next_multiple_of(100).min(MAX_QUERIES);
    Ok(config.set(&key, raised, DERIVED)?)
}
