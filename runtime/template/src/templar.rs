//! Ansible's rules on top of Jinja: which text is a template, and what type its result takes.

use std::cell::Cell;
use std::iter::successors;
use std::sync::Arc;

use crate::environment::Form;
use crate::jinja::compile::{self, Kind};
use crate::jinja::render::{self, Global, Host, Output};
use crate::jinja::tree::Program;
use crate::limits::{self, Budget};
use crate::objects::Vaulted;
use crate::rights::{Reach, forbidden};
use crate::trace::Pending;
use crate::value::{Digest, Digester, Summary, Whole};
use crate::{
    Environment, Error, ErrorKind, Flavor, Map, Origin, Read, Result, Scope, SyntaxOptions, TemplateFile, Text,
    Undefined, Value, Variable, did_you_mean,
};

/// Whether rendered text that looks like a list, a mapping or a boolean becomes one: Ansible's `convert_data`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    /// It does, as in task arguments.
    Literals,
    /// It stays text, as in the `template` module.
    Text,
    /// Any Python literal is read, and a lone value keeps its type: `jinja2_native`.
    Native,
}

/// Variables that lie over those of the scope, or take their place.
#[derive(Clone, Copy)]
enum Variables<'a> {
    Scope,
    /// The variables that a file of this origin is given.
    Locals(&'a Map, Origin),
    Host(&'a Map),
}

/// The lazy variables that are being evaluated, innermost first.
struct Resolving<'a> {
    name: &'a str,
    outer: Option<&'a Resolving<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OnUndefined {
    Fail,
    KeepText,
}

/// What becomes of a `!vault` value that the run's passwords do not open.
#[derive(Clone, Copy)]
enum OnLocked<'a> {
    Fail,
    /// It fails when its text is used, in the name of this variable.
    FailOnUse(&'a str),
}

/// Evaluates templates against one scope. It is cheap to make, and belongs to one thread.
pub struct Templar<'a> {
    environment: &'a Environment,
    scope: &'a dyn Scope,
    variables: Variables<'a>,
    resolving: Option<&'a Resolving<'a>>,
    conversion: Conversion,
    /// The origin of the template that is running, which sets its rights.
    pub(crate) rights: Origin,
    pub(crate) reach: Reach,
    /// The role's own part of a template into which spec text was pasted. The variables that it names may be read.
    pub(crate) vouched: &'a str,
    pub(crate) pending: Cell<Pending>,
    pub(crate) depth: u32,
    own_budget: Budget,
    outer_budget: Option<&'a Budget>,
}

impl<'a> Templar<'a> {
    /// A templar. Each call on it has a fresh budget of work, which its lookups and lazy variables share.
    pub fn new(environment: &'a Environment, scope: &'a dyn Scope) -> Self {
        Self {
            environment,
            scope,
            variables: Variables::Scope,
            resolving: None,
            conversion: if environment.settings().native_types { Conversion::Native } else { Conversion::Literals },
            rights: Origin::Role,
            reach: Reach::All,
            vouched: "",
            pending: Cell::default(),
            depth: 0,
            own_budget: Budget::default(),
            outer_budget: None,
        }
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
        self.enter(|| self.evaluate(value))
    }

    /// Like [`Self::template`], but text that uses an undefined value stays as written: `fail_on_undefined=False`.
    pub fn template_leniently(&self, value: &Value) -> Result<Value> {
        self.enter(|| self.evaluate_all(value, OnUndefined::KeepText, OnLocked::Fail))
    }

    /// The variable `name` with its templates evaluated, or `None` if the scope has none.
    pub fn variable(&self, name: &str) -> Result<Option<Value>> {
        self.enter(|| self.resolve(name)?.map(|value| render::settle(value.defined()?, self)).transpose())
    }

    /// The names of all variables.
    pub fn variable_names(&self) -> Vec<Text> {
        match self.variables {
            Variables::Scope => self.scope.variable_names(),
            Variables::Host(variables) => variables.variable_names(),
            Variables::Locals(locals, _) => {
                let hidden = self.scope.variable_names().into_iter().filter(|name| !locals.contains(name));
                hidden.chain(locals.variable_names()).collect()
            }
        }
    }

    /// Evaluates a bare expression as `{{ expression }}` would.
    pub fn expression(&self, expression: &Text) -> Result<Value> {
        self.expression_from(&Value::None, expression)
    }

    /// Like [`Self::expression`], for one that was rendered from the template `written`, as `debug`'s `var` may be.
    pub fn expression_from(&self, written: &Value, expression: &Text) -> Result<Value> {
        match expression.origin() {
            Origin::Data => Ok(Form::Expression.source(expression).into()),
            _ => self.enter(|| self.evaluate_pasted(written, expression, Form::Expression)),
        }
    }

    /// Evaluates one entry of `when`, `until`, `failed_when` or `that`, by all of Ansible's rules for conditionals.
    pub fn condition(&self, condition: &Value) -> Result<bool> {
        self.enter(|| self.check(condition)).map_err(|error| {
            let condition = condition.masked();
            error.map_message(|cause| format!("The conditional check '{condition}' failed. The error was: {cause}"))
        })
    }

    /// Renders a file. `locals` are raw variables that beat the scope's, also in lazy variables. As in Ansible, the
    /// lookups that the file calls do not see them.
    pub fn render_file(
        &self,
        file: &TemplateFile,
        locals: &Map,
        syntax: &SyntaxOptions,
        conversion: Conversion,
    ) -> Result<Value> {
        let source = file.source();
        if source.origin() == Origin::Data {
            return Ok(source.clone().into());
        }
        let program = file.program(self.environment.settings(), Kind::File, &syntax.clone().into())?;
        let native = self.environment.settings().native_types;
        let conversion = if conversion == Conversion::Native && !native { Conversion::Literals } else { conversion };
        let rendered = self.enter(|| {
            // Lazy variables are converted even where the file itself is not.
            let lazily = if conversion == Conversion::Text { Conversion::Literals } else { conversion };
            let variables = Variables::Locals(locals, source.origin());
            let templar = Templar { variables, resolving: None, conversion: lazily, ..self.nested()? };
            match conversion {
                Conversion::Text => templar.within(source.origin())?.render(&program, source.origin(), conversion),
                _ => templar.run(&program, source),
            }
        });
        let rendered = match rendered {
            Err(error) if error.kind() == ErrorKind::Undefined && self.environment.settings().keep_undefined => {
                source.clone().into()
            }
            rendered => rendered?,
        };
        let stays_text = conversion == Conversion::Text || (native && conversion == Conversion::Literals);
        Ok(if stays_text { rendered.to_text().with_flavor(Flavor::Verbatim).into() } else { rendered })
    }

    pub(crate) fn budget(&self) -> &Budget {
        self.outer_budget.unwrap_or(&self.own_budget)
    }

    #[inline]
    pub(crate) fn spend(&self, steps: u64) -> Result<()> {
        let steps = if self.works_for_spec() { steps.saturating_mul(limits::SPEC_STEP_COST) } else { steps };
        self.budget().spend(steps, self.scope)
    }

    /// Pays for something that may be kept until the end of the render.
    pub(crate) fn spend_on_memory(&self, steps: u64) -> Result<()> {
        self.spend(if self.works_for_spec() { steps } else { steps.saturating_mul(limits::MEMORY_STEP_COST) })
    }

    /// Pays for slow work, such as a password hash, which a role may do as it likes.
    pub(crate) fn spend_for_spec(&self, steps: u64) -> Result<()> {
        if self.works_for_spec() { self.spend(steps) } else { Ok(()) }
    }

    /// Pays for handing `value` to a filter, method or operator. A spec pays for the worst that could be done with it.
    #[inline]
    pub(crate) fn spend_on(&self, value: &Value) -> Result<()> {
        match value {
            _ if self.works_for_spec() => self.spend(limits::cost_of_visiting(value)),
            Value::Map(_) | Value::Int(_) => Ok(()),
            _ => self.spend(limits::cost_of(value)),
        }
    }

    /// Checks a value that a template has just built, and pays for it.
    pub(crate) fn admit(&self, value: Value) -> Result<Value> {
        limits::check_value(&value)?;
        let paid = match &value {
            value if self.works_for_spec() => self.spend(limits::cost_of_keeping(value)),
            // These were only passed on, as by `get` or `list`.
            Value::List(items) if items.is_shared() => self.spend(1),
            Value::Map(map) if map.is_shared() => self.spend(1),
            value if limits::is_large(value) => self.spend_on_memory(limits::cost_of_keeping(value)),
            value => self.spend(limits::cost_of(value)),
        };
        paid.map(|()| value)
    }

    /// The depth of a call from here, if one is allowed.
    pub(crate) fn deeper(&self) -> Result<u32> {
        self.budget().check_depth(self.depth + 1)?;
        self.spend(1).map(|()| self.depth + 1)
    }

    /// This templar, one call deeper.
    pub(crate) fn nested(&self) -> Result<Templar<'_>> {
        let (own_budget, pending) = Default::default();
        Ok(Templar { depth: self.deeper()?, own_budget, outer_budget: Some(self.budget()), pending, ..*self })
    }

    /// The templar that a lookup gets: that of the task, whichever file made the call.
    pub(crate) fn for_lookup(&self) -> Result<Templar<'_>> {
        let conversion = Self::new(self.environment, self.scope).conversion;
        Ok(match self.variables {
            Variables::Locals(..) => {
                Templar { variables: Variables::Scope, resolving: None, conversion, ..self.nested()? }
            }
            _ => self.nested()?,
        })
    }

    /// Runs one public call. Only the outermost renews the budget and looks for the name that was meant, since an
    /// inner error may yet be caught by `default`.
    pub(crate) fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.outer_budget.is_some() {
            return work();
        }
        self.own_budget.reset();
        work().map_err(|error| match error.read().map(|read| did_you_mean(&read.name, self.variable_names())) {
            Some(hint) => error.map_message(|message| format!("{message}{hint}")),
            None => error,
        })
    }

    pub(crate) fn evaluate(&self, value: &Value) -> Result<Value> {
        self.evaluate_all(value, self.on_undefined(), OnLocked::Fail)
    }

    fn on_undefined(&self) -> OnUndefined {
        if self.environment.settings().keep_undefined { OnUndefined::KeepText } else { OnUndefined::Fail }
    }

    fn evaluate_all(&self, value: &Value, on_undefined: OnUndefined, on_locked: OnLocked<'_>) -> Result<Value> {
        if !value.needs_templating() {
            return Ok(value.clone());
        }
        match value {
            Value::Text(text) => match self.evaluate_text(text, Form::Template) {
                Err(error) if error.kind() == ErrorKind::Undefined && on_undefined == OnUndefined::KeepText => {
                    Ok(value.clone())
                }
                result => result,
            },
            Value::List(items) | Value::Tuple(items) => {
                let items = items
                    .iter()
                    .map(|item| self.evaluate_all(item, on_undefined, on_locked))
                    .collect::<Result<Value>>()?;
                Ok(items.with_shape_digest(value.shape_digest()))
            }
            Value::Map(map) => {
                let mut map = map.clone();
                for item in map.edit().values_mut().filter(|item| item.needs_templating()) {
                    *item = self.evaluate_all(item, on_undefined, on_locked)?;
                }
                Ok(Value::Map(map).with_shape_digest(value.shape_digest()))
            }
            _ => value.downcast().map_or_else(|| Ok(value.clone()), |vault| self.open(vault, on_locked)),
        }
    }

    fn open(&self, vault: &Vaulted, on_locked: OnLocked<'_>) -> Result<Value> {
        if self.works_for_spec() {
            return Err(forbidden("read a vault"));
        }
        match (vault.open(&self.environment.settings().vault_passwords), on_locked) {
            (Ok(opened), _) => Ok(opened.to_text().opened_from(vault.ciphertext()).into()),
            (Err(error), OnLocked::FailOnUse(name)) => Ok(vault.locked(in_variable(error, name))),
            (Err(error), OnLocked::Fail) => Err(error),
        }
    }

    pub(crate) fn evaluate_text(&self, text: &Text, form: Form) -> Result<Value> {
        let result = match (self.environment.program(text, form), form) {
            (Ok(program), _) => self.run(&program, text),
            // Alert rules and shell scripts hold braces too.
            (Err(error), Form::Template) if error.kind() == ErrorKind::Syntax && text.origin() == Origin::Spec => {
                Ok(text.marked(Origin::Data).into())
            }
            (Err(error), Form::Template | Form::Expression) if error.kind() == ErrorKind::Syntax => {
                Err(error.map_message(|cause| format!("{cause}. String: {}", text.masked().trim_end())))
            }
            (Err(error), _) => Err(error),
        };
        if text.is_secret() {
            return result.map(|value| value.secret()).map_err(|error| error.masking(&text.clone().into()));
        }
        result
    }

    fn run(&self, program: &Arc<Program>, source: &Text) -> Result<Value> {
        if !program.has_tags {
            return Ok(source.clone().into());
        } else if source.origin() != Origin::Role && self.reach != Reach::Public {
            return self.within(source.origin())?.run(program, source);
        }
        let Some(read) = &program.single_variable else {
            return self.render(program, source.origin(), self.conversion);
        };
        let variable = match self.raw_variable(&read.name)? {
            Some(variable) => variable,
            None if Global::named(&read.name).is_some() => {
                return self.render(program, source.origin(), self.conversion);
            }
            None => Variable::Final(self.missing(read).ok_or_else(|| program.locate(not_found(read), 1))?),
        };
        let digest = self.digest_from_scope(&read.name).inspect(|_| self.count_volatile_use());
        match variable {
            // In `{{ name }}`, a variable that is written as a number, a boolean or null keeps its type.
            Variable::Raw(value) | Variable::Final(value) if value.is_number() || value.is_none() => Ok(value),
            variable => {
                let mut output = Output::default();
                let value = render::settle(&self.evaluate_variable(&read.name, variable)?, self)?;
                let value = digest.map(|digest| Whole::Volatile(digest).apply(&value)).unwrap_or(value);
                output.print(value, self.conversion).map_err(|error| program.locate(error, 1))?;
                output.finish(program, source.origin(), self.conversion)
            }
        }
    }

    fn render(&self, program: &Arc<Program>, rights: Origin, conversion: Conversion) -> Result<Value> {
        render::render(Templar { rights, ..self.nested()? }, program, conversion)
    }

    fn raw_variable(&self, name: &str) -> Result<Option<Variable>> {
        let is_limited = self.reach == Reach::Public && !self.is_vouched(name);
        let (variable, given_to) = match self.variables {
            Variables::Locals(locals, file) if locals.contains(name) => (locals.variable(name), Some(file)),
            Variables::Host(variables) if !is_limited => (variables.variable(name), None),
            _ => (self.scope.variable(name), None),
        };
        let is_public = |value: &Value| match given_to {
            None => self.scope.is_public(name),
            // These have been evaluated, from anything, and were not meant for the spec's eyes.
            Some(Origin::Role) => false,
            Some(_) => value.origin() != Origin::Data && !value.is_secret(),
        };
        match &variable {
            _ if !is_limited => Ok(variable),
            None => Ok(None),
            Some(Variable::Raw(value)) if is_public(value) => Ok(variable),
            Some(_) => Err(forbidden(&format!("read '{name}', which is not the spec's own or a plain variable"))),
        }
    }

    /// A last chance to supply a variable that does not exist.
    pub(crate) fn missing(&self, read: &Read) -> Option<Value> {
        (self.reach == Reach::All).then(|| self.scope.missing(read)).flatten()
    }

    /// A variable as a template sees it: one whose definition uses an undefined value is itself undefined.
    pub(crate) fn resolve(&self, name: &str) -> Result<Option<Value>> {
        self.raw_variable(name)?.map(|variable| self.evaluate_variable(name, variable)).transpose()
    }

    /// Like [`Self::resolve`], with the digest of a volatile variable whose value has no room for one.
    pub(crate) fn resolve_with_digest(&self, name: &str) -> Result<(Option<Value>, Option<Digest>)> {
        let (variable, uses) = (self.raw_variable(name)?, self.volatile_uses());
        let lazy = match &variable {
            Some(Variable::Raw(raw @ Value::Text(text))) if text.is_template() => Some(raw.clone()),
            _ => None,
        };
        let value = variable.map(|variable| self.evaluate_variable(name, variable)).transpose()?;
        let is_bare = matches!(value, Some(Value::Bool(_) | Value::Int(_) | Value::Float(_)));
        let digest = self.digest_from_scope(name).or_else(|| {
            let inputs = self.digests(&lazy.filter(|_| is_bare && self.volatile_uses() != uses)?)?;
            Some(Digester::of(|digester| digester.value(&inputs)))
        });
        Ok((value, digest))
    }

    fn digest_from_scope(&self, name: &str) -> Option<Digest> {
        let inputs = self.scope.volatile_inputs(name)?;
        let is_hidden = matches!(self.variables, Variables::Locals(locals, _) if locals.contains(name));
        (!is_hidden).then(|| Digester::of(|digester| digester.value(&inputs)))
    }

    pub(crate) fn evaluate_variable(&self, name: &str, variable: Variable) -> Result<Value> {
        let raw = match variable {
            Variable::Raw(value) if value.needs_templating() => value,
            Variable::Raw(value) | Variable::Final(value) => return Ok(value),
            Variable::Hosts(hosts) => return Ok(Host::all(&hosts)),
        };
        if successors(self.resolving, |link| link.outer).any(|link| link.name == name) {
            return Err(Error::evaluation(format!("recursive loop detected: the variable '{name}' depends on itself")));
        }
        let link = Resolving { name, outer: self.resolving };
        let reach = if self.is_vouched(name) { Reach::All } else { self.reach };
        let templar = Templar { resolving: Some(&link), reach, vouched: "", ..self.nested()? };
        match templar.evaluate_all(&raw, self.on_undefined(), OnLocked::FailOnUse(name)) {
            Ok(value) => limits::check_value_bytes(Summary::of(&value).bytes()).map(|()| value),
            Err(error) => match error.kind() {
                ErrorKind::Undefined => Ok(Value::Undefined(Undefined::new(error))),
                ErrorKind::Limit | ErrorKind::Interrupted => Err(error),
                _ => Err(in_variable(error, name)),
            },
        }
    }

    /// One of a host's variables, which sees only the others of that host and stays as written where one is undefined.
    pub(crate) fn host_variable(&self, variables: &Map, raw: &Value) -> Result<Value> {
        let templar = Templar { variables: Variables::Host(variables), resolving: None, vouched: "", ..self.nested()? };
        templar.evaluate_all(raw, OnUndefined::KeepText, OnLocked::Fail)
    }

    fn check(&self, condition: &Value) -> Result<bool> {
        let expression = match condition {
            Value::None => return Ok(true),
            Value::Text(text) if text.is_empty() => return Ok(true),
            Value::Text(text) if !text.is_template() || !compile::has_complete_tag(text) => condition.clone(),
            _ => self.evaluate(condition)?,
        };
        match expression {
            Value::Text(text) if text.is_empty() => Ok(false),
            Value::Text(text) if text.origin() == Origin::Data => {
                Err(Error::evaluation("Conditional is marked as unsafe, and cannot be evaluated."))
            }
            Value::Text(text) => Ok(self.evaluate_pasted(condition, &text, Form::Condition)?.is_truthy()),
            other => Ok(other.is_truthy()),
        }
    }
}

fn in_variable(error: Error, name: &str) -> Error {
    error.map_message(|cause| format!("in the variable '{name}': {cause}")).with_exception(false)
}

/// The error of reading a variable that does not exist.
pub(crate) fn not_found(read: &Read) -> Error {
    Error::new(ErrorKind::Undefined, format!("'{}' is undefined", read.name)).with_read(read.clone())
}
