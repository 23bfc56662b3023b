//! What recorded cases cannot show about templates: rights, reads, places, limits and properties.

mod analysis;
mod errors;
mod limits;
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
    /// What `missing` answers with.
    late: Map,
    missed: RefCell<Vec<Read>>,
    /// How often the lookup `run`, which stands for anything dangerous, was called.
    runs: RefCell<usize>,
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
            _ => self.variables.variable(name),
        }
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

    fn plugin(&self, _kind: PluginKind, name: &str) -> Result<Option<Arc<dyn Plugin>>> {
        Ok((name == "shout").then(|| Arc::new(Shout) as _))
    }

    fn template_file(&self, name: &str, _from: Option<&TemplateFile>) -> Result<Arc<TemplateFile>> {
        let source = self.files.get(name).ok_or_else(|| Error::new(ErrorKind::File, name))?;
        Ok(Arc::new(TemplateFile::new(Path::new(name).into(), source.to_text())))
    }
}

impl Task {
    fn with(variables: Map) -> Self {
        Self { variables, ..Self::default() }
    }

    fn templar<T>(&self, work: impl FnOnce(&Templar<'_>) -> T) -> T {
        work(&Templar::new(&Environment::new(self.settings.clone()), self))
    }

    fn template(&self, text: impl Into<Value>) -> Result<Value> {
        self.templar(|templar| templar.template(&text.into()))
    }

    /// The result as Python would show it, so that its type shows too.
    fn shown(&self, text: impl Into<Value>) -> String {
        format!("{:?}", self.template(text).unwrap())
    }

    fn file(&self, source: &str) -> Result<Value> {
        let file = TemplateFile::new(Path::new("main.j2").into(), source.into());
        self.templar(|templar| templar.render_file(&file, &Map::new(), &SyntaxOptions::default(), Conversion::Text))
    }
}

fn spec(text: &str) -> Text {
    Text::new(text, Origin::Spec)
}
