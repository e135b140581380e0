//! The built-in components.

use railkit_registry::Registry;

/// A registry with every built-in component.
pub fn builtin() -> anyhow::Result<Registry> {
    let mut registry = Registry::new();
    crate::data::register(&mut registry)?;
    Ok(registry)
}
