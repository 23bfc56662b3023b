//! The groups of modules that `module_defaults` can name, as each collection's `meta/runtime.yml` lists them.

use std::path::Path;

use rolecall_template::{Error, Result, Value};

use super::scope::TaskScope;
use crate::model::listed;
use crate::native_collection;

const NATIVE_GROUP: &str = "kubernetes.core.k8s";
/// ansible-core's own groups, each with the groups of collections that it stands for.
const SHORT_NAMES: [(&str, &[&str]); 10] = [
    ("acme", &["community.crypto.acme"]),
    ("aws", &["amazon.aws.aws", "community.aws.aws"]),
    ("azure", &["azure.azcollection.azure"]),
    ("cpm", &["wti.remote.cpm"]),
    ("docker", &["community.docker.docker", "community.general.docker"]),
    ("gcp", &["google.cloud.gcp"]),
    ("k8s", &[NATIVE_GROUP, "community.general.k8s", "community.kubevirt.k8s", "community.okd.k8s"]),
    ("os", &["openstack.cloud.os"]),
    ("ovirt", &["ovirt.ovirt.ovirt", "community.general.ovirt"]),
    ("vmware", &["community.vmware.vmware"]),
];

impl TaskScope<'_> {
    /// Whether the module `action` is in `group`, which is named without its `group/`.
    pub(super) fn is_in_group(&self, action: &str, group: &str) -> Result<bool> {
        let short = group.strip_prefix("ansible.builtin.").unwrap_or(group);
        let mut pending: Vec<String> = match SHORT_NAMES.iter().find(|(name, _)| *name == short) {
            Some((_, groups)) => groups.iter().map(|&name| name.into()).collect(),
            None if short.contains('.') => vec![group.into()],
            None => return Err(Error::evaluation(format!("could not resolve the module_defaults group '{group}'"))),
        };
        let registry = &self.run.engine.registry;
        if let Some(own) = registry.module(action) {
            let member = registry.module(&format!("kubernetes.core.{}", self.at.task.short_action()));
            let is_native_group = |name: &String| name.strip_suffix(".k8s").and_then(native_collection).is_some();
            return Ok(pending.iter().any(is_native_group) && member.is_some_and(|it| std::sync::Arc::ptr_eq(it, own)));
        }
        let mut next = 0;
        while let Some(group) = pending.get(next).cloned() {
            next += 1;
            let Some((collection, name)) = group.rsplit_once('.') else { continue };
            let collection = native_collection(collection).unwrap_or(collection);
            let in_full = |name: &Value| match name.to_string() {
                name if name.contains('.') => name,
                name => format!("{collection}.{name}"),
            };
            for entry in listed(&self.group_entries(collection, name)?) {
                if let Some(others) = entry.at(&["metadata", "extend_group"]) {
                    let new: Vec<_> = listed(others).iter().map(in_full).filter(|it| !pending.contains(it)).collect();
                    pending.extend(new);
                } else if let member = in_full(entry)
                    && (member == action || member.rsplit('.').next() == Some(action))
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// What `collection` lists as the group `name`. One that is not installed has no modules to give defaults to.
    fn group_entries(&self, collection: &str, name: &str) -> Result<Value> {
        let inside = Path::new("ansible_collections").join(collection.replace('.', "/")).join("meta/runtime.yml");
        let mut files = self.at.frame.play.collection_roots.iter().map(|root| root.join(&inside));
        let meta = files.find(|file| file.is_file()).map(|file| self.run.engine.variables_file(&file)).transpose()?;
        let entries = meta.and_then(|meta| meta.get("action_groups")?.get(name).cloned());
        Ok(entries.unwrap_or_else(|| Vec::new().into()))
    }
}
