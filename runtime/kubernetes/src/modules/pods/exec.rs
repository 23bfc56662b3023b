//! `k8s_exec`: runs a command in a container.

use rolecall_engine::builtin::split_words;
use rolecall_engine::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param};
use rolecall_template::{Value, map, split_lines};

use super::container_spec;
use super::remote::{Captured, Container};
use crate::{Access, object};

/// The command runs in check mode too, as under Ansible, where roles use it to look around.
pub(crate) fn spec() -> ArgSpec {
    container_spec([Param::str("command").required()]).check_mode()
}

pub(crate) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let doing = format!("Failed to execute on pod {} due to ", args.str("pod").unwrap_or_default());
    let words = split_words(args.str("command").unwrap_or_default());
    let words = words.map_err(|cause| ModuleError::new(format!("{doing}: {cause}")))?;
    let access = Access::new(args, context)?;
    let mut container = Container::new(&access, context.control(), args)?;
    if container.name.is_none() {
        // A role may have the right to exec but not to read the pod; the server then chooses.
        let pods = access.fetch(&container.pod).unwrap_or_default();
        let first = pods.first().and_then(|pod| object::items(pod, &["spec", "containers"]).first());
        container.name = first.and_then(|first| first.str_at(&["name"])).map(str::to_owned);
    }
    let mut stdout = Captured::default();
    let command: Vec<&str> = words.iter().map(String::as_str).collect();
    let exit = container.run(&command, None, &mut stdout).map_err(|fault| fault.failure(&doing))?;
    let (stdout, lines) = (stdout.text(), |text: &str| split_lines(text).collect::<Value>());
    Ok(map! {
        "changed" => true, "rc" => exit.code, "return_code" => exit.code,
        "stdout_lines" => lines(&stdout), "stderr_lines" => lines(&exit.stderr),
        "stdout" => stdout, "stderr" => exit.stderr,
    })
}
