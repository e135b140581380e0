//! What a run must not store or log: the environment's values that it does not need, and the
//! credentials in URLs.

use railkit_config::{Config, KeyPath};
use railkit_hub::text::without_credentials;
use railkit_registry::Registry;
use serde_json::Value;

use super::check::check;
use super::{Purpose, children, schema};

/// Makes a run's final config fit to be saved, logged and put into weights. It builds the same
/// components as before, but a URL in it may no longer open.
pub fn remove_secrets(config: &mut Config, registry: &Registry) -> anyhow::Result<()> {
    let mut keys = config.environment_keys();
    if !keys.is_empty() {
        let built = construction(config, registry)?;
        let known = schema(registry)["properties"].take();
        // The run reads its plain settings itself, so they show in no construction.
        keys.retain(|key| {
            let top = key.keys().first().map_or("", String::as_str);
            known.get(top).is_none()
                || built.get(top).is_some()
                || registry.component(top).is_some()
        });
        let builds_the_same =
            |trial: &Config| construction(trial, registry).is_ok_and(|tree| tree == built);
        remove_unneeded(config, &keys, &builds_the_same);
    }
    let tree = config.to_value();
    remove_credentials(config, &mut Vec::new(), &tree)
}

/// All that would be built, with every argument.
fn construction(config: &Config, registry: &Registry) -> anyhow::Result<Value> {
    Ok(check(config, registry, Purpose::Inspect)?.tree)
}

/// Tries all `keys` at once and then by halves, the later first so that list items keep their places.
fn remove_unneeded(config: &mut Config, keys: &[KeyPath], suffices: &dyn Fn(&Config) -> bool) {
    let mut trial = config.clone();
    for key in keys.iter().rev() {
        trial.remove(key);
    }
    if suffices(&trial) {
        *config = trial;
    } else if keys.len() > 1 {
        let (earlier, later) = keys.split_at(keys.len() / 2);
        remove_unneeded(config, later, suffices);
        remove_unneeded(config, earlier, suffices);
    }
}

fn remove_credentials(
    config: &mut Config,
    path: &mut Vec<String>,
    value: &Value,
) -> anyhow::Result<()> {
    if let Some(text) = value.as_str().filter(|text| without_credentials(text) != *text) {
        let origin = "a URL without its credentials";
        config.set(KeyPath::from_iter(&*path), without_credentials(text), origin)?;
    }
    for (key, child) in children(value) {
        // A tagged list has this level only as JSON.
        let depth = path.len();
        path.extend((key != "!args").then_some(key));
        remove_credentials(config, path, child)?;
        path.truncate(depth);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::recipe::{Draft, loader};

    fn without_secrets(overrides: &[&str]) -> Value {
        let mut recipe = loader().load("builtin:shapes.yml").unwrap().to_value();
        recipe["defaults"] = json!(["_self_"]);
        recipe.as_object_mut().unwrap().remove("__include__");
        let loader = loader().env([("KEY", "made-up"), ("N", "7")]).overrides(overrides.to_vec());
        let registry = crate::components::builtin().unwrap();
        let loaded = loader.load_str(&recipe.to_string()).unwrap();
        let mut config = Draft::new(&loaded, &registry).unwrap().config;
        remove_secrets(&mut config, &registry).unwrap();
        config.to_value()
    }

    #[test]
    fn only_what_the_run_needs_of_the_environment_stays() {
        let tree = without_secrets(&[
            "+wandb={key: ${oc.env:KEY}, project: p, tags: [${..key}, a, ${oc.env:KEY}]}",
            "++optimizer.weight_decay=${oc.env:N}",
            "+_hidden=${wandb.key}",
            "++seed=${oc.env:N}",
            "+header='Bearer ${oc.env:KEY}'",
            "+Classifier={backbone: ${oc.env:KEY}}",
        ]);
        assert!(!tree.to_string().contains("made-up"), "{tree}");
        assert_eq!(tree["wandb"], json!({"project": "p", "tags": ["a"]}));
        assert_eq!([&tree["optimizer"]["weight_decay"], &tree["seed"]], ["7", "7"]);
    }

    #[test]
    fn urls_lose_their_credentials() {
        let tree = without_secrets(&[
            "++tuning='https://ann:${oc.env:KEY}@example.org/w.pt'",
            "+mirrors=[{at: 'https://example.org/a?token=made-up'}]",
        ]);
        assert_eq!(tree["tuning"], "https://example.org/w.pt");
        assert_eq!(tree["mirrors"], json!([{"at": "https://example.org/a"}]));
    }
}
