//! The helm modules of kubernetes.core, which drive the helm [`binary`], version 3 or 4.
//!
//! [`release`] decides whether a release differs from its [`chart`] and its [`values`], and has helm [`upgrade`] it. In
//! an operator's own cluster it reads the release's [`records`] itself, and can [`repair`] the objects of the stored
//! [`manifest`] without a new revision. [`simulate`] stands in for helm's writes in the authors' commands.

mod binary;
mod chart;
mod connection;
mod drift;
mod info;
mod manifest;
mod plugin;
mod pull;
mod records;
mod release;
mod repair;
mod repository;
mod set_values;
mod simulate;
mod template;
mod upgrade;
mod values;

use rolecall_engine::{Args, Effects, Module, ModuleError, Registry, module};

pub use binary::find_helm;
pub use simulate::{SimulateHelm, helm_simulation};

/// The result of one step of a module.
type Step<T> = Result<T, ModuleError>;

pub(super) fn register(registry: &mut Registry) {
    let on_cluster = |_: &Args| Effects::PROCESS | Effects::VOLATILE | Effects::READS_CLUSTER;
    let local = |_: &Args| Effects::PROCESS | Effects::VOLATILE;
    registry.add_module("kubernetes.core.helm", module(release::spec(), release::run).with_effects(release::effects));
    registry.add_module("kubernetes.core.helm_info", module(info::spec(), info::run).with_effects(on_cluster));
    registry.add_module("kubernetes.core.helm_plugin", module(plugin::spec(), plugin::run).with_effects(local));
    registry
        .add_module("kubernetes.core.helm_plugin_info", module(plugin::info_spec(), plugin::info).with_effects(local));
    registry.add_module("kubernetes.core.helm_pull", module(pull::spec(), pull::run).with_effects(local));
    registry.add_module(
        "kubernetes.core.helm_registry_auth",
        module(repository::registry_spec(), repository::registry_auth).with_effects(local),
    );
    registry
        .add_module("kubernetes.core.helm_repository", module(repository::spec(), repository::run).with_effects(local));
    registry.add_module("kubernetes.core.helm_template", module(template::spec(), template::run).with_effects(local));
}

/// A text that is given and not empty.
fn text<'a>(args: &'a Args, name: &str) -> Option<&'a str> {
    args.str(name).filter(|text| !text.is_empty())
}

/// A text that the task must give because its parameter `state` has the value that it has.
fn required_for<'a>(args: &'a Args, state: &str, name: &str) -> Step<&'a str> {
    text(args, name).ok_or_else(|| {
        let value = args.str(state).unwrap_or_default();
        ModuleError::new(format!("{state} is {value} but all of the following are missing: {name}"))
    })
}

/// Turns an error into a task's failure whose message is `doing`, and then the cause.
fn failed_to<E: std::fmt::Display>(doing: &str) -> impl Fn(E) -> ModuleError {
    move |cause| ModuleError::new(format!("Failed to {doing}: {cause}"))
}
