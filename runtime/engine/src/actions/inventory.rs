//! `add_host` and `group_by`, for the one host that there is.

use rolecall_template::{Value, map};

use crate::run::is_local;
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleError, ModuleResult, Param, Registry, module};

pub(super) fn register(registry: &mut Registry) {
    let host = [
        Param::str("name").aliases(&["host", "hostname"]).required(),
        Param::list("groups").aliases(&["group", "groupname"]),
    ];
    registry.add_module(
        "ansible.builtin.add_host",
        module(ArgSpec::new(host).open().check_mode(), add_host).with_effects(|_| Effects::EDITS_INVENTORY),
    );
    let group = [Param::str("key").required(), Param::list("parents").default(Value::from_iter(["all"]))];
    registry.add_module(
        "ansible.builtin.group_by",
        module(ArgSpec::new(group).check_mode(), group_by).with_effects(|_| Effects::EDITS_INVENTORY),
    );
}

fn add_host(args: &Args, _: &Context<'_>) -> ModuleResult {
    let name = args.str("name").unwrap_or_default();
    if !is_local(name) {
        return Err(ModuleError::new(format!("the host '{name}' cannot be added: tasks run only on localhost")));
    }
    let mut variables = args.all().clone();
    variables.edit().retain(|key, _| !matches!(key.as_str(), Some("name" | "groups")));
    let groups = Value::from_iter(args.strings("groups").map(str::trim));
    Ok(
        map! { "changed" => true, "add_host" => map! { "host_name" => name, "groups" => groups, "host_vars" => variables } },
    )
}

fn group_by(args: &Args, _: &Context<'_>) -> ModuleResult {
    let group = args.str("key").unwrap_or_default().replace(' ', "-");
    Ok(map! { "changed" => true, "add_group" => group, "parent_groups" => args.get("parents") })
}
