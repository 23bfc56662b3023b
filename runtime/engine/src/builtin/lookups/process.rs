//! `pipe` and `lines`.

use rolecall_template::{Error, Map, Result, Value};

use crate::Context;
use crate::builtin::support::process::{self, SHELL};

fn output_of(term: &Value, context: &Context<'_>) -> Result<String> {
    let line = term.defined()?.to_text();
    let output = process::run(&mut process::bare_shell(SHELL, &line, context)?, &[], context.control())?;
    if output.code != 0 {
        let message = format!("lookup_plugin.pipe({line}) returned {}\n{}", output.code, output.stderr);
        return Err(Error::lookup(message.trim_end()));
    }
    Ok(output.stdout)
}

pub(super) fn pipe(terms: &[Value], _: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    terms.iter().map(|term| Ok(output_of(term, context)?.trim_end().into())).collect()
}

pub(super) fn lines(terms: &[Value], _: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let mut lines = Vec::new();
    for term in terms {
        lines.extend(output_of(term, context)?.replace("\r\n", "\n").split_terminator(['\n', '\r']).map(Value::from));
    }
    Ok(lines)
}
