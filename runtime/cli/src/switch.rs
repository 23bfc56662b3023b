//! Boolean flags in Go's form.

use rolecall_operator::parse_bool;

fn go_bool(text: &str) -> Result<bool, &'static str> {
    parse_bool(text).ok_or("expected true or false")
}

/// Makes a flag that may stand alone or be given a value, as in `--inject-owner-ref=false`.
pub trait Switch {
    /// The flag in that form.
    fn switch(self) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self) -> Self {
        let flag = self.action(clap::ArgAction::Set).value_name("BOOL").num_args(0..=1).require_equals(true);
        flag.default_value("false").default_missing_value("true").hide_default_value(true).value_parser(go_bool)
    }
}
