//! Choosing a proxy as Python's clients do. ureq would take `ALL_PROXY` first, for every scheme.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::Proxy;
use ureq::http::Uri;

use super::address::port;
use crate::error::DownloadError;

/// The proxy for `uri` and the name of its variable, which `read` looks up.
pub(super) fn proxy_for(
    uri: &Uri,
    read: impl Fn(&str) -> Option<String>,
) -> Result<Option<(String, Proxy)>, DownloadError> {
    let variable = |kind: &str| {
        let names = [format!("{kind}_proxy"), format!("{}_PROXY", kind.to_uppercase())];
        let first = names.into_iter().find_map(|name| read(&name).map(|value| (name, value)));
        first.filter(|(_, value)| !value.trim().is_empty())
    };
    let exempt = variable("no").map(|(_, list)| list).unwrap_or_default();
    if exempt.split([',', ' ']).any(|entry| covers(entry, uri)) {
        return Ok(None);
    }
    let chosen = variable(uri.scheme_str().unwrap_or_default()).or_else(|| variable("all"));
    let Some((name, value)) = chosen else { return Ok(None) };
    // The value may hold a password, so the message has only the name.
    let proxy =
        Proxy::new(value.trim()).map_err(|_| DownloadError::Proxy { variable: name.clone() })?;
    Ok(Some((name, proxy)))
}

/// An entry of `NO_PROXY` is `*`, an address or a range of them, or a domain with perhaps a port.
fn covers(entry: &str, uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().to_lowercase();
    let range = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from));
    if let Ok(range) = range {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        return address.is_ok_and(|address| range.contains(&address));
    }
    let domain = entry.trim_start_matches(['*', '.']).to_lowercase();
    let is_within = |name: &String| {
        name.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let with_port = format!("{host}:{}", port(uri));
    entry == "*" || (!domain.is_empty() && [host, with_port].iter().any(is_within))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let read = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|v| v.1.into());
        proxy_for(&url.parse().unwrap(), read).unwrap().map(|(name, _)| name)
    }

    #[test]
    fn the_scheme_and_then_the_lower_case_decide() {
        let all = [("all_proxy", "socks5://s"), ("HTTPS_PROXY", "a:1"), ("https_proxy", "b:1")];
        assert_eq!(chosen("https://example.org", &all).unwrap(), "https_proxy");
        assert_eq!(chosen("http://example.org", &all).unwrap(), "all_proxy");
        assert_eq!(chosen("http://example.org", &all[1..]), None);
    }

    #[test]
    fn no_proxy_takes_domains_ports_and_ranges() {
        let list = "example.org, .lab.test,*.ci.test, 10.0.0.0/8,::1,own.test:8080";
        let is_direct = |host: &str| {
            chosen(&format!("http://{host}/"), &[("ALL_PROXY", "p:1"), ("NO_PROXY", list)])
                .is_none()
        };
        for host in
            ["hub.Example.org", "lab.test", "a.ci.test", "10.1.2.3", "[::1]", "own.test:8080"]
        {
            assert!(is_direct(host), "{host}");
        }
        for host in ["notexample.org", "11.1.2.3", "own.test"] {
            assert!(!is_direct(host), "{host}");
        }
    }
}
