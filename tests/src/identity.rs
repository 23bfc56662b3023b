//! Service accounts for operators to run as, and their rights.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cluster::write_kubeconfig;
use crate::object::{items, text};
use crate::{Cluster, eventually};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// A day: longer than any test or benchmark.
const TOKEN_SECONDS: u32 = 24 * 60 * 60;

/// A service account and its credentials. Its requests are in the audit log.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The user name, such as `system:serviceaccount:shop:operator`.
    pub user: String,
    /// A bearer token.
    pub token: String,
    /// A kubeconfig with that token, whose context is in the account's namespace.
    pub kubeconfig: PathBuf,
}

impl Cluster {
    /// The credentials of a service account, which is created, with no rights, if it does not exist.
    pub fn service_account(&self, namespace: &str, name: &str) -> Identity {
        let metadata = json!({"name": name, "namespace": namespace});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        if self.fresh(&account).is_none() {
            self.create(&account);
        }
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let issued = self.call("POST", &format!("{}/token", self.path_of(&account)), "application/json", &request);
        let token = text(&issued["status"]["token"]).to_owned();
        Identity {
            user: format!("system:serviceaccount:{namespace}:{name}"),
            kubeconfig: write_kubeconfig(&self.home, self.url(), name, &token, namespace),
            token,
        }
    }

    /// Grants a list of RBAC `rules` in one namespace, or everywhere if it is empty, and waits until they hold.
    pub fn grant(&self, identity: &Identity, namespace: &str, rules: Value) {
        let role = if namespace.is_empty() { "ClusterRole" } else { "Role" };
        let name = format!("grant-{:016x}", rand::random::<u64>());
        let metadata = json!({"name": name, "namespace": namespace});
        self.create(&json!({"apiVersion": RBAC, "kind": role, "metadata": metadata, "rules": rules}));
        self.create(&json!({
            "apiVersion": RBAC,
            "kind": format!("{role}Binding"),
            "metadata": metadata,
            "roleRef": {"kind": role, "name": name},
            "subjects": [{"kind": "User", "name": identity.user}],
        }));
        for rule in items(&rules).iter().filter(|rule| rule["resources"].is_array()) {
            let action = json!({
                "namespace": namespace,
                "verb": rule["verbs"][0],
                "group": rule["apiGroups"][0],
                "resource": rule["resources"][0],
                "name": rule["resourceNames"][0],
            });
            eventually("the grant to take effect", || self.allows(identity, &action));
        }
    }

    /// Whether the identity may take an action, given as the `resourceAttributes` of a SubjectAccessReview.
    pub fn allows(&self, identity: &Identity, action: &Value) -> bool {
        let review = json!({"spec": {"user": identity.user, "resourceAttributes": action}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.call("POST", path, "application/json", &review)["status"]["allowed"] == true
    }
}
