//! Finds the role or playbook that a watch names.

use std::path::PathBuf;

use rolecall_engine::normalize_path;

/// Where roles and playbooks are looked for.
#[derive(Clone, Debug, Default)]
pub struct SearchPaths {
    /// What relative paths start from. For the operator it is the working folder, wherever the watches file is.
    pub base: PathBuf,
    /// The folders of `ANSIBLE_ROLES_PATH`.
    pub roles: Vec<PathBuf>,
    /// The folders that hold `ansible_collections`.
    pub collections: Vec<PathBuf>,
}

impl SearchPaths {
    /// The paths that `ANSIBLE_ROLES_PATH` and `ANSIBLE_COLLECTIONS_PATH` give, or their defaults.
    pub fn from_environment(base: PathBuf) -> Self {
        let folders = |name| {
            let list = rolecall_template::process_env::var(name).filter(|list| !list.is_empty())?;
            Some(std::env::split_paths(&list).collect())
        };
        let stock_collections = || {
            let own = std::env::home_dir().map(|home| home.join(".ansible/collections"));
            std::iter::once("/usr/share/ansible/collections".into()).chain(own).collect()
        };
        Self {
            base,
            roles: folders("ANSIBLE_ROLES_PATH").unwrap_or_default(),
            collections: folders("ANSIBLE_COLLECTIONS_PATH").unwrap_or_else(stock_collections),
        }
    }

    pub(super) fn playbook(&self, path: &str) -> PathBuf {
        normalize_path(&self.base.join(path))
    }

    /// The folders that may hold the role `name`, best first.
    pub(super) fn role_candidates(&self, name: &str) -> Vec<PathBuf> {
        let mut candidates = Vec::new();
        if let [namespace, collection, role] = name.split('.').collect::<Vec<_>>()[..]
            && !name.contains('/')
        {
            let inside = format!("ansible_collections/{namespace}/{collection}/roles/{role}");
            candidates.extend(self.collections.iter().map(|folder| folder.join(&inside)));
        }
        candidates.extend(self.roles.iter().flat_map(|folder| [folder.join(name), folder.join("roles").join(name)]));
        candidates.extend([PathBuf::from("roles").join(name), name.into()]);
        let mut candidates: Vec<_> = candidates.iter().map(|path| normalize_path(&self.base.join(path))).collect();
        candidates.dedup();
        candidates
    }
}
