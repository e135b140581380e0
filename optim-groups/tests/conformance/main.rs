//! Against the groups and rates that the real frameworks produced.

mod groups;
mod schedules;

use std::path::Path;

use serde_json::Value;

fn corpus(name: &str) -> Value {
    let shared = std::env::var_os("RAILKIT_SHARED").expect("RAILKIT_SHARED is not set");
    let path = Path::new(&shared).join(format!("corpus/{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().filter(|list| !list.is_empty()).expect("an empty list")
}
