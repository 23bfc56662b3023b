//! What a template reads and calls, found without running it.

use crate::{Environment, Error, Result, TemplateFile, Text};

/// What stands between a read and the error of an undefined variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// Nothing.
    None,
    /// It is the left side of `default`.
    Default,
    /// It is the subject of `is defined` or `is undefined`.
    DefinedTest,
}

/// A variable that the template does not set itself.
#[derive(Clone, Debug)]
pub struct VariableUse {
    /// Its name.
    pub name: Text,
    /// The line within the template.
    pub line: u32,
    /// How the read is guarded.
    pub guard: Guard,
}

/// A filter or test, also where `map`, `select` and their kin name it in a literal.
#[derive(Clone, Debug)]
pub struct PluginUse {
    /// Its name as written.
    pub name: Text,
    /// The line within the template.
    pub line: u32,
}

/// A call of `lookup`, `query` or `q`.
#[derive(Clone, Debug)]
pub struct LookupUse {
    /// The plugin, unless it is computed.
    pub name: Option<Text>,
    /// Each term, unless it is computed.
    pub terms: Vec<Option<Text>>,
    /// The line within the template.
    pub line: u32,
}

/// Everything that one template reads and calls, on every branch.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    /// The variables read. Jinja's and Ansible's global functions are left out.
    pub variables: Vec<VariableUse>,
    /// The filters.
    pub filters: Vec<PluginUse>,
    /// The tests.
    pub tests: Vec<PluginUse>,
    /// The lookups.
    pub lookups: Vec<LookupUse>,
    /// The files behind `include`, `import` and `extends`; `None` for a computed name.
    pub includes: Vec<Option<Text>>,
    /// Whether it uses the clock, randomness, the file system, mutation, or a filter or test that is not native.
    /// Lookups are not counted here.
    pub impure: bool,
}

fn pending() -> Result<Analysis> {
    Err(Error::evaluation("templates cannot be analysed yet"))
}

/// Analyses text from a task file.
pub fn of_text(_environment: &Environment, _text: &Text) -> Result<Analysis> {
    pending()
}

/// Analyses a conditional, with or without braces.
pub fn of_condition(_environment: &Environment, _condition: &Text) -> Result<Analysis> {
    pending()
}

/// Analyses a template file.
pub fn of_file(_environment: &Environment, _file: &TemplateFile) -> Result<Analysis> {
    pending()
}
