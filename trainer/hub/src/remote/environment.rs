//! The variables and files by which `huggingface_hub` is set up.

use std::path::PathBuf;
use std::{env, fs, io};

use crate::error::DownloadError;

pub(super) fn home() -> Result<PathBuf, DownloadError> {
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let home = path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
    home.ok_or(DownloadError::NoHome)
}

pub(super) fn cache() -> Result<PathBuf, DownloadError> {
    let own = path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE"));
    own.map_or_else(|| Ok(home()?.join("hub")), Ok)
}

pub(super) fn endpoint() -> String {
    let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    endpoint.trim_end_matches('/').to_owned()
}

/// The variable that forbids the network, if one does.
pub(super) fn offline() -> Option<&'static str> {
    let mut names = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter();
    names.find(|name| setting(name).is_some()).filter(|name| is_on(name))
}

/// The token of the environment, or else the one that `hf auth login` saved.
pub(super) fn token() -> Result<Option<String>, DownloadError> {
    let given = setting("HF_TOKEN").or_else(|| setting("HUGGING_FACE_HUB_TOKEN"));
    if given.is_some() || is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return Ok(given);
    }
    let file = path("HF_TOKEN_PATH").or_else(|| Some(home().ok()?.join("token")));
    let Some(file) = file else { return Ok(None) };
    match fs::read_to_string(&file) {
        Ok(text) => Ok(trimmed(text.trim_start_matches('\u{feff}'))),
        // In a shared HF_HOME, it is someone else's.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
            ) =>
        {
            Ok(None)
        }
        Err(source) => Err(DownloadError::Token { path: file, source }),
    }
}

fn is_on(name: &str) -> bool {
    setting(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn setting(name: &str) -> Option<String> {
    trimmed(&env::var(name).ok()?)
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// With `~` expanded, as Python's client does for values that no shell has seen.
fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
    let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    Some(expanded.unwrap_or(path))
}
