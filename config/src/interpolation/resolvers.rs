//! What `${name:arguments}` may call: the `oc.` resolvers, Hydra's and the user's.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;

use super::python_str::python_str;
use super::{ExpressionSite, Resolution, grammar};
use crate::error::{Error, Result};
use crate::json::{self, Form};
use crate::tree::{Node, Value};

const HYDRA_RESOLVERS: [&str; 3] = ["now", "hydra", "python_version"];

pub(crate) type Resolver = dyn Fn(&[Json]) -> std::result::Result<Json, String> + Send + Sync;

const BUILT_IN: [&str; 6] =
    ["oc.env", "oc.select", "oc.decode", "oc.create", "oc.dict.keys", "oc.dict.values"];

/// All that an interpolation can see outside the config.
#[derive(Clone, Default)]
pub(crate) struct Resolvers {
    pub by_name: HashMap<String, Arc<Resolver>>,
    /// Stands in for the environment of the process.
    pub env: Option<HashMap<String, String>>,
    /// The local time at which a Hydra config was loaded. Other dialects lack Hydra's resolvers.
    pub hydra_start: Option<jiff::civil::DateTime>,
}

impl Resolvers {
    pub fn variable(&self, name: &str) -> Option<String> {
        match &self.env {
            Some(env) => env.get(name).cloned(),
            None => std::env::var(name).ok(),
        }
    }
}

impl fmt::Debug for Resolvers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.by_name.keys()).finish()
    }
}

impl Resolution<'_> {
    pub(super) fn call(
        &mut self,
        name: &str,
        arguments: &[Node],
        site: ExpressionSite,
    ) -> Result<Node> {
        if let Some(resolver) = self.resolvers.by_name.get(name) {
            let arguments: Vec<Json> =
                arguments.iter().map(|argument| json::to_json(argument, Form::Plain)).collect();
            let result =
                resolver(&arguments).map_err(|why| site.fault(format!("{name}: {why}")))?;
            return Ok(json::from_json(&result, site.span));
        }
        if let Some(start) = self.resolvers.hydra_start.filter(|_| HYDRA_RESOLVERS.contains(&name))
        {
            return self.call_hydra(name, arguments, start, site);
        }
        let text = |text: &str| site.node(Value::text(text));
        match (name, arguments) {
            ("oc.env", [variable, default @ ..]) if default.len() < 2 => {
                let variable = python_str(variable);
                match (self.resolvers.variable(&variable), default) {
                    (Some(value), _) => {
                        self.environment_reads += 1;
                        Ok(text(&value))
                    }
                    (None, [default]) if default.is_null() => Ok(default.clone()),
                    (None, [default]) => Ok(text(&python_str(default))),
                    _ => {
                        Err(site.fault(format!("the environment variable `{variable}` is not set")))
                    }
                }
            }
            ("oc.select", [key, default @ ..]) if default.len() < 2 => {
                let found = self.select(&python_str(key), site)?.ok();
                Ok(found.or(default.first().cloned()).unwrap_or_else(|| site.node(Value::Null)))
            }
            ("oc.decode", [encoded]) if encoded.is_null() => Ok(encoded.clone()),
            ("oc.decode", [encoded]) => {
                // The text may be a secret, so no message repeats it.
                match grammar::elements(&python_str(encoded), site.span).as_deref() {
                    Ok([value]) => self.argument(value, site),
                    _ => Err(site.fault("the text for oc.decode is not one value".to_owned())),
                }
            }
            ("oc.create", [value]) if value.is_collection() => Ok(value.clone()),
            ("oc.dict.keys" | "oc.dict.values", [key]) => {
                let node = self.require(&python_str(key), site)?;
                let map = node.as_map().ok_or_else(|| site.fault(format!("{name} takes a map")))?;
                Ok(site.node(Value::list(match name {
                    "oc.dict.keys" => map.keys().map(|key| text(key)).collect(),
                    _ => map.values().cloned().collect(),
                })))
            }
            _ if BUILT_IN.contains(&name) => Err(site.fault(format!("wrong arguments for {name}"))),
            _ => {
                let known = self.resolvers.by_name.keys().map(String::as_str).chain(BUILT_IN);
                let known =
                    known.chain(self.resolvers.hydra_start.iter().flat_map(|_| HYDRA_RESOLVERS));
                let report = site.report(format!("unknown resolver `{name}`")).suggest(name, known);
                Err(Error::Interpolation(report))
            }
        }
    }
}
