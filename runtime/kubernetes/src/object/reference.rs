//! Which object is meant, and which state of it.

use std::cmp::Ordering;
use std::fmt;
use std::num::NonZeroU64;

use rolecall_template::Value;
use smol_str::SmolStr;

use super::digest::{self, ObjectKey};

/// The group and the version in an `apiVersion`.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// An object, in whichever version of its kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectRef {
    /// Its group, which is empty for the core kinds.
    pub group: SmolStr,
    /// Its kind.
    pub kind: SmolStr,
    /// Its namespace, unless it is cluster-scoped.
    pub namespace: Option<SmolStr>,
    /// Its name.
    pub name: SmolStr,
}

impl ObjectRef {
    /// The identity of `object`.
    pub fn of(object: &Value) -> Self {
        Self {
            group: split_api_version(object.str_at(&["apiVersion"]).unwrap_or_default()).0.into(),
            kind: object.str_at(&["kind"]).unwrap_or_default().into(),
            namespace: super::namespace(object).map(SmolStr::new),
            name: super::name(object).unwrap_or_default().into(),
        }
    }

    pub(crate) fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.group, &self.kind, self.namespace.as_deref(), &self.name)
    }
}

/// `App shop/one`.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// A `metadata.resourceVersion`, which can be compared with others of the same kind of object, and nothing else.
///
/// Versions that are decimal numbers have an order. An extension server may use other text, which is only ever equal
/// or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ResourceVersion(NonZeroU64);

impl ResourceVersion {
    /// Marks the digest of a version without an order. etcd's revisions are signed, and so never have this bit.
    const UNORDERED: u64 = 1 << 63;

    /// The version that `text` names. Empty text and `0`, which stands for any version, name none.
    pub fn parse(text: &str) -> Option<Self> {
        let bits = match text.parse::<u64>() {
            Ok(number) if number < Self::UNORDERED => number,
            _ if text.is_empty() => 0,
            _ => digest::of(text) | Self::UNORDERED,
        };
        NonZeroU64::new(bits).map(Self)
    }

    /// Whether this is known to be later than `other`.
    pub fn is_after(self, other: Self) -> bool {
        self > other
    }

    pub(crate) fn is_ordered(self) -> bool {
        self.0.get() < Self::UNORDERED
    }
}

impl PartialOrd for ResourceVersion {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other || (self.is_ordered() && other.is_ordered())).then(|| self.0.cmp(&other.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_have_an_order() {
        let [nine, ten, a, b] = ["9", "10", "a", "b"].map(|text| ResourceVersion::parse(text).unwrap());
        assert!(ten.is_after(nine) && !nine.is_after(ten) && !ten.is_after(ten));
        assert_eq!((a.partial_cmp(&b), a.partial_cmp(&ten), Some(a)), (None, None, ResourceVersion::parse("a")));
        assert_eq!(ResourceVersion::parse("").or(ResourceVersion::parse("0")), None);
    }
}
