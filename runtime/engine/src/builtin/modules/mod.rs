//! The builtin modules.

mod assemble;
mod command;
mod copy;
mod edit;
mod file;
mod find;
mod inspect;
mod local_facts;
mod pause;
mod remote_copy;
mod setup;
mod tempfile;
mod template;
mod unarchive;
mod uri;
mod wait_for;

pub(super) use template::syntax_options;

use crate::{Args, Effects, Module, Registry};

pub(super) fn register(registry: &mut Registry) {
    registry.add_module("ansible.builtin.assemble", assemble::assemble().with_effects(writing));
    registry.add_module("ansible.builtin.blockinfile", edit::blockinfile().with_effects(writing));
    registry.add_module("ansible.builtin.command", command::command().with_effects(running));
    registry.add_module("ansible.builtin.copy", copy::copy().with_effects(writing));
    registry.add_module("ansible.builtin.fetch", inspect::fetch().with_effects(writing));
    registry.add_module("ansible.builtin.file", file::file().with_effects(file::effects));
    registry.add_module("ansible.builtin.find", find::find().with_effects(reading));
    registry.add_module("ansible.builtin.gather_facts", setup::setup().with_effects(gathering));
    registry.add_module("ansible.builtin.get_url", uri::get_url().with_effects(uri::download_effects));
    registry.add_module("ansible.builtin.lineinfile", edit::lineinfile().with_effects(writing));
    registry.add_module("ansible.builtin.pause", pause::pause().with_effects(|_| Effects::WAITS | Effects::VOLATILE));
    registry.add_module("ansible.builtin.ping", pause::ping().with_effects(reading));
    registry.add_module("ansible.builtin.raw", command::raw().with_effects(running));
    registry.add_module("ansible.builtin.replace", edit::replace().with_effects(writing));
    registry.add_module("ansible.builtin.script", command::script().with_effects(running));
    registry.add_module("ansible.builtin.setup", setup::setup().with_effects(gathering));
    registry.add_module("ansible.builtin.shell", command::shell().with_effects(running));
    registry.add_module("ansible.builtin.slurp", inspect::slurp().with_effects(reading));
    registry.add_module("ansible.builtin.stat", inspect::stat().with_effects(reading));
    registry.add_module(
        "ansible.builtin.tempfile",
        tempfile::tempfile().with_effects(|_| Effects::WRITES_FILES | Effects::VOLATILE),
    );
    registry.add_module("ansible.builtin.template", template::template().with_effects(writing));
    registry.add_module("ansible.builtin.unarchive", unarchive::unarchive().with_effects(unarchive::effects));
    registry.add_module("ansible.builtin.uri", uri::uri().with_effects(uri::effects));
    registry.add_module("ansible.builtin.wait_for", wait_for::wait_for().with_effects(wait_for::effects));
}

fn reading(_: &Args) -> Effects {
    Effects::NONE
}

fn gathering(_: &Args) -> Effects {
    Effects::SETS_FACTS
}

fn writing(args: &Args) -> Effects {
    Effects::WRITES_FILES.with_if(args.get("validate").is_some(), Effects::PROCESS)
}

fn running(_: &Args) -> Effects {
    Effects::PROCESS | Effects::VOLATILE
}

/// A time as Python prints one.
fn show_time(time: &jiff::ZonedDateTime) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S.%6f").to_string()
}
