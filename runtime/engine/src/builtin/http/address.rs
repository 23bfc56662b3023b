//! The parts of a URL.

use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};

/// `text` without its percent escapes.
pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// All before the path: `https://host:8443`.
pub(super) fn origin(url: &str) -> &str {
    let start = url.find("://").map_or(0, |at| at + "://".len());
    &url[..url[start..].find(['/', '?', '#']).map_or(url.len(), |length| start + length)]
}

fn path(url: &str) -> &str {
    url[origin(url).len()..].split(['?', '#']).next().unwrap_or_default()
}

/// The last part of the path, as a name for a download.
pub(crate) fn file_name(url: &str) -> &str {
    path(url).rsplit('/').next().filter(|name| !["", ".", ".."].contains(name)).unwrap_or("index.html")
}

/// Takes `user:password@` out of `url`.
pub(super) fn take_credentials(url: &mut String) -> Option<(String, String)> {
    let (scheme, authority) = origin(url).split_once("://")?;
    let (given, host) = authority.rsplit_once('@')?;
    let (user, password) = given.split_once(':').unwrap_or((given, ""));
    let credentials = (decode(user), decode(password));
    *url = format!("{scheme}://{host}{}", &url[origin(url).len()..]);
    Some(credentials)
}

/// Where `reference` leads from `base`.
pub(super) fn join(base: &str, reference: &str) -> String {
    const UNSAFE: &percent_encoding::AsciiSet = &CONTROLS.add(b' ');
    let reference = utf8_percent_encode(reference, UNSAFE).to_string();
    let (own_path, query) = reference.split_at(reference.find(['?', '#']).unwrap_or(reference.len()));
    if own_path.contains("://") {
        return reference;
    } else if own_path.starts_with("//") {
        return format!("{}:{reference}", base.split(':').next().unwrap_or_default());
    } else if own_path.is_empty() {
        return format!("{}{}{query}", origin(base), path(base));
    }
    let folder =
        if own_path.starts_with('/') { "" } else { path(base).rsplit_once('/').map_or("", |(folder, _)| folder) };
    let mut parts: Vec<&str> = folder.split('/').skip(1).collect();
    for part in own_path.strip_prefix('/').unwrap_or(own_path).split('/') {
        match part {
            ".." => drop(parts.pop()),
            "." => {}
            _ => parts.push(part),
        }
    }
    format!("{}/{}{query}", origin(base), parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_resolved_against_their_base() {
        let joined =
            ["d", "../d?x=/", "/d e", "//other/d", "?y", "https://other"].map(|to| join("http://h:1/a/b/c?q", to));
        let expected = [
            "http://h:1/a/b/d",
            "http://h:1/a/d?x=/",
            "http://h:1/d%20e",
            "http://other/d",
            "http://h:1/a/b/c?y",
            "https://other",
        ];
        assert_eq!(joined, expected);
    }
}
