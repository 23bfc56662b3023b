//! The builtin lookups.

mod config;
mod files;
mod lists;
mod password;
mod process;
mod sequence;
mod tables;
mod url;
mod variables;

use rolecall_template::{Error, Map, Result, Value, did_you_mean};

use crate::{ArgSpec, Args, Effects, Lookup, Param, Registry};

pub(super) fn register(registry: &mut Registry) {
    registry.add_lookup("ansible.builtin.config", config::config.with_effects(reading));
    registry.add_lookup("ansible.builtin.csvfile", tables::csvfile.with_effects(reading));
    registry.add_lookup("ansible.builtin.dict", lists::dict.with_effects(reading));
    registry.add_lookup("ansible.builtin.env", variables::env.with_effects(reading));
    registry.add_lookup("ansible.builtin.file", files::file.with_effects(reading));
    registry.add_lookup("ansible.builtin.fileglob", files::fileglob.with_effects(reading));
    registry.add_lookup("ansible.builtin.first_found", files::first_found.with_effects(reading));
    registry.add_lookup("ansible.builtin.indexed_items", lists::indexed_items.with_effects(reading));
    registry.add_lookup("ansible.builtin.ini", tables::ini.with_effects(reading));
    registry.add_lookup("ansible.builtin.inventory_hostnames", config::inventory_hostnames.with_effects(reading));
    registry.add_lookup("ansible.builtin.items", lists::items.with_effects(reading));
    registry.add_lookup("ansible.builtin.lines", process::lines.with_effects(|_| Effects::PROCESS | Effects::VOLATILE));
    registry.add_lookup("ansible.builtin.list", lists::list.with_effects(reading));
    registry.add_lookup("ansible.builtin.nested", lists::nested.with_effects(reading));
    registry.add_lookup("ansible.builtin.password", password::password.with_effects(password::effects));
    registry.add_lookup("ansible.builtin.pipe", process::pipe.with_effects(|_| Effects::PROCESS | Effects::VOLATILE));
    registry.add_lookup("ansible.builtin.random_choice", lists::random_choice.with_effects(|_| Effects::VOLATILE));
    registry.add_lookup("ansible.builtin.sequence", sequence::sequence.with_effects(reading));
    registry.add_lookup("ansible.builtin.subelements", lists::subelements.with_effects(reading));
    registry.add_lookup("ansible.builtin.template", files::template.with_effects(reading));
    registry.add_lookup("ansible.builtin.together", lists::together.with_effects(reading));
    registry.add_lookup("ansible.builtin.unvault", files::unvault.with_effects(reading));
    registry.add_lookup("ansible.builtin.url", url::url.with_effects(|_| Effects::READS_NETWORK));
    registry.add_lookup("ansible.builtin.varnames", variables::varnames.with_effects(reading));
    registry.add_lookup("ansible.builtin.vars", variables::vars.with_effects(reading));
    registry.add_lookup("community.general.cartesian", lists::nested.with_effects(reading));
    registry.add_lookup("community.general.flattened", lists::flattened.with_effects(reading));
}

fn reading(_: &[Value]) -> Effects {
    Effects::NONE
}

/// Checks a lookup's keyword arguments. As in Ansible, unknown ones are passed over, and a null is as good as none.
fn read_options(params: impl IntoIterator<Item = Param>, given: &Map) -> Result<Args> {
    let without_nulls = || given.iter().filter(|(_, value)| !value.is_none()).collect();
    let cleaned: Option<Map> = given.values().any(Value::is_none).then(without_nulls);
    ArgSpec::new(params)
        .open()
        .check("lookup", cleaned.as_ref().unwrap_or(given))
        .map_err(|error| Error::lookup(error.message()))
}

/// Splits a term such as `name length=8` into its bare words and its options.
fn split_term(lookup: &str, term: &str, params: &[Param]) -> Result<(Option<String>, Map)> {
    let mut inline =
        crate::model::parse_key_values(&term.into(), false).map_err(|error| Error::lookup(error.message()))?;
    let words = inline.remove(ArgSpec::FREE_FORM).map(|words| words.to_string());
    refuse_unknown(lookup, &inline, params)?;
    Ok((words, inline))
}

fn refuse_unknown(lookup: &str, inline: &Map, params: &[Param]) -> Result<()> {
    let spec = ArgSpec::new(params.to_vec());
    match inline.keys().map(Value::to_text).find(|key| spec.param(key).is_none()) {
        Some(unknown) => Err(Error::lookup(format!(
            "'{unknown}' is not a valid option of the {lookup} lookup{}",
            did_you_mean(&unknown, spec.names())
        ))),
        None => Ok(()),
    }
}

/// The bare words of a term, and its options on top of the keyword arguments.
fn read_term(lookup: &str, term: &str, params: &[Param], keywords: &Map) -> Result<(Option<String>, Args)> {
    let (words, inline) = split_term(lookup, term, params)?;
    let mut all = keywords.clone();
    all.update(&inline);
    Ok((words, read_options(params.to_vec(), &all)?))
}

/// A term that must be text.
fn text_of(term: &Value) -> Result<&str> {
    term.defined()?
        .as_str()
        .ok_or_else(|| Error::lookup(format!("{term:?} is not a string, it is a {}", term.type_name())))
}

/// Gives one value for each term, which must be text.
fn each_text(terms: &[Value], find: impl Fn(&str) -> Result<Value>) -> Result<Vec<Value>> {
    terms.iter().map(|term| find(text_of(term)?)).collect()
}
