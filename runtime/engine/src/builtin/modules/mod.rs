//! The builtin modules.

mod assemble;
mod command;
mod copy;
mod edit;
mod file;
mod find;
mod inspect;
mod pause;
mod setup;
mod unarchive;
mod uri;
mod wait_for;

pub(super) use copy::syntax_options;

use crate::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.add_module("ansible.builtin.assemble", assemble::assemble());
    registry.add_module("ansible.builtin.blockinfile", edit::blockinfile());
    registry.add_module("ansible.builtin.command", command::command());
    registry.add_module("ansible.builtin.copy", copy::copy());
    registry.add_module("ansible.builtin.fetch", inspect::fetch());
    registry.add_module("ansible.builtin.file", file::file());
    registry.add_module("ansible.builtin.find", find::find());
    registry.add_module("ansible.builtin.gather_facts", setup::setup());
    registry.add_module("ansible.builtin.get_url", uri::get_url());
    registry.add_module("ansible.builtin.lineinfile", edit::lineinfile());
    registry.add_module("ansible.builtin.pause", pause::pause());
    registry.add_module("ansible.builtin.ping", pause::ping());
    registry.add_module("ansible.builtin.raw", command::raw());
    registry.add_module("ansible.builtin.replace", edit::replace());
    registry.add_module("ansible.builtin.script", command::script());
    registry.add_module("ansible.builtin.setup", setup::setup());
    registry.add_module("ansible.builtin.shell", command::shell());
    registry.add_module("ansible.builtin.slurp", inspect::slurp());
    registry.add_module("ansible.builtin.stat", inspect::stat());
    registry.add_module("ansible.builtin.tempfile", file::tempfile());
    registry.add_module("ansible.builtin.template", copy::template());
    registry.add_module("ansible.builtin.unarchive", unarchive::unarchive());
    registry.add_module("ansible.builtin.uri", uri::uri());
    registry.add_module("ansible.builtin.wait_for", wait_for::wait_for());
}

/// A time as Python prints one.
fn show_time(time: &jiff::ZonedDateTime) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S.%6f").to_string()
}
