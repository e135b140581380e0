trait Transform {}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Resize {}

impl Transform for Resize {}

fn main() -> Result<(), railkit_registry::Error> {
    let mut registry = railkit_registry::Registry::new();
    example!();
    let config = serde_json::json!({"first": {"type": "Resize"}});
    let arguments = railkit_registry::Arguments::new();
    registry.scope(&config)?.build::<Box<dyn Transform>>("first", &arguments).map(drop)
}
