//! Whether a server-side apply changes neither a value nor who manages it.
//!
//! The manager's entry in `managedFields` names the fields of its last apply, and shows which lists merge by which keys.

use rolecall_template::{Map, Value};

use super::fields::{self, Field};
use super::{Comparison, Mode, is_patched, without_ignored};
use crate::object::{self, items};
use crate::{ApiResource, PatchType};

/// The managers of one place in an object, each with its fields below that place.
struct Managers<'a> {
    own: &'a Map,
    others: Vec<&'a Map>,
}

/// The names in a set of fields. `.` stands for the place itself.
fn members(fields: &Map) -> impl Iterator<Item = &str> {
    fields.keys().filter_map(Value::as_str).filter(|name| *name != ".")
}

impl Managers<'_> {
    fn below(&self, name: &str) -> Option<Self> {
        let others = self.others.iter().filter_map(|fields| fields.get(name)?.as_map()).collect();
        Some(Self { own: self.own.get(name)?.as_map()?, others })
    }
}

/// Whether `live` has all of `body`, and `manager` has applied just those fields.
pub(crate) fn is_applied(kind: &ApiResource, live: &Value, body: &Map, manager: &str) -> bool {
    let is_own = |entry: &&Value| {
        ["manager", "operation", "apiVersion", "subresource"].map(|key| entry.str_at(&[key]))
            == [Some(manager), Some("Apply"), Some(&kind.api_version), None]
    };
    let entries = items(live, &["metadata", "managedFields"]);
    let Some((own, live_fields)) = entries.iter().find(is_own).and_then(fields_of).zip(live.as_map()) else {
        return false;
    };
    let others = entries.iter().filter(|entry| !is_own(entry)).filter_map(fields_of).collect();

    // Nobody manages what names the object.
    let mut body = without_ignored(kind, body);
    let metadata = body.child_mut("metadata");
    ["name", "namespace"].iter().for_each(|key| drop(metadata.remove(key)));
    let unnamed = ["apiVersion", "kind"].into_iter().chain(metadata.is_empty().then_some("metadata"));
    unnamed.for_each(|key| drop(body.remove(key)));

    // `stringData` is managed under its own name, and stored under another.
    let mut shown = live_fields.clone();
    if let Some(plain) = body.get("stringData").filter(|_| kind.is("", "Secret"))
        && is_patched(kind, live, &Map::new().with("stringData", plain), PatchType::Merge)
    {
        shown.insert("stringData", plain);
    }
    let (root, is_built_in) = fields::of(kind);
    Comparison { mode: Mode::Replace, is_built_in }.map_is_applied(&shown, &body, root, &Managers { own, others })
}

fn fields_of(entry: &Value) -> Option<&Map> {
    entry.get("fieldsV1")?.as_map()
}

impl Comparison {
    fn map_is_applied(self, live: &Map, wanted: &Map, field: &Field, managers: &Managers<'_>) -> bool {
        let is_applied = |(key, item): (&Value, &Value)| {
            let key = key.to_text();
            let Some(managers) = managers.below(&format!("f:{key}")) else { return false };
            if members(managers.own).next().is_none() {
                // It is replaced whole, unless another's fields inside it show that it was only empty last time.
                let is_whole = managers.others.iter().all(|fields| members(fields).next().is_none());
                return is_whole && self.entry_holds(live.get(&key), item, wanted, field, &key);
            }
            match (live.get(&key), item) {
                (Some(Value::Map(live)), Value::Map(item)) => {
                    self.map_is_applied(live, item, field.child(&key), &managers)
                }
                (Some(Value::List(live)), Value::List(items)) => {
                    self.list_is_applied(live, items, field.child(&key), &managers)
                }
                _ => false,
            }
        };
        // Nobody manages an empty list that merges.
        let is_managed = |(key, item): &(&Value, &Value)| {
            let (key, is_empty) = (key.to_text(), item.as_list().is_some_and(|items| items.is_empty()));
            !self.is_built_in || !is_empty || live.contains(&key) || managers.own.contains(&format!("f:{key}"))
        };
        members(managers.own).count() == wanted.iter().filter(is_managed).count()
            && wanted.iter().filter(is_managed).all(is_applied)
    }

    /// An item is named by its value, as in `v:"a"`, or by its key, as in `k:{"port":80,"protocol":"TCP"}`.
    fn list_is_applied(self, live: &[Value], wanted: &[Value], field: &Field, managers: &Managers<'_>) -> bool {
        let parse = |name| Some((name, object::parse(str::get(name, 2..)?.as_bytes()).ok()?));
        let Some(names) = members(managers.own).map(parse).collect::<Option<Vec<_>>>() else { return false };
        let mut rest = live.iter();
        let mut is_applied = |item: &Value| {
            let Some(given) = item.as_map() else {
                return Some(names.iter().any(|(_, value)| value == item) && rest.any(|own| own == item));
            };
            // A part of the key that the item lacks has its default, unless the last apply gave it. Then the fields differ.
            let fits = |key: &Map| key.iter().all(|(part, value)| given.get_by(part).is_none_or(|own| own == value));
            let (name, key) =
                names.iter().find_map(|(name, key)| Some((name, key.as_map().filter(|key| fits(key))?)))?;
            let own = rest.find(|own| key.iter().all(|(part, value)| own.get(&part.to_text()) == Some(value)))?;
            let managers = managers.below(name)?;
            // Some items are replaced whole, as an owner reference is.
            let is_whole = members(managers.own).next().is_none();
            Some(if is_whole {
                self.holds(Some(own), item, field)
            } else {
                self.map_is_applied(own.as_map()?, given, field, &managers)
            })
        };
        names.len() == wanted.len() && wanted.iter().all(|item| is_applied(item) == Some(true))
    }
}
