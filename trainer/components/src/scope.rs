//! Pairing a config with the registry.

use railkit_registry::{Error, Precedence, Registry, Scope};
use serde_json::Value;

/// Weights of format 1 whose config came from PaddleDetection's files carry this key.
const PADDLE: &str = "_paddle_precedence";

/// Pairs a resolved config, which may be that of stored weights, with the registry.
pub fn scope<'a>(registry: &'a Registry, config: &Value) -> Result<Scope<'a>, Error> {
    let precedence = if config[PADDLE] == true { Precedence::Paddle } else { Precedence::RtDetr };
    Ok(registry.scope(config)?.precedence(precedence))
}
