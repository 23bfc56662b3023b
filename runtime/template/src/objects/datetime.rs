//! Python's `date` and `datetime`.

use jiff::civil;

use crate::{Object, Value};

/// Python's `date`.
pub struct Date(pub civil::Date);

/// Python's `datetime`.
pub struct DateTime {
    /// What the clock shows.
    pub civil: civil::DateTime,
    /// Seconds east of UTC, if it has a time zone.
    pub offset: Option<i32>,
}

impl Object for Date {
    fn type_name(&self) -> &'static str {
        "date"
    }

    fn repr(&self) -> String {
        self.0.to_string()
    }

    fn to_json(&self) -> Option<Value> {
        Some(self.repr().into())
    }
}

impl Object for DateTime {
    fn type_name(&self) -> &'static str {
        "datetime"
    }

    fn repr(&self) -> String {
        self.civil.to_string()
    }

    fn to_json(&self) -> Option<Value> {
        Some(self.repr().into())
    }
}
