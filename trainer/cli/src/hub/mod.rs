//! Pretrained weights from the Hugging Face hub or a URL, cached where Python's clients cache them.

mod address;
mod cache;
mod client;
mod credentials;
mod download;
mod environment;
mod proxy;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::address::Address;
use self::cache::Entry;
pub use self::credentials::without_credentials;
use crate::console::{printable, shown};

/// The names under which repositories keep their weights, the preferred first.
const WEIGHT_FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
const WEIGHT_EXTENSIONS: [&str; 8] =
    ["safetensors", "pth", "pt", "ckpt", "bin", "pdparams", "pkl", "json"];

/// The local file for `weights`, which is a path, a URL, or a hub repository such as `timm/resnet18.a1_in1k`.
///
/// What is in the cache is used without asking the network. `HF_HOME`, `HF_ENDPOINT`, `HF_TOKEN`, a saved login,
/// `HF_HUB_OFFLINE`, `HTTPS_PROXY` and their like mean what they do in Python.
pub fn fetch(weights: impl AsRef<Path>) -> Result<PathBuf> {
    let path = weights.as_ref();
    if path.exists() {
        // A clone of a repository stands for its weights.
        let inside = WEIGHT_FILES.iter().map(|file| path.join(file)).find(|file| file.is_file());
        return Ok(inside.unwrap_or_else(|| path.to_owned()));
    }
    let name = path.to_string_lossy();
    if is_url(&name) {
        let address = Address::parse(&name).context("cannot get the weights")?;
        let entry = Entry::of_url(&environment::home()?, &address);
        return cached_or_downloaded(&entry, &["weights"], |_| Ok(address.clone()))
            .with_context(|| format!("cannot get the weights at {address}"));
    }
    ensure!(
        is_repository(&name),
        "the weights {} do not exist",
        printable(&without_credentials(&name))
    );
    let address = |file: &str| {
        let url = format!("{}/{name}/resolve/main/{file}", environment::endpoint());
        let address = Address::parse(&url).context("cannot use HF_ENDPOINT")?;
        Ok(address.with_token(environment::token()?.as_deref()))
    };
    cached_or_downloaded(
        &Entry::of_repository(&environment::cache()?, &name),
        &WEIGHT_FILES,
        address,
    )
    .with_context(|| format!("cannot get the weights {name} (no local file has that name)"))
}

/// Whether [`fetch`] takes `weights` for a URL or a repository, and not for a path.
pub(crate) fn is_remote(weights: &str) -> bool {
    is_url(weights) || (is_repository(weights) && !Path::new(weights).exists())
}

fn cached_or_downloaded(
    entry: &Entry,
    files: &[&str],
    address: impl Fn(&str) -> Result<Address>,
) -> Result<PathBuf> {
    let cached = || files.iter().find_map(|file| entry.find(file));
    if let Some(path) = cached() {
        return Ok(path);
    }
    if let Some(variable) = environment::offline() {
        let folder = shown(entry.folder());
        bail!("they are not in {folder}, and {variable} is set; unset it, or name a local file");
    }
    let _lock = entry.lock()?;
    // Another rank may have fetched them while this one waited.
    if let Some(path) = cached() {
        return Ok(path);
    }
    for file in files {
        if let Some(path) = entry.download(file, address(file)?)? {
            return Ok(path);
        }
    }
    bail!("the server has no {}", address(files[0])?)
}

fn is_url(name: &str) -> bool {
    name.starts_with("https://") || name.starts_with("http://")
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
