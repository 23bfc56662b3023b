//! The declared parameters of a module, a lookup or a role.

use rolecall_template::{Text, Value};

/// The types of Ansible's argument specs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamType {
    /// Text; anything else is printed.
    Str,
    /// A boolean, or a word for one.
    Bool,
    /// An integer, or text that holds one.
    Int,
    /// A number, or text that holds one.
    Float,
    /// Text with `~` and `$VARIABLES` expanded.
    Path,
    /// A list, or text to split at commas.
    List,
    /// A mapping, or text in JSON or `key=value` form.
    Dict,
    /// Text; a list or a mapping is written as JSON.
    Json,
    /// Anything, as it is.
    Raw,
}

/// One parameter.
#[derive(Clone, Debug)]
pub struct Param {
    /// Its name.
    pub name: Text,
    /// Its type.
    pub kind: ParamType,
    /// Other names for it.
    pub aliases: Vec<Text>,
    /// Whether it must be given.
    pub required: bool,
    /// Its value when it is not given.
    pub default: Option<Value>,
    /// The values that it, or each of its items, may take; none means any.
    pub choices: Vec<Value>,
    /// The type of a list's items.
    pub elements: Option<ParamType>,
    /// The parameters inside a mapping, or inside each mapping of a list.
    pub options: Option<ArgSpec>,
    /// Whether its value is a secret.
    pub no_log: bool,
}

macro_rules! typed_constructors {
    ($($function:ident => $kind:ident),+) => {$(
        #[doc = concat!("A parameter of type [`ParamType::", stringify!($kind), "`].")]
        pub fn $function(name: &str) -> Self {
            Self::new(name, ParamType::$kind)
        }
    )+};
}

impl Param {
    /// An optional parameter.
    pub fn new(name: &str, kind: ParamType) -> Self {
        let (aliases, choices) = (Vec::new(), Vec::new());
        Self {
            name: name.into(),
            kind,
            aliases,
            required: false,
            default: None,
            choices,
            elements: None,
            options: None,
            no_log: false,
        }
    }

    typed_constructors!(str => Str, bool => Bool, int => Int, float => Float, path => Path, list => List, dict => Dict, raw => Raw);

    /// Gives it other names.
    #[must_use]
    pub fn aliases(self, aliases: &[&str]) -> Self {
        Self { aliases: aliases.iter().map(|alias| (*alias).into()).collect(), ..self }
    }

    /// Makes it required.
    #[must_use]
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// Gives it a default.
    #[must_use]
    pub fn default(self, value: impl Into<Value>) -> Self {
        Self { default: Some(value.into()), ..self }
    }

    /// Limits its values.
    #[must_use]
    pub fn choices(self, choices: &[&str]) -> Self {
        Self { choices: choices.iter().map(|choice| (*choice).into()).collect(), ..self }
    }

    /// Gives a list's items a type.
    #[must_use]
    pub fn elements(self, kind: ParamType) -> Self {
        Self { elements: Some(kind), ..self }
    }

    /// Declares the parameters inside it.
    #[must_use]
    pub fn options(self, spec: ArgSpec) -> Self {
        Self { options: Some(spec), ..self }
    }

    /// Marks its value as a secret.
    #[must_use]
    pub fn no_log(self) -> Self {
        Self { no_log: true, ..self }
    }
}

/// The parameters of a module, and the rules between them.
#[derive(Clone, Debug, Default)]
pub struct ArgSpec {
    /// The parameters. A module that takes free-form text declares it as [`ArgSpec::FREE_FORM`].
    pub params: Vec<Param>,
    /// Whether the module runs in check mode. Otherwise its task is skipped there.
    pub supports_check_mode: bool,
    /// Whether undeclared arguments pass unchecked, for modules that check their own.
    pub open: bool,
    pub(super) mutually_exclusive: Vec<&'static [&'static str]>,
    pub(super) required_one_of: Vec<&'static [&'static str]>,
    pub(super) required_together: Vec<&'static [&'static str]>,
}

impl ArgSpec {
    /// The parameter that gets the text of `command: echo hi`.
    pub const FREE_FORM: &'static str = "_raw_params";

    /// A spec with these parameters.
    pub fn new(params: impl IntoIterator<Item = Param>) -> Self {
        Self { params: params.into_iter().collect(), ..Self::default() }
    }

    /// Lets the module run in check mode.
    #[must_use]
    pub fn check_mode(self) -> Self {
        Self { supports_check_mode: true, ..self }
    }

    /// Lets undeclared arguments pass.
    #[must_use]
    pub fn open(self) -> Self {
        Self { open: true, ..self }
    }

    /// Allows at most one of `names`.
    #[must_use]
    pub fn mutually_exclusive(mut self, names: &'static [&'static str]) -> Self {
        self.mutually_exclusive.push(names);
        self
    }

    /// Demands at least one of `names`.
    #[must_use]
    pub fn required_one_of(mut self, names: &'static [&'static str]) -> Self {
        self.required_one_of.push(names);
        self
    }

    /// Demands all of `names` or none.
    #[must_use]
    pub fn required_together(mut self, names: &'static [&'static str]) -> Self {
        self.required_together.push(names);
        self
    }

    /// The parameter with this name or alias.
    pub fn param(&self, name: &str) -> Option<&Param> {
        self.params.iter().find(|param| *param.name == *name || param.aliases.iter().any(|alias| **alias == *name))
    }

    /// Every name and alias.
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.params.iter().flat_map(|param| std::iter::once(&param.name).chain(&param.aliases))
    }
}
