//! `add_host` and `group_by`. The run edits its inventory by their results, and says whether that changed anything.

use rolecall_template::{Error, Map, Value, map};

use crate::model::listed;
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleResult, Param, Registry, module};

pub(super) fn register(registry: &mut Registry) {
    registry.add_module(
        "ansible.builtin.add_host",
        module(ArgSpec::default().open().check_mode(), add_host).with_effects(|_| Effects::EDITS_INVENTORY),
    );
    let group = [Param::str("key").required(), Param::raw("parents").default(Value::from_iter(["all"]))];
    registry.add_module(
        "ansible.builtin.group_by",
        module(ArgSpec::new(group).check_mode(), group_by).with_effects(|_| Effects::EDITS_INVENTORY),
    );
}

fn add_host(args: &Args, _: &Context<'_>) -> ModuleResult {
    let mut written = args.all().clone();
    let mut variables = match written.remove(ArgSpec::FREE_FORM) {
        None => Map::new(),
        Some(Value::Map(computed)) => computed,
        Some(_) => return Err(Error::evaluation("add_host takes key=value pairs or a mapping").into()),
    };
    variables.update(&written);
    let first = |keys: [&str; 3]| keys.iter().find_map(|key| variables.get(key)).filter(|value| value.is_truthy());
    let name = first(["name", "hostname", "host"]).map(Value::to_text);
    let mut name = name.ok_or_else(|| Error::evaluation("add_host needs a name"))?;
    let groups: Value = match first(["groupname", "groups", "group"]) {
        None => Vec::<Value>::new().into(),
        Some(Value::Text(names)) => names.split(',').map(|group| names.derive(group.trim())).collect(),
        Some(Value::List(names)) => names.iter().map(Value::to_text).map(|group| group.derive(group.trim())).collect(),
        Some(_) => return Err(Error::evaluation("groups must be a list or text").into()),
    };
    if let Some((host, port)) = name.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'))
        && let Ok(port) = port.parse::<u16>()
    {
        variables.insert("ansible_ssh_port", i64::from(port));
        name = name.derive(host.trim_matches(['[', ']']));
    }
    variables.edit().retain(|key, _| !matches!(key.as_str(), Some("name" | "hostname" | "groupname" | "groups")));
    Ok(map! { "add_host" => map! { "host_name" => name, "groups" => groups, "host_vars" => variables } })
}

fn group_by(args: &Args, _: &Context<'_>) -> ModuleResult {
    let group = |name: &Value| name.to_text().derive(&name.to_text().replace(' ', "-"));
    let parents: Value = args.get("parents").map_or(&[][..], listed).iter().map(group).collect();
    Ok(map! { "add_group" => args.get("key").map(group), "parent_groups" => parents })
}
