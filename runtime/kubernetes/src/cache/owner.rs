//! Who owns a dependent: by an owner reference, or by two annotations where Kubernetes allows no reference.

use rolecall_template::{Map, Value, map};
use smol_str::SmolStr;

use crate::object::{self, OWNER_ANNOTATION, OWNER_TYPE_ANNOTATION, PartialMeta};
use crate::{ObjectRef, Target, split_api_version};

pub(crate) const HELM_POLICY: &str = "helm.sh/resource-policy";
/// The kinds that hold data.
const DATA_KINDS: [(&str, &str); 5] = [
    ("", "Secret"),
    ("", "PersistentVolumeClaim"),
    ("", "PersistentVolume"),
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];

pub(crate) fn holds_data(target: &Target) -> bool {
    DATA_KINDS.iter().any(|(group, kind)| target.kind.is(group, kind))
}

impl ObjectRef {
    pub(crate) fn owner_kind(&self) -> OwnerKind {
        OwnerKind { group: self.group.clone(), kind: self.kind.clone(), namespaced: self.namespace.is_some() }
    }

    /// Whether Kubernetes allows an object at `target` to refer to this owner.
    fn can_be_referred_to_from(&self, target: &Target) -> bool {
        self.namespace.is_none() || self.namespace == target.namespace
    }
}

/// A kind whose objects own dependents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OwnerKind {
    group: SmolStr,
    kind: SmolStr,
    namespaced: bool,
}

impl OwnerKind {
    fn annotation(&self) -> String {
        if self.group.is_empty() { self.kind.to_string() } else { format!("{}.{}", self.kind, self.group) }
    }

    /// The owners of this kind that `dependent` names.
    pub(crate) fn owners_of<'a>(&'a self, dependent: &'a PartialMeta<'_>) -> impl Iterator<Item = ObjectRef> + 'a {
        let referred = dependent.owner_references.iter().filter_map(|reference| {
            let matches = reference.kind == *self.kind && split_api_version(&reference.api_version).0 == self.group;
            matches.then_some((&*dependent.namespace, &*reference.name))
        });
        let annotations = &dependent.annotations;
        let annotated = (!annotations.owner.is_empty() && annotations.owner_type == self.annotation())
            .then(|| annotations.owner.split_once('/').unwrap_or(("", &annotations.owner)));
        referred.chain(annotated).map(|(namespace, name)| ObjectRef {
            group: self.group.clone(),
            kind: self.kind.clone(),
            namespace: self.namespaced.then(|| namespace.into()),
            name: name.into(),
        })
    }
}

/// Marks `dependent`, which is about to be created at `target`, as belonging to `owner`.
pub(crate) fn add_owner(owner: &Value, target: &Target, dependent: &mut Map) {
    let id = ObjectRef::of(owner);
    let metadata = dependent.child_mut("metadata");
    if id.can_be_referred_to_from(target) {
        let mut references = metadata.get("ownerReferences").and_then(Value::as_list).cloned().unwrap_or_default();
        references.push(map! {
            "apiVersion" => owner.get("apiVersion"), "kind" => id.kind, "name" => id.name, "uid" => object::uid(owner),
        });
        metadata.insert("ownerReferences", references);
    } else {
        let annotations = metadata.child_mut("annotations");
        annotations.insert(OWNER_ANNOTATION, format!("{}/{}", id.namespace.as_deref().unwrap_or_default(), id.name));
        annotations.insert(OWNER_TYPE_ANNOTATION, id.owner_kind().annotation());
    }
}

/// Has a server-side apply give its owner to an object that it creates, and keep those that `existing` got this way.
/// Data that outlives its owner under upstream gets none.
pub(crate) fn add_to_apply(owner: &Value, target: &Target, existing: Option<&Value>, body: &mut Map) {
    let given = Value::Map(body.clone());
    let references = given.at(&["metadata", "ownerReferences"]);
    let outlives = holds_data(target) || object::annotation(&given, HELM_POLICY) == Some("keep");
    if outlives || references.is_some_and(|references| !references.is_truthy()) {
        return;
    }
    let mut owned = Map::new();
    match existing {
        None => add_owner(owner, target, &mut owned),
        Some(existing) => {
            // A reference with flags is the role's own or a controller's, and goes when they drop it.
            let all = object::items(existing, &["metadata", "ownerReferences"]).iter();
            let added =
                all.filter(|reference| reference.get("controller").or(reference.get("blockOwnerDeletion")).is_none());
            let metadata = owned.child_mut("metadata");
            metadata.insert("ownerReferences", added.collect::<Value>());
            metadata.insert("annotations", existing.at(&["metadata", "annotations"]));
        }
    }
    keep_owners(&owned.into(), body);
}

/// Carries the owners of `existing` over into its `replacement`, unless that says it has none.
pub(crate) fn keep_owners(existing: &Value, replacement: &mut Map) {
    let metadata = replacement.child_mut("metadata");
    let given = metadata.get("ownerReferences");
    if given.is_none_or(Value::is_truthy) {
        let mut references = given.and_then(Value::as_list).cloned().unwrap_or_default();
        for reference in object::items(existing, &["metadata", "ownerReferences"]) {
            if !references.iter().any(|given| given.get("uid") == reference.get("uid")) {
                references.push(reference);
            }
        }
        if !references.is_empty() {
            metadata.insert("ownerReferences", references);
        }
    }
    for key in [OWNER_ANNOTATION, OWNER_TYPE_ANNOTATION] {
        let is_given = metadata.get("annotations").and_then(|all| all.get(key)).is_some();
        if let Some(value) = object::annotation(existing, key).filter(|_| !is_given) {
            metadata.child_mut("annotations").insert(key, value);
        }
    }
}

/// Whether `object` names `owner` in either way.
pub(crate) fn is_owned_by(object: &Value, owner: &ObjectRef) -> bool {
    let refers = |reference: &Value| {
        let text = |key| reference.str_at(&[key]).unwrap_or_default();
        (split_api_version(text("apiVersion")).0, text("kind"), text("name"))
            == (&owner.group, &owner.kind, &owner.name)
    };
    let is_near = owner.namespace.as_deref().is_none_or(|namespace| object::namespace(object) == Some(namespace));
    let is_annotated = |name: &str| {
        name.split_once('/').unwrap_or(("", name)) == (owner.namespace.as_deref().unwrap_or_default(), &owner.name)
            && object::annotation(object, OWNER_TYPE_ANNOTATION) == Some(&owner.owner_kind().annotation())
    };
    (is_near && object::items(object, &["metadata", "ownerReferences"]).iter().any(refers))
        || object::annotation(object, OWNER_ANNOTATION).is_some_and(is_annotated)
}

/// A quick test that rules out most objects which no owner of this one's kind has.
pub(crate) fn may_be_owned_by(object: &Value, owner: &ObjectRef) -> bool {
    let references = object::items(object, &["metadata", "ownerReferences"]);
    references.iter().any(|reference| reference.str_at(&["kind"]) == Some(&owner.kind))
        || object::annotation(object, OWNER_ANNOTATION).is_some()
}
