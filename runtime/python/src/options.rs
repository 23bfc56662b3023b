//! Which Python runs plugins, and for how long.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::catalog::Kind;

const INTERPRETER_VARIABLE: &str = "ROLECALL_PYTHON";
pub(crate) const TIME_LIMIT_VARIABLE: &str = "ROLECALL_PYTHON_TIMEOUT";
/// Linux reads no more of a `#!` line.
const LONGEST_SHEBANG: u64 = 256;

/// The settings of a [`crate::Bridge`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The Python to use. Without one it is that of `ansible-playbook` on `PATH`, or else `python3`.
    pub interpreter: Option<PathBuf>,
    /// How long one call may take. Without one, each kind of plugin has its own limit.
    pub time_limit: Option<Duration>,
    /// How long an unused worker is kept.
    pub idle_time: Duration,
}

impl Default for Options {
    fn default() -> Self {
        // Longer than the usual waits between the runs of a busy object, and much shorter than a reconcile period.
        Self { interpreter: None, time_limit: None, idle_time: Duration::from_mins(5) }
    }
}

impl Options {
    pub(crate) fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let seconds = |text: String| {
            let seconds = text.parse().ok().filter(|seconds| *seconds > 0);
            if seconds.is_none() {
                tracing::warn!(value = text, "{TIME_LIMIT_VARIABLE} is no number of seconds above 0, and is ignored");
            }
            seconds.map(Duration::from_secs)
        };
        Self {
            interpreter: variable(INTERPRETER_VARIABLE).map(PathBuf::from),
            time_limit: variable(TIME_LIMIT_VARIABLE).and_then(seconds),
            ..Self::default()
        }
    }

    /// Filters only compute, and lookups ask other systems. A module may restore a database, which takes what it takes.
    pub(crate) fn time_limit_for(&self, kind: Kind) -> Duration {
        self.time_limit.unwrap_or(match kind {
            Kind::Filter | Kind::Test => Duration::from_mins(1),
            Kind::Lookup => Duration::from_mins(10),
            Kind::Module => Duration::MAX,
        })
    }

    pub(crate) fn find_interpreter(&self) -> Option<PathBuf> {
        let ansibles = || python_of_script(&on_path("ansible-playbook")?);
        self.interpreter.clone().or_else(ansibles).or_else(|| on_path("python3"))
    }
}

fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn python_of_script(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    std::fs::File::open(script).ok()?.take(LONGEST_SHEBANG).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let program = Path::new(start.strip_prefix("#!")?.split_whitespace().next()?);
    (program.file_name()?.to_str()?.starts_with("python") && program.is_file()).then(|| program.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_that_is_no_number_leaves_the_defaults() {
        let limit = |text: &str| {
            Options::read(|name| (name == TIME_LIMIT_VARIABLE).then(|| text.into()))
                .time_limit_for(Kind::Filter)
                .as_secs()
        };
        assert_eq!(["5", "5m", "0", "-1"].map(limit), [5, 60, 60, 60]);
    }
}
