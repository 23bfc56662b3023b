//! Jinja's own filters and tests, the table of all native ones, and the rules for applying any.

mod html;
mod lorem;
mod numbers;
mod pretty;
mod selections;
mod sequences;
mod tests;
mod text;
mod wrap;

use std::sync::{Arc, LazyLock};

pub(crate) use html::escape;
pub(crate) use lorem::lipsum;

use crate::filters::{self, Builtin, Function};
use crate::objects::Vaulted;
use crate::python::views;
use crate::trace::Flow;
use crate::{Call, Error, Flavor, Origin, Plugin, PluginKind, Result, Templar, Text, Value, did_you_mean, limits};

/// Ansible's `STRING_TYPE_FILTERS`, whose results stay text. It goes by the name as written, so a full name is not one.
const STRING_TYPE_FILTERS: [&str; 7] =
    ["string", "to_json", "to_nice_json", "to_yaml", "to_nice_yaml", "ppretty", "json"];
const BUILTIN: &str = "ansible.builtin";
/// Stands for the collection of Jinja's own filters and tests, which have no full name.
const JINJA: &str = "jinja2";

/// A native filter or test.
#[derive(Clone, Copy)]
pub(crate) struct Native {
    /// Its short name.
    pub name: &'static str,
    collection: &'static str,
    function: Function,
    pub pure: bool,
    reads_host: bool,
    /// Whether it is one of Jinja's, which know ranges, views and lenient undefined values, and keep items' origins.
    is_jinjas: bool,
}

impl Native {
    /// Whether its result is its subject or one of its arguments, not a copy.
    pub(crate) fn chooses(&self) -> bool {
        matches!(self.name, "default" | "d" | "mandatory" | "ternary")
    }

    /// Whether it has no need of the text in a vault.
    fn takes_locked_vaults(&self) -> bool {
        let passes_items_on = matches!(
            self.name,
            "map" | "selectattr" | "rejectattr" | "list" | "first" | "last" | "dict2items" | "items2dict" | "combine"
        );
        let asks_for_type =
            matches!(self.name, "defined" | "undefined" | "mapping" | "none" | "type_debug" | "length" | "count");
        let knows_vaults = matches!(self.name, "unvault" | "vault_encrypted" | "to_yaml" | "to_nice_yaml");
        self.chooses() || passes_items_on || asks_for_type || knows_vaults
    }
}

type Table = foldhash::HashMap<String, Native>;

fn table(jinjas: &[&[(&'static str, Function)]], ansibles: Vec<Builtin>) -> Table {
    let jinjas = jinjas.concat().into_iter().map(|(name, function)| Native {
        name,
        collection: JINJA,
        function,
        pure: true,
        reads_host: false,
        is_jinjas: true,
    });
    let ansibles = ansibles.into_iter().map(|Builtin { collection, name, function, pure, reads_host }| Native {
        name,
        collection,
        function,
        pure,
        reads_host,
        is_jinjas: false,
    });
    let mut table = Table::with_capacity_and_hasher(jinjas.len() + 2 * ansibles.len(), Default::default());
    for native in jinjas.chain(ansibles) {
        if !native.is_jinjas {
            table.insert([native.collection, ".", native.name].concat(), native);
        }
        if native.collection == BUILTIN || !table.contains_key(native.name) {
            table.insert(native.name.to_owned(), native);
        }
    }
    table
}

fn table_of(kind: PluginKind) -> &'static Table {
    static FILTERS: LazyLock<Table> = LazyLock::new(|| {
        table(
            &[text::FILTERS, html::FILTERS, numbers::FILTERS, sequences::FILTERS, selections::FILTERS],
            filters::filters(),
        )
    });
    static TESTS: LazyLock<Table> = LazyLock::new(|| table(&[tests::TESTS], filters::tests()));
    if kind == PluginKind::Filter { &FILTERS } else { &TESTS }
}

/// The name under which a role's own plugin could stand in for `name`.
fn short_name(name: &str) -> Option<&str> {
    Some(name.strip_prefix("ansible.legacy.").unwrap_or(name)).filter(|name| !name.contains('.'))
}

pub(crate) fn find(kind: PluginKind, name: &str) -> Option<&'static Native> {
    table_of(kind).get(short_name(name).unwrap_or(name))
}

/// Whether a filter or test of this name, short or full, runs without Python.
pub fn is_native(kind: PluginKind, name: &str) -> bool {
    find(kind, name).is_some()
}

/// The collection and short name of every native filter or test, in order. Jinja's own are listed under `jinja2`.
pub fn native_names(kind: PluginKind) -> Vec<(&'static str, &'static str)> {
    let names: std::collections::BTreeSet<_> =
        table_of(kind).values().map(|native| (native.collection, native.name)).collect();
    names.into_iter().collect()
}

fn noun(kind: PluginKind) -> &'static str {
    if kind == PluginKind::Filter { "filter" } else { "test" }
}

fn unknown(kind: PluginKind, name: &str) -> Error {
    Error::syntax(format!("there is no {} named '{name}'{}", noun(kind), did_you_mean(name, table_of(kind).keys())))
}

/// A value as filters other than Jinja's own expect it.
fn simplify(value: &Value) -> Result<Value> {
    match value {
        Value::Undefined(undefined) if undefined.is_lenient() => Ok(Text::default().into()),
        _ => views::unroll(value.clone()),
    }
}

impl Templar<'_> {
    fn overriding_plugin(&self, kind: PluginKind, name: &str) -> Option<Arc<dyn Plugin>> {
        self.scope().overriding_plugin(kind, short_name(name)?)
    }

    fn require_plugin_rights(&self, kind: PluginKind, name: &str) -> Result<()> {
        if self.has_all_rights() {
            return Ok(());
        }
        let hint = crate::nearest(name, table_of(kind).keys()).map(|near| format!(" (did you mean '{near}'?)"));
        self.require_rights(&format!(
            "use the {} '{name}'{}, which is not built in",
            noun(kind),
            hint.unwrap_or_default()
        ))
    }

    /// Ansible refuses a template that names an unknown plugin on any branch. One that exists but cannot be loaded
    /// fails only when it is reached.
    pub(crate) fn check_plugin(&self, kind: PluginKind, name: &str) -> Result<()> {
        self.require_plugin_rights(kind, name)?;
        match self.overriding_plugin(kind, name).map_or_else(|| self.scope().plugin(kind, name), |own| Ok(Some(own))) {
            Ok(None) => Err(unknown(kind, name)),
            _ => Ok(()),
        }
    }

    /// Applies the filter or test that `call` names. `native` is what [`find`] gives for that name.
    pub(crate) fn apply(
        &self,
        kind: PluginKind,
        native: Option<&Native>,
        subject: &Value,
        call: &Call<'_>,
    ) -> Result<Value> {
        self.apply_either(kind, self.overriding_plugin(kind, call.name), native, subject, call)
    }

    /// Like [`Self::apply`], once the role's `own` plugin has been looked for.
    fn apply_either(
        &self,
        kind: PluginKind,
        own: Option<Arc<dyn Plugin>>,
        native: Option<&Native>,
        subject: &Value,
        call: &Call<'_>,
    ) -> Result<Value> {
        let is_native = own.is_none();
        if !(is_native && native.is_some_and(Native::takes_locked_vaults)) {
            call.values().chain([subject]).try_for_each(Vaulted::require_unlocked)?;
        }
        let (result, keeps_origins) = match (own, native) {
            (None, Some(native)) => {
                let flow = if native.pure { Flow::of(native.name) } else { Flow::Opaque };
                let apply = |subject: &Value, call: &Call<'_>| self.apply_native(native, subject, call);
                let result = match native.name {
                    // These ask nothing about the text inside.
                    "defined" | "undefined" | "mapping" => apply(subject, call),
                    "length" | "count" if subject.as_text().is_none() => apply(subject, call),
                    _ => self.trace(flow, subject, call, apply),
                };
                (result?, native.is_jinjas || native.chooses())
            }
            (own, _) => {
                self.require_plugin_rights(kind, call.name)?;
                let plugin = own.map_or_else(|| self.scope().plugin(kind, call.name), |own| Ok(Some(own)))?;
                let plugin = plugin.ok_or_else(|| unknown(kind, call.name))?;
                let apply = |subject: &Value, call: &Call<'_>| {
                    with_simple_values(subject, call, |subject, call| plugin.call(subject, call))
                };
                (self.trace(Flow::Opaque, subject, call, apply)?, false)
            }
        };
        if matches!(result, Value::Bool(_) | Value::Int(_)) {
            return self.spend(1).map(|()| result);
        }
        // A native filter makes its text from its inputs, where a plugin may bring any.
        let is_own_text = is_native && native.is_some_and(|native| native.name != "expandvars");
        let origin = || call.origin().max(subject.origin());
        let mark = |result: Value| if is_own_text { result.with_origin(origin()) } else { result.marked(origin()) };
        self.admit(match result {
            Value::Text(text) if STRING_TYPE_FILTERS.contains(&call.name) => {
                mark(text.with_flavor(Flavor::Verbatim).into())
            }
            Value::Text(_) => mark(result),
            Value::List(_) | Value::Tuple(_) | Value::Map(_) if !keeps_origins => {
                limits::check_value(&result)?;
                mark(result)
            }
            _ => views::unroll(result)?,
        })
    }

    fn apply_native(&self, native: &Native, subject: &Value, call: &Call<'_>) -> Result<Value> {
        if native.reads_host {
            self.require_rights(&format!("use '{}', which looks at the operator's files or environment", call.name))?;
        }
        let is_quick = match subject {
            Value::Text(text) => text.is_ascii() && matches!(native.name, "length" | "count"),
            _ => subject.as_list().is_some() && matches!(native.name, "length" | "count" | "first" | "last" | "list"),
        };
        if !is_quick && !matches!(native.name, "defined" | "undefined" | "default" | "d") {
            call.values().chain([subject]).try_for_each(|value| self.spend_on(value))?;
        }
        if native.name.starts_with("regex") || matches!(native.name, "match" | "search") {
            self.spend_for_spec(limits::REGEX_STEPS)?;
        }
        let flavor = subject.as_text().map(Text::flavor);
        match native.name {
            "vault_encrypted" if flavor == Some(Flavor::Vaulted) => Ok(true.into()),
            "type_debug" if flavor == Some(Flavor::Markup) => Ok("Markup".into()),
            "type_debug" if flavor == Some(Flavor::Vaulted) => Ok("AnsibleVaultEncryptedUnicode".into()),
            "type_debug" if flavor == Some(Flavor::Verbatim) => {
                Ok(if subject.origin() == Origin::Data { "NativeJinjaUnsafeText" } else { "NativeJinjaText" }.into())
            }
            // These see, or refuse, the very type that they are given.
            "type_debug" | "mandatory" | "to_json" | "to_nice_json" | "to_yaml" | "to_nice_yaml" => {
                (native.function)(subject, call)
            }
            // These print their subject, and a range prints as itself.
            "quote" | "b64encode" | "hash" | "md5" | "sha1" | "checksum" | "to_uuid" | "regex_escape"
            | "regex_replace" | "regex_search" | "regex_findall" | "match" | "search" | "regex"
                if matches!(subject, Value::Object(_)) =>
            {
                (native.function)(subject, call)
            }
            _ if native.is_jinjas => (native.function)(subject, call),
            _ => with_simple_values(subject, call, native.function),
        }
    }
}

fn with_simple_values(
    subject: &Value,
    call: &Call<'_>,
    function: impl FnOnce(&Value, &Call<'_>) -> Result<Value>,
) -> Result<Value> {
    if !std::iter::once(subject)
        .chain(call.positional)
        .any(|value| matches!(value, Value::Object(_) | Value::Undefined(_)))
    {
        return function(subject, call);
    }
    let positional = call.positional.iter().map(simplify).collect::<Result<Vec<_>>>()?;
    function(&simplify(subject)?, &Call { positional: &positional, ..*call })
}
