//! Reads and checks the watches file.

use std::path::Path;

use rolecall_engine::Entry;
use rolecall_template::filters::paths::expand_variables;
use rolecall_template::yaml::{self, Node};
use rolecall_template::{Error, ErrorKind, Map, Origin, Result, Text, Value};

use super::fields::{Fields, UnknownKeys, fault};
use super::{
    Finalizer, GroupVersionKind, RolloutPolicy, SearchPaths, Selector, TaskOrder, Watch, display, variable_name,
};
use crate::duration;
use crate::variables::as_upstream_passes;

const KEYS: [&str; 21] = [
    "group",
    "version",
    "kind",
    "role",
    "playbook",
    "vars",
    "finalizer",
    "reconcilePeriod",
    "manageStatus",
    "watchDependentResources",
    "watchClusterScopedResources",
    "watchAnnotationsChanges",
    "watchReadResources",
    "snakeCaseParameters",
    "markUnsafe",
    "maxRunnerArtifacts",
    "blacklist",
    "selector",
    "taskOrder",
    "interruptWaits",
    "rolloutOnConfigChange",
];

/// Keys that operators carry although upstream never read them, and the variable that does what each suggests.
const INERT_KEYS: [(&str, &str); 3] = [
    ("maxWorkers", "MAX_CONCURRENT_RECONCILES"),
    ("maxConcurrentReconciles", "MAX_CONCURRENT_RECONCILES"),
    ("ansibleVerbosity", "ANSIBLE_VERBOSITY"),
];

/// Reads the watches in `file`, and warns of their unknown keys.
pub fn load(file: &Path, paths: &SearchPaths) -> Result<Vec<Watch>> {
    let unreadable = |error| Error::new(ErrorKind::File, format!("cannot read {}: {error}", file.display()));
    let watches = parse(&std::fs::read_to_string(file).map_err(unreadable)?, file, paths)?;
    watches.iter().flat_map(|watch| &watch.unknown_keys).for_each(|key| tracing::warn!("Ignoring a key: {key}"));
    Ok(watches)
}

/// Reads the watches in `text`, which came from `file`, after expanding the environment's variables in it.
pub fn parse(text: &str, file: &Path, paths: &SearchPaths) -> Result<Vec<Watch>> {
    let root = yaml::load_go_file(&expand_variables(text), &file.into())?;
    if root.value.is_none() {
        return Ok(Vec::new());
    }
    let mut watches: Vec<Watch> = Vec::new();
    let written = yaml::load_file(text, &file.into()).ok();
    for (index, node) in root.items().ok_or_else(|| fault(&root, "the watches file must be a list"))?.iter().enumerate()
    {
        let unknown = UnknownKeys::default();
        let mut watch = watch(node, paths, &unknown)?;
        watch.unknown_keys = unknown.into_inner();
        watch.private_vars = expanded_vars(node, written.as_ref().and_then(|root| root.items()?.get(index)));
        if let Some(first) = watches.iter().find(|other| other.gvk == watch.gvk) {
            let message =
                format!("duplicate GVK: {} is already watched at line {}", display(&watch.gvk), first.location.line);
            return Err(fault(node, message));
        }
        watches.push(watch);
    }
    Ok(watches)
}

/// The names of the `vars` of a watch that differ from what was `written` before the environment was expanded.
fn expanded_vars(watch: &Node, written: Option<&Node>) -> Vec<Text> {
    let mut names = Vec::new();
    for path in [&["vars"][..], &["finalizer", "vars"]] {
        let written = written.and_then(|watch| watch.value.at(path)?.as_map());
        let vars = watch.value.at(path).and_then(Value::as_map).into_iter().flatten();
        let expanded = vars.filter(|(name, value)| written.and_then(|written| written.get_by(name)) != Some(value));
        names.extend(expanded.map(|(name, _)| name.to_text()));
    }
    names
}

fn watch(node: &Node, paths: &SearchPaths, unknown: &UnknownKeys) -> Result<Watch> {
    let keys: Vec<&str> = KEYS.into_iter().chain(INERT_KEYS.map(|(key, _)| key)).collect();
    let fields = Fields::new(node, "a watch", &keys, unknown)?;
    let gvk = group_version_kind(&fields)?;
    for (key, setting) in INERT_KEYS {
        if let Some(node) = fields.get(key) {
            tracing::warn!("{}: {key} has no effect; set {} instead", node.location, variable_name(setting, &gvk));
        }
    }
    if let Some(node) = fields.get("maxRunnerArtifacts").filter(|node| node.value.as_i64().is_none()) {
        return Err(fault(node, "maxRunnerArtifacts must be a whole number"));
    }
    let entry = entry(&fields, paths)?.ok_or_else(|| fields.lacks("a watch must name a role or a playbook"))?;
    let period = |(text, node): (String, &Node)| {
        duration::parse(&text).map_err(|error| fault(node, format!("reconcilePeriod: {error}")))
    };
    let blacklisted =
        |node| group_version_kind(&fields.below(node, "a blacklist entry", &["group", "version", "kind"])?);
    let task_orders = [("dependency", TaskOrder::Dependency), ("file", TaskOrder::File)];
    let rollouts =
        [("stale", RolloutPolicy::Stale), ("always", RolloutPolicy::Always), ("never", RolloutPolicy::Never)];
    Ok(Watch {
        gvk,
        location: node.location.clone(),
        vars: vars(&fields)?,
        private_vars: Vec::new(),
        unknown_keys: Vec::new(),
        finalizer: fields.get("finalizer").map(|node| finalizer(&fields, node, &entry, paths)).transpose()?,
        entry,
        reconcile_period: fields.text("reconcilePeriod")?.map(period).transpose()?.filter(|period| !period.is_zero()),
        manage_status: fields.flag("manageStatus")?.unwrap_or(true),
        watch_dependent_resources: fields.flag("watchDependentResources")?.unwrap_or(true),
        watch_cluster_scoped_resources: fields.flag("watchClusterScopedResources")?.unwrap_or(false),
        watch_annotations_changes: fields.flag("watchAnnotationsChanges")?.unwrap_or(false),
        watch_read_resources: fields.flag("watchReadResources")?.unwrap_or(false),
        snake_case_parameters: fields.flag("snakeCaseParameters")?.unwrap_or(true),
        spec_origin: match fields.flag("markUnsafe")? {
            None => Origin::Spec,
            Some(false) => Origin::Role,
            Some(true) => Origin::Data,
        },
        blacklist: fields.list("blacklist")?.iter().map(blacklisted).collect::<Result<_>>()?,
        selector: fields.get("selector").map(|node| Selector::read(&fields, node)).transpose()?.unwrap_or_default(),
        task_order: fields.choice("taskOrder", &task_orders)?.unwrap_or(TaskOrder::Dependency),
        interrupt_waits: fields.flag("interruptWaits")?.into(),
        rollout_on_config_change: fields.choice("rolloutOnConfigChange", &rollouts)?.unwrap_or(RolloutPolicy::Stale),
    })
}

fn group_version_kind(fields: &Fields<'_>) -> Result<GroupVersionKind> {
    Ok(GroupVersionKind {
        group: fields.text("group")?.map(|(group, _)| group).unwrap_or_default(),
        version: fields.required_text("version")?,
        kind: fields.required_text("kind")?,
    })
}

/// The playbook or, without one, the role.
fn entry(fields: &Fields<'_>, paths: &SearchPaths) -> Result<Option<Entry>> {
    if let Some((name, node)) = fields.text("playbook")? {
        let path = paths.playbook(&name);
        if !path.is_file() {
            return Err(fault(node, format!("playbook: {} was not found", path.display())));
        }
        return Ok(Some(Entry::Playbook(path)));
    }
    let Some((name, node)) = fields.text("role")? else { return Ok(None) };
    let candidates = paths.role_candidates(&name);
    let found = candidates.iter().find(|path| path.is_dir()).ok_or_else(|| {
        let tried: Vec<_> = candidates.iter().map(|path| path.display().to_string()).collect();
        fault(node, format!("role: {name} was not found; tried {}", tried.join(", ")))
    })?;
    Ok(Some(Entry::Role(found.clone())))
}

fn vars(fields: &Fields<'_>) -> Result<Map> {
    let entries = fields.mapping("vars")?.iter();
    Ok(entries.map(|(key, node)| (key.value.to_text(), as_upstream_passes(&node.value))).collect())
}

fn finalizer(watch: &Fields<'_>, node: &Node, main: &Entry, paths: &SearchPaths) -> Result<Finalizer> {
    let fields = watch.below(node, "a finalizer", &["name", "role", "playbook", "vars"])?;
    let (name, _) = fields.text("name")?.ok_or_else(|| fields.lacks("a finalizer must have a name"))?;
    let vars = vars(&fields)?;
    let entry = entry(&fields, paths)?
        .or_else(|| (!vars.is_empty()).then(|| main.clone()))
        .ok_or_else(|| fields.lacks("a finalizer must have a role, a playbook or vars"))?;
    Ok(Finalizer { name, entry, vars })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::watches::sample;

    fn error(keys: &str) -> String {
        let text = format!("- version: v1\n  kind: App\n  role: /\n  {keys}\n");
        parse(&text, "watches.yaml".as_ref(), &SearchPaths::default()).unwrap_err().to_string()
    }

    #[test]
    fn a_bare_watch_has_upstreams_defaults() {
        let watch = sample("v1", "reconcilePeriod: 0, selector: null");
        assert!(watch.manage_status && watch.watch_dependent_resources && watch.snake_case_parameters);
        assert!(!watch.watch_cluster_scoped_resources && !watch.watch_annotations_changes);
        assert_eq!((watch.reconcile_period, watch.spec_origin), (None, Origin::Spec));
    }

    #[test]
    fn keys_match_in_any_letter_case_and_inert_ones_are_let_through() {
        let watch = sample("v1", "ManageStatus: False, reconcileperiod: 1m, maxWorkers: 5");
        assert_eq!((watch.manage_status, watch.reconcile_period), (false, Some(Duration::from_secs(60))));
    }

    #[test]
    fn each_fault_is_named_with_its_line() {
        let faults = [
            ("finalizer: {nme: a.io/f}", "must have a name, and a finalizer has no key 'nme'; did you mean 'name'?"),
            ("manageStatus: maybe", "manageStatus must be true or false"),
            ("reconcilePeriod: 5", "invalid duration \"5\""),
            ("playbook: /nowhere.yml", "playbook: /nowhere.yml was not found"),
            ("vars: [a]", "vars must be a mapping"),
            ("maxRunnerArtifacts: many", "must be a whole number"),
            ("taskOrder: best", "taskOrder must be one of dependency, file"),
            ("finalizer: {role: /}", "a finalizer must have a name"),
            ("finalizer: {name: a.io/f}", "a finalizer must have a role, a playbook or vars"),
            ("blacklist: [{version: v1}]", "kind must not be empty"),
            ("selector: {matchLabels: {a: 'b,c'}}", "not valid in a label"),
            ("selector: {matchExpressions: [{key: a, operator: In}]}", "needs values"),
            ("selector: {matchExpressions: [{key: a, operator: Is}]}", "operator must be one of"),
        ];
        for (keys, cause) in faults {
            let message = error(keys);
            assert!(message.starts_with("watches.yaml:4: ") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn an_unknown_key_at_any_depth_is_noted_with_the_nearest_name() {
        let keys = "manageStatos: false, finalizer: {name: a.io/f, role: /, a: 1}, blacklist: [{version: v1, kind: A, b: 1}], \
                    selector: {c: 1, matchExpressions: [{key: a, operator: Exists, d: 1}]}";
        let watch = sample("v1", keys);
        assert!(watch.manage_status && watch.unknown_keys.len() == 5);
        assert_eq!(watch.unknown_keys[0].message(), "a watch has no key 'manageStatos'; did you mean 'manageStatus'?");
    }

    #[test]
    fn a_bare_y_or_n_is_a_boolean_as_on_upstream() {
        let vars = crate::watches::sample("v1", "vars: {flag: n, more: [Y, 'n'], y: 1}").vars;
        assert_eq!(format!("{vars:?}"), "{'flag': False, 'more': [True, 'n'], 'y': 1}");
    }

    #[test]
    fn a_role_is_found_by_name_by_path_and_in_a_collection() {
        let home = tempfile::tempdir().unwrap();
        let paths =
            SearchPaths { base: home.path().into(), roles: vec!["extra".into()], collections: vec!["shelf".into()] };
        let places = [
            ("own", "roles/own"),
            ("shared", "extra/shared"),
            ("nested", "extra/roles/nested"),
            ("deep/down", "deep/down"),
            ("acme.ops.tool", "shelf/ansible_collections/acme/ops/roles/tool"),
        ];
        for (name, folder) in places {
            std::fs::create_dir_all(home.path().join(folder)).unwrap();
            let watches = parse(&format!("- {{version: v1, kind: A, role: {name}}}"), "w".as_ref(), &paths).unwrap();
            assert_eq!(watches[0].entry, Entry::Role(home.path().join(folder)));
        }
    }

    #[test]
    fn the_json_schema_has_exactly_the_keys_that_are_read_and_its_defaults_are_the_loaders() {
        let schema: rolecall_template::Value = serde_json::from_str(crate::watches::SCHEMA).unwrap();
        let properties = schema.at(&["items", "properties"]).unwrap().as_map().unwrap();
        let described: Vec<String> = properties.keys().map(ToString::to_string).collect();
        assert_eq!(described, KEYS.into_iter().chain(INERT_KEYS.map(|(key, _)| key)).collect::<Vec<_>>());
        for (key, property) in properties {
            let choices = property.get("enum").and_then(|choices| choices.as_list());
            choices.into_iter().flatten().for_each(|choice| drop(sample("v1", &format!("{key}: {choice}"))));
            if let Some(default) = property.get("default") {
                assert_eq!(
                    format!("{:?}", sample("v1", &format!("{key}: {default}"))),
                    format!("{:?}", sample("v1", ""))
                );
            }
        }
    }

    #[test]
    fn a_selector_prints_as_the_api_takes_it() {
        let keys = "selector: {matchLabels: {a: 1}, matchExpressions: [{key: b, operator: NotIn, values: [x, z]}]}";
        assert_eq!(sample("v1", keys).selector.to_string(), "a=1,b notin (x,z)");
    }
}
