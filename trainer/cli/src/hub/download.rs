//! One HTTP download, checked against what the hub says of the file.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Body, RequestBuilder};

use crate::digest::hex;

const MAX_REDIRECTS: usize = 10;
const MAX_BYTES: u64 = 64 << 30;
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Client {
    agent: Agent,
    token: Option<String>,
}

pub(super) struct Download {
    pub url: String,
    pub commit: Option<String>,
    sha256: Option<String>,
    body: Body,
}

impl Client {
    pub fn new(token: Option<String>) -> Self {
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
        Self { agent: config.into(), token }
    }

    /// `None` if the server has no such file.
    pub fn get(&self, url: &str) -> Result<Option<Download>> {
        let first: Uri = url.parse().with_context(|| format!("{url} is not a URL"))?;
        // Some mirrors describe a file only when asked with HEAD, and a plain file server may refuse that.
        let head = self.authorised(self.agent.head(&first)).call();
        let mut stated = head.map(|response| Stated::by(&response)).unwrap_or_default();
        let mut uri = first.clone();
        for _ in 0..MAX_REDIRECTS {
            let mut request = self.agent.get(&uri);
            if (uri.scheme(), uri.authority()) == (first.scheme(), first.authority()) {
                request = self.authorised(request);
            }
            let response = request.call().with_context(|| format!("cannot reach {url}"))?;
            stated = Stated::by(&response).or(stated);
            match response.status().as_u16() {
                200 => {
                    let Stated { commit, sha256 } = stated.unwrap_or_default();
                    return Ok(Some(Download {
                        url: url.to_owned(),
                        commit,
                        sha256,
                        body: response.into_body(),
                    }));
                }
                301..=303 | 307 | 308 => {
                    uri = redirected(&uri, &response)
                        .with_context(|| format!("{url} redirects badly"))?
                }
                404 => return Ok(None),
                401 | 403 => bail!(
                    "{url} answers {}: the name is wrong, or the weights need HF_TOKEN",
                    response.status()
                ),
                _ => bail!("{url} answers {}", response.status()),
            }
        }
        bail!("{url} redirects more than {MAX_REDIRECTS} times")
    }

    fn authorised(&self, request: RequestBuilder<WithoutBody>) -> RequestBuilder<WithoutBody> {
        match &self.token {
            Some(token) => request.header("Authorization", format!("Bearer {}", token.trim())),
            None => request,
        }
    }
}

/// What the hub says of a file.
#[derive(Default)]
struct Stated {
    commit: Option<String>,
    sha256: Option<String>,
}

impl Stated {
    /// `None` if the response is not the hub's own: the ETag of its storage is another hash.
    fn by(response: &Response<Body>) -> Option<Self> {
        let commit = hex_header(response, "x-repo-commit", 40)?;
        let sha256 =
            hex_header(response, "x-linked-etag", 64).or_else(|| hex_header(response, "etag", 64));
        Some(Self { commit: Some(commit), sha256 })
    }
}

impl Download {
    /// Returns the SHA-256 of what was written.
    pub fn copy_to(&mut self, out: &mut impl Write) -> Result<String> {
        let length = self.body.content_length();
        ensure!(
            length.is_none_or(|length| length <= MAX_BYTES),
            "{} exceeds the limit of {}",
            self.url,
            HumanBytes(MAX_BYTES)
        );
        tracing::info!("downloading {}", self.url);
        let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {bytes_per_sec}")?;
        let bar = length.map_or_else(ProgressBar::hidden, ProgressBar::new).with_style(style);
        let mut body = bar.wrap_read(self.body.with_config().limit(MAX_BYTES).reader());
        let (mut hash, mut chunk) = (Sha256::new(), vec![0; 1 << 16]);
        loop {
            let count = body
                .read(&mut chunk)
                .with_context(|| format!("the download of {} broke off", self.url))?;
            if count == 0 {
                break;
            }
            hash.update(&chunk[..count]);
            out.write_all(&chunk[..count])
                .context("cannot write to the cache; set HF_HOME to another folder")?;
        }
        bar.finish_and_clear();
        let hash = hex(&hash.finalize());
        ensure!(
            self.sha256.as_ref().is_none_or(|stated| *stated == hash),
            "the download of {} has the wrong SHA-256",
            self.url
        );
        Ok(hash)
    }
}

/// Checked, because these values become file names.
fn hex_header(response: &Response<Body>, name: &str, digits: usize) -> Option<String> {
    let value =
        response.headers().get(name)?.to_str().ok()?.trim_start_matches("W/").trim_matches('"');
    (value.len() == digits && value.chars().all(|c| c.is_ascii_hexdigit()))
        .then(|| value.to_lowercase())
}

fn redirected(from: &Uri, response: &Response<Body>) -> Result<Uri> {
    let location = response.headers().get("location").context("no location is given")?.to_str()?;
    let scheme = from.scheme_str().unwrap_or_default();
    let origin =
        format!("{scheme}://{}", from.authority().map_or("", |authority| authority.as_str()));
    let to = match location {
        _ if location.starts_with("https://") || location.starts_with("http://") => {
            location.to_owned()
        }
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{origin}{location}"),
        _ => format!("{origin}{}{location}", from.path().trim_end_matches(|c| c != '/')),
    };
    ensure!(scheme != "https" || to.starts_with("https://"), "it leads from HTTPS to HTTP");
    Ok(to.parse()?)
}
