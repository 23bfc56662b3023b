//! What `workloads/cache.yml` and `workloads/settings.yml` do, in Rust.

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::Error;

const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

/// The ConfigMaps, Deployments and Services of one namespace.
pub struct Dependents([(ApiResource, Api<DynamicObject>); 3]);

impl Dependents {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self([("", "ConfigMap"), ("apps", "Deployment"), ("", "Service")].map(|(group, kind)| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
            let api = Api::namespaced_with(client.clone(), namespace, &resource);
            (resource, api)
        }))
    }

    pub fn kinds(&self) -> &[(ApiResource, Api<DynamicObject>)] {
        &self.0
    }

    /// Writes an object's dependents in order, with one request for each: as many ConfigMaps as its `count` says, or
    /// else one of each kind.
    pub async fn write(&self, owner: &DynamicObject, owner_kind: &ApiResource) -> Result<(), Error> {
        let (name, spec) = (owner.name_any(), &owner.data["spec"]);
        let is_new = owner.data["status"].is_null();
        let put = async |(resource, api): &(ApiResource, Api<DynamicObject>), name: &str, content: Value| {
            let mut object = DynamicObject::new(name, resource).data(content);
            object.owner_references_mut().extend(owner.owner_ref(owner_kind));
            create_or_patch(api, &object, is_new).await
        };
        let note = json!({"data": {"note": format!("note {}", spec["note"])}});
        if let Some(count) = spec["count"].as_u64() {
            for number in 0..count {
                put(&self.0[0], &format!("{name}-{number}"), note.clone()).await?;
            }
            return Ok(());
        }
        let labels = json!({"app": name});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "cache", "image": "memcached:1.6"}]}});
        let contents = [
            note,
            json!({"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": pod}}),
            json!({"spec": {"clusterIP": "None", "selector": labels, "ports": [{"port": 11211}]}}),
        ];
        for (kind, content) in self.0.iter().zip(contents) {
            put(kind, &name, content).await?;
        }
        Ok(())
    }
}

/// Tries the likelier of the two first.
async fn create_or_patch(
    api: &Api<DynamicObject>,
    object: &DynamicObject,
    is_new: bool,
) -> kube::Result<DynamicObject> {
    let create = async || api.create(&PostParams::default(), object).await;
    let patch = async || api.patch(&object.name_any(), &PatchParams::default(), &Patch::Strategic(object)).await;
    match if is_new { create().await } else { patch().await } {
        Err(kube::Error::Api(status)) if is_new && status.code == CONFLICT => patch().await,
        Err(kube::Error::Api(status)) if !is_new && status.code == NOT_FOUND => create().await,
        outcome => outcome,
    }
}
