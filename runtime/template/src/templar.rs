//! Ansible's rules on top of Jinja: which text is a template, and what type its result takes.

use crate::{Environment, Error, Map, Result, Scope, SyntaxOptions, TemplateFile, Text, Value};

/// Whether rendered text that looks like a list, a mapping or a boolean becomes one: Ansible's `convert_data`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    /// It does, as in task arguments.
    Literals,
    /// It stays text, as in the `template` module.
    Text,
}

/// Evaluates templates against one scope. It is cheap to make, and belongs to one thread.
pub struct Templar<'a> {
    environment: &'a Environment,
    scope: &'a dyn Scope,
}

fn pending<T>() -> Result<T> {
    Err(Error::evaluation("templates cannot be evaluated yet"))
}

impl<'a> Templar<'a> {
    /// A templar with a fresh budget of work.
    pub fn new(environment: &'a Environment, scope: &'a dyn Scope) -> Self {
        Self { environment, scope }
    }

    /// The environment.
    pub fn environment(&self) -> &'a Environment {
        self.environment
    }

    /// The scope.
    pub fn scope(&self) -> &'a dyn Scope {
        self.scope
    }

    /// Evaluates every template inside `value`, as for a task's arguments. Undefined values are errors.
    pub fn template(&self, value: &Value) -> Result<Value> {
        if value.needs_templating() { pending() } else { Ok(value.clone()) }
    }

    /// Like [`Self::template`], but text that uses an undefined value stays as written: `fail_on_undefined=False`.
    pub fn template_leniently(&self, value: &Value) -> Result<Value> {
        self.template(value)
    }

    /// The variable `name` with its templates evaluated, or `None` if the scope has none.
    pub fn variable(&self, _name: &str) -> Result<Option<Value>> {
        pending()
    }

    /// Evaluates a bare expression as `{{ expression }}` would, for `debug`'s `var`.
    pub fn expression(&self, _expression: &Text) -> Result<Value> {
        pending()
    }

    /// Evaluates one entry of `when`, `until`, `failed_when` or `that`, by all of Ansible's rules for conditionals.
    pub fn condition(&self, _condition: &Value) -> Result<bool> {
        pending()
    }

    /// Renders a file. `locals` are raw variables that beat the scope's, also in nested lookups and lazy variables.
    pub fn render_file(
        &self,
        _file: &TemplateFile,
        _locals: &Map,
        _syntax: &SyntaxOptions,
        _conversion: Conversion,
    ) -> Result<Value> {
        pending()
    }
}
