//! JMESPath, the language of `json_query`, with the leniencies of its Python library.

mod evaluate;
mod functions;
mod lexer;
mod parser;

use crate::{Result, Value};

/// Runs `query` on `data`.
pub(crate) fn search(query: &str, data: &Value) -> Result<Value> {
    let result = lexer::tokens(query).and_then(parser::parse).and_then(|tree| tree.evaluate(data));
    result.map_err(|error| error.map_message(|cause| format!("{cause} in the query '{query}'")))
}
