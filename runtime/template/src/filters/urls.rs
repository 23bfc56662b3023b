//! Filters and tests for URLs, which are split as Python's `urllib.parse` splits them.

use super::Builtin;
use super::arguments::{alone, iterate, text, truthy};
use crate::{Call, Error, Result, Value, did_you_mean, map};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("urlsplit", url_split),
    Builtin::new("urldecode", |value, call| {
        let spaced = text(alone(value, call)?)?.replace('+', " ");
        Ok((*percent_encoding::percent_decode_str(&spaced).decode_utf8_lossy()).into())
    }),
];

pub(super) const TESTS: &[Builtin] = &[
    Builtin::new("uri", |value, call| Ok(with_scheme(value, call)?.is_some().into())),
    Builtin::new("url", |value, call| {
        Ok(with_scheme(value, call)?.is_some_and(|url| !url.authority.is_empty() || url.scheme == "file").into())
    }),
    Builtin::new("urn", |value, call| {
        call.bind([]).map(|[]| Url::of(value).is_some_and(|url| url.scheme == "urn").into())
    }),
];

struct Url {
    scheme: String,
    authority: String,
    path: String,
    query: String,
    fragment: String,
}

impl Url {
    /// What the tests make of any value. They never fail, and take what is false for empty text.
    fn of(value: &Value) -> Option<Self> {
        Self::split(if value.is_undefined() || value.is_truthy() { value.as_str()? } else { "" })
    }

    /// `None` only if the host is in brackets that do not hold an IPv6 address.
    fn split(url: &str) -> Option<Self> {
        let url = url.trim_start_matches(|character| character <= ' ').replace(['\t', '\r', '\n'], "");
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
        };
        let (scheme, rest) = url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", &url));
        let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) =
            rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
        if authority.contains(['[', ']']) {
            let address = authority.split_once('[')?.1.split_once(']')?.0;
            address.split('%').next()?.parse::<std::net::Ipv6Addr>().ok()?;
        }
        let [authority, path, query, fragment] = [authority, path, query, fragment].map(str::to_owned);
        Some(Self { scheme: scheme.to_ascii_lowercase(), authority, path, query, fragment })
    }
}

/// The parts of `value`, if it is a URI with one of the call's schemes.
fn with_scheme(value: &Value, call: &Call<'_>) -> Result<Option<Url>> {
    let Some(url) = Url::of(value) else { return Ok(None) };
    let is_allowed = match truthy(call.bind(["schemes"])?[0])? {
        None => true,
        Some(Value::Text(schemes)) => schemes.contains(&url.scheme),
        Some(schemes) => iterate(schemes)?.contains(&url.scheme.as_str().into()),
    };
    Ok(is_allowed.then_some(url))
}

fn url_split(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [wanted, _] = call.bind(["query", "alias"])?;
    let url = Url::split(text(value)?).ok_or_else(|| Error::evaluation("Invalid IPv6 URL"))?;
    let (login, address) =
        url.authority.rsplit_once('@').map_or((None, &*url.authority), |(login, rest)| (Some(login), rest));
    let (host, port) = match address.split_once('[').and_then(|(_, rest)| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.split_once(':').map_or("", |(_, port)| port)),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    let port = match port.parse::<u16>() {
        Ok(number) if !port.starts_with('+') => Some(number),
        _ if port.is_empty() => None,
        _ => return Err(Error::evaluation("the port of the URL is not a number from 0 to 65535")),
    };
    let (name, zone) = host.split_at(host.find('%').unwrap_or(host.len()));
    let parts = map! {
        "fragment" => url.fragment,
        "hostname" => (!host.is_empty()).then(|| name.to_lowercase() + zone),
        "netloc" => &*url.authority,
        "password" => login.and_then(|login| Some(login.split_once(':')?.1)),
        "path" => url.path,
        "port" => port,
        "query" => url.query,
        "scheme" => url.scheme,
        "username" => login.and_then(|login| login.split(':').next()),
    };
    let Some(wanted) = truthy(wanted)?.map(text).transpose()? else { return Ok(parts.into()) };
    parts.get(wanted).cloned().ok_or_else(|| {
        let hint = did_you_mean(wanted, parts.keys().filter_map(Value::as_str));
        Error::evaluation(format!("unknown URL component '{wanted}'{hint}"))
    })
}
