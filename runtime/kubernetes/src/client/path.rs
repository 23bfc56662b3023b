//! Takes the path of a request apart.

/// What follows a namespace's name without being a kind inside it.
const NAMESPACE_SUBRESOURCES: [&str; 2] = ["status", "finalize"];

/// The parts of a path that names an object, one of its subresources or a collection.
pub(crate) struct ResourcePath<'a> {
    pub(crate) api_version: String,
    pub(crate) namespace: Option<&'a str>,
    pub(crate) plural: &'a str,
    pub(crate) name: Option<&'a str>,
    pub(crate) subresource: Option<&'a str>,
}

/// The `apiVersion` that a decoded path starts with, and the segments after it.
pub(crate) fn split_path(path: &str) -> Option<(String, Vec<&str>)> {
    match &path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>()[..] {
        ["api", version, rest @ ..] => Some(((*version).to_owned(), rest.to_vec())),
        ["apis", group, version, rest @ ..] => Some((format!("{group}/{version}"), rest.to_vec())),
        _ => None,
    }
}

impl<'a> ResourcePath<'a> {
    /// Reads a decoded path. One that leads to a service behind the server names no resource.
    pub(crate) fn parse(path: &'a str) -> Option<Self> {
        let (api_version, rest) = split_path(path)?;
        let (namespace, rest) = match &rest[..] {
            ["namespaces", namespace, next, ..] if !NAMESPACE_SUBRESOURCES.contains(next) => {
                (Some(*namespace), &rest[2..])
            }
            rest => (None, rest),
        };
        let (plural, name, subresource) = match *rest {
            [plural] => (plural, None, None),
            [plural, name] => (plural, Some(name), None),
            [plural, name, subresource] if subresource != "proxy" => (plural, Some(name), Some(subresource)),
            _ => return None,
        };
        Some(Self { api_version, namespace, plural, name, subresource })
    }
}
