//! Telling a URL, a repository's name and a path apart.

use std::path::Path;

/// The names under which repositories keep their weights, the preferred first.
pub(crate) const WEIGHT_FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
const WEIGHT_EXTENSIONS: [&str; 8] =
    ["safetensors", "pth", "pt", "ckpt", "bin", "pdparams", "pkl", "json"];

/// Whether [`fetch`](crate::fetch) takes `weights` for a URL or a repository, and not for a path.
pub fn is_remote(weights: &str) -> bool {
    is_url(weights) || (is_repository(weights) && !Path::new(weights).exists())
}

pub(crate) fn is_url(name: &str) -> bool {
    name.starts_with("https://") || name.starts_with("http://")
}

/// `OWNER/NAME`, unless it is more likely a mistyped path, which must not be sent to a server.
pub(crate) fn is_repository(name: &str) -> bool {
    let is_file = name
        .rsplit_once('.')
        .is_some_and(|(_, extension)| WEIGHT_EXTENSIONS.contains(&&*extension.to_lowercase()));
    !is_file && name.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

/// A path that stays within its repository, and needs no escapes in a URL.
pub(crate) fn is_file_name(file: &str) -> bool {
    file.split('/').all(is_part)
}

fn is_part(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}
