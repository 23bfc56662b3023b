//! The builtin modules.

mod command;
mod copy;
mod file;
mod inspect;
mod pause;
mod setup;

pub(super) use copy::syntax_options;

use crate::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.add_module("ansible.builtin.command", command::command());
    registry.add_module("ansible.builtin.copy", copy::copy());
    registry.add_module("ansible.builtin.fetch", inspect::fetch());
    registry.add_module("ansible.builtin.file", file::file());
    registry.add_module("ansible.builtin.gather_facts", setup::setup());
    registry.add_module("ansible.builtin.pause", pause::pause());
    registry.add_module("ansible.builtin.ping", pause::ping());
    registry.add_module("ansible.builtin.raw", command::raw());
    registry.add_module("ansible.builtin.script", command::script());
    registry.add_module("ansible.builtin.setup", setup::setup());
    registry.add_module("ansible.builtin.shell", command::shell());
    registry.add_module("ansible.builtin.slurp", inspect::slurp());
    registry.add_module("ansible.builtin.stat", inspect::stat());
    registry.add_module("ansible.builtin.tempfile", file::tempfile());
    registry.add_module("ansible.builtin.template", copy::template());
}

/// A time as Python prints one.
fn show_time(time: &jiff::ZonedDateTime) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S.%6f").to_string()
}
