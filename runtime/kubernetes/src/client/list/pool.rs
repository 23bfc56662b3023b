//! The listed objects that some run still holds. Runs that are sent the same text share one value.
//!
//! Nothing is answered from here: each run makes its own request, and gets exactly what the server has sent to it.

use foldhash::HashMap;
use parking_lot::Mutex;
use rolecall_template::{Value, WeakMap};

use crate::object::digest;
use crate::{ApiResource, RawObject};

/// A smaller pool is not worth a sweep.
const SMALLEST_SWEPT: usize = 64;

#[derive(Default)]
pub(in crate::client) struct Pool(Mutex<Objects>);

#[derive(Default)]
struct Objects {
    /// By the digest of their text and their kind.
    known: HashMap<u64, WeakMap>,
    /// How many were still held at the last sweep.
    kept: usize,
}

impl Pool {
    /// The value of `object`, with the `apiVersion` and `kind` that lists leave out.
    pub(super) fn unpack(&self, object: &RawObject, kind: &ApiResource) -> Value {
        let key = digest::of((object.json(), &kind.api_version, &kind.kind));
        let known = self.0.lock().known.get(&key).and_then(WeakMap::upgrade).map(Value::Map);
        if let Some(known) = known.filter(|known| object.is_source_of(known, kind)) {
            return known;
        }
        let value = object.unpack_whole(kind);
        if let Some(map) = value.as_map() {
            let Objects { known, kept } = &mut *self.0.lock();
            if known.len() >= SMALLEST_SWEPT.max(2 * *kept) {
                known.retain(|_, object| object.upgrade().is_some());
                *kept = known.len();
                known.shrink_to(2 * *kept);
            }
            known.insert(key, map.downgrade());
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::kind::tests::config_maps;

    fn raw(note: usize) -> RawObject {
        RawObject::from_text(&format!(r#"{{"metadata":{{"name":"one"}},"data":{{"note":"{note}"}}}}"#))
    }

    #[test]
    fn only_the_same_text_of_the_same_kind_is_shared_and_an_edit_is_not() {
        let (pool, kind) = (Pool::default(), config_maps());
        let unpack = |note, kind: &ApiResource| pool.unpack(&raw(note), kind).as_map().cloned().unwrap();
        let mut first = unpack(1, &kind);
        assert!(first.is_same(&unpack(1, &kind)));
        assert_eq!(Value::from(unpack(2, &kind)).to_string(), raw(2).unpack(&kind).to_string());
        let other = ApiResource { kind: "Secret".into(), ..ApiResource::default() };
        assert_eq!(unpack(1, &other).get_str("kind"), Some("Secret"));
        first.child_mut("data").insert("note", "edited");
        assert_eq!(Value::from(unpack(1, &kind)), raw(1).unpack(&kind));
    }

    #[test]
    fn what_nobody_holds_is_forgotten() {
        let (pool, kind) = (Pool::default(), config_maps());
        (0..1000).for_each(|note| drop(pool.unpack(&raw(note), &kind)));
        assert!(pool.0.lock().known.len() <= SMALLEST_SWEPT);
    }
}
