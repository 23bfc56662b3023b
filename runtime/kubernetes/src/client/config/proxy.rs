//! Proxies, and their variables as Go's `net/http` reads them.

use std::net::IpAddr;

use http::{HeaderMap, Uri};
use ipnet::IpNet;

use crate::{Error, Result};

const SOCKS_PORT: u16 = 1080;

/// A proxy that speaks HTTP, HTTPS or SOCKS 5.
#[derive(Clone, PartialEq)]
pub(crate) struct ProxyServer {
    pub(crate) url: Uri,
    /// A name and a password.
    pub(crate) user: Option<(String, String)>,
    /// More headers for a `CONNECT`.
    pub(crate) headers: HeaderMap,
}

impl ProxyServer {
    /// The proxy at `address`. The error calls it `name`, since an address may hold a password.
    pub(crate) fn parse(name: &str, address: &str) -> Result<Self, String> {
        let proxy = with_scheme(address).parse().ok().and_then(super::split_user).and_then(|(url, user)| {
            let (host, port) = (url.host().filter(|host| !host.is_empty())?, url.port_u16().unwrap_or(SOCKS_PORT));
            let url = match url.scheme_str()? {
                "http" | "https" => url,
                "socks5" | "socks5h" => format!("socks5://{host}:{port}").parse().ok()?,
                _ => return None,
            };
            Some(Self { url, user, headers: HeaderMap::new() })
        });
        proxy.ok_or_else(|| format!("{name} is no http, https or socks5 URL"))
    }

    /// The proxy that the process's variables name for `server`.
    pub(super) fn from_environment(server: &Uri) -> Result<Option<Self>> {
        let parse = |address: String| Self::parse("the proxy in HTTPS_PROXY or HTTP_PROXY", &address);
        proxy_from_environment(server).map(parse).transpose().map_err(Error::Configuration)
    }
}

fn with_scheme(address: &str) -> String {
    format!("{}{}", if address.contains("://") { "" } else { "http://" }, address.trim())
}

/// The URL of the proxy through which a Go program with this process's variables would reach `url`.
pub fn proxy_from_environment(url: &Uri) -> Option<String> {
    choose(url, |name| std::env::var(name).ok())
}

fn choose(url: &Uri, environment: impl Fn(&str) -> Option<String>) -> Option<String> {
    let variable = |name: &str| {
        let set = |name: &str| environment(name).filter(|value| !value.is_empty());
        set(name).or_else(|| set(&name.to_lowercase()))
    };
    let proxy = variable(if url.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" })?;
    let is_direct =
        is_loopback(url) || variable("NO_PROXY").unwrap_or_default().split(',').any(|own| is_exempt(url, own));
    (!is_direct).then(|| with_scheme(&proxy))
}

pub(super) fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default();
    host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|ip| ip.is_loopback())
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

/// Whether one entry of `NO_PROXY` covers `url`. An entry that makes no sense covers nothing.
pub(crate) fn is_exempt(url: &Uri, entry: &str) -> bool {
    let (entry, host) = (entry.trim().to_lowercase(), url.host().unwrap_or_default().to_lowercase());
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(&host).is_some_and(|ip| network.contains(&ip));
    }
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    let name = match entry.rsplit_once(':').filter(|_| address(&entry).is_none()) {
        Some((name, own)) if own.is_empty() || own.parse() == Ok(port) => name,
        Some(_) => return false,
        None if entry == "*" => return true,
        None => &entry,
    };
    if let Some(ip) = address(&host) {
        return address(name) == Some(ip);
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        choose(&url.parse().unwrap(), variable)
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_capitals_go_first() {
        let variables = [("HTTPS_PROXY", "a:1"), ("https_proxy", "b:1"), ("HTTP_PROXY", ""), ("http_proxy", "c:1")];
        assert_eq!(chosen("https://api.example", &variables).unwrap(), "http://a:1");
        assert_eq!(chosen("http://api.example", &variables).unwrap(), "http://c:1");
        assert_eq!(chosen("http://api.example", &variables[..2]), None);
    }

    #[test]
    fn no_proxy_means_what_it_means_to_go() {
        for (host, list, is_direct) in [
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]", "", true),
            ("api.example.com", "", false),
            ("api.example.com", "a,,", false),
            ("api.example.com", "a,*", true),
            ("API.example.com", "a, Example.com ,", true),
            ("badexample.com", "example.com", false),
            ("example.com", ".example.com,*.example.com", false),
            ("api.example.com", "*.example.com", true),
            ("api.example.com", "example.com:443", true),
            ("api.example.com:6443", "example.com:443", false),
            ("10.96.0.1", "10.96.0.0/12", true),
            ("10.96.0.1", "10.0.0.0/16,10.96.0.1/99,0.1", false),
            ("10.96.0.1", "10.96.0.1:443", true),
            ("[fd00::1]", "fd00::/8", true),
            ("[fd00::1]", "fd00:0::1", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("[fd00::1]", "[fd00::1]:6443", false),
        ] {
            let proxy = chosen(&format!("https://{host}"), &[("HTTPS_PROXY", "proxy"), ("NO_PROXY", list)]);
            assert_eq!(proxy.is_none(), is_direct, "{host} with {list}");
        }
    }
}
