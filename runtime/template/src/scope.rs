//! What a template can reach outside itself. The engine implements it.

use std::cell::Cell;
use std::sync::Arc;

use crate::{Call, Error, ErrorKind, Map, Result, Templar, TemplateFile, Text, Value};

/// A variable as a scope holds it.
#[derive(Clone, Debug)]
pub enum Variable {
    /// As it was written: the templates inside are evaluated at each read.
    Raw(Value),
    /// To be used as it is, like `vars`.
    Final(Value),
    /// `hostvars`: for each host a mapping of raw variables, each evaluated only when it is read.
    Hosts(Map),
}

/// One place in one template where a variable is read. It is the same at every evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadSite(pub u64);

/// A read of a variable that does not exist.
#[derive(Clone, Debug)]
pub struct Read {
    /// The variable.
    pub name: Text,
    /// Where it is read.
    pub site: ReadSite,
    /// Whether the variable, or a key below it, is the left side of `default` in a template file.
    pub defaulted_in_file: bool,
}

/// The two kinds of plugin that a template calls by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PluginKind {
    /// `value | name`
    Filter,
    /// `value is name`
    Test,
}

/// A filter or test from outside this crate. Text from a spec may not call one.
pub trait Plugin: Send + Sync {
    /// Applies it to `subject`.
    fn call(&self, subject: &Value, call: &Call<'_>) -> Result<Value>;
}

/// The variables, lookups, plugins and files of one task.
pub trait Scope {
    /// The variable `name`, if it exists.
    fn variable(&self, name: &str) -> Option<Variable>;

    /// Whether a spec's text may read the variable `name`: it is the spec's own, or was written in the operator's files.
    /// The templates inside it are held to the same rule.
    fn is_public(&self, _name: &str) -> bool {
        true
    }

    /// What the variable `name` was made from, if it is volatile and its value cannot show that: it is a boolean, or
    /// something volatile decided whether it was set.
    fn volatile_inputs(&self, _name: &str) -> Option<Value> {
        None
    }

    /// Where to count each time that something volatile has a say in a template.
    fn volatile_uses(&self) -> Option<&Cell<u64>> {
        None
    }

    /// The names of all variables.
    fn variable_names(&self) -> Vec<Text>;

    /// A last chance to supply a variable that does not exist. The answer is used as it is.
    fn missing(&self, _read: &Read) -> Option<Value> {
        None
    }

    /// Runs a lookup plugin. The templar has taken out `wantlist` and `errors`, and shapes and marks the result.
    fn lookup(&self, name: &str, _terms: &[Value], _options: &Map, _templar: &Templar<'_>) -> Result<Vec<Value>> {
        Err(Error::lookup(no_such_lookup(name)))
    }

    /// A role's own plugin, which beats a native one of the same short name. It is asked for every call, so be quick.
    fn overriding_plugin(&self, _kind: PluginKind, _name: &str) -> Option<Arc<dyn Plugin>> {
        None
    }

    /// A plugin for a name that is not native.
    fn plugin(&self, _kind: PluginKind, _name: &str) -> Result<Option<Arc<dyn Plugin>>> {
        Ok(None)
    }

    /// The file behind `include`, `import` or `extends` in `from`. A missing one is an [`ErrorKind::File`] error.
    fn template_file(&self, name: &str, _from: Option<&TemplateFile>) -> Result<Arc<TemplateFile>> {
        Err(Error::new(ErrorKind::File, format!("there is no template named '{name}'")))
    }

    /// Fails if the evaluation must stop. A long one asks now and then.
    fn check_running(&self) -> Result<()> {
        Ok(())
    }

    /// Reports something that is no error.
    fn warn(&self, _message: &str) {}
}

/// How the error for a lookup that does not exist starts. `errors='ignore'` does not swallow that one.
pub fn no_such_lookup(name: &str) -> String {
    format!("there is no lookup named '{name}'")
}

/// A plain mapping is a scope with variables alone.
impl Scope for Map {
    fn variable(&self, name: &str) -> Option<Variable> {
        self.get(name).cloned().map(Variable::Raw)
    }

    fn variable_names(&self) -> Vec<Text> {
        self.keys().map(Value::to_text).collect()
    }
}
