//! Pretrained weights from the Hugging Face hub or a URL, cached where Python's clients cache them.

mod cache;
mod credentials;
mod download;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::cache::Entry;
pub use self::credentials::without_credentials;
use self::download::Client;

/// The names under which repositories keep their weights, the preferred first.
const WEIGHT_FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
const WEIGHT_EXTENSIONS: [&str; 8] =
    ["safetensors", "pth", "pt", "ckpt", "bin", "pdparams", "pkl", "json"];

/// The local file for `weights`, which is a path, a URL, or a hub repository such as `timm/resnet18.a1_in1k`.
///
/// What is in the cache is used without asking the network. `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`, `HF_TOKEN` and
/// `HF_HUB_OFFLINE` mean what they do in Python.
pub fn fetch(weights: impl AsRef<Path>) -> Result<PathBuf> {
    let path = weights.as_ref();
    if path.exists() {
        // A clone of a repository stands for its weights.
        let inside = WEIGHT_FILES.iter().map(|file| path.join(file)).find(|file| file.is_file());
        return Ok(inside.unwrap_or_else(|| path.to_owned()));
    }
    let name = path.to_string_lossy();
    if name.starts_with("https://") || name.starts_with("http://") {
        let entry = Entry::of_url(&home()?, &name);
        return cached_or_downloaded(&entry, &["weights"], |_| name.to_string(), None)
            .with_context(|| format!("cannot get the weights at {name}"));
    }
    ensure!(is_repository(&name), "the weights {name} do not exist");
    let cache = match folder("HF_HUB_CACHE").or_else(|| folder("HUGGINGFACE_HUB_CACHE")) {
        Some(cache) => cache,
        None => home()?.join("hub"),
    };
    let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let url = |file: &str| format!("{}/{name}/resolve/main/{file}", endpoint.trim_end_matches('/'));
    cached_or_downloaded(
        &Entry::of_repository(&cache, &name),
        &WEIGHT_FILES,
        url,
        setting("HF_TOKEN"),
    )
    .with_context(|| format!("cannot get the weights {name} (no local file has that name)"))
}

/// Whether [`fetch`] takes `weights` for a URL or a repository, and not for a path.
pub(crate) fn is_remote(weights: &str) -> bool {
    let is_url = weights.starts_with("https://") || weights.starts_with("http://");
    is_url || (is_repository(weights) && !Path::new(weights).exists())
}

fn cached_or_downloaded(
    entry: &Entry,
    files: &[&str],
    url: impl Fn(&str) -> String,
    token: Option<String>,
) -> Result<PathBuf> {
    let cached = || files.iter().find_map(|file| entry.find(file));
    if let Some(path) = cached() {
        return Ok(path);
    }
    let offline = setting("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()));
    ensure!(
        !offline,
        "they are not in {}, and HF_HUB_OFFLINE is set; unset it, or name a local file",
        entry.folder().display()
    );
    let _lock = entry.lock()?;
    // Another rank may have fetched them while this one waited.
    if let Some(path) = cached() {
        return Ok(path);
    }
    let client = Client::new(token);
    for file in files {
        if let Some(download) = client.get(&url(file))? {
            return entry.store(file, download);
        }
    }
    bail!("the server has no {}", url(files[0]))
}

/// `OWNER/NAME`, unless it is more likely a mistyped path, which must not be sent to a server.
fn is_repository(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let is_file = name
        .rsplit_once('.')
        .is_some_and(|(_, extension)| WEIGHT_EXTENSIONS.contains(&&*extension.to_lowercase()));
    !is_file && name.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

fn home() -> Result<PathBuf> {
    let caches = || folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let home = folder("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
    home.ok_or_else(|| anyhow!("there is no home folder to cache weights in; set HF_HOME"))
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// With `~` expanded, as Python's client does for values that no shell has seen.
fn folder(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
    Some(
        path.strip_prefix("~")
            .ok()
            .and_then(|rest| Some(env::home_dir()?.join(rest)))
            .unwrap_or(path),
    )
}
