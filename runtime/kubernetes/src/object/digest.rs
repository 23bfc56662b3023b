//! Short digests that stand for objects and requests inside this process. They are never stored anywhere else.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use foldhash::quality::RandomState;
use rolecall_template::{Token, Value};

static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// The digest of anything hashable.
pub fn of(value: impl Hash) -> u64 {
    SEED.hash_one(value)
}

/// Which object is meant, in whichever version of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ObjectKey(u64);

impl ObjectKey {
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self(of((group, kind, namespace.unwrap_or_default(), name)))
    }
}

/// Hashes a value as JSON sees it, where `1` is not `true`.
pub(crate) struct Exact<'a>(pub(crate) &'a Value);

impl Hash for Exact<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.any_token(&mut |token| {
            std::mem::discriminant(&token).hash(state);
            match token {
                Token::List | Token::Map | Token::End => {}
                Token::Key(text) | Token::Text(text) => text.hash(state),
                Token::Other(Value::Int(number)) => (0_u8, number).hash(state),
                Token::Other(Value::Bool(flag)) => (1_u8, flag).hash(state),
                Token::Other(other) => (2_u8, serde_json::to_string(other).ok()).hash(state),
            }
            false
        });
    }
}

/// The digest of the entries of a mapping whose keys `keep` accepts, in any order.
pub fn of_entries(map: Option<&Value>, keep: impl Fn(&str) -> bool) -> u64 {
    let entries = map.and_then(Value::as_map).into_iter().flatten();
    let kept = entries.filter(|(key, _)| key.as_str().is_some_and(&keep));
    kept.map(|(key, item)| of((Exact(key), Exact(item)))).fold(0, u64::wrapping_add)
}

/// All of an object but its type, metadata and status.
pub(crate) fn body(object: &Value) -> u64 {
    of_entries(Some(object), |key| !matches!(key, "apiVersion" | "kind" | "metadata" | "status"))
}
