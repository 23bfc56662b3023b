//! What recorded cases cannot show about templates: rights, reads, places, limits and properties.

mod analysis;
mod errors;
mod growth;
mod limits;
mod marks;
mod origins;
mod properties;
mod reads;
mod settings;

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use rolecall_template::{
    Call, Conversion, Environment, Error, ErrorKind, Map, Origin, Plugin, PluginKind, Read, Result, Scope, Settings,
    SyntaxOptions, Templar, TemplateFile, Text, Value, Variable, no_such_lookup,
};

/// A task with a few lookups, one plugin and some files, which notes what templates ask of it.
#[derive(Default)]
struct Task {
    settings: Settings,
    variables: Map,
    files: Map,
    /// Variables that a spec may not read.
    facts: Map,
    /// What `missing` answers with.
    late: Map,
    missed: RefCell<Vec<Read>>,
    /// How often the lookup `run`, which stands for anything dangerous, was called.
    runs: RefCell<usize>,
    is_cancelled: bool,
}

struct Shout;

impl Plugin for Shout {
    fn call(&self, subject: &Value, _call: &Call<'_>) -> Result<Value> {
        Ok(format!("{subject}!").into())
    }
}

impl Scope for Task {
    fn variable(&self, name: &str) -> Option<Variable> {
        match name {
            "hostvars" => Some(Variable::Hosts(Map::new().with("localhost", self.variables.clone()))),
            _ => self.facts.variable(name).or_else(|| self.variables.variable(name)),
        }
    }

    fn is_public(&self, name: &str) -> bool {
        !self.facts.contains(name)
    }

    fn variable_names(&self) -> Vec<Text> {
        self.variables.variable_names()
    }

    fn missing(&self, read: &Read) -> Option<Value> {
        self.missed.borrow_mut().push(read.clone());
        self.late.get(&read.name).cloned()
    }

    fn lookup(&self, name: &str, terms: &[Value], options: &Map, templar: &Templar<'_>) -> Result<Vec<Value>> {
        match name {
            "run" => {
                *self.runs.borrow_mut() += 1;
                Ok(vec!["ran".into()])
            }
            "pipe" => {
                templar.note_volatile();
                *self.runs.borrow_mut() += 1;
                Ok(vec![self.runs.borrow().to_string().into()])
            }
            "list" => Ok(terms.to_vec()),
            "stop" => Err(Error::new(ErrorKind::Interrupted, "stopped")),
            "template" => {
                let file = self.template_file(&terms[0].to_text(), None)?;
                let locals = options.get("template_vars").and_then(Value::as_map).cloned().unwrap_or_default();
                Ok(vec![templar.render_file(&file, &locals, &SyntaxOptions::default(), Conversion::Literals)?])
            }
            _ => Err(Error::lookup(no_such_lookup(name))),
        }
    }

    fn check_running(&self) -> Result<()> {
        if self.is_cancelled { Err(Error::new(ErrorKind::Interrupted, "cancelled")) } else { Ok(()) }
    }

    fn plugin(&self, _kind: PluginKind, name: &str) -> Result<Option<Arc<dyn Plugin>>> {
        Ok((name == "shout").then(|| Arc::new(Shout) as _))
    }

    fn template_file(&self, name: &str, _from: Option<&TemplateFile>) -> Result<Arc<TemplateFile>> {
        let source = self.files.get(name).ok_or_else(|| Error::new(ErrorKind::File, name))?;
        Ok(Arc::new(TemplateFile::new(Path::new(name).into(), source.to_text().with_origin(Origin::Role))))
    }
}

impl Task {
    fn with(variables: Map) -> Self {
        Self { variables, ..Self::default() }
    }

    fn templar<T>(&self, work: impl FnOnce(&Templar<'_>) -> T) -> T {
        work(&Templar::new(&Environment::new(self.settings.clone()), self))
    }

    fn template(&self, text: impl Source) -> Result<Value> {
        self.templar(|templar| templar.template(&text.into_value()))
    }

    /// The result as Python would show it, so that its type shows too.
    fn shown(&self, text: impl Source) -> String {
        format!("{:?}", self.template(text).unwrap())
    }

    fn file(&self, source: &str) -> Result<Value> {
        let file = TemplateFile::new(Path::new("main.j2").into(), Text::role(source));
        self.templar(|templar| templar.render_file(&file, &Map::new(), &SyntaxOptions::default(), Conversion::Text))
    }
}

/// What a test can evaluate. A plain string stands for a role's text.
trait Source {
    fn into_value(self) -> Value;
}

impl<S: AsRef<str> + ?Sized> Source for &S {
    fn into_value(self) -> Value {
        role(self.as_ref()).into()
    }
}

impl Source for String {
    fn into_value(self) -> Value {
        role(&self).into()
    }
}

impl Source for Text {
    fn into_value(self) -> Value {
        self.into()
    }
}

/// Variables as a role's file gives them.
fn written(yaml: &str) -> Map {
    rolecall_template::yaml::parse(yaml, Origin::Role).unwrap().as_map().unwrap().clone()
}

fn role(text: &str) -> Text {
    Text::role(text)
}

fn spec(text: &str) -> Text {
    Text::new(text, Origin::Spec)
}
