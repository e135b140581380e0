//! What can go wrong. Every name and URL in here is without its credentials, and safe to print.

use std::io;
use std::path::PathBuf;

use crate::text::shown;

/// Why there is no local file for a name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// The name is no existing path, no URL and no repository's name.
    #[error("the weights {name} do not exist")]
    NotFound { name: String },
    /// The name is a URL or a repository's, and the feature `download` is off.
    #[error(
        "{name} is no local file, and this build cannot download: it lacks the feature `hub` (in railkit-hub, `download`)"
    )]
    DownloadsDisabled { name: String },
    /// The name of a repository's file is no plain relative path.
    #[error("`{file}` cannot be the name of a file in a repository")]
    FileName { file: String },
    /// The URL cannot be parsed. It is not quoted, since any part of it may be a password.
    #[error("cannot get the weights")]
    MalformedUrl(#[source] DownloadError),
    /// The weights at a URL could not be fetched.
    #[error("cannot get the weights at {url}")]
    Url { url: String, source: DownloadError },
    /// A repository's weights could not be fetched.
    #[error("cannot get the weights {repository} (no local file has that name)")]
    Repository { repository: String, source: DownloadError },
    /// Another file of a repository could not be fetched.
    #[error("cannot get the files of {repository} that include {file}")]
    File { repository: String, file: String, source: DownloadError },
}

/// Why a file did not get into the cache.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum DownloadError {
    /// The URL cannot be parsed.
    #[error("the URL is malformed; write a space as %20, and / ? # in a password as %2F %3F %23")]
    MalformedUrl,
    /// `HF_ENDPOINT` is no URL.
    #[error("cannot use HF_ENDPOINT")]
    Endpoint(#[source] Box<Self>),
    /// A proxy's variable is no URL.
    #[error("{variable} is not the URL of an HTTP, HTTPS or SOCKS proxy")]
    Proxy { variable: String },
    /// The saved login cannot be read.
    #[error("cannot read the token in {}", shown(path))]
    Token { path: PathBuf, source: io::Error },
    /// The file is not in the cache, and the network is forbidden.
    #[error(
        "they are not in {}, and {variable} is set; unset it, or name a local file",
        shown(folder)
    )]
    Offline { folder: PathBuf, variable: &'static str },
    /// The server does not answer.
    #[error("cannot reach {url}{}: {cause}", through(proxy_variable))]
    Unreachable { url: String, proxy_variable: Option<String>, cause: String },
    /// The server answers 404.
    #[error("the server has no {url}")]
    Missing { url: String },
    /// The server answers 401 or 403.
    #[error(
        "{url} answers {status}: the name is wrong, or the weights need a login: for the hub HF_TOKEN or `hf auth login`, for a URL its password or token"
    )]
    Denied { url: String, status: String },
    /// The server answers with another error.
    #[error("{url} answers {status}")]
    Status { url: String, status: String },
    /// A redirect cannot or must not be followed.
    #[error("{url} redirects badly: {cause}")]
    BadRedirect { url: String, cause: String },
    /// The redirects do not end.
    #[error("{url} redirects more than {limit} times")]
    TooManyRedirects { url: String, limit: usize },
    /// The connection ended before the file did.
    #[error("the download of {url} broke off")]
    BrokeOff { url: String, source: io::Error },
    /// The server does not send the rest of the same file.
    #[error("{url} does not go on from byte {start}")]
    NotResumed { url: String, start: u64 },
    /// Retrying brought no new bytes. The source is the last failure.
    #[error("{tries} tries in a row failed")]
    RetriesExhausted { tries: u32, source: Box<Self> },
    /// The file is larger than any model's.
    #[error("{url} exceeds the limit of {} GiB", limit >> 30)]
    TooLarge { url: String, limit: u64 },
    /// The file's hash is not the one that the hub states.
    #[error("the download of {url} has the wrong SHA-256")]
    WrongHash { url: String },
    /// The file is not what its name says, such as a login page in place of weights.
    #[error("{url}: {cause}")]
    WrongFormat { url: String, cause: String },
    /// There is no folder for the cache.
    #[error("there is no home folder to cache weights in; set HF_HOME")]
    NoHome,
    /// A folder of the cache cannot be made.
    #[error("cannot write {}; set HF_HOME to another folder", shown(path))]
    CacheFolder { path: PathBuf, source: io::Error },
    /// A file in the cache cannot be written.
    #[error("cannot write to the cache; set HF_HOME to another folder")]
    CacheFile(#[from] io::Error),
    /// A file in the cache cannot be opened or replaced.
    #[error(transparent)]
    Checkpoint(Box<railkit_checkpoint::Error>),
}

impl From<railkit_checkpoint::Error> for DownloadError {
    fn from(error: railkit_checkpoint::Error) -> Self {
        Self::Checkpoint(error.into())
    }
}

fn through(proxy_variable: &Option<String>) -> String {
    proxy_variable.iter().map(|name| format!(" through the proxy in {name}")).collect()
}
