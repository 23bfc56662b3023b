//! What every run shares: the settings that change evaluation, and the compiled templates.

use std::path::Path;
use std::sync::Arc;

use crate::Text;

/// The settings, from `ansible.cfg` or the environment, that change how templates evaluate.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `jinja2_native`.
    pub native_types: bool,
    /// Whether `jinja2.ext.do` is loaded.
    pub do_statement: bool,
    /// Whether `jinja2.ext.loopcontrols` is loaded.
    pub loop_controls: bool,
    /// The passwords to try on vaulted text.
    pub vault_passwords: Vec<Vec<u8>>,
}

/// The settings and the compiled templates.
#[derive(Debug, Default)]
pub struct Environment {
    settings: Settings,
}

impl Environment {
    /// An environment with nothing compiled yet.
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }

    /// The settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }
}

/// What the `template` module and lookup can change about the syntax. A `#jinja2:` header beats these.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SyntaxOptions {
    /// In place of `{{`.
    pub variable_start: Option<String>,
    /// In place of `}}`.
    pub variable_end: Option<String>,
    /// In place of `{%`.
    pub block_start: Option<String>,
    /// In place of `%}`.
    pub block_end: Option<String>,
    /// In place of `{#`.
    pub comment_start: Option<String>,
    /// In place of `#}`.
    pub comment_end: Option<String>,
    /// On unless set.
    pub trim_blocks: Option<bool>,
    /// Off unless set.
    pub lstrip_blocks: Option<bool>,
    /// In place of `\n`.
    pub newline_sequence: Option<String>,
}

/// A template file. It keeps its compiled form, so hold on to it.
#[derive(Debug)]
pub struct TemplateFile {
    path: Arc<Path>,
    source: Text,
}

impl TemplateFile {
    /// A file that is compiled on first use. The origin of `source` sets its rights.
    pub fn new(path: Arc<Path>, source: Text) -> Self {
        Self { path, source }
    }

    /// Where it was read from.
    pub fn path(&self) -> &Arc<Path> {
        &self.path
    }

    /// Its text.
    pub fn source(&self) -> &Text {
        &self.source
    }
}
