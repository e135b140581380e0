//! Checks a block as a whole: its required keys, its types and its component's rules.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{MAX_CALLS, Resolver, block::Block, walk::Walk};
use crate::{Call, Component, Problem, closest, settings, shape::Shape};

impl Resolver<'_> {
    pub(super) fn call(
        &mut self,
        component: &Component,
        mut block: Block,
        path: &[String],
        given: &Map<String, Value>,
    ) -> Option<Call> {
        self.calls += 1;
        if self.calls > MAX_CALLS {
            let message = format!("the config builds more than {MAX_CALLS} components");
            return self.fail(Problem::without_path(message));
        }
        let shape = Shape::new(&component.schema);
        self.apply_preset(component, &shape, &mut block, path);
        self.apply_shared(component, &mut block);
        block.lay(given, path);
        let defaults = self.fill_defaults(&shape, &mut block.values);

        let mut walk = Walk::new(&component.name);
        let (settings, broken) =
            self.fields(&shape, component.field_names, &block, path, &mut walk);
        let missing = missing_keys(component, &shape, &block);
        let is_complete = !broken && missing.is_empty();
        // A misspelt key is one mistake, though it leaves a required key missing.
        let is_misspelt = |key| block.values.keys().any(|other| closest(other, [key]).is_some());
        for key in missing {
            if walk.unknown.is_empty() || !is_misspelt(key) {
                self.report(Problem::new(path, format!("{} needs `{key}`", component.name)));
            }
        }
        walk.unknown.into_iter().for_each(|problem| self.report(problem));
        for mut problem in (component.check)(&settings) {
            problem.path = match problem.path.split_first() {
                Some((key, rest)) => [&block.origin(key, path), rest].concat(),
                None if is_complete => path.to_vec(),
                // This only repeats that a key is missing or was left out, which has been reported.
                None => continue,
            };
            problem.message = format!("{}: {}", component.name, problem.message);
            self.report(problem);
        }
        let (component, path) = (component.name.clone(), path.to_vec());
        Some(Call { component, path, settings, defaults, children: walk.children })
    }

    /// Settings that belong to no component, and the keys that they do not know.
    pub fn plain<S: DeserializeOwned + JsonSchema>(
        mut self,
        key: Option<&str>,
    ) -> Result<(S, Vec<Problem>), Vec<Problem>> {
        let path: Vec<_> = key.into_iter().map(str::to_owned).collect();
        let mut block = Block::default();
        match key.map(|key| self.root.get(key).unwrap_or(&Value::Null)) {
            None => block.lay(self.root, &path),
            Some(Value::Object(written)) => block.lay(written, &path),
            Some(Value::Null) => {}
            Some(other) => {
                return Err(vec![Problem::new(&path, format!("expected a map, found {other}"))]);
            }
        }
        let schema = schemars::schema_for!(S).to_value();
        let owner = key.map_or("the top level".to_owned(), |key| format!("`{key}`"));
        let mut walk = Walk::new(&owner);
        let field_names = settings::field_names::<S>();
        let (values, _) = self.fields(&Shape::new(&schema), field_names, &block, &path, &mut walk);
        match settings::read(&values) {
            Ok(settings) if self.problems.is_empty() => Ok((settings, walk.unknown)),
            result => {
                for mut problem in result.err().unwrap_or_default() {
                    problem.path.splice(..0, path.iter().cloned());
                    self.report(problem);
                }
                Err(self.problems)
            }
        }
    }
}

/// The required keys that the block lacks. An alias may stand for any, so serde judges a block with one.
fn missing_keys<'s>(component: &Component, shape: &Shape<'s>, block: &Block) -> Vec<&'s str> {
    let is_alias =
        |key: &String| shape.field(key).is_none() && component.field_names.contains(&key.as_str());
    if block.values.keys().any(is_alias) {
        return Vec::new();
    }
    shape.required().filter(|key| !block.values.contains_key(*key)).collect()
}
