//! A URL, and the login that only its own server may see.

use base64::Engine;
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use crate::error::DownloadError;
use crate::names::is_url;
use crate::text::printable;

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
    pub fn parse(url: &str) -> Result<Self, DownloadError> {
        let parts = url.split_once("://").filter(|_| !url.contains(char::is_whitespace));
        let (scheme, rest) = parts.ok_or(DownloadError::MalformedUrl)?;
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let (user, place) = rest.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let url = format!("{scheme}://{place}");
        let uri: Uri = url.parse().map_err(|_| DownloadError::MalformedUrl)?;
        let is_host =
            uri.authority().is_some_and(|all| all.port().is_some() || all.host() == all.as_str());
        if !is_host {
            return Err(DownloadError::MalformedUrl);
        }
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
        f.write_str(&printable(&self.url))
    }
}

pub(super) fn port(uri: &Uri) -> u16 {
    uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 })
}

/// Where a `Location` header leads.
pub(super) fn redirected(from: &Uri, location: &str) -> Result<Uri, String> {
    let scheme = from.scheme_str().unwrap_or_default();
    let origin =
        format!("{scheme}://{}", from.authority().map_or("", |authority| authority.as_str()));
    let to = match location {
        _ if is_url(location) => location.to_owned(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{origin}{location}"),
        _ if location.starts_with('?') => format!("{origin}{}{location}", from.path()),
        _ => format!("{origin}{}{location}", from.path().trim_end_matches(|c| c != '/')),
    };
    if scheme == "https" && !to.starts_with("https://") {
        return Err("it leads from HTTPS to HTTP".to_owned());
    }
    to.parse::<Uri>().map_err(|cause| cause.to_string())
}
