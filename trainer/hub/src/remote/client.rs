//! One HTTP request with its redirects, and which of its failures are worth a retry.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Body, RequestBuilder};

use super::address::{Address, redirected};
use super::proxy::proxy_for;
use crate::error::DownloadError;
use crate::text::without_credentials;

const MAX_REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Client {
    agent: Agent,
    pub address: Address,
    /// What the hub has said of the file so far.
    pub metadata: FileMetadata,
    /// Until a server has answered, a machine without a network must fail at once.
    answered: bool,
}

pub(super) enum Failure {
    /// Another try may succeed, after the pause that the server asks for, if any.
    Transient(DownloadError, Option<Duration>),
    Permanent(DownloadError),
}

impl From<DownloadError> for Failure {
    fn from(error: DownloadError) -> Self {
        Self::Permanent(error)
    }
}

/// What the hub says of a file.
#[derive(Default)]
pub(super) struct FileMetadata {
    pub commit: Option<String>,
    pub sha256: Option<String>,
}

impl Client {
    pub fn new(address: Address) -> Self {
        #[allow(
            deprecated,
            reason = "rustls prefers aws-lc, whose C sources take minutes to build"
        )]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .user_agent(concat!("railkit/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(TIMEOUT))
            .timeout_per_read(Some(TIMEOUT))
            .http_status_as_error(false)
            // The hub names the commit and the hash in its redirect, so redirects are followed by hand.
            .max_redirects(0)
            .build();
        Self { agent: config.into(), address, metadata: FileMetadata::default(), answered: false }
    }

    /// Some mirrors describe a file only when asked with HEAD, and a plain file server may refuse that.
    pub fn fetch_metadata(&mut self) {
        let uri = self.address.uri.clone();
        let _ = self.send(self.agent.head(&uri), &uri);
    }

    /// The answer 200, 206 or 416, or `None` if the server has no such file.
    pub fn get(&mut self, headers: &[(&str, String)]) -> Result<Option<Response<Body>>, Failure> {
        let mut uri = self.address.uri.clone();
        for _ in 0..=MAX_REDIRECTS {
            let add = |request: RequestBuilder<_>, (name, value): &(&str, String)| {
                request.header(*name, value)
            };
            let response = self.send(headers.iter().fold(self.agent.get(&uri), add), &uri)?;
            let (url, status) = (self.address.to_string(), response.status().to_string());
            match response.status().as_u16() {
                200 | 206 | 416 => return Ok(Some(response)),
                301..=303 | 307 | 308 => {
                    let location =
                        header(&response, "location").ok_or("no location is given".to_owned());
                    uri = (location.and_then(|location| redirected(&uri, location)))
                        .map_err(|cause| DownloadError::BadRedirect { url, cause })?;
                }
                404 => return Ok(None),
                401 | 403 => return Err(DownloadError::Denied { url, status }.into()),
                408 | 429 | 500..=599 => {
                    let pause = header(&response, "retry-after").and_then(|text| text.parse().ok());
                    return Err(Failure::Transient(
                        DownloadError::Status { url, status },
                        pause.map(Duration::from_secs),
                    ));
                }
                _ => return Err(DownloadError::Status { url, status }.into()),
            }
        }
        Err(DownloadError::TooManyRedirects { url: self.address.to_string(), limit: MAX_REDIRECTS }
            .into())
    }

    fn send(
        &mut self,
        mut request: RequestBuilder<WithoutBody>,
        uri: &Uri,
    ) -> Result<Response<Body>, Failure> {
        if let Some(login) = self.address.login_for(uri) {
            request = request.header("Authorization", login);
        }
        let (variable, proxy) = proxy_for(uri, |name| std::env::var(name).ok())?.unzip();
        let response = request.config().proxy(proxy).build().call().map_err(|cause| {
            let is_transient = self.is_transient(&cause);
            let error = DownloadError::Unreachable {
                url: self.address.to_string(),
                proxy_variable: variable,
                cause: without_credentials(&cause.to_string()).into_owned(),
            };
            if is_transient { Failure::Transient(error, None) } else { Failure::Permanent(error) }
        })?;
        self.answered = true;
        // Only the hub's own responses name a commit; the ETag of its storage is another hash.
        if let Some(commit) = hex_header(&response, "x-repo-commit", 40) {
            let sha256 =
                ["x-linked-etag", "etag"].iter().find_map(|name| hex_header(&response, name, 64));
            let is_same = self.metadata.commit.as_ref() == Some(&commit);
            let earlier = self.metadata.sha256.take().filter(|_| is_same);
            self.metadata = FileMetadata { commit: Some(commit), sha256: sha256.or(earlier) };
        }
        Ok(response)
    }

    fn is_transient(&self, cause: &ureq::Error) -> bool {
        use ErrorKind::{
            BrokenPipe, ConnectionAborted, ConnectionReset, InvalidData, UnexpectedEof,
        };
        match cause {
            ureq::Error::Io(cause) => match cause.kind() {
                BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => true,
                // A certificate that is refused.
                InvalidData => false,
                _ => self.answered,
            },
            ureq::Error::Timeout(_)
            | ureq::Error::HostNotFound
            | ureq::Error::ConnectionFailed
            | ureq::Error::ConnectProxyFailed(_) => self.answered,
            _ => false,
        }
    }
}

pub(super) fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Checked, because these values become file names.
fn hex_header(response: &Response<Body>, name: &str, digits: usize) -> Option<String> {
    let value = header(response, name)?.trim_start_matches("W/").trim_matches('"');
    (value.len() == digits && value.chars().all(|c| c.is_ascii_hexdigit()))
        .then(|| value.to_lowercase())
}
