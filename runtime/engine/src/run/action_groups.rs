//! The groups of modules that `module_defaults` can name, as each collection's `meta/runtime.yml` lists them.

use std::path::Path;

use rolecall_template::{Error, Result, Value};

use super::scope::TaskScope;
use crate::model::listed;
use crate::{Release, native_collection};

/// The groups of kubernetes.core, which need not be installed. They leave out some modules, such as `k8s_taint`.
const K8S: [&str; 8] = ["k8s", "k8s_cp", "k8s_drain", "k8s_exec", "k8s_info", "k8s_log", "k8s_scale", "k8s_service"];
const K8S_ADDED_LATER: [&str; 3] = ["k8s_cluster_info", "k8s_json_patch", "k8s_rollback"];
const HELM: [&str; 3] = ["helm", "helm_info", "helm_repository"];
/// ansible-core's own groups, each with the groups of collections that it stands for.
const SHORT_NAMES: [(&str, &[&str]); 10] = [
    ("acme", &["community.crypto.acme"]),
    ("aws", &["amazon.aws.aws", "community.aws.aws"]),
    ("azure", &["azure.azcollection.azure"]),
    ("cpm", &["wti.remote.cpm"]),
    ("docker", &["community.docker.docker", "community.general.docker"]),
    ("gcp", &["google.cloud.gcp"]),
    ("k8s", &["kubernetes.core.k8s", "community.general.k8s", "community.kubevirt.k8s", "community.okd.k8s"]),
    ("os", &["openstack.cloud.os"]),
    ("ovirt", &["ovirt.ovirt.ovirt", "community.general.ovirt"]),
    ("vmware", &["community.vmware.vmware"]),
];

/// Whether `group` is one of kubernetes.core that has the module with the short name `module`.
fn native_group_has(group: &str, module: &str, release: Release) -> bool {
    match group.rsplit_once('.').map(|(collection, name)| (native_collection(collection), name)) {
        Some((Some("kubernetes.core"), "helm")) => HELM.contains(&module),
        Some((Some("kubernetes.core"), "k8s")) => {
            K8S.contains(&module)
                || module == "k8s_facts"
                || (K8S_ADDED_LATER.contains(&module) && release.has_change([6, 3, 0], [5, 4, 2]))
        }
        _ => false,
    }
}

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
            let (module, release) = (self.at.task.short_action(), self.run.engine.settings.kubernetes_core);
            let member = registry.module(&format!("kubernetes.core.{module}"));
            return Ok(member.is_some_and(|member| std::sync::Arc::ptr_eq(member, own))
                && pending.iter().any(|group| native_group_has(group, module, release)));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_native_groups_have_the_members_of_the_pinned_release() {
        let has = |group, module, release| native_group_has(group, module, Release::parse(release).unwrap());
        assert!(has("kubernetes.core.helm", "helm_info", "6.5.0") && has("community.kubernetes.k8s", "k8s", "2.3.2"));
        assert!(!has("kubernetes.core.k8s", "helm", "6.5.0") && !has("kubernetes.core.k8s", "k8s_taint", "6.5.0"));
        assert!(has("kubernetes.core.k8s", "k8s_json_patch", "6.3.0"));
        assert!(!has("kubernetes.core.k8s", "k8s_json_patch", "6.2.0"));
    }
}
