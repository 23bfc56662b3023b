//! What a template reads and calls, found without running it.

use crate::environment::Form;
use crate::jinja::compile::{self, Kind, Source};
use crate::jinja::library;
use crate::jinja::render::Global;
use crate::jinja::tree::{Apply, Arguments, AssignTarget, Expr};
use crate::python::mutation;
use crate::{Environment, PluginKind, Result, TemplateFile, Text, Value};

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
    /// The keys that are read below it, outermost first. An index or a computed key is `None`.
    pub keys: Vec<Option<Text>>,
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
    /// The literal text that the first term starts with, as in `'date +' ~ format`.
    pub opening: Option<Text>,
    /// Each option's name, with its value if that is literal text. `**options` has the name `**`.
    pub options: Vec<(Text, Option<Text>)>,
    /// The line within the template.
    pub line: u32,
}

/// A file behind `include`, `import` or `extends`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IncludeUse {
    /// Its name, unless it is computed.
    pub name: Option<Text>,
    /// Whether it must exist: it is not one of a list, and has no `ignore missing`.
    pub is_required: bool,
}

/// Everything that one template reads and calls, on every branch.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    /// The variables read. Jinja's and Ansible's global functions are left out.
    pub variables: Vec<VariableUse>,
    /// What the bodies of `for` loops read of their items, each as a read below the variable that is looped over.
    pub items: Vec<VariableUse>,
    /// The filters.
    pub filters: Vec<PluginUse>,
    /// The tests.
    pub tests: Vec<PluginUse>,
    /// The lookups.
    pub lookups: Vec<LookupUse>,
    /// The files behind `include`, `import` and `extends`.
    pub includes: Vec<IncludeUse>,
    /// Whether it uses the clock, randomness, the file system, mutation, or a filter or test that is not native.
    /// Lookups are not counted here.
    pub impure: bool,
    /// The keys met on the way down to a name, innermost first.
    keys: Vec<Option<Text>>,
    /// The targets of the loops around, each with what it is an item of, if that is a variable or a part of one.
    loops: Vec<Option<(Text, VariableUse)>>,
}

/// What `part` is read from, with the key if it has one. `default` hands its subject on as it is.
fn step_down(part: &Expr) -> Option<(&Expr, Option<Option<Text>>)> {
    match part {
        Expr::Attribute(subject, key, _) => Some((subject, Some(Some(key.clone())))),
        Expr::Item(subject, key, _) => Some((subject, Some(key.literal_text().cloned()))),
        Expr::Method(subject, name, arguments) if name.as_str() == "get" => {
            Some((subject, Some(arguments.positional.first().and_then(Expr::literal_text).cloned())))
        }
        Expr::Apply(apply) if matches!(apply.name.as_str(), "default" | "d") => Some((&apply.subject, None)),
        _ => None,
    }
}

fn opening(term: &Expr) -> Option<&Text> {
    match term {
        Expr::Concat(parts) => opening(parts.first()?),
        Expr::Binary(_, first, _) | Expr::Method(first, ..) => opening(first),
        Expr::Apply(apply) if apply.name.as_str() == "format" => opening(&apply.subject),
        _ => term.literal_text(),
    }
}

impl Analysis {
    /// Takes in one part of an expression. `is_variable` says whether a name goes to the task's variables.
    pub(crate) fn note(&mut self, part: &Expr, is_variable: bool) {
        // A subject is the next part to come after what is read from it.
        let mut keys = std::mem::take(&mut self.keys);
        match step_down(part) {
            Some((_, key)) => {
                keys.extend(key);
                self.keys = std::mem::take(&mut keys);
            }
            None => keys.reverse(),
        }
        match part {
            Expr::Name(name) if is_variable => match Global::named(&name.read.name) {
                Some(global) => self.impure |= matches!(global, Global::Now | Global::Lipsum),
                None => {
                    let (line, guard) = (name.line, name.guard);
                    self.variables.push(VariableUse { name: name.read.name.clone(), line, guard, keys });
                }
            },
            Expr::Name(name) => {
                if let Some((_, list)) = self.loops.iter().flatten().rfind(|(target, _)| *target == name.read.name) {
                    let keys = list.keys.iter().cloned().chain([None]).chain(keys).collect();
                    self.items.push(VariableUse { name: list.name.clone(), line: name.line, guard: name.guard, keys });
                }
            }
            Expr::Apply(apply) => self.note_apply(apply),
            Expr::Method(_, name, _) => self.impure |= mutation::is_mutator(name),
            Expr::Call(callee, arguments) => {
                if let Expr::Name(name) = &**callee
                    && matches!(Global::named(&name.read.name), Some(Global::Lookup | Global::Query))
                {
                    self.note_lookup(arguments, name.line);
                }
            }
            _ => {}
        }
    }

    /// Takes in the head of a `for` loop, after its `items`. The loop lasts until [`Self::leave_loop`].
    pub(crate) fn enter_loop(&mut self, target: &AssignTarget, items: &Expr) {
        let root = std::iter::successors(Some(items), |part| Some(step_down(part)?.0)).last();
        self.loops.push(match (target, root) {
            (AssignTarget::Name(target, _), Some(Expr::Name(list))) => {
                let is_list = |used: &&VariableUse| used.name == list.read.name && used.line == list.line;
                self.variables.iter().rfind(is_list).map(|list| (target.read.name.clone(), list.clone()))
            }
            _ => None,
        });
    }

    pub(crate) fn leave_loop(&mut self) {
        self.loops.pop();
    }

    fn note_lookup(&mut self, arguments: &Arguments, line: u32) {
        let mut literals = arguments.positional.iter().chain(&arguments.star).map(|term| term.literal_text().cloned());
        let named = arguments.keywords.iter().map(|(name, value)| (name.clone(), value.literal_text().cloned()));
        let options = named.chain(arguments.double_star.iter().map(|_| ("**".into(), None))).collect();
        let (name, opening) = (literals.next().flatten(), arguments.positional.get(1).and_then(opening).cloned());
        self.lookups.push(LookupUse { name, terms: literals.collect(), opening, options, line });
    }

    fn note_apply(&mut self, apply: &Apply) {
        let (mut kind, mut name, mut arguments) = (apply.kind, &apply.name, apply.arguments.positional.as_slice());
        loop {
            let native = library::find(kind, name);
            self.impure |= !native.is_some_and(|native| native.pure);
            let uses = if kind == PluginKind::Filter { &mut self.filters } else { &mut self.tests };
            uses.push(PluginUse { name: name.clone(), line: apply.line });
            let position;
            (kind, position) = match native.map(|native| native.name) {
                Some("map") => (PluginKind::Filter, 0),
                Some("select" | "reject") => (PluginKind::Test, 0),
                Some("selectattr" | "rejectattr") => (PluginKind::Test, 1),
                _ => return,
            };
            match arguments.get(position).map(Expr::literal_text) {
                Some(Some(inner)) => (name, arguments) = (inner, &arguments[position + 1..]),
                computed => return self.impure |= computed.is_some() || apply.arguments.star.is_some(),
            }
        }
    }

    /// Takes in the name, or the list of names, behind `include`, `import` or `extends`.
    pub(crate) fn note_file(&mut self, name: &Expr, is_required: bool) {
        match name {
            Expr::Constant(Value::List(names)) => self
                .includes
                .extend(names.iter().map(|name| IncludeUse { name: name.as_text().cloned(), is_required: false })),
            _ => self.includes.push(IncludeUse { name: name.literal_text().cloned(), is_required }),
        }
    }
}

fn analyse(environment: &Environment, source: &Source<'_>) -> Result<Analysis> {
    let mut analysis = Analysis::default();
    compile::compile(source, environment.settings(), Some(&mut analysis))?;
    Ok(analysis)
}

/// Analyses text from a task file.
pub fn of_text(environment: &Environment, text: &Text) -> Result<Analysis> {
    if !text.is_template() {
        return Ok(Analysis::default());
    }
    analyse(environment, &Source { text, path: None, kind: Kind::Inline, syntax: environment.syntax() })
}

/// Analyses a conditional, with or without braces. With braces, only what is inside them is known before the run.
pub fn of_condition(environment: &Environment, condition: &Text) -> Result<Analysis> {
    if condition.is_empty() || compile::has_complete_tag(condition) {
        return of_text(environment, condition);
    }
    of_text(environment, &Form::Condition.source(condition))
}

/// Analyses a template file.
pub fn of_file(environment: &Environment, file: &TemplateFile) -> Result<Analysis> {
    let (text, path) = (file.source(), Some(file.path()));
    analyse(environment, &Source { text, path, kind: Kind::File, syntax: environment.syntax() })
}
