//! One HTTP request with its redirects, and which of its failures may pass.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Body, RequestBuilder};

use super::address::{Address, redirected};
use super::proxy::proxy_for;

const MAX_REDIRECTS: usize = 10;
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Client {
    agent: Agent,
    pub address: Address,
    /// What the hub has said of the file so far.
    pub stated: Stated,
    /// Until a server has answered, a machine without a network must fail at once.
    answered: bool,
}

pub(super) enum Failure {
    /// Another try may succeed, after the pause that the server asks for, if any.
    Passing(anyhow::Error, Option<Duration>),
    Final(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Final(error)
    }
}

/// What the hub says of a file.
#[derive(Default)]
pub(super) struct Stated {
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
            .timeout_connect(Some(PATIENCE))
            .timeout_per_read(Some(PATIENCE))
            .http_status_as_error(false)
            // The hub names the commit and the hash in its redirect, so redirects are followed by hand.
            .max_redirects(0)
            .build();
        Self { agent: config.into(), address, stated: Stated::default(), answered: false }
    }

    /// Some mirrors describe a file only when asked with HEAD, and a plain file server may refuse that.
    pub fn ask_for_description(&mut self) {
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
            let answer = format!("{} answers {}", self.address, response.status());
            match response.status().as_u16() {
                200 | 206 | 416 => return Ok(Some(response)),
                301..=303 | 307 | 308 => {
                    let location = header(&response, "location").context("no location is given");
                    uri = (location.and_then(|location| redirected(&uri, location)))
                        .with_context(|| format!("{} redirects badly", self.address))?;
                }
                404 => return Ok(None),
                401 | 403 => {
                    let hint = "the name is wrong, or the weights need a login: for the hub HF_TOKEN or `hf auth login`, for a URL its password or token";
                    return Err(anyhow!("{answer}: {hint}").into());
                }
                408 | 429 | 500..=599 => {
                    let pause = header(&response, "retry-after").and_then(|text| text.parse().ok());
                    return Err(Failure::Passing(anyhow!(answer), pause.map(Duration::from_secs)));
                }
                _ => return Err(anyhow!(answer).into()),
            }
        }
        Err(anyhow!("{} redirects more than {MAX_REDIRECTS} times", self.address).into())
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
            let may_pass = self.may_pass(&cause);
            let route = variable.map(|name| format!(" through the proxy in {name}"));
            let context = format!("cannot reach {}{}", self.address, route.unwrap_or_default());
            let error = anyhow!(super::without_credentials(&cause.to_string()).into_owned());
            match may_pass {
                true => Failure::Passing(error.context(context), None),
                false => Failure::Final(error.context(context)),
            }
        })?;
        self.answered = true;
        // Only the hub's own responses name a commit; the ETag of its storage is another hash.
        if let Some(commit) = hex_header(&response, "x-repo-commit", 40) {
            let sha256 =
                ["x-linked-etag", "etag"].iter().find_map(|name| hex_header(&response, name, 64));
            let is_same = self.stated.commit.as_ref() == Some(&commit);
            let earlier = self.stated.sha256.take().filter(|_| is_same);
            self.stated = Stated { commit: Some(commit), sha256: sha256.or(earlier) };
        }
        Ok(response)
    }

    fn may_pass(&self, cause: &ureq::Error) -> bool {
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
