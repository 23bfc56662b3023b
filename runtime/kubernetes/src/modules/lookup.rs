//! The `kubernetes.core.k8s` lookup.

use std::sync::LazyLock;

use rolecall_engine::{ArgSpec, Args, Context, ModuleError, Param};
use rolecall_template::{Error, Map, Origin, Result, Value, map};

use super::definitions;
use crate::run::rollout;
use crate::{Access, Target, connection_params};

/// Like Ansible's, it passes over options that it does not know, and roles do give some.
static SPEC: LazyLock<ArgSpec> = LazyLock::new(|| {
    let texts = ["cluster_info", "kind", "resource_name", "namespace", "label_selector", "field_selector", "src"];
    let others = [Param::str("api_version").default("v1"), Param::dict("resource_definition")];
    ArgSpec::new(texts.map(Param::str).into_iter().chain(others).chain(connection_params())).open()
});

pub(super) fn run(_terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let args = SPEC.check("k8s", options)?;
    SPEC.note_secrets(&args, context.secrets());
    look_up(&args, context).map_err(|error| match error {
        ModuleError::Failed(result) => Error::lookup(result.get_str("msg").unwrap_or_default()),
        ModuleError::Error(error) => error,
    })
}

fn look_up(args: &Args, context: &Context<'_>) -> Result<Vec<Value>, ModuleError> {
    let access = Access::new(args, context)?;
    let cluster = access.cluster();
    match args.str("cluster_info") {
        Some("version") => return Ok(vec![map! { "kubernetes" => cluster.block_on(cluster.version())? }.into()]),
        Some("api_groups") => {
            // The core group has the empty name.
            let groups = std::iter::once(String::new()).chain(cluster.block_on(cluster.api_groups())?);
            return Ok(vec![Value::from_iter(groups).marked(Origin::Data)]);
        }
        _ => {}
    }
    let given = args.get("resource_definition").or(args.get("src")).is_some();
    let model = if given { definitions::load(args, context)?.into_iter().next() } else { None };
    let model = model.map(Value::from).unwrap_or_default();
    let field = |path: &[&str], option| model.str_at(path).or(args.str(option)).filter(|text| !text.is_empty());
    let kind = field(&["kind"], "kind").ok_or_else(|| {
        ModuleError::new("the k8s lookup needs `kind`, or an object in `resource_definition` or `src`")
    })?;
    let kind = access.kind(field(&["apiVersion"], "api_version").unwrap_or_default(), kind)?;
    let target = Target::new(
        &kind,
        field(&["metadata", "namespace"], "namespace"),
        field(&["metadata", "name"], "resource_name"),
    )
    .selecting(args.str("label_selector").unwrap_or_default(), args.str("field_selector").unwrap_or_default());
    if rollout::shows_pods(&kind) {
        context.templar().note_volatile();
    }
    Ok(access.read(&target)?)
}
