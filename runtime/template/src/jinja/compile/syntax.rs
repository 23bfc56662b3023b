//! The delimiters and white-space rules of one template, and the `#jinja2:` header that changes them.

use minijinja::syntax::SyntaxConfig;

use crate::python::literal::{self, Names};
use crate::python::strings::is_space;
use crate::{Error, Origin, Result, SyntaxOptions};

/// What callers can choose, and what only a header can.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Syntax {
    pub options: SyntaxOptions,
    pub keep_trailing_newline: bool,
    line_statement_prefix: Option<String>,
    line_comment_prefix: Option<String>,
}

impl From<SyntaxOptions> for Syntax {
    fn from(options: SyntaxOptions) -> Self {
        Self { options, ..Self::default() }
    }
}

impl Syntax {
    /// What opens a variable, a block and a comment.
    pub(crate) fn openers(&self) -> [&str; 3] {
        let options = &self.options;
        [(&options.variable_start, "{{"), (&options.block_start, "{%"), (&options.comment_start, "{#")]
            .map(|(chosen, usual)| chosen.as_deref().unwrap_or(usual))
    }

    /// What closes a variable, a block and a comment.
    pub(crate) fn closers(&self) -> [&str; 3] {
        let options = &self.options;
        [(&options.variable_end, "}}"), (&options.block_end, "%}"), (&options.comment_end, "#}")]
            .map(|(chosen, usual)| chosen.as_deref().unwrap_or(usual))
    }

    pub(crate) fn newline(&self) -> &str {
        self.options.newline_sequence.as_deref().unwrap_or("\n")
    }

    /// This syntax with the `key:value` pairs of a header. Ansible passes over a key that it does not know.
    pub(super) fn with_header(&self, header: &str) -> Result<Self> {
        let mut syntax = self.clone();
        for pair in header.split(',') {
            let invalid = || Error::syntax(format!("the #jinja2: header needs key:value pairs, not '{}'", pair.trim()));
            let (key, value) = pair.split_once(':').ok_or_else(invalid)?;
            let value =
                || literal::parse(value.trim_matches(is_space), Names::Python, Origin::Role).ok_or_else(invalid);
            let text = || value().map(|value| value.as_str().map(str::to_owned));
            let options = &mut syntax.options;
            match key.trim_matches(is_space) {
                "variable_start_string" => options.variable_start = text()?,
                "variable_end_string" => options.variable_end = text()?,
                "block_start_string" => options.block_start = text()?,
                "block_end_string" => options.block_end = text()?,
                "comment_start_string" => options.comment_start = text()?,
                "comment_end_string" => options.comment_end = text()?,
                "newline_sequence" => options.newline_sequence = text()?,
                "trim_blocks" => options.trim_blocks = Some(value()?.is_truthy()),
                "lstrip_blocks" => options.lstrip_blocks = Some(value()?.is_truthy()),
                "keep_trailing_newline" => syntax.keep_trailing_newline = value()?.is_truthy(),
                "line_statement_prefix" => syntax.line_statement_prefix = text()?,
                "line_comment_prefix" => syntax.line_comment_prefix = text()?,
                _ => {}
            }
        }
        Ok(syntax)
    }

    pub(super) fn config(&self) -> Result<SyntaxConfig> {
        if !matches!(self.newline(), "\n" | "\r" | "\r\n") {
            return Err(Error::syntax("newline_sequence must be \\n, \\r or \\r\\n"));
        }
        if self.openers().into_iter().chain(self.closers()).any(str::is_empty) {
            return Err(Error::syntax("a template's delimiters cannot be empty"));
        }
        let [variable_start, block_start, comment_start] = self.openers().map(str::to_owned);
        let [variable_end, block_end, comment_end] = self.closers().map(str::to_owned);
        let mut builder = SyntaxConfig::builder();
        builder
            .variable_delimiters(variable_start, variable_end)
            .block_delimiters(block_start, block_end)
            .comment_delimiters(comment_start, comment_end)
            .trim_blocks(self.options.trim_blocks.unwrap_or(true))
            .lstrip_blocks(self.options.lstrip_blocks.unwrap_or(false))
            .keep_trailing_newline(self.keep_trailing_newline);
        if let Some(prefix) = &self.line_statement_prefix {
            builder.line_statement_prefix(prefix.clone());
        }
        if let Some(prefix) = &self.line_comment_prefix {
            builder.line_comment_prefix(prefix.clone());
        }
        builder.build().map_err(|error| Error::syntax(format!("the template's delimiters cannot be used: {error}")))
    }
}
