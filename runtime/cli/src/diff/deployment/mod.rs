//! `--env-from`: has this process stand in for the operator's container, with its [`variables`] and its [`arguments`].

mod arguments;
mod fields;
mod variables;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_engine::normalize_path;
use rolecall_kubernetes::object::{self, items};
use rolecall_kubernetes::{Cluster, Target};
use rolecall_template::{Map, Text, Value, process_env};

use crate::dockerfile::{Dockerfile, IMAGE_HOME};
use crate::project::Flags;
use crate::simulator::Deployed;
use crate::terminal;

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// The variables that lead to this machine's files.
const LOCAL: [&str; 3] = ["HOME", "PATH", "TMPDIR"];
const ROLES_PATH: &str = "ANSIBLE_ROLES_PATH";
const COLLECTIONS_PATH: &str = "ANSIBLE_COLLECTIONS_PATH";

/// A Deployment, as the flag names it.
#[derive(Clone)]
pub(super) struct Name {
    namespace: Option<String>,
    name: String,
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_kind = |kind: &str| {
            ["deployment", "deployments", "deploy"].contains(&kind.to_lowercase().trim_end_matches(".apps"))
        };
        match text.split('/').collect::<Vec<_>>()[..] {
            ref parts if parts.contains(&"") => None,
            [kind, name] if is_kind(kind) => Some(Self { namespace: None, name: name.into() }),
            [namespace, kind, name] if is_kind(kind) => {
                Some(Self { namespace: Some(namespace.into()), name: name.into() })
            }
            _ => None,
        }
        .ok_or("expected deployment/NAME or NAMESPACE/deployment/NAME")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "deployment/{}", self.name)
    }
}

async fn target(
    live: &Cluster,
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: Option<&str>,
) -> anyhow::Result<Target> {
    let found = live.find_kind(api_version, kind).await?;
    Ok(Target::new(&found.with_context(|| format!("the cluster has no kind {kind}"))?, namespace, name))
}

impl Name {
    /// The Deployment in its own namespace, or else in `usual`, or else if `may_search` the only one of its name.
    pub(super) async fn find(&self, live: &Cluster, usual: &str, may_search: bool) -> anyhow::Result<Value> {
        let (namespace, name) = (self.namespace.as_deref().unwrap_or(usual), &self.name);
        let target = target(live, "apps/v1", "Deployment", Some(namespace), Some(name)).await?;
        if let Some(found) = live.get(&target).await.with_context(|| format!("cannot read {target}"))? {
            return Ok(found);
        }
        let mut found = Vec::new();
        if may_search && self.namespace.is_none() {
            let everywhere = Target::new(&target.kind, None, None).selecting("", format!("metadata.name={name}"));
            found = live.list(&everywhere).await.with_context(|| format!("cannot look for {self}"))?;
        }
        let namespaces = found.iter().filter_map(object::namespace).collect::<Vec<_>>().join(", ");
        match found.as_slice() {
            [] => bail!("{target} does not exist; for one elsewhere, write --env-from NAMESPACE/{self}"),
            [only] => {
                terminal::note(&format!("{self} is taken from the namespace {namespaces}"));
                Ok(only.clone())
            }
            _ => bail!("there is a {self} in each of {namespaces}; write --env-from NAMESPACE/{self}"),
        }
    }
}

/// The text behind a Secret's value, marked as secret.
pub(super) fn decode(encoded: &Text) -> Option<Text> {
    let text = String::from_utf8_lossy(&STANDARD.decode(encoded.as_bytes()).ok()?).into_owned();
    Value::from(text).secret().as_text().cloned()
}

/// The container that is `wanted`, or else the one that runs the operator.
fn container<'a>(template: &'a Value, wanted: Option<&str>) -> anyhow::Result<&'a Value> {
    let all = items(template, &["spec", "containers"]);
    let name = |container: &'a Value| container.str_at(&["name"]).unwrap_or_default();
    let names = all.iter().map(name).collect::<Vec<_>>().join(", ");
    if let Some(wanted) = wanted {
        let found = all.iter().find(|container| name(container) == wanted);
        return found.with_context(|| format!("it has no container '{wanted}', only {names}"));
    }
    let has_settings = |container: &'a Value| {
        let mut variables = items(container, &["env"]).iter().filter_map(|variable| variable.str_at(&["name"]));
        let mut words = object::texts(container, &["command"]).chain(object::texts(container, &["args"]));
        variables.any(|name| name.starts_with("ANSIBLE_") || name == "WATCH_NAMESPACE")
            || words
                .any(|word| ["--leader-elect", "--watches-file", "--ansible-"].iter().any(|flag| word.contains(flag)))
    };
    let signs: [&dyn Fn(&'a Value) -> bool; 4] = [
        &has_settings,
        &|container| object::annotation(template, DEFAULT_CONTAINER) == Some(name(container)),
        &|container| name(container).ends_with("manager") || name(container).ends_with("operator"),
        &|container| name(container) != "kube-rbac-proxy",
    ];
    let only = |sign: &&dyn Fn(&'a Value) -> bool| {
        let mut fitting = all.iter().filter(|container| sign(container));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    signs.iter().find_map(only).with_context(|| format!("say with --container which of {names} is the operator"))
}

/// `text` with the project's folder in place of the image's home.
fn in_project(text: &str) -> String {
    text.replace(IMAGE_HOME, &normalize_path(Path::new(".")).to_string_lossy())
}

/// The pod's variables, but with this machine's where they lead to the files of a run.
fn on_this_machine(mut pod: Map, own: &Map) -> Map {
    let is_setting = |name: &str| name.starts_with("ANSIBLE_");
    let is_path = |value: &Value| value.as_str().is_some_and(|text| text.contains('/'));
    let paths = pod.iter().filter(|(name, value)| is_setting(&name.to_text()) && is_path(value));
    let paths: Map = paths.map(|(name, value)| (name, in_project(&value.to_text()))).collect();
    pod.update(&paths);
    // What the image's build installs is where ansible-galaxy puts it here.
    if let Some(list) = paths.get_str(COLLECTIONS_PATH) {
        let home = own.get_str("HOME").unwrap_or_default();
        pod.insert(COLLECTIONS_PATH, format!("{list}:{home}/.ansible/collections:/usr/share/ansible/collections"));
    }
    for (name, value) in own {
        let text = name.to_text();
        if LOCAL.contains(&text.as_str()) || (is_setting(&text) && pod.get_by(name).is_none_or(is_path)) {
            pod.insert(name, value);
        }
    }
    pod
}

/// Has roles and settings read the variables of the operator's container in `deployment`, and gives `project` those
/// of its arguments that the command line has not set.
pub(super) async fn imitate(
    live: &Cluster,
    deployment: &Value,
    container_name: Option<&str>,
    project: &mut Flags,
) -> anyhow::Result<Deployed> {
    let container = container(deployment.at(&["spec", "template"]).unwrap_or(&Value::None), container_name)?;
    let (given, secrets) = variables::of(live, deployment, container).await?;
    let mut deployed = Deployed { secrets, ..Deployed::default() };
    let flags = arguments::of(container, &given, &deployed.known_secrets())?;

    let mut variables: Map = project.dockerfile()?.into_iter().flat_map(Dockerfile::environment).cloned().collect();
    variables.update(&given);
    for (name, list) in [(ROLES_PATH, flags.ansible_roles_path), (COLLECTIONS_PATH, flags.ansible_collections_path)] {
        if !list.is_empty() {
            variables.insert(name, list);
        }
    }
    process_env::stand_in(on_this_machine(variables, &process_env::all()));
    if project.ansible_args.is_empty() {
        project.ansible_args = in_project(&flags.ansible_args);
    }
    let watches_file = in_project(&flags.watches_file.to_string_lossy());
    if project.watches_file == Path::new("watches.yaml") {
        if !Path::new(&watches_file).exists() && project.watches_file.exists() {
            terminal::warn(&format!("the operator reads {watches_file}, which is not here, so watches.yaml is used"));
        } else {
            project.watches_file = watches_file.into();
        }
    }
    (deployed.inject_owner, deployed.namespaces) = (flags.inject_owner_ref, crate::run::watched_namespaces());
    Ok(deployed)
}

#[cfg(test)]
fn from_yaml(text: &str) -> Value {
    rolecall_template::yaml::parse(text, rolecall_template::Origin::Data).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operators_container_is_found_among_sidecars_or_asked_for() {
        let chosen = |containers: &str, wanted| {
            let template = from_yaml(&format!("{{spec: {{containers: {containers}}}}}"));
            container(&template, wanted).map(|found| found.str_at(&["name"]).unwrap().to_owned()).ok()
        };
        assert_eq!(chosen("[{name: kube-rbac-proxy}, {name: a}]", None).unwrap(), "a");
        assert_eq!(chosen("[{name: log-manager}, {name: a, args: [--leader-elect]}]", None).unwrap(), "a");
        assert_eq!(chosen("[{name: logs}, {name: awx-manager}]", None).unwrap(), "awx-manager");
        assert_eq!(chosen("[{name: a}, {name: b}]", None), None);
        assert_eq!(chosen("[{name: a}, {name: b}]", Some("b")).unwrap(), "b");
        assert_eq!(chosen("[{name: a}]", Some("b")), None);
    }

    #[test]
    fn only_what_leads_to_files_is_taken_from_this_machine() {
        let map = |text| from_yaml(text).as_map().unwrap().clone();
        let pod =
            map("{PATH: /pod, ANSIBLE_GATHERING: explicit, ANSIBLE_CONFIG: /etc/a, ANSIBLE_LIBRARY: /opt/ansible/lib}");
        let own = map("{PATH: /own, ANSIBLE_GATHERING: smart, ANSIBLE_CONFIG: own.cfg, HTTP_PROXY: own}");
        let library = normalize_path(Path::new("lib"));
        let expected = map("{PATH: /own, ANSIBLE_GATHERING: explicit, ANSIBLE_CONFIG: own.cfg}");
        assert_eq!(on_this_machine(pod, &own), expected.with("ANSIBLE_LIBRARY", library.as_path()));
    }
}
