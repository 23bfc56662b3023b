//! Values beyond JSON's: each behaves as some Python object does.

use std::any::Any;
use std::cmp::Ordering;

use super::Value;
use crate::{Call, Result};

/// A Python object that templates can hold. Every method has the default of an object without that ability.
pub trait Object: Any + Send + Sync {
    /// The name of the Python type.
    fn type_name(&self) -> &'static str;

    /// Python's `repr()`.
    fn repr(&self) -> String;

    /// Python's `str()`.
    fn display(&self) -> String {
        self.repr()
    }

    /// Python's truth value.
    fn is_truthy(&self) -> bool {
        true
    }

    /// What stands for it in JSON, if anything does.
    fn to_json(&self) -> Option<Value> {
        None
    }

    /// An attribute that is no method.
    fn attribute(&self, _name: &str) -> Option<Value> {
        None
    }

    /// The value that it wraps, if any, which counts towards its origin and the limits on size and nesting.
    fn contents(&self) -> Option<&Value> {
        None
    }

    /// Its items, if it can be iterated.
    fn items(&self) -> Option<Vec<Value>> {
        None
    }

    /// Calls a method; `None` if there is none of that name.
    fn call_method(&self, _name: &str, _call: &Call<'_>) -> Option<Result<Value>> {
        None
    }

    /// Applies an arithmetic operator such as `+`; `None` if it does not apply to `other`.
    fn operate(&self, _operator: &str, _other: &Value, _self_is_left: bool) -> Option<Result<Value>> {
        None
    }

    /// Orders it against another value, which also decides equality; `None` if they do not compare.
    fn compare(&self, _other: &Value) -> Option<Ordering> {
        None
    }
}
