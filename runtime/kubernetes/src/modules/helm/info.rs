//! `kubernetes.core.helm_info`: tells of a release.

use rolecall_engine::{ArgSpec, Args, Context, ModuleResult, Param, ParamType};
use rolecall_template::{Origin, Value, map, yaml};

use super::binary::{Helm, Line};
use super::records::{Records, Release};
use super::{Step, connection, manifest, release};
use crate::Session;

/// The flags of `helm list` that `release_state` can name.
const STATES: [&str; 7] =
    ["--all", "--deployed", "--failed", "--pending", "--superseded", "--uninstalled", "--uninstalling"];

pub(super) fn spec() -> ArgSpec {
    let own = [Param::list("release_state").elements(ParamType::Str), Param::bool("get_all_values")];
    connection::spec(own.into_iter().chain(release::name_params())).mutually_exclusive(&["context", "validate_certs"])
}

fn states(args: &Args) -> Vec<&'static str> {
    STATES.into_iter().filter(|flag| args.strings("release_state").any(|state| state == &flag[2..])).collect()
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (helm, _) = connection::connect(args, context)?;
    let name = args.str("release_name").unwrap_or_default();
    let Some(release) = Release::ask(&helm, name, &states(args), args.flag("get_all_values"))? else {
        return Ok(map! { "changed" => false });
    };
    let get = |part| Step::Ok(helm.run(Line::new(&["get", part]).operand("release_name", name)?)?.stdout);
    describe(&release, [&get("manifest")?, &get("hooks")?, &get("notes")?], context)
}

/// The result in a simulation, where helm cannot be asked.
pub(super) fn from_record<'a>(helm: &Helm<'a>, args: &'a Args, session: &'a Session) -> ModuleResult {
    let states = Some(states(args)).filter(|states| !states.is_empty()).unwrap_or(vec!["--deployed", "--failed"]);
    let is_listed = |release: &Release| {
        states.iter().any(|flag| *flag == "--all" || release.field("status").starts_with(&flag[2..]))
    };
    let latest = Records::open(helm, args, session)?.map(|records| records.latest()).transpose()?.flatten();
    let Some(release @ Release { record: Some(record), .. }) = &latest.filter(is_listed) else {
        return Ok(map! { "changed" => false });
    };
    let hooks = record.content["hooks"].as_array().into_iter().flatten().filter_map(|hook| hook["manifest"].as_str());
    let hooks: String = hooks.map(|hook| format!("---\n{hook}\n")).collect();
    let notes = record.content["info"]["notes"].as_str().unwrap_or_default();
    describe(release, [record.manifest(), &hooks, notes], &helm.context)
}

fn describe(release: &Release, [manifest, hooks, notes]: [&str; 3], context: &Context<'_>) -> ModuleResult {
    let mut status = release.to_status().with("notes", notes);
    for (key, text) in [("manifest", manifest), ("hooks", hooks)] {
        for secret in manifest::documents(text).into_iter().flatten().flatten().filter(manifest::is_secret) {
            let data = secret.get("data").and_then(Value::as_map).into_iter().flatten();
            data.filter_map(|(_, value)| value.as_text()).for_each(|text| context.secrets().add_encoded(text));
        }
        status.insert(key, Value::from_iter(yaml::parse_all(text, Origin::Data)?));
    }
    Ok(map! { "changed" => false, "status" => status })
}
