//! What `workloads/cache.yml` does, in Rust.

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Client, Resource, ResourceExt};
use serde_json::json;

use crate::Error;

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

    /// Writes an object's three dependents in order, with one request for each that is new.
    pub async fn write(&self, owner: &DynamicObject, owner_kind: &ApiResource) -> Result<(), Error> {
        let name = owner.name_any();
        let labels = json!({"app": name});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "cache", "image": "memcached:1.6"}]}});
        let contents = [
            json!({"data": {"note": format!("note {}", owner.data["spec"]["note"])}}),
            json!({"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": pod}}),
            json!({"spec": {"clusterIP": "None", "selector": labels, "ports": [{"port": 11211}]}}),
        ];
        for ((resource, api), content) in self.0.iter().zip(contents) {
            let mut object = DynamicObject::new(&name, resource).data(content);
            object.owner_references_mut().extend(owner.owner_ref(owner_kind));
            match api.create(&PostParams::default(), &object).await {
                Err(kube::Error::Api(status)) if status.code == CONFLICT => {
                    api.patch(&name, &PatchParams::default(), &Patch::Strategic(&object)).await?
                }
                created => created?,
            };
        }
        Ok(())
    }
}
