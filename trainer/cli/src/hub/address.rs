//! A URL, and the login that only its own server may see.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use super::without_credentials;
use crate::console::printable;

/// It displays without its secrets.
#[derive(Clone)]
pub(super) struct Address {
    /// Without a user name and a password.
    pub url: String,
    pub uri: Uri,
    /// The value of the `Authorization` header.
    login: Option<String>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        // It is not quoted, because there is no telling which part of it is a password.
        let malformed =
            "the URL is malformed; write a space as %20, and / ? # in a password as %2F %3F %23";
        let (scheme, rest) = url.split_once("://").context(malformed)?;
        ensure!(!url.contains(char::is_whitespace), malformed);
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let (user, place) = rest.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let url = format!("{scheme}://{place}");
        let uri: Uri = url.parse().context(malformed)?;
        let is_host =
            uri.authority().is_some_and(|all| all.port().is_some() || all.host() == all.as_str());
        ensure!(is_host, malformed);
        let login = user.strip_suffix('@').map(|user| {
            let pair = if user.contains(':') { user.to_owned() } else { format!("{user}:") };
            let pair: Vec<u8> = percent_decode_str(&pair).collect();
            format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair))
        });
        Ok(Self { url, uri, login })
    }

    /// A login in the URL goes before the token.
    pub fn with_token(self, token: Option<&str>) -> Self {
        Self { login: self.login.or(token.map(|token| format!("Bearer {token}"))), ..self }
    }

    /// The login, if `uri` is on the same server, or is its usual step from HTTP to HTTPS.
    pub fn login_for(&self, uri: &Uri) -> Option<&str> {
        let ports = (port(&self.uri), port(uri));
        let is_same = self.uri.scheme() == uri.scheme() && ports.0 == ports.1;
        let is_upgrade = uri.scheme_str() == Some("https") && ports == (80, 443);
        let is_same_host = self.uri.host()?.eq_ignore_ascii_case(uri.host()?);
        self.login.as_deref().filter(|_| is_same_host && (is_same || is_upgrade))
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&printable(&without_credentials(&self.url)))
    }
}

pub(super) fn port(uri: &Uri) -> u16 {
    uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 })
}

/// Where a `Location` header leads.
pub(super) fn redirected(from: &Uri, location: &str) -> Result<Uri> {
    let scheme = from.scheme_str().unwrap_or_default();
    let origin =
        format!("{scheme}://{}", from.authority().map_or("", |authority| authority.as_str()));
    let to = match location {
        _ if super::is_url(location) => location.to_owned(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{origin}{location}"),
        _ if location.starts_with('?') => format!("{origin}{}{location}", from.path()),
        _ => format!("{origin}{}{location}", from.path().trim_end_matches(|c| c != '/')),
    };
    ensure!(scheme != "https" || to.starts_with("https://"), "it leads from HTTPS to HTTP");
    Ok(to.parse()?)
}
