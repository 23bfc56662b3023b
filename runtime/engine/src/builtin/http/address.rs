//! The parts of a URL. A request goes out as the role wrote it, so URLs stay text in between.

use percent_encoding::percent_decode_str;
use url::Url;

/// `text` without its percent escapes.
pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The scheme, host and port.
pub(super) fn origin(url: &str) -> String {
    Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

/// The last part of the path, as a name for a download.
pub(crate) fn file_name(url: &str) -> String {
    let last = Url::parse(url).ok().and_then(|url| url.path_segments()?.next_back().map(str::to_owned));
    last.filter(|name| !name.is_empty()).unwrap_or_else(|| "index.html".into())
}

/// Takes `user:password@` out of `url`.
pub(super) fn take_credentials(url: &mut String) -> Option<(String, String)> {
    let mut parsed = Url::parse(url).ok().filter(|url| url.authority().contains('@'))?;
    let credentials = (decode(parsed.username()), decode(parsed.password().unwrap_or_default()));
    parsed.set_password(None).and(parsed.set_username("")).ok()?;
    *url = parsed.into();
    Some(credentials)
}

/// Where `reference` leads from `base`. A whole URL keeps its spelling, which may be signed.
pub(super) fn join(base: &str, reference: &str) -> String {
    let is_whole = Url::parse(reference).is_ok() && reference.bytes().all(|byte| byte.is_ascii_graphic());
    match Url::parse(base).and_then(|base| base.join(reference)) {
        Ok(joined) if !is_whole => joined.into(),
        _ => reference.into(),
    }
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
